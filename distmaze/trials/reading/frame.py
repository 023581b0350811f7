"""From a user's data frame to the table of trials, for `distmaze.measure`, which has no config and no task."""

import polars as pl
from polars import col

from distmaze.errors import DistmazeError
from distmaze.storage.text_tables import column_key
from distmaze.trials import spelling
from distmaze.trials.correct import are_named_as_choices
from distmaze.trials.measures.scoring import targets_are_choices
from distmaze.trials.places import refuse, with_places
from distmaze.trials.reading import cells
from distmaze.trials.reading.order.frames import frame_in_order
from distmaze.trials.table import (
    NAMES,
    NUMBERS,
    REQUIRED,
    TEXTS,
    TrialTable,
    as_numbers,
    as_text,
    counted_within,
    missing_column,
    validated,
    with_names,
)
from distmaze.world.trials import ZONE_PREFIX

_OUR_COLUMNS = (*NAMES, *TEXTS, *NUMBERS, "seed", "path")


def read_frame(frame: pl.DataFrame) -> TrialTable:
    """The columns that measures use, in one spelling and with the rows in order. What is unclear is refused."""
    # A study's names are its task's, in which a chamber may be called "none", or differ from another only in case.
    is_from_a_study = "correct_known" in frame.columns
    frame = with_places(_our_columns(frame, is_from_a_study))
    frame = frame.with_columns(as_numbers(frame[name]) for name in NUMBERS if name in frame.columns)
    if is_from_a_study:
        return validated(frame_in_order(with_names(frame)))

    frame = _with_names_in_one_spelling(frame)
    frame = _with_texts_in_one_spelling(frame)
    frame = _without_unrelated(frame)
    frame = frame_in_order(frame)
    session = pl.struct("group", "animal", "session").rle_id()
    return validated(frame.with_columns(trial=counted_within(session)))  # a lab's numbers only give the order


def _our_columns(frame: pl.DataFrame, is_from_a_study: bool) -> pl.DataFrame:
    """Titles are matched whatever their case and spacing."""
    columns = {title: frame[title] for title in frame.columns if title.startswith(ZONE_PREFIX)}
    for name in _OUR_COLUMNS:
        titles = [title for title in frame.columns if column_key(title) == name]
        if is_from_a_study and name in titles:
            titles = [name]  # the others are its task's notes
        if name in ("group", "phase"):
            titles = [title for title in titles if not _is_empty(frame[title])]
        elif name in cells.AMBIGUOUS_NUMBERS and not is_from_a_study:
            titles = [title for title in titles if _may_hold(name, frame[title], columns["choice"])]

        if len(titles) > 1:
            raise DistmazeError(f"the columns '{titles[0]}' and '{titles[1]}' could both be the {name}; rename one")
        if titles:
            columns[name] = frame[titles[0]]
        elif name in REQUIRED:
            raise missing_column(name)
    return pl.DataFrame(columns)


def _is_empty(column: pl.Series) -> bool:
    return as_text(column.unique()).replace("NaN", None).count() == 0


def _may_hold(name: str, column: pl.Series, choices: pl.Series) -> bool:
    """Whether a column that has one of our titles holds anything of that kind. If not, it is not used."""
    if column.name == "correct":
        return True
    texts = _distinct_cells(column).str.strip_suffix("%").replace(spelling.TRUTH_VALUES)
    numbers = set(texts.cast(pl.Float64, strict=False).fill_nan(None).drop_nulls())
    if name == "correct" and not numbers:
        # Words that name no choice may say right or wrong. They are kept, to be refused.
        words = set(texts).difference(spelling.MISSING)
        return bool(words) and not are_named_as_choices(words, set(_distinct_cells(choices)))
    return cells.may_be_values_of(name, numbers)


def _distinct_cells(column: pl.Series) -> pl.Series:
    return as_text(column.unique()).drop_nulls().str.strip_chars().str.to_lowercase()


def _read_text(frame: pl.DataFrame, name: str, known: list[str]) -> pl.Series:
    """A column as a fit would read it, in which cells that differ only in case take the first one's spelling."""
    column = frame.select("source", "line", title=pl.lit(name), cell=as_text(frame[name]).str.strip_chars())
    return cells.in_first_spelling(cells.text_of(column, name, known=known)).alias(name)


def _with_names_in_one_spelling(frame: pl.DataFrame) -> pl.DataFrame:
    as_written = as_text(frame["animal"]).str.strip_chars()
    frame = frame.with_columns(_read_text(frame, name, known=[]) for name in NAMES if name in frame.columns)
    frame = with_names(frame)
    if as_written.n_unique() == frame["animal"].n_unique():
        return frame
    return _with_namesakes_apart(frame.with_columns(as_written=as_written)).drop("as_written")


def _with_namesakes_apart(frame: pl.DataFrame) -> pl.DataFrame:
    """Names that are `as_written` a and A are two animals if each has its own trials 1, 2, ... of the same sessions.

    They are one animal if they alternate within a session's trials, as typing errors do. Anything else is refused.
    """
    message = "its animal's name is nearly another's; spell it one way, or give the two clearly different names"
    animal = ("group", "animal")
    session = (*animal, "phase", "session")
    written = col("as_written")
    has_several_spellings = written.n_unique() > 1
    is_later_spelling = (written != written.first()).over(animal)

    frame = frame.with_columns(shares_session=has_several_spellings.over(session))
    never_share_a_session = ~col("shares_session").any().over(animal)
    refuse(frame.filter(is_later_spelling & never_share_a_session), message)
    if "trial" not in frame.columns:
        never_alternate = (written.rle_id().max() + 1 == written.n_unique()).over(session)
        refuse(frame.filter(is_later_spelling & col("shares_session") & never_alternate), message)
        return frame.drop("shares_session")

    frame = frame.with_columns(shares_trial=has_several_spellings.over(*session, "trial"))
    are_two_animals = (col("shares_trial").mean() > 0.5).over(animal)
    refuse(frame.filter(col("shares_trial") & ~are_two_animals), message)
    frame = frame.with_columns(animal=pl.when(are_two_animals).then(written).otherwise("animal"))
    return frame.drop("shares_session", "shares_trial")


def _with_texts_in_one_spelling(frame: pl.DataFrame) -> pl.DataFrame:
    """With no task to say which values a column can hold, the table itself must tell."""
    for name in TEXTS:
        if name not in frame.columns:
            continue
        known = frame["choice"].drop_nulls().unique().to_list() if name == "target" else []
        if "+" in known or "+" in _distinct_cells(frame[name]):  # then a dash is a minus, and not an empty cell
            known += spelling.DASHES
        frame = frame.with_columns(_read_text(frame, name, known))
    return frame


def _without_unrelated(frame: pl.DataFrame) -> pl.DataFrame:
    """As in a fit, a `target` that names no choice is not used, nor an `error` that names no kind of error."""
    if "target" in frame.columns and not targets_are_choices(frame):
        frame = frame.drop("target")
    if "error" not in frame.columns:
        return frame

    kinds = frame["error"].drop_nulls().unique()
    as_number = kinds.str.to_lowercase().replace(spelling.TRUTH_VALUES).cast(pl.Float64, strict=False)
    if kinds.is_empty() or as_number.has_nulls():
        meaning_no_error = kinds.filter(as_number == 0).to_list()
        return frame.with_columns(pl.when(~col("error").is_in(meaning_no_error)).then("error"))
    if "correct" not in frame.columns and "target" not in frame.columns:
        raise DistmazeError(
            "the column 'error' names no kinds of error; if it marks wrong choices, "
            "add a column 'correct' with 0 for those and 1 for the rest, and otherwise drop it"
        )
    return frame.drop("error")
