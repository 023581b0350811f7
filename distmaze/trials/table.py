"""The table of trials: its columns, what always holds for it, and the one function that checks that.

A `TrialTable` is a polars frame that `validated` has returned. A study, a fit's log, a fit's simulated animals and
`distmaze.measure` all make one, and every measure is defined on it.

Columns that it always has:

    group, animal, phase    text; `group` and `phase` are "all" where none was given
    session                 a name or a number
    trial                   a whole number that counts within the session; a gap means that trials are missing
    choice                  text; null if the animal made none
    reward                  a number

Columns that it may have:

    outcome                 text: what the choice led to, such as the second stage of a two-step task
    target                  text: the right choice
    error                   text: the kind of error
    correct                 1 or 0; null if it is not known, or if the session's end cut the trial short
    correct_known           0 where the task has no right answer, so that `correct` only means rewarded
    forced                  not 0: the animal had no choice, but could learn from the trial
    skip                    not 0: the row is to be ignored
    learning                0 in a probe, and otherwise 1
    steps, updates          numbers: the latency, and the agent's updates
    steps_in_ZONE           a number: the steps that were spent in that zone
    path                    text: every step, as place:action or place:action:reward
    stopped_at              text: the place at which a time limit stopped the animal

Other columns, such as a task's notes, are kept as they are.

What always holds:

    1. Every row has a group, an animal, a phase and a session.
    2. Each animal's rows are together, from its first trial to its last. Whoever makes the table settles that order.
    3. An empty cell is null. Numbers are finite floats.
    4. A row that is a trial (see `is_trial`) has a reward.
    5. `correct` and `learning` hold only 1, 0 or null.
"""

from typing import NewType

import polars as pl
from polars import col

from distmaze.errors import DistmazeError
from distmaze.trials import spelling
from distmaze.trials.frames import starts
from distmaze.trials.places import how_to_ignore, refuse, with_places
from distmaze.world.trials import ZONE_PREFIX

TrialTable = NewType("TrialTable", pl.DataFrame)

REQUIRED = ("animal", "session", "choice", "reward")
NAMES = ("animal", "session", "group", "phase")
TEXTS = ("choice", "outcome", "target", "error")
NUMBERS = ("reward", "forced", "skip", "trial", "learning", "correct", "correct_known", "steps", "updates")
ALL = "all"  # the group or the phase, in a table that names none
_ZERO_OR_ONE = ("correct", "learning")
_WORDS_FOR_NUMBERS = dict.fromkeys(spelling.MISSING) | spelling.TRUTH_VALUES


def validated(frame: pl.DataFrame, has_config: bool = False) -> TrialTable:
    """The frame as a table of trials, or an error that names the first faulty row.

    Args:
        frame: has each animal's trials from first to last; different animals' rows may be interleaved.
        has_config: the rows were read with a fit's config, so a message can offer a line for it.
    """
    for name in REQUIRED:
        if name not in frame.columns:
            raise missing_column(name)
    frame = with_names(frame, has_config)
    frame = _with_types(frame)
    _refuse_where(frame, is_trial(frame) & col("reward").is_null(), "has a choice but no reward; write 0 for none")
    for name in _ZERO_OR_ONE:
        if name in frame.columns:
            frame = _with_zero_or_one(frame, name, has_config)

    if "trial" not in frame.columns:
        frame = frame.with_columns(trial=counted_within("group", "animal", "session"))
    return TrialTable(by_animal(frame).with_columns(col("trial").cast(pl.Int64)))


def missing_column(name: str) -> DistmazeError:
    """The error for a table that lacks one of `REQUIRED`."""
    return DistmazeError(f"a table of trials needs the column '{name}'; add it")


def with_names(frame: pl.DataFrame, has_config: bool = False) -> pl.DataFrame:
    """The first step of `validated`, which readers need before they sort: every row has all of `NAMES`."""
    for name in NAMES:
        if name not in frame.columns:
            frame = frame.with_columns(pl.lit(ALL).alias(name))
        message = f"has no {name}; fill it in on every row"
        if has_config and name not in REQUIRED:
            message += f". {how_to_ignore(name)}"
        _refuse_where(frame, col(name).is_null(), message)
    return frame


def _with_types(frame: pl.DataFrame) -> pl.DataFrame:
    texts = [as_text(frame[name]) for name in TEXTS if name in frame.columns]
    numbers = [as_numbers(frame[name]) for name in frame.columns if name in NUMBERS or name.startswith(ZONE_PREFIX)]
    return frame.with_columns(col("group", "animal", "phase").cast(pl.String), *texts, *numbers)


def _with_zero_or_one(frame: pl.DataFrame, name: str, has_config: bool) -> pl.DataFrame:
    """Another number is refused on a trial. Elsewhere it is a lab's code for an omission, and is dropped."""
    is_valid = col(name).is_in([0.0, 1.0])
    message = f"{name} is {{{name}:g}}; write 0 or 1"
    if has_config:
        message += f", or translate it under [codes.{name}]. {how_to_ignore(name)}"
    _refuse_where(frame, is_trial(frame) & ~is_valid, message)
    return frame.with_columns(pl.when(is_valid).then(name))


def _refuse_where(frame: pl.DataFrame, is_faulty: pl.Expr, message: str) -> None:
    if not frame.select(is_faulty.any()).item():
        return
    if not {"source", "line"} <= set(frame.columns):
        frame = with_places(frame)
    refuse(frame.filter(is_faulty), message)


def as_text(column: pl.Series) -> pl.Series:
    """A column as text, with null for an empty cell."""
    if column.dtype.is_float():  # pandas makes floats of whole numbers that have a blank among them
        return column.cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).replace("", None)


def as_numbers(column: pl.Series) -> pl.Series:
    """A column as floats. True and false are 1 and 0, a word for a missing value is null, and other text is refused."""
    if column.dtype.is_integer():
        return column.cast(pl.Float64)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String).str.strip_chars().str.to_lowercase().replace(_WORDS_FOR_NUMBERS)
    numbers = column.cast(pl.Float64, strict=False)
    unread = column.filter(numbers.is_null() | numbers.is_infinite()).drop_nulls()
    if len(unread):
        raise DistmazeError(
            f"the column '{column.name}' must hold numbers, but has '{unread[0]}'; recode it, or drop it"
        )
    return numbers.fill_nan(None)


def is_marked(frame: pl.DataFrame, flag: str) -> pl.Expr:
    """Whether `forced` or `skip` is set on a row. It is not if the cell is empty, or the frame has no such column."""
    if flag not in frame.columns:
        return pl.repeat(False, pl.len())
    return col(flag).fill_null(0) != 0


def is_probe(frame: pl.DataFrame) -> pl.Expr:
    """Whether a row is from a probe, in which the animal does not learn."""
    if "learning" not in frame.columns:
        return pl.repeat(False, pl.len())
    return col("learning").eq_missing(0)


def has_acted(frame: pl.DataFrame) -> pl.Expr:
    """Whether a row has a choice or a path."""
    return pl.any_horizontal(col(name).is_not_null() for name in ("choice", "path") if name in frame.columns)


def is_trial(frame: pl.DataFrame) -> pl.Expr:
    """Whether a row has a choice or a path, and is not marked to skip."""
    return has_acted(frame) & ~is_marked(frame, "skip")


def counted_within(*session: str | pl.Expr) -> pl.Expr:
    """Trial numbers: 1, 2, 3, ... among the rows that share these keys."""
    return 1 + pl.int_range(pl.len()).over(*session)


def animal_index() -> pl.Expr:
    """Numbers the animals from 0, where each one's rows are together. One name in two groups is two animals."""
    return (starts("group") | starts("animal")).cum_sum() - 1


def by_animal(frame: pl.DataFrame) -> pl.DataFrame:
    """With each animal's rows together. The animals, and each one's rows, stay in the order given."""
    stretches = frame.select("group", "animal").filter(starts("group") | starts("animal"))
    if not stretches.is_duplicated().any():
        return frame
    row_numbers = frame.select("group", "animal").with_row_index("row")
    first_rows = row_numbers.select(col("row").min().over("group", "animal")).to_series()
    return frame.sort(first_rows, maintain_order=True)
