"""Which figures of what animals did suit a piece of work."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from polars import col

from distmaze.report import mazes
from distmaze.report.exhibit import Exhibit, Figure, shortened
from distmaze.report.measure_plots import Plotter
from distmaze.storage.tables import as_table
from distmaze.trials.measures import names
from distmaze.trials.measures.names import AROUND, BY_SESSION, CORRECT, ERRORS, REWARDED, SHARES, STAYING, TO_CRITERION
from distmaze.trials.summary import Measures
from distmaze.world.task import Task, matching

_MOST_MAPPED_PROBES, _MOST_MAPPED_GROUPS = 3, 4


def figures(
    measures: Measures, probes: Mapping[str, Task], to_criterion: Sequence[str], reverses: bool, everything: bool
) -> list[Exhibit]:
    """Those that suit the work, or with `everything` all whose values vary.

    Args:
        probes: for each probe in a maze, the task to draw its occupancy on.
        to_criterion: the phases that have a criterion of their own.
        reverses: whether the right choice changes at some point.
    """
    plotter = Plotter(measures)
    distinct = measures.each.group_by("measure").agg(col("value").round(9).n_unique())
    varying = set(distinct.filter(col("value") > 1)["measure"])
    if to_criterion and TO_CRITERION in distinct["measure"]:  # that no animal met it is a result too
        varying.add(TO_CRITERION)
    exhibits = []
    for name, suits in _suitability(measures.means, varying, bool(to_criterion), reverses).items():
        if name not in varying or not (suits or everything):
            continue
        if name == TO_CRITERION:
            exhibits.append(plotter.criterion(to_criterion))
        elif name.startswith(SHARES) and names.MEAN + name.removeprefix(SHARES) in distinct["measure"]:
            exhibits.append(plotter.distribution(name))
        elif names.is_curve(name):
            exhibits.append(plotter.lines(name))
        else:
            exhibits.append(plotter.bars(name))
    if probes:
        exhibits.append(_occupancy(measures, probes))
    return exhibits


def _suitability(means: pl.DataFrame, varying: set[str], has_criterion: bool, reverses: bool) -> dict[str, bool]:
    """The measures that can be drawn, in order, and whether each is one that a paper on such work would show."""

    def of(measure: str) -> pl.DataFrame:
        return means.filter(col("measure") == measure)

    present = means["measure"].unique(maintain_order=True).to_list()
    two_step, maze = STAYING in varying, "latency" in varying
    plain_choice = not (maze or two_step)
    several_sessions = of(REWARDED + BY_SESSION)["level"].n_unique() > 1
    over_time = BY_SESSION if several_sessions else ""
    several_phases = means["phase"].n_unique() > 1
    named_errors = bool(set(of(ERRORS)["level"]) - {"other", "no choice"})
    options = len(set(of(SHARES + "choice")["level"]) - {names.NO_LEVEL})
    few_options = 1 < options <= 6 and not two_step
    pays_after_reversal = bool((of(AROUND).filter(~col("level").str.starts_with("-"))["mean"] > 0).any())
    plans = of("total updates")["mean"].sum() > of("total steps")["mean"].sum()
    rewarded_only = of(REWARDED).filter(col("mean") > 0).join(of(CORRECT), ["group", "phase"], "anti")

    suits = {name: not two_step for name in present if name.startswith(SHARES)}
    for name in list(suits):
        suits[names.MEAN + name.removeprefix(SHARES) + over_time] = not two_step
    suits[SHARES + "choice"] = few_options and (several_phases or means["group"].n_unique() > 1)
    for number, name in enumerate(name for name in present if name.startswith(names.CHOOSING)):
        suits[name] = number == 0 and few_options and several_sessions and not pays_after_reversal
    return suits | {
        STAYING: True,
        "latency" + over_time: maze,
        CORRECT + over_time: True,
        REWARDED + over_time: not rewarded_only.is_empty(),
        names.BY_ZONE: True,
        TO_CRITERION: has_criterion,
        AROUND: reverses and pays_after_reversal and plain_choice,
        ERRORS: named_errors and plain_choice,
        "win-stay": plain_choice and not named_errors,
        "lose-shift": plain_choice and not named_errors,
        "total reward": maze and several_phases and not varying & {CORRECT, REWARDED},
        "total updates": has_criterion and plans,
        "reward per trial" + over_time: False,
    }


def _occupancy(measures: Measures, tasks: Mapping[str, Task]) -> Exhibit:
    means = measures.means.filter(col("measure") == names.BY_CHAMBER)
    all_groups = measures.each["group"].unique(maintain_order=True).to_list()
    probes, groups = list(tasks)[:_MOST_MAPPED_PROBES], all_groups[:_MOST_MAPPED_GROUPS]
    figure = Figure(1.2 + 2.6 * len(groups), 0.3 + 2.7 * len(probes))
    panels = figure.subplots(len(probes), len(groups), squeeze=False)
    for phase, row in zip(probes, panels, strict=True):
        layout = tasks[phase].layout
        assert layout
        for group, axes in zip(groups, row, strict=True):
            own = means.filter(col("phase") == phase, col("group") == group)
            shares = np.append(own["mean"], 0)[matching(layout.maze.chambers.names, own["level"].to_list())]
            image = mazes.draw_maze(axes, tasks[phase], shares, cmap="Blues", vmin=0, vmax=means["mean"].max())
            axes.set_title(shortened(f"{phase}: {group}", 34), size=9)
    figure.colorbar(image, ax=panels, label="Percent of steps", shrink=0.7)
    caption = f"Means over animals. {mazes.FRAMES} Those are as in the last phase before the probe that paid."
    if len(probes) < len(tasks) or len(groups) < len(all_groups):
        caption += f" The first {len(probes)} probes and {len(groups)} groups are drawn."
    return Exhibit("Occupancy in the probe", caption, figure, as_table(means))
