"""Chooses the figures of behavioural measures that suit an experiment or a fit."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from polars import col

from distmaze.pictures.maze import FRAMES, MazeDrawer, shortened
from distmaze.report import mazes
from distmaze.report.exhibit import Exhibit, Figure, caption_of, only_the_first
from distmaze.report.measure_plots import Plotter, rows_of
from distmaze.trials.measures import names
from distmaze.trials.measures.names import AROUND, BY_SESSION, CORRECT, ERRORS, REWARDED, SHARES, STAYING, TO_CRITERION
from distmaze.trials.summary import Measures
from distmaze.world.task import Task

_MOST_MAPPED_PROBES = 3
_MOST_MAPPED_GROUPS = 4
_MOST_OPTIONS = 6


def figures(
    measures: Measures,
    *,
    everything: bool,
    criterion_phases: Sequence[str] = (),
    has_reversal: bool = False,
    has_target: bool = False,
) -> list[Exhibit]:
    """The figures that a paper on such work would show or, with `everything`, one for each measure that varies.

    Args:
        criterion_phases: the phases that end at a criterion.
        has_reversal: whether the correct choice changes at some point.
        has_target: whether the table of trials has a `target` column.
    """
    distinct_values = measures.each.group_by("measure").agg(col("value").round(9).n_unique())
    present = set(distinct_values["measure"])
    varying = set(distinct_values.filter(col("value") > 1)["measure"])
    if criterion_phases and TO_CRITERION in present:  # that no animal met it is a result too
        varying.add(TO_CRITERION)

    plotter = Plotter(measures)
    exhibits = []
    for name, suits in _suitability(measures.means, varying, bool(criterion_phases), has_reversal).items():
        if name not in varying or not (suits or everything):
            continue
        is_share_of_a_number = name.startswith(SHARES) and _mean_of(name) in present
        if name == TO_CRITERION:
            exhibits.append(plotter.criterion(criterion_phases))
        elif is_share_of_a_number:
            exhibits.append(plotter.distribution(name))
        elif name == AROUND:
            exhibits.append(plotter.around_changes(has_target))
        elif names.is_curve(name):
            exhibits.append(plotter.lines(name))
        else:
            exhibits.append(plotter.bars(name))
    return exhibits


def _mean_of(shares: str) -> str:
    """Such as "mean delay" for "percent by delay"."""
    return names.MEAN + shares.removeprefix(SHARES)


def _suitability(means: pl.DataFrame, varying: set[str], has_criterion: bool, has_reversal: bool) -> dict[str, bool]:
    """The measures that can be drawn, in order, and whether each is one that a paper on such work would show."""
    # The kind of task
    is_two_step = STAYING in varying
    is_maze = "latency" in varying
    is_plain_choice = not (is_maze or is_two_step)
    options = set(rows_of(means, SHARES + "choice")["level"]) - {names.NO_LEVEL}
    has_few_options = 1 < len(options) <= _MOST_OPTIONS and not is_two_step
    has_named_errors = bool(set(rows_of(means, ERRORS)["level"]) - {"other", "no choice"})

    # The design
    several_sessions = rows_of(means, REWARDED + BY_SESSION)["level"].n_unique() > 1
    several_phases = means["phase"].n_unique() > 1
    several_groups = means["group"].n_unique() > 1
    over_time = BY_SESSION if several_sessions else ""

    # What the animals did
    after_reversal = rows_of(means, AROUND).filter(~col("level").str.starts_with("-"))
    follows_reversal = bool((after_reversal["mean"] > 0).any())
    plans = rows_of(means, "total updates")["mean"].sum() > rows_of(means, "total steps")["mean"].sum()
    rewarded = rows_of(means, REWARDED).filter(col("mean") > 0)
    rewarded_with_no_correct_choice = rewarded.join(rows_of(means, CORRECT), ["group", "phase"], "anti")

    present = means["measure"].unique(maintain_order=True).to_list()
    shares = [name for name in present if name.startswith(SHARES)]
    suits = dict.fromkeys(shares, not is_two_step)
    for name in shares:
        suits[_mean_of(name) + over_time] = not is_two_step
    suits[SHARES + "choice"] = has_few_options and (several_phases or several_groups)
    choice_curves = [name for name in present if name.startswith(names.CHOOSING)]
    for name in choice_curves:
        is_first = name == choice_curves[0]
        suits[name] = is_first and has_few_options and several_sessions and not follows_reversal
    return suits | {
        STAYING: True,
        "latency" + over_time: is_maze,
        CORRECT + over_time: True,
        REWARDED + over_time: not rewarded_with_no_correct_choice.is_empty(),
        names.BY_ZONE: True,
        TO_CRITERION: has_criterion,
        AROUND: has_reversal and follows_reversal and is_plain_choice,
        ERRORS: has_named_errors and is_plain_choice,
        "win-stay": is_plain_choice and not has_named_errors,
        "lose-shift": is_plain_choice and not has_named_errors,
        "total reward": is_maze and several_phases and not varying & {CORRECT, REWARDED},
        "total updates": has_criterion and plans,
        "reward per trial" + over_time: False,
    }


def occupancy_in_probes(measures: Measures, probes: Mapping[str, Task]) -> Exhibit:
    """Where each group spent its steps. `probes` has, for each such phase, the task whose maze is drawn."""
    means = rows_of(measures.means, names.BY_CHAMBER)
    all_groups = measures.each["group"].unique(maintain_order=True).to_list()
    groups = all_groups[:_MOST_MAPPED_GROUPS]
    phases = list(probes)[:_MOST_MAPPED_PROBES]
    scale = mazes.colour_scale("Blues", 0, means["mean"].to_numpy().max(initial=0))

    figure = Figure(1.2 + 2.6 * len(groups), 0.3 + 2.7 * len(phases))
    panels = figure.subplots(len(phases), len(groups), squeeze=False)
    for phase, row in zip(phases, panels, strict=True):
        drawer = MazeDrawer(probes[phase])
        for group, axes in zip(groups, row, strict=True):
            visited = means.filter(col("phase") == phase, col("group") == group)
            percent_in = dict(visited.select("level", "mean").iter_rows())
            percents = np.array([percent_in.get(chamber, 0.0) for chamber in drawer.maze.chambers.names])
            mazes.draw_values(axes, drawer, percents, scale)
            axes.set_title(shortened(f"{phase}: {group}", 34), size=9)
    figure.colorbar(scale, ax=panels, label="Percent of steps", shrink=0.7)

    caption = caption_of(
        "Means over animals.",
        FRAMES,
        "The frames are those of the last rewarded phase up to the probe.",
        only_the_first(_MOST_MAPPED_PROBES, len(probes), "probes"),
        only_the_first(_MOST_MAPPED_GROUPS, len(all_groups), "groups"),
    )
    return Exhibit("Occupancy in the probe", caption, figure, means)
