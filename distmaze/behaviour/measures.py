"""Each animal's value of each measure, from a table of trials alone. docs/experiments.md defines them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl
from polars import col

from distmaze.world.trials import Criterion

KEYS = ("group", "animal", "phase")
BY_SESSION, AROUND = " by session", "choice around a reversal"
STAYING, ERRORS, OCCUPANCY = "stay probability", "errors", "occupancy"
SHARES, CHOOSING = "percent by ", "percent choosing "
UNDERSTOOD = {"choice", "correct", "target", "outcome", "error"}  # notes that have measures of their own
_BEFORE, _AFTER = 10, 20  # trials around a reversal


def _mean(trials: pl.DataFrame, measure: str, value: pl.Expr, level: pl.Expr | None = None) -> pl.DataFrame:
    """A trial whose value or level is empty does not count."""
    frame = trials.select("unit", level=pl.lit("") if level is None else level, value=value.cast(pl.Float64))
    means = frame.drop_nulls().group_by("unit", "level").mean()
    return means.select("unit", pl.lit(measure).alias("measure"), col("level").cast(pl.String), "value")


def of_each_animal(
    table: pl.DataFrame, criteria: Mapping[str, Criterion], tallied: Sequence[str] = (), options: Sequence[str] = ()
) -> pl.DataFrame:
    """Rows of group, animal, phase, measure, level and value. An animal's trials are together and in order.

    `tallied` names further columns to count, and `options` all that can be chosen.
    """
    table = table.with_columns(
        unit=pl.struct(KEYS).rle_id(),
        subject=pl.struct(KEYS[:2]).rle_id(),
        sitting=pl.struct(*KEYS, "session").rle_id(),
    )
    units = table.filter(_starts("unit")).select("unit", *KEYS)
    table = table.with_columns(day=1 + col("sitting") - _first("sitting", "unit"))
    # A trial that was cut short counts only as the phase's one trial: else an animal that is stuck would vanish.
    alone = _starts("unit") & col("unit").ne_missing(col("unit").shift(-1))
    trials = table.filter(col("correct").is_not_null() | alone).with_columns(col("correct").fill_null(0))
    parts = [
        *_learning(trials),
        *_totals(table),
        *_to_criterion(trials, criteria),
        *_occupancy(trials),
        *_shares(trials, ["choice", *tallied]),
    ]
    for name in options if len(options) <= 3 else ():
        parts.append(_mean(trials, CHOOSING + name + BY_SESSION, 100.0 * col("choice").eq_missing(name), col("day")))
    parts += [*_staying(trials.filter(col("choice").is_not_null())), *_reversals_and_errors(trials)]
    found = pl.concat(part.with_columns(order=number) for number, part in enumerate(parts))
    found = found.sort("unit", "order", col("level").cast(pl.Int64, strict=False), "level")
    return found.join(units, "unit", maintain_order="left").select(*KEYS, "measure", "level", "value")


def _starts(run: str) -> pl.Expr:
    return col(run).ne_missing(col(run).shift())


def _first(column: str, run: str) -> pl.Expr:
    """A column's value at the start of each run of another; several times quicker than a window."""
    return pl.when(_starts(run)).then(col(column)).forward_fill()


def _learning(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    values = {"percent correct": 100.0 * col("correct"), "latency": col("steps"), "reward per trial": col("reward")}
    for name, value in values.items():
        if value.meta.root_names()[0] in trials.columns:
            yield _mean(trials, name, value)
            yield _mean(trials, name + BY_SESSION, value, col("day"))


def _totals(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    for name in ("reward", "steps", "updates"):
        if name in trials.columns:
            yield _mean(trials.drop_nulls(name).group_by("unit").agg(col(name).sum()), f"total {name}", col(name))


def _shares(trials: pl.DataFrame, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    for name in (name for name in names if name in trials.columns):
        counts = trials.group_by("unit", name).len().with_columns(col(name).fill_null("none"))
        yield _mean(counts, SHARES + name, 100.0 * col("len") / col("len").sum().over("unit"), col(name))


def _to_criterion(trials: pl.DataFrame, criteria: Mapping[str, Criterion]) -> Iterator[pl.DataFrame]:
    """An animal that never meets it counts with all its trials, so the mean is then a lower bound."""
    trials = trials.filter(col("learning") != 0) if "learning" in trials.columns else trials
    trials = trials.with_row_index("row").with_columns(number=1 + col("row") - _first("row", "unit"))
    met = pl.lit(False)
    for phase in trials["phase"].unique():
        column, level, over = criteria.get(phase, Criterion())
        margin = (col(column).cast(pl.Float64).rolling_mean(over) - level) * (-1 if column == "steps" else 1)
        met = met | ((col("phase") == phase) & (col("number") >= over) & (margin > -1e-9))
    firsts = (
        trials.select("unit", "number", met=met)
        .group_by("unit")
        .agg(first=col("number").filter("met").min(), last=col("number").max())
    )
    yield _mean(firsts, "trials to criterion", pl.coalesce("first", "last"))
    yield _mean(firsts, "reached criterion", col("first").is_not_null())


def _occupancy(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The percent of a probe's steps."""
    if not {"learning", "steps"} <= set(trials.columns):
        return
    probes = trials.filter(col("learning") == 0)
    for name in (name for name in trials.columns if name.startswith("steps_in_")):
        sums = probes.drop_nulls(name).group_by("unit").agg(col(name, "steps").sum())
        yield _mean(
            sums, f"{OCCUPANCY} by zone", 100 * col(name) / col("steps"), pl.lit(name.removeprefix("steps_in_"))
        )
    if "path" in trials.columns and len(probes):
        visits = probes.select("unit", chamber=col("path").str.extract_all(r"(?:^| )[^ /:]+")).explode("chamber")
        counts = visits.group_by("unit", col("chamber").str.strip_chars()).len()
        yield _mean(
            counts, f"{OCCUPANCY} by chamber", 100.0 * col("len") / col("len").sum().over("unit"), col("chamber")
        )


def _staying(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Whether the next trial of the session repeats the choice. A forced trial says nothing about that."""
    free = col("forced").shift(-1) == 0 if "forced" in trials.columns else pl.lit(True)
    follows = free & (col("sitting").shift(-1) == col("sitting")) & (col("trial").shift(-1) == col("trial") + 1)
    trials = trials.with_columns(
        stays=pl.when(follows).then(col("choice").shift(-1) == col("choice")), won=col("reward") > 0
    )
    yield _mean(trials, "win-stay", pl.when("won").then("stays"))
    yield _mean(trials, "lose-shift", pl.when(~col("won")).then(~col("stays")))
    if "outcome" in trials.columns:  # which transition is the common one is read from each animal's own phase
        pairs = trials.drop_nulls("outcome").group_by("unit", "choice", "outcome").len()
        pairs = pairs.with_columns(common=col("len") == col("len").max().over("unit", "choice"))
        kinds = trials.select("unit", "choice", "outcome", "won", "stays").join(pairs, ["unit", "choice", "outcome"])
        kinds = kinds.drop_nulls().group_by("unit", "won", "common").agg(col("stays").mean())
        won, common = (2 * col(name).cast(pl.Int8) - 1 for name in ("won", "common"))
        level = pl.format(
            "{}, {}",
            won.replace_strict({1: "rewarded", -1: "unrewarded"}),
            common.replace_strict({1: "common", -1: "rare"}),
        )
        yield _mean(kinds, STAYING, col("stays"), level)
        kinds = kinds.filter(pl.len().over("unit") == 4)
        yield _mean(kinds, "reward effect", 2 * won * col("stays"))
        yield _mean(kinds, "reward x transition", 2 * won * common * col("stays"))


def _reversals_and_errors(trials: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A block lasts while the `target` column keeps its value or, with no such column, for a phase."""
    marked = "target" in trials.columns
    if marked:  # a trial that notes no target, such as an omission, belongs to the block around it
        in_session = col("target").forward_fill().backward_fill().over("sitting")
        trials = trials.with_columns(in_session).with_columns(col("target").forward_fill().over("subject"))
    trials = trials.with_row_index("row").with_columns(
        col("row").cast(pl.Int64), block=pl.struct("subject", "target" if marked else "phase").rle_id()
    )
    hits = trials.filter(col("correct") == 1)
    tallies = hits.group_by("block", "choice").len().filter(col("len") >= 0.9 * col("len").sum().over("block"))
    blocks = trials.filter(_starts("block")).select("block", "subject", "unit", "row", "trial", *["target"] * marked)
    blocks = blocks.join(tallies.select("block", right="choice"), "block", "left", maintain_order="left")
    right = col("target" if marked else "right")
    reverses = ~_starts("subject") & (_starts("unit") | (col("trial") > 1))  # a new session's draw is no reversal
    blocks = blocks.with_columns(before=pl.when(reverses & right.ne_missing(right.shift())).then(right.shift()))

    reversals = blocks.filter(col("before").is_not_null() if marked else reverses)
    around = reversals.join(pl.DataFrame({"lag": range(-_BEFORE, _AFTER)}), how="cross")
    around = around.filter((col("row") + col("lag")).is_between(0, len(trials) - 1))
    near = trials.select("subject", "choice", "correct")[around["row"] + around["lag"]]
    around = around.hstack(near.rename({"subject": "whose"})).filter(col("whose") == col("subject"))
    yield _mean(around, AROUND, 100.0 * (col("choice") == col("target") if marked else col("correct")), col("lag"))

    if "error" not in trials.columns:
        repeats = hits.select("subject", twice=~pl.struct("sitting", "choice").is_first_distinct()).filter("twice")
        once_only = ~col("subject").is_in(repeats["subject"].unique().implode())
        entered = (
            pl.lit(False)
            if len(trials.filter(once_only).head(1)) == 0
            else ~pl.struct("sitting", "choice").is_first_distinct()
        )
        kind: Any = pl.when(once_only & entered & col("choice").is_not_null()).then(pl.lit("re-entry"))
        so_far = col("correct").cast(pl.Int64).cum_sum()
        trials = trials.with_columns(so_far=so_far - col("correct"))
        old_habit = col("choice") == blocks["before"].gather(trials["block"])
        kind = kind.when(old_habit & (col("so_far") == _first("so_far", "block"))).then(pl.lit("perseverative"))
        kind = kind.when(old_habit).then(pl.lit("regressive"))
        trials = trials.with_columns(error=pl.when(col("correct") == 0).then(kind))
    other = pl.when(col("choice").is_null()).then(pl.lit("no choice")).otherwise(pl.lit("other"))
    kinds = pl.coalesce("error", pl.when(col("correct") == 0).then(other))
    counts = trials.select("unit", kind=kinds).drop_nulls().group_by("unit", "kind").len()
    yield _mean(counts, ERRORS, col("len"), col("kind"))
