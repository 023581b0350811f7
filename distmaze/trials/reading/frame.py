"""From a table as a lab keeps it to a table of trials, for `distmaze.measure`.

A study and a fit do not come this way, as their tables are in one spelling and in order already.
"""

import unicodedata
from collections.abc import Collection, Mapping

import polars as pl
from polars import col

from distmaze.errors import DistmazeError
from distmaze.storage.tables import unescaped
from distmaze.storage.text_tables import column_key
from distmaze.trials.measures.names import KEYS
from distmaze.trials.measures.scoring import (
    NUMBERS,
    TEXTS,
    are_named_as_choices,
    as_numbers,
    as_text,
    targets_are_choices,
)
from distmaze.trials.reading import words
from distmaze.trials.reading.order.trials import in_order, refuse
from distmaze.world.trials import ZONE_PREFIX

_NEEDED = ("animal", "session", "choice", "reward")
_NAMES = (*KEYS, "session")
_TITLES = (*_NAMES, *TEXTS, *NUMBERS, "seed", "path")
_COMMON_WORDS = ("correct", "learning", "steps")  # labs use these titles for other things too


def read_trials(table: pl.DataFrame) -> pl.DataFrame:
    """The columns that measures use, in one spelling and with the rows in order. What is unclear is refused."""
    # A study's names are its task's, in which a chamber may be called "none", or differ from another only in case.
    from_a_study = "correct_known" in table.columns
    table = _our_columns(table).with_row_index("row", offset=1)
    table = table.with_columns(as_numbers(table[name]) for name in NUMBERS if name in table.columns)
    if not from_a_study:
        table = _without_unrelated(_in_one_spelling(table))
    _check_filled(table)
    table = in_order(table)
    if not from_a_study:  # as in a fit, a lab's trial numbers only give the order
        session = pl.struct("group", "animal", "session").rle_id()
        table = table.with_columns(trial=1 + pl.int_range(pl.len()).over(session))
    return table.drop("row")


def _our_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Titles are matched whatever their case and spacing."""
    columns = {title: table[title] for title in table.columns if title.startswith(ZONE_PREFIX)}
    for name in _TITLES:
        titles = [title for title in table.columns if column_key(title) == name]
        if name in titles and "correct_known" in table.columns:  # the others are its task's notes
            titles = [name]
        if name in _COMMON_WORDS and "correct_known" not in table.columns:
            titles = [title for title in titles if title == "correct" or _holds_ours(table[title], name, columns)]
        elif name in ("group", "phase"):
            titles = [title for title in titles if as_text(table[title].unique()).replace("NaN", None).count()]
        if len(titles) > 1:
            raise DistmazeError(f"the columns '{titles[0]}' and '{titles[1]}' could both be the {name}; rename one")
        if titles:
            columns[name] = table[titles[0]]
        elif name in _NEEDED:
            raise DistmazeError(f"a table of trials needs the column '{name}'; add it")
        elif name in KEYS:
            columns[name] = pl.repeat("all", len(table), eager=True)
    return pl.DataFrame(columns)


def _holds_ours(column: pl.Series, name: str, found: Mapping[str, pl.Series]) -> bool:
    """As in a fit, a column that has one of our titles but nothing of that kind is not used.

    Words under `Correct` that name no choice in the columns `found` may be verdicts, so they are not passed over.
    """
    cells = _distinct_cells(column).str.strip_suffix("%").replace(words.TRUTH_VALUES)
    numbers = set(cells.cast(pl.Float64, strict=False).fill_nan(None).drop_nulls())
    if name == "correct" and not numbers:
        texts = set(cells).difference(words.MISSING)
        return bool(texts) and not are_named_as_choices(texts, set(_distinct_cells(found["choice"])))
    return bool(numbers) if name == "steps" else words.may_be_flags(numbers)


def _distinct_cells(column: pl.Series) -> pl.Series:
    return as_text(column.unique()).drop_nulls().str.strip_chars().str.to_lowercase()


def _in_one_spelling(table: pl.DataFrame) -> pl.DataFrame:
    """Cells that differ only in case, or in the spaces around them, all take the first one's spelling."""
    written = as_text(table["animal"]).str.strip_chars()
    columns = [_respelt(table[name], {}, [""]) for name in _NAMES]  # a group may well be called "none"
    spellings: dict[str, str] = {}  # shared, so that a target matches its choice
    for name in TEXTS:
        if name in table.columns:
            alike = [one for one in ("choice", "target") if one in table.columns] if name == "target" else [name]
            is_signed = any("+" in _distinct_cells(table[one]) for one in alike)  # then a dash is a minus
            missing = set(words.MISSING).difference(words.DASHES if is_signed else ())
            columns.append(_respelt(table[name], spellings, missing))
    table = table.with_columns(columns)
    if written.n_unique() == table["animal"].n_unique():
        return table
    return _with_namesakes_apart(table.with_columns(written=written)).drop("written")


def _with_namesakes_apart(table: pl.DataFrame) -> pl.DataFrame:
    """Names `written` as a and A are two animals if each has its own trials 1, 2, ... of the same sessions.

    They are one if they take turns within a session's trials, as slips of the pen do. Anything else is refused.
    """
    fault = "its animal's name is nearly another's; spell it one way, or name the two further apart"
    animal = ("group", "animal")
    session = (*animal, "phase", "session")
    is_mixed = col("written").n_unique() > 1
    is_respelt = (col("written") != col("written").first()).over(animal)
    table = table.with_columns(shares_session=is_mixed.over(session))
    refuse(table, is_respelt & ~col("shares_session").any().over(animal), fault)
    if "trial" not in table.columns:
        each_in_one_piece = col("written").rle_id().max() + 1 == col("written").n_unique()
        refuse(table, is_respelt & col("shares_session") & each_in_one_piece.over(session), fault)
        return table.drop("shares_session")

    table = table.with_columns(shares_trial=is_mixed.over(*session, "trial"))
    are_two = (col("shares_trial").mean() > 0.5).over(animal)
    refuse(table, col("shares_trial") & ~are_two, fault)
    table = table.with_columns(animal=pl.when(are_two).then("written").otherwise("animal"))
    return table.drop("shares_session", "shares_trial")


def _respelt(column: pl.Series, spellings: dict[str, str], missing: Collection[str]) -> pl.Series:
    """`spellings` has what each cell in lower case stands for, and gains those that are new."""
    cells = as_text(column)
    meanings = {}
    for cell in cells.drop_nulls().unique(maintain_order=True):
        text = words.plain_number(unicodedata.normalize("NFC", unescaped(cell)).strip())
        meanings[cell] = None if text.lower() in missing else spellings.setdefault(text.lower(), text)
    return cells.replace_strict(meanings, default=None, return_dtype=pl.String)


def _without_unrelated(table: pl.DataFrame) -> pl.DataFrame:
    """As in a fit, a `target` that names no choice is not used, nor an `error` that names no kind of error."""
    if "target" in table.columns and not targets_are_choices(table):
        table = table.drop("target")
    if "error" not in table.columns:
        return table
    kinds = table["error"].drop_nulls().unique()
    numbers = kinds.str.to_lowercase().replace(words.TRUTH_VALUES).cast(pl.Float64, strict=False)
    if kinds.is_empty() or numbers.has_nulls():
        no_error = kinds.filter(numbers == 0).to_list()
        return table.with_columns(pl.when(~col("error").is_in(no_error)).then("error"))
    if "correct" not in table.columns and "target" not in table.columns:
        raise DistmazeError(
            "the column 'error' names no kinds of error; if it marks wrong choices, "
            "add a column 'correct' with 0 for those and 1 for the rest, and otherwise drop it"
        )
    return table.drop("error")


def _check_filled(table: pl.DataFrame) -> None:
    for name in _NAMES:
        refuse(table, col(name).is_null(), f"the column '{name}' has an empty cell; fill it in on every row")
    is_trial = col("choice").is_not_null()
    if "skip" in table.columns:
        is_trial &= col("skip").fill_null(0) == 0
    refuse(table, is_trial & col("reward").is_null(), "has a choice but no reward; write 0 for none")
