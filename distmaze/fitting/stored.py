"""The copies of its inputs that a fit's folder holds, so that the folder alone can be resumed."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl
import tomli_w
from polars import col

from distmaze.errors import DistmazeError
from distmaze.fitting.plan import Plan
from distmaze.fitting.results import FIT, RECORD, with_text_unescaped
from distmaze.fitting.tasks import as_stored
from distmaze.settings import FORMAT
from distmaze.storage.folder import Folder
from distmaze.storage.records import DamagedError, as_json
from distmaze.storage.tables import write_frame
from distmaze.studies.stored_rules import RULES, store_rules
from distmaze.trials.reading.raw_table import NUMBERS

LOG = "log.csv"
_ORIGINS = "origins.json"
_INPUTS = (FIT, RECORD, LOG, _ORIGINS, RULES, "task-", "rule-")  # the starts of their names
_PLACES = {"source": "_source", "line": "_source_line"}  # each row's place in the file that it came from


class Origins(NamedTuple):
    """What is known of the files that a fit was made from."""

    digests: dict[str, str]  # by path
    remarks: list[str]  # on how the logs were read

    def edited(self) -> list[str]:
        """The files that are still there, but have changed."""
        present = digests_of(map(Path, self.digests))
        return [path for path, digest in present.items() if digest != self.digests[path]]


def digests_of(paths: Iterable[Path]) -> dict[str, str]:
    """The SHA-256 digest of each file that exists, by its absolute path."""
    digests = {}
    for path in paths:
        if path.is_file():
            with path.open("rb") as file:
                digests[str(path.resolve())] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def write_inputs(folder: Folder, plan: Plan, origins: Origins) -> None:
    """Store the log, tasks, rules and config. The folder then has no results until they are written anew."""
    table = plan.file.model_dump(exclude_none=True, exclude={"task"})
    table |= {"format": FORMAT, "phases": {}, "model": []}
    copies = {_ORIGINS: as_json(origins._asdict())}
    for number, (use, task) in enumerate(plan.tasks.items(), 1):
        file_name = f"task-{number}.toml"
        copies[file_name] = task.text
        key, entry = as_stored(use, task, file_name)
        table["phases"][key] = entry

    folder.remove(RECORD)
    methods = {model.label: model.method for model in plan.models}
    rule_copies = store_rules(folder, [methods.get(entry.label) for entry in plan.file.model])
    for model, rule_copy in zip(plan.file.model, rule_copies, strict=True):
        as_copied = {"name": model.label, "method": rule_copy} if rule_copy else {}
        table["model"].append(model.model_dump(exclude_none=True) | as_copied)
    if plan.log is not None:
        with folder.replacing(LOG) as copy:
            write_frame(copy, plan.log.sort("row").drop("row", "session_index").rename(_PLACES))
    folder.write_all(copies | {FIT: tomli_w.dumps(table)})


@contextmanager
def undone_on_failure(folder: Folder) -> Iterator[None]:
    """If an addition to a finished fit fails, as a faulty rule makes it, put back the inputs of the fit as it was."""
    is_finished = (folder.path / RECORD).exists()
    inputs = [name for name in folder.own if name.startswith(_INPUTS) and (folder.path / name).is_file()]
    before = {name: (folder.path / name).read_bytes() for name in inputs} if is_finished else {}
    try:
        yield
    except DistmazeError:
        if before:
            folder.remove(*(name for name in folder.own if name.startswith(_INPUTS) and name not in before))
            folder.write_all(before)
        raise


def stored_log(folder: Path) -> pl.DataFrame | None:
    """The folder's log, with its rows as they were given; None if it has none."""
    path = folder / LOG
    if LOG not in Folder(folder).own:
        return None
    try:
        log = pl.read_csv(path, infer_schema=False, glob=False).rename({new: old for old, new in _PLACES.items()})
        numbers = [name for name in NUMBERS if name in log.columns]
        log = log.with_columns(col(numbers).cast(pl.Float64), col("line").cast(pl.Int64))
    except (OSError, pl.exceptions.PolarsError) as error:
        raise DamagedError(f"{path}: missing or damaged; restore it, or fit the log into a new --out") from error
    return with_text_unescaped(log).with_row_index("row")


def stored_origins(folder: Path) -> Origins:
    """What the folder notes about the files that its fit was made from, if anything."""
    path = folder / _ORIGINS
    if not path.exists():
        return Origins({}, [])
    try:
        noted = json.loads(path.read_bytes())
        return Origins(dict(noted["digests"]), list(noted["remarks"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{path}: damaged; restore it from a copy, or remove it") from error
