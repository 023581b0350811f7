"""What --resume makes of a new config or a new log. It adds to a fit, and never changes the trials that it has."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
from polars import col

from distmaze.errors import DistmazeError
from distmaze.fitting.config import FitFile, ModelEntry
from distmaze.trials.places import refuse
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.log import in_order

_SESSION = ["animal", "session"]
_NOT_DATA = ("row", "source", "line", "session_index")
# The stored log keeps the sessions' names, so their order can be changed later. What the other keys did cannot.
_APPLIED_ONCE = [key for key in LogFormat.model_fields if key != "session_order"]


def merged_config(stored: FitFile, given: FitFile, reads_anew: bool) -> FitFile:
    """The stored config, with whatever the given one sets. Models are added, or replace those of the same name.

    A config that comes with a log (`reads_anew`) says alone how that is read.
    """
    keys = set(given.model_fields_set)
    if reads_anew:
        keys.update(_APPLIED_ONCE)
    changes = {key: getattr(given, key) for key in keys}
    changes["until"] = stored.until | given.until
    if "model" in changes:
        changes["model"] = merged_models(stored.model, given.model)
    return stored.model_copy(update=changes)


def merged_models(stored: Sequence[ModelEntry], given: Sequence[ModelEntry]) -> list[ModelEntry]:
    """The stored models and then the given ones. A given model replaces a stored one of the same name."""
    return list({entry.label: entry for entry in (*stored, *given)}.values())


def changed_readings(stored: FitFile, merged: FitFile, may_grow: bool) -> list[str]:
    """The keys under which the stored log would now be read differently. With `may_grow`, added codes do not count."""
    changed = []
    for key in _APPLIED_ONCE:
        before, now = getattr(stored, key), getattr(merged, key)
        if key == "codes" and may_grow and _only_adds(before, now):
            continue
        if before != now:
            changed.append(key)
    return changed


def _only_adds(before: dict[str, dict[str, Any]], now: dict[str, dict[str, Any]]) -> bool:
    """A column that had codes had one for each of its values, so further ones change none of those."""
    return before.keys() == now.keys() and all(codes.items() <= now[column].items() for column, codes in before.items())


def joined_logs(
    stored: pl.DataFrame, given: pl.DataFrame | None, file: FitFile, changed: Sequence[str], folder: Path
) -> pl.DataFrame:
    """The stored log with the given one's further sessions, in order. `changed` are the config's changed keys."""
    kept = stored
    if given is not None:
        given = _spelt_as_in(stored, given.sort("row").drop("session_index"))
        _check_columns(stored, given, folder)
        _check_sessions_in_both(stored, given)
        kept = stored.join(given.select(_SESSION).unique(), _SESSION, "anti", maintain_order="left")
    if changed and len(kept):
        raise DistmazeError(
            f"{folder}: its log was read with other `{changed[0]}` than the config now has, and only the result of "
            "that is stored; fit the log into a new --out, or leave that key as it was"
        )
    if given is None:
        return in_order(stored, file.session_order)

    log = pl.concat([kept, given], how="diagonal_relaxed").drop("row").with_row_index("row")
    refuse(
        log.filter(col("group") != col("group").first().over("animal")),
        "{animal} is in another group in the fit that is resumed; name the two animals apart",
    )
    return in_order(log, file.session_order)


def _spelt_as_in(stored: pl.DataFrame, given: pl.DataFrame) -> pl.DataFrame:
    """Names that differ only in letter case are the same."""
    for name in (*_SESSION, "group", "phase"):
        spellings = {text.lower(): text for text in stored[name].unique()}
        given = given.with_columns(col(name).str.to_lowercase().replace_strict(spellings, default=col(name)))
    return given


def _check_columns(stored: pl.DataFrame, given: pl.DataFrame, folder: Path) -> None:
    differing = set(stored.columns) ^ set(given.columns)
    if not differing:
        return
    name = min(differing)
    source = given["source"][0]
    has, lacks = (folder, source) if name in stored.columns else (source, folder)
    raise DistmazeError(f"{lacks}: has no column '{name}', as {has} does; fit all the logs into a new --out")


def _check_sessions_in_both(stored: pl.DataFrame, given: pl.DataFrame) -> None:
    """A session that is given again must have the very trials that are stored."""
    data = [name for name in stored.columns if name not in _NOT_DATA]
    stored = stored.with_columns(col("trial").cast(given["trial"].dtype))
    again = given.join(stored.select(_SESSION).unique(), _SESSION, "semi", maintain_order="left")
    earlier = stored.join(given.select(_SESSION).unique(), _SESSION, "semi")
    lost = earlier.join(again, data, "anti", nulls_equal=True)
    differing = again.join(earlier, data, "anti", nulls_equal=True, maintain_order="left")
    if differing.is_empty():
        differing = again.join(lost, _SESSION, "semi", maintain_order="left")
    refuse(
        differing,
        "session {session} of {animal} has other trials in the fit that is resumed. If it is another animal or "
        "session, name it apart; to replace the trials, fit the log into a new --out",
    )
