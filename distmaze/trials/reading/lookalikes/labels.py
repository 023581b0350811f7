"""The signs of a column that names the animal, or the session."""

import polars as pl
from polars import col

from distmaze.trials.frames import starts
from distmaze.trials.reading.decimals import any_number
from distmaze.trials.reading.lookalikes import titles
from distmaze.trials.reading.order.dates import are_dates

_SESSION = ("animal", "session")
_SHORTEST_RUN = 5  # the mean number of rows, for a label to be an animal's or a session's
_TIME_OR_FILE = r"\d:\d\d|[/\\].*\.\w+$"
_ANIMAL_CODE = r"^\p{L}+[-_ ]?\d+\p{L}?$"  # such as R1 or mouse_12b


def looks_like_animal(title: str, column: pl.DataFrame) -> bool:
    """Whether the column would divide the rows into other animals than they are now read as."""
    if titles.ANIMAL.fullmatch(title):
        splits_an_animal = _varies(column, "cell", within=("animal",))
        joins_animals = _varies(column, "animal", within=("cell",))
        return splits_an_animal or joins_animals

    if titles.SESSION_WORD.search(title) or titles.SESSION.fullmatch(title):
        return False
    if not _varies(column, "cell", within=("animal",)):
        return False
    if are_dates(column["cell"]) or column["cell"].str.contains(_TIME_OR_FILE).all():
        return False
    title_suggests_it = bool(titles.ANIMAL_WORD.match(title)) and not titles.DRIFTING_LEVEL.search(title)
    return _may_hold_names("animal", title, title_suggests_it, column)


def looks_like_session(title: str, column: pl.DataFrame) -> bool:
    """Whether the column would divide what is now read as one session."""
    if not _varies(column, "cell", within=_SESSION):
        return False
    if titles.SESSION.fullmatch(title):
        return True
    title_suggests_it = bool(titles.SESSION_WORD.search(title))  # as reversal_day does
    return _may_hold_names("session", title, title_suggests_it, column)


def _varies(column: pl.DataFrame, name: str, within: tuple[str, ...]) -> bool:
    return column.drop_nulls(name).select((col(name).n_unique().over(within) > 1).any()).item()


def _may_hold_names(kind: str, title: str, title_suggests_it: bool, column: pl.DataFrame) -> bool:
    """Whether the column's values could be the names of this `kind` of thing: "animal" or "session"."""
    if titles.CONDITION.search(title) and not title_suggests_it:
        return False
    if column["cell"][0] is None:
        return False
    column = column.with_columns(col("cell").forward_fill())  # it may be written only where it changes
    values = column["cell"].unique()
    if len(values) * _SHORTEST_RUN > len(column):
        return False
    if title != "id" and _are_flags_or_measurements(values):
        return False

    if "trial" in column.columns:
        if _has_duplicates(column, *_SESSION, "trial"):  # then it must tell apart the trials that share a number
            return not _has_duplicates(column, *_SESSION, "trial", "cell")
        trials_count_on_across_it = _varies(column, "cell", within=_SESSION)
        if trials_count_on_across_it and not title_suggests_it:
            return kind == "session" and are_dates(values)

    differs_on_every_trial = not _has_duplicates(column, *_SESSION, "cell")
    has_long_sessions = column.select(_SESSION).n_unique() * _SHORTEST_RUN <= len(column)
    if differs_on_every_trial and has_long_sessions:
        return False
    if kind == "animal" and (title == "id" or values.str.contains(_ANIMAL_CODE).all()):
        return True  # even with no long runs, since animals that share a cage take turns
    return _is_in_long_runs(column)


def _are_flags_or_measurements(values: pl.Series) -> bool:
    numbers = any_number(values)
    if numbers.has_nulls():
        return False
    return numbers.is_in([0.0, 1.0]).all() or (numbers % 1 != 0).any()


def _has_duplicates(column: pl.DataFrame, *keys: str) -> bool:
    return column.select(keys).is_duplicated().any()


def _is_in_long_runs(column: pl.DataFrame) -> bool:
    """Whether each value has one unbroken run of a session's rows, and the runs are long."""
    runs = column.select(starts("cell").over(_SESSION).sum()).item()
    has_one_run_each = runs == column.select(*_SESSION, "cell").n_unique()
    return has_one_run_each and runs * _SHORTEST_RUN <= len(column)
