"""One reading of a table of trials, whether a study, a lab or a fitted model made it.

Which trials count, and which are correct, is decided here and nowhere else.
"""

import re
from collections.abc import Sequence, Set

import polars as pl
from polars import col

from distmaze.errors import DistmazeError
from distmaze.trials.measures.names import KEYS
from distmaze.trials.reading import words
from distmaze.world.trials import ZONE_PREFIX

NOTE_PREFIX = "note "  # keeps users' names apart from those of our working columns
TEXTS = ("choice", "outcome", "target", "error")
NUMBERS = ("reward", "correct", "correct_known", "trial", "steps", "updates", "forced", "skip", "learning")
_SPELT = dict.fromkeys(words.MISSING) | words.TRUTH_VALUES
_ALTERNATIVES = (  # names that are plainly those of one task's choices
    {"left", "right", "centre", "center", "middle"},
    {"north", "south", "east", "west"},
    {"up", "down"},
    {"l", "r"},
    {"a", "b"},
    {"0", "1"},
    {"1", "2"},
    {"-1", "1"},
)
_STALL = 0.1  # the share of a session beyond which an unfinished trial is no accident of timing


def starts(run: str) -> pl.Expr:
    """Whether a row is the first of a run of equal values in that column."""
    return col(run).ne_missing(col(run).shift())


def first_of_run(column: str, run: str) -> pl.Expr:
    """A column's value at the start of each run of another; several times quicker than a window."""
    return pl.when(starts(run)).then(col(column)).forward_fill()


def prepared(table: pl.DataFrame, notes: Sequence[str] = (), options: Sequence[str] = ()) -> pl.DataFrame:
    """The columns that measures use, with each animal's trials together.

    `notes` names further columns to keep, and `options` is what can be chosen, if that is known. These are added:
        subject, unit, sitting: a number for each animal, each of its phases, and each session in a phase
        day: the session's number within the phase
        free: the trial was not forced
        unfinished: the session's end cut it short
        counts: it was finished, or the animal had stalled in it
        correct, rewarded: 1 or 0; `correct` is null where no right answer is known
        success: `correct`, or `rewarded` throughout a phase that has no right answers
        given_correct: the table's own `correct`, which is what a phase's `until` saw
    """
    table = _numbered(by_animal(_typed(table, notes)))
    table = table.filter(col("skip").fill_null(0) == 0) if "skip" in table.columns else table
    table = table.with_columns(free=col("forced").fill_null(0) == 0)
    return _scored(_with_unfinished(table), options)


def _typed(table: pl.DataFrame, notes: Sequence[str]) -> pl.DataFrame:
    usual = {"group": pl.lit("all"), "phase": pl.lit("all"), "forced": pl.lit(0)}
    table = table.with_columns(value.alias(name) for name, value in usual.items() if name not in table.columns)
    present = table.columns
    numbers = [name for name in present if name in NUMBERS or name.startswith(ZONE_PREFIX)]
    table = table.select(
        col(KEYS).cast(pl.String),
        *(col(name) for name in ("session", "path") if name in present),
        *(as_text(table[name]) for name in TEXTS if name in present),
        *(as_numbers(table[name]) for name in numbers),
        *(as_text(table[name]).alias(NOTE_PREFIX + name) for name in notes if name in present),
    )
    if "correct" in present and not table["correct"].drop_nulls().is_in([0.0, 1.0]).all():
        raise DistmazeError("the column 'correct' must hold 0 or 1; recode it")
    return table


def as_text(column: pl.Series) -> pl.Series:
    """With null for an empty cell."""
    if column.dtype == pl.Duration:
        column = column.dt.total_days(fractional=True)
    if column.dtype.is_float():  # pandas makes floats of whole numbers that have a blank among them
        return column.cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).replace("", None)


def as_numbers(column: pl.Series) -> pl.Series:
    """True and false are 1 and 0, and a word for a missing value is null. Any other text is refused."""
    if column.dtype.is_integer():
        return column.cast(pl.Float64)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String).str.strip_chars().str.to_lowercase().replace(_SPELT)
    numbers = column.cast(pl.Float64, strict=False)
    unread = column.filter(numbers.is_null() | numbers.is_infinite()).drop_nulls()
    if len(unread):
        raise DistmazeError(
            f"the column '{column.name}' must hold numbers, but has '{unread[0]}'; recode it, or drop it"
        )
    return numbers.fill_nan(None)


def by_animal(table: pl.DataFrame) -> pl.DataFrame:
    """Each animal's trials together, in the order given, with `subject` numbering the animals."""
    subject = (starts("group") | starts("animal")).cum_sum() - 1
    table = table.with_columns(subject=subject)
    if not table.filter(starts("subject")).select("group", "animal").is_duplicated().any():
        return table
    table = table.sort(col("subject").min().over("group", "animal"), maintain_order=True)
    return table.with_columns(subject=subject)


def _numbered(table: pl.DataFrame) -> pl.DataFrame:
    table = table.with_columns(unit=pl.struct("subject", "phase").rle_id())
    table = table.with_columns(sitting=pl.struct("unit", "session").rle_id())
    table = table.with_columns(day=1 + col("sitting") - first_of_run("sitting", "unit"))
    if "trial" not in table.columns:
        table = table.with_columns(trial=1 + pl.int_range(pl.len()).over("subject", "session"))

    visit = col("unit").cum_count().over("subject", "phase")  # a phase that comes again is another
    name = pl.when(visit > 1).then(pl.format("{} ({})", "phase", visit)).otherwise("phase")
    names = table.filter(starts("unit")).select(name).to_series()
    return table.with_columns(phase=names.gather(table["unit"]))


def _with_unfinished(table: pl.DataFrame) -> pl.DataFrame:
    """A session's end often falls in the middle of a trial, which then says nothing about the animal.

    But if it took much of the session, and longer than the animal has shown that it needs, the animal had stalled.
    """
    if not {"correct", "steps"} <= set(table.columns):
        return table.with_columns(unfinished=False, counts=True)
    closes_session = col("sitting").ne_missing(col("sitting").shift(-1))
    table = table.with_columns(unfinished=closes_session & col("correct").is_null() & col("steps").is_not_null())
    table = table.with_columns(session_steps=col("steps").sum().over("sitting"))
    quickest = pl.when(~col("unfinished")).then("steps").min().over("unit").fill_null(0)
    cut_by_phase = starts("sitting")  # a trial that has a whole session is judged, so this one's session was cut too
    span = (
        pl.when(cut_by_phase).then(col("steps").sum().over("unit")).otherwise(col("session_steps").max().over("unit"))
    )
    stalled = (col("steps") > quickest) & (col("steps") > _STALL * span)
    return table.with_columns(counts=~col("unfinished") | stalled)


def _scored(table: pl.DataFrame, options: Sequence[str]) -> pl.DataFrame:
    given = col("correct") if "correct" in table.columns else pl.lit(None, pl.Float64)
    known = col("correct_known").fill_null(1) != 0 if "correct_known" in table.columns else pl.lit(True)
    table = table.with_columns(given_correct=given, correct=pl.when(known).then(given))
    says_so = known if "correct_known" in table.columns else pl.lit(False)
    is_judged = col("correct").is_not_null()
    if "target" in table.columns and targets_are_choices(table, options):
        on_target = col("choice") == col("target")
        table = table.with_columns(col("correct").fill_null(pl.when(~col("unfinished")).then(on_target)))
        is_judged |= col("target").is_not_null() & ~col("unfinished")  # even if the animal never chose

    failed = col("unfinished") | col("choice").is_null()
    has_answers = says_so | is_judged.any().over("unit")
    table = table.with_columns(has_answers=has_answers)
    table = table.with_columns(
        correct=col("correct").fill_null(pl.when(failed & col("has_answers")).then(0)).cast(pl.Int8),
        rewarded=(col("reward") > 0).fill_null(pl.when(failed).then(False)).cast(pl.Int8),
    )
    return table.with_columns(success=pl.when("has_answers").then("correct").otherwise("rewarded"))


def targets_are_choices(table: pl.DataFrame, options: Sequence[str] = ()) -> bool:
    """A target that is no choice, such as the name of a rule, does not tell which choice was right.

    One that was never chosen is a choice if it is among the `options`, or is named as the choices are.
    """
    targets = set(table["target"].drop_nulls().unique())
    return are_named_as_choices(targets, {*options, *table["choice"].drop_nulls().unique()})


def are_named_as_choices(targets: Set[str], choices: Set[str]) -> bool:
    """Whether some target is among the choices, or all are plainly alternatives to them."""
    if targets & choices:
        return True
    if not targets or not choices:
        return False
    names = {name.lower() for name in targets | choices}
    stems = {re.sub(r"(?<=[^\d.-])-?\d+$", "#", name) for name in names}  # arm1 and arm2 share one
    return len(stems) == 1 or any(names <= alternatives for alternatives in _ALTERNATIVES)
