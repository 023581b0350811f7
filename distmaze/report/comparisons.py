"""Figures that compare agents."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.ticker import EngFormatter, NullFormatter

from distmaze.report.exhibit import Exhibit, Figure, shortened
from distmaze.storage.tables import Table, as_table
from distmaze.studies.group_result import GroupResult
from distmaze.studies.statistics import interquartile_mean
from distmaze.world.drawing import PALETTE

MOST_CURVES = 14
LINE_COLOURS = [colour for colour in PALETTE if colour != "#F0E442"]  # yellow is too faint for a line


class Series(NamedTuple):
    label: str
    band: np.ndarray  # [4, points] steps, value, and the interval's two ends
    style: int | None = None  # keeps an agent's colour from one figure to the next


def learning_curves(
    task: str, series: Sequence[Series], references: dict[str, float], measure: str, total: int
) -> Exhibit:
    figure = Figure(9, 4.2)
    axes, handles, labels = figure.subplots(), [], []
    for place, (label, band, style) in enumerate(series[:MOST_CURVES]):
        number = place if style is None else style
        steps, value, low, high = band[:, (band[0] > 0) & ~np.isnan(band[1])]
        colour, dashes = LINE_COLOURS[number % 7], "-" if number < 7 else (0, (4, 1.5))
        handles += axes.plot(steps, value, color=colour, linestyle=dashes, marker="o" * (len(steps) == 1))
        axes.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)
        labels.append(shortened(label))
    for name, level in references.items():
        line: Any = {"Ceiling": "--", "Floor": ":", "Optimum": "-", "Chance": (0, (1, 4))}.get(name, "-.")
        handles.append(axes.axhline(level, color="0.45", linestyle=line, linewidth=1, zorder=1))
        labels.append(f"{name} ({level:.4g})")
    if any(((band[0] > 0) & ~np.isnan(band[1])).any() for _, band, _ in series[:MOST_CURVES]):
        axes.set_xscale("log")
    axes.set(xlabel="Environment steps", ylabel=measure, title=shortened(task))
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    figure.legend(handles, labels, loc="outside right upper")
    rows = [
        {"agent": label, "steps": steps, "value": value, "low": low, "high": high}
        for label, band, _ in series[:MOST_CURVES]
        for steps, value, low, high in band.T
    ]
    caption = (
        "Exact where the policy is a table (the greedy one, for tabular methods). Otherwise sampled: from fresh "
        "episodes in a study, and from training episodes in a run, as between a large maze's scored points. "
        "Over several seeds, a line is the interquartile mean and its band the 95% bootstrap interval; "
        "under ten seeds, the band spans them all."
    )
    caption += f" The first {MOST_CURVES} of {total} are drawn." if total > MOST_CURVES else ""
    return Exhibit(f"Learning curves on {task}", caption, figure, as_table(pl.DataFrame(rows)))


def heat_map(cells: np.ndarray, rows: Sequence[str], columns: Sequence[str], measure: str, **style: Any) -> Figure:
    figure = Figure(min(12, 4.5 + 0.5 * len(columns)), min(12, 2.6 + 0.32 * len(rows)))
    axes = figure.subplots()
    image = axes.imshow(cells, aspect="auto", **style)
    for axis, names in ((axes.xaxis, columns), (axes.yaxis, rows)):
        shown = range(0, len(names), len(names) // 30 + 1)
        axis.set_ticks(shown, [shortened(names[tick]) for tick in shown])
    if max(map(len, columns)) > 6 or len(columns) > 12:
        for label in axes.get_xticklabels():
            label.set(rotation=35, rotation_mode="anchor", horizontalalignment="right")
    if max(cells.shape) <= 14:
        for (row, column), value in np.ndenumerate(cells):
            if not np.isnan(value):
                ink = "black" if np.dot(image.to_rgba(value)[:3], (0.3, 0.6, 0.1)) > 0.5 else "white"
                axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink, fontsize=8)
    figure.colorbar(image, label=measure)
    return figure


def improvement(task: str, pairs: Table) -> Exhibit:
    numbers = {key: column[pairs["task"] == task] for key, column in pairs.items()}
    names = list(dict.fromkeys(numbers["agent"]))
    cells = np.full((len(names), len(names)), np.nan)
    for agent, over, chance in zip(numbers["agent"], numbers["over"], numbers["probability"], strict=True):
        cells[names.index(agent), names.index(over)] = chance
    figure = heat_map(cells, names, names, "P(row ends above column)", cmap="PuOr", vmin=0, vmax=1)
    figure.axes[0].set(xlabel="Compared with", ylabel="Agent", title=shortened(task))
    caption = "The chance that a random seed of one agent ends above a random seed of another; a tie counts half."
    return Exhibit(f"Probability of improvement on {task}", caption, figure, numbers)


def settings_grid(groups: Sequence[GroupResult]) -> Exhibit:
    """One agent on one task: the grid's first setting runs across, and all the others down."""
    first = groups[0]
    across, *down = first.point
    places = [(", ".join(str(one.point[key]) for key in down), str(one.point[across])) for one in groups]
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*places, strict=True))
    cells, numbers = np.full((len(rows), len(columns)), np.nan), []
    for group, (row, column) in zip(groups, places, strict=True):
        estimate = interquartile_mean(group.outcome[1])
        cells[rows.index(row), columns.index(column)] = estimate.value
        numbers.append(group.names | estimate._asdict())
    figure = heat_map(cells, rows, columns, first.outcome[0], cmap="viridis")
    title = f"{first.agent} on {first.task}"
    figure.axes[0].set(xlabel=across, ylabel=", ".join(down), title=shortened(title))
    caption = "Interquartile mean over seeds at the end of training. A blank cell has no finished member."
    return Exhibit(f"Settings of {title}", caption, figure, as_table(pl.DataFrame(numbers)))
