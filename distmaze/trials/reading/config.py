"""The keys of a config that say how a lab's log is written."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from distmaze.documents import AnyCase, OneOrMore, Schema, lower_keys
from distmaze.trials.spelling import cell_key
from distmaze.world.language.schema import Term

Lowered = AfterValidator(lower_keys)
SessionOrder = Literal["as listed", "by number", "as decimals", "by date", "day first", "month first", "year first"]
FILE_NAME_FIELD = re.compile(r"\{(animal|session|group)\}")


def _by_cell_key(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    codes: dict[str, Any] = {}
    for key, value in given.items():
        # TOML reads the bare key 1.0 as the key 0 in a table called 1.
        entries = {f"{key}.{part}": one for part, one in value.items()} if isinstance(value, dict) else {key: value}
        for theirs, ours in entries.items():
            if codes.setdefault(cell_key(str(theirs)), ours) != ours:
                raise ValueError(f"'{theirs}' is given twice, in different spellings; keep one")
    return codes


def _file_name_pattern(given: str) -> str:
    fields = FILE_NAME_FIELD.findall(given)
    if not fields or len(set(fields)) < len(fields) or "{" in FILE_NAME_FIELD.sub("", given):
        raise ValueError('should hold {animal}, {session} or {group}, each at most once, as in "{animal}_{session}"')
    return given


class LogFormat(Schema):
    """How a log is written."""

    header: list[str] = Field(default_factory=list)
    sheets: OneOrMore[str] = Field(default_factory=list)
    file_name: Annotated[str, AfterValidator(_file_name_pattern)] | None = None
    columns: Annotated[dict[str, OneOrMore[str]], Lowered] = Field(default_factory=dict)
    codes: Annotated[dict[str, Annotated[dict[str, Term], BeforeValidator(_by_cell_key)]], Lowered] = Field(
        default_factory=dict
    )
    decimal: Literal[".", ","] | None = None
    session_order: Annotated[SessionOrder, AnyCase] | None = None
