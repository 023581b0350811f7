"""Reading the TOML that users write: task files, configs and studies."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from distmaze.errors import DistmazeError, suggest

MAX_FILE_BYTES = 16 * 2**20

_PACKAGE = Path(__file__).parent
# A wheel carries the shipped files inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def as_list(given: Any) -> list[Any]:
    """A list as it is, and anything else as a list of one."""
    return given if isinstance(given, list) else [given]


type OneOrMore[Item] = Annotated[list[Item], BeforeValidator(as_list)]
AnyCase = BeforeValidator(lambda given: given.strip().lower() if isinstance(given, str) else given)


def lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    """The table with its keys in lower case. Two keys that then coincide are refused."""
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        if str(key).lower() in lowered:
            raise ValueError(f"'{key}' is given twice, in different letter case; keep one")
        lowered[str(key).lower()] = value
    return lowered


class Schema(BaseModel):
    """A TOML table whose keys are known, in any letter case, and whose numbers are finite."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        table = lower_keys(given)
        if cls.model_config.get("extra") == "allow":
            return table
        for key in table:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key[:60]}'; {suggest(key, cls.model_fields)}")
        return table


def shipped_names(kind: str) -> list[str]:
    """The names of the shipped files of one kind: tasks, agents, studies or fits."""
    return sorted(path.stem for path in (SHIPPED / kind).glob("*.toml"))


def locate(name: str | Path, kind: str, base: Path = Path()) -> Path:
    """The shipped file of this name among `kind` (tasks, agents, studies), else the user's file."""
    names = shipped_names(kind)
    if isinstance(name, str) and name.lower() in names:
        return SHIPPED / kind / f"{name.lower()}.toml"
    path = base / Path(name)
    try:
        if path.expanduser().is_file():
            return path.expanduser()
    except (OSError, RuntimeError) as error:
        raise DistmazeError(f"{str(path)[:200]}: not a usable path; check it") from error
    remedy = suggest(path.stem, names)
    if kind == "tasks" and re.search(r"-v\d+$", path.name):
        remedy = f"for a Gymnasium environment write gym:{name}"
    raise DistmazeError(f"{path}: no such file, and none of that name among the shipped {kind}; {remedy}")


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a UTF-8 file of at most `limit` bytes."""
    try:
        if path.stat().st_size > limit:
            raise DistmazeError(f"{path}: larger than the limit of {limit >> 20} MiB; shorten it")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DistmazeError(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from error
    except OSError as error:
        raise DistmazeError(f"{path}: cannot be read ({error.strerror}); check the path") from error


def parse_toml(text: str, source: object) -> dict[str, Any]:
    """The table that `text` holds. `source` names it in an error."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        if "twice" in str(error) or "overwrite" in str(error):
            remedy = "a repeated table is written [[name]], and a key only once"
        else:
            remedy = "check for curly quotes, words with no quotes, and a { } table broken over lines"
        raise DistmazeError(f"{source}: not valid TOML: {error}; {remedy}") from error


def validate[Checked: Schema](schema: type[Checked], table: dict[str, Any], source: object) -> Checked:
    """Check `table` against `schema`. The first fault is reported with its `source` and its place in the table."""
    try:
        return schema.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
        parts = [str(source), _place_of(fault), _problem_of(fault)]
        raise DistmazeError(": ".join(part for part in parts if part)) from None


def _place_of(fault: Mapping[str, Any]) -> str:
    """Such as `rule 2.when`. List entries are counted from 1."""
    parts = [f" {part + 1}" if isinstance(part, int) else f".{part}" for part in fault["loc"]]
    return "".join(parts).lstrip(".")


def _problem_of(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors, in terms of a TOML file."""
    kind = fault["type"]
    if kind == "missing":
        is_top_level = len(fault["loc"]) == 1
        return "is missing; add it, above any [[...]] table" if is_top_level else "is missing; add it"
    if kind == "value_error":
        return str(fault["ctx"]["error"])
    if kind in ("model_type", "dict_type"):
        wanted = "should be a table, { key = value }"
    else:
        wanted = fault["msg"].removeprefix("Input ")
    problem = f"{wanted}, not {str(fault['input'])[:60]!r}"
    if kind in ("int_type", "float_type") and isinstance(fault["input"], str):
        problem += "; write a number with no quotes, and a list as [32, 32]"
    return problem
