"""Refusing a log in which an unused column looks like one of ours. `log` and `raw` have the same rows."""

import re
from collections.abc import Collection

import polars as pl
from polars import col

from distmaze.errors import DistmazeError, some_of
from distmaze.trials.places import quoted, refuse
from distmaze.trials.reading.cells import verbatim
from distmaze.trials.reading.decimals import any_number
from distmaze.trials.reading.lookalikes import forced, labels, sequences, titles
from distmaze.trials.reading.lookalikes.titles import words_of
from distmaze.trials.reading.order.dates import are_dates, is_time
from distmaze.trials.reading.raw_table import ColumnKeys, RawTable

_SESSION = ("animal", "session")
_UNIX_TIME = re.compile(r"1\d{9}(\.\d*)?")
_ByTitle = dict[str, pl.DataFrame]


def check_unnamed(log: pl.DataFrame, raw: RawTable, keys: Collection[str], lacking: Collection[str]) -> None:
    """Refuse if one of the lab's columns `keys` looks like one of our columns that is `lacking`."""
    places = log.select(name for name in ("source", *_SESSION, "trial") if name in log.columns)
    columns = {raw.titles[key]: places.with_columns(cell=verbatim(raw.cells[key])) for key in keys}
    if "animal" in lacking:
        suspects = _like_the_animal(columns)
        if not suspects and "trial" in lacking:
            suspects = _like_animals_that_take_turns(columns)
        _refuse_any("animal", suspects)
    if "session" in lacking:
        _refuse_any("session", _like_the_session(columns))
    if "trial" in lacking:
        _refuse_any("trial", _like_the_trial(columns))
    if "forced" in lacking:
        _refuse_any("forced", _like_forced(columns))


def _like_the_animal(columns: _ByTitle) -> _ByTitle:
    return {title: column for title, column in columns.items() if labels.looks_like_animal(words_of(title), column)}


def _like_animals_that_take_turns(columns: _ByTitle) -> _ByTitle:
    """The columns that look like the animal once another is taken for a count of each animal's trials."""
    suspects: _ByTitle = {}
    for counter in columns.values():
        counts = counter.select(*_SESSION, trial=any_number(counter["cell"]))
        numbers = counts["trial"]
        is_count = not numbers.has_nulls() and (numbers % 1 == 0).all() and numbers.n_unique() > sequences.FEWEST_STEPS
        if is_count and counts.is_duplicated().sum() > len(counts) / 2:
            suspects |= _like_the_animal({title: one.with_columns(trial=numbers) for title, one in columns.items()})
    return suspects


def _like_the_session(columns: _ByTitle) -> _ByTitle:
    return {title: column for title, column in columns.items() if labels.looks_like_session(words_of(title), column)}


def _like_the_trial(columns: _ByTitle) -> _ByTitle:
    titled = {title: column for title, column in columns.items() if sequences.is_titled_as_order(words_of(title))}
    if any(map(sequences.always_rises, titled.values())):
        columns = titled  # one of them confirms the order, and no lesser sign outweighs that
    return {title: column for title, column in columns.items() if sequences.looks_like_trial(words_of(title), column)}


def _like_forced(columns: _ByTitle) -> _ByTitle:
    return {title: column for title, column in columns.items() if forced.looks_like_forced(words_of(title), column)}


def _refuse_any(name: str, suspects: _ByTitle) -> None:
    """Name the first suspect that has a usual title, or else the first."""
    if not suspects:
        return
    title = max(suspects, key=_is_usual_title)
    cells = suspects[title]["cell"]
    values = cells.drop_nulls().unique(maintain_order=True).to_list()
    advice = f"write {name} = {quoted(title)} under [columns]"
    if name == "forced":
        advice += f", and {forced.advice_on_codes(words_of(title), values, cells.has_nulls())}"
    source = suspects[title].drop_nulls("cell")["source"][0]
    raise DistmazeError(
        f"{source}: has no column '{name}', but '{title}' ({some_of(values, 3)}) may be that; "
        f"if it is, {advice}, and if not, write {name} = [] there"
    )


def _is_usual_title(title: str) -> bool:
    return any(usual.fullmatch(words_of(title)) for usual in (titles.ANIMAL, titles.SESSION, titles.TRIAL))


def check_no_long_breaks(log: pl.DataFrame, raw: RawTable, keys: Collection[str]) -> None:
    """Refuse if one of the columns `keys` has dates and times that show several sessions in what is read as one."""
    for key in keys:
        column = log.select("source", "line", *_SESSION, cell=verbatim(raw.cells[key])).drop_nulls("cell")
        if column.is_empty():
            continue
        first = column["cell"][0]
        is_unix_time = titles.TIME.search(key) and _UNIX_TIME.fullmatch(first)
        if is_unix_time or (is_time(first) and are_dates(column["cell"])):
            timed = sequences.with_values(column).sort("value").with_columns(title=pl.lit(raw.titles[key]))
            refuse(
                timed.filter(col("value").diff().over(_SESSION) > sequences.LONGEST_BREAK).head(1),
                "has no column 'session', but {title} jumps by hours or days to {cell}; add a column that names the "
                "sessions, or, if this is all one session, write session = [] under [columns]",
            )


def check_no_second_table(log: pl.DataFrame, raw: RawTable, columns: ColumnKeys) -> None:
    """Refuse titles such as choice.1 and reward.1, which pandas gives to a second table beside the first."""
    choice_key = columns["choice"][0]
    reward_key = columns["reward"][0]
    for key in raw.unused_keys(columns):
        ending = key.removeprefix(choice_key)
        if re.fullmatch(r"\.\d+", ending) and reward_key + ending in raw.titles:
            raise DistmazeError(
                f"{log['source'][0]}: '{raw.titles[key]}' seems to begin a second table beside the first; "
                "put its rows under those of the first, or rename that column"
            )
