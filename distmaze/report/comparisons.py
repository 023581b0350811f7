"""Figures that compare agents: learning curves, the probability of improvement, and a grid of settings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from distmaze.pictures.maze import shortened
from distmaze.report.exhibit import LINE_COLOURS, Exhibit, Figure, caption_of, line_colour, only_the_first
from distmaze.studies.group_result import Band, GroupResult
from distmaze.studies.statistics import interquartile_mean
from distmaze.studies.tables import from_rows
from distmaze.world.exact.references import References

MOST_CURVES = 2 * len(LINE_COLOURS)  # each colour solid, then dashed
REWARD = "Reward per episode"
_REFERENCE_STYLES: dict[str, Any] = {"Ceiling": "--", "Floor": ":", "Optimum": "-", "Chance": (0, (1, 4))}
_MOST_TICKS = 30
_MOST_NUMBERED_CELLS = 14  # along a side of a heat map
_CURVES_CAPTION = (
    "Values are exact where the policy is a table (for tabular methods, the greedy policy). Otherwise they are "
    "sampled: from fresh episodes in a study, and from training episodes in a run. A run on a large maze is sampled "
    "between its exact points. With several seeds, a line is the interquartile mean and its band is the 95% "
    "bootstrap interval, or the range of the seeds if there are fewer than ten."
)


class Series(NamedTuple):
    """One learning curve."""

    label: str
    band: Band
    style: int | None = None  # keeps an agent's colour from one figure to the next


def reference_key(references: References) -> str:
    """Curves may share their reference lines if this is equal. Tasks with the same name can differ."""
    return f"{references.optimum:.9g} {references.chance:.9g}"


def shared_references(references: Sequence[References]) -> dict[str, float]:
    """The lines to draw. Agents that are shown the hidden state have a higher ceiling, so those of the others count."""
    return min(references, key=lambda one: one.best_memoryless).named()


def learning_curves(
    task: str, series: Sequence[Series], references: dict[str, float], measure: str, total: int
) -> Exhibit:
    """Curves over environment steps, with a level line for each reference.

    Args:
        measure: the label of the vertical axis.
        total: how many curves there are, including any that `series` leaves out.
    """
    drawn = series[:MOST_CURVES]
    figure = Figure(9, 4.2)
    axes = figure.subplots()
    lines = []
    labels = []
    for position, (label, band, style) in enumerate(drawn):
        lines.append(_draw_band(axes, band, position if style is None else style))
        labels.append(shortened(label))
    for name, level in references.items():
        line_style = _REFERENCE_STYLES.get(name, "-.")
        lines.append(axes.axhline(level, color="0.45", linestyle=line_style, linewidth=1, zorder=1))
        labels.append(f"{name} ({level:.4g})")
    if any(_can_be_drawn(one.band).any() for one in drawn):
        axes.set_xscale("log")
    axes.set(xlabel="Environment steps", ylabel=measure, title=shortened(task))
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    figure.legend(lines, labels, loc="outside right upper")

    caption = caption_of(_CURVES_CAPTION, only_the_first(MOST_CURVES, total, "curves"))
    numbers = pl.concat(
        pl.DataFrame(one.band._asdict()).select(pl.lit(one.label).alias("agent"), pl.all()) for one in drawn
    )
    return Exhibit(f"Learning curves on {task}", caption, figure, numbers)


def _can_be_drawn(band: Band) -> np.ndarray:
    """Which points have a value, and a place on a logarithmic axis."""
    return (band.steps > 0) & ~np.isnan(band.value)


def _draw_band(axes: Axes, band: Band, style: int) -> Line2D:
    shown = _can_be_drawn(band)
    steps = band.steps[shown]
    colour = line_colour(style)
    dashes = "-" if style < len(LINE_COLOURS) else (0, (4, 1.5))
    marker = "o" if len(steps) == 1 else ""
    (line,) = axes.plot(steps, band.value[shown], color=colour, linestyle=dashes, marker=marker)
    axes.fill_between(steps, band.low[shown], band.high[shown], color=colour, alpha=0.2, linewidth=0)
    return line


def heat_map(cells: np.ndarray, rows: Sequence[str], columns: Sequence[str], measure: str, **style: Any) -> Figure:
    """A table of numbers as colours. `measure` labels the colour bar, and `style` goes to matplotlib's `imshow`."""
    width = min(12, 4.5 + 0.5 * len(columns))
    height = min(12, 2.6 + 0.32 * len(rows))
    figure = Figure(width, height)
    axes = figure.subplots()
    image = axes.imshow(cells, aspect="auto", **style)
    for axis, names in ((axes.xaxis, columns), (axes.yaxis, rows)):
        ticks = range(0, len(names), len(names) // _MOST_TICKS + 1)
        axis.set_ticks(ticks, [shortened(names[tick]) for tick in ticks])
    is_crowded = max(map(len, columns)) > 6 or len(columns) > 12
    if is_crowded:
        for label in axes.get_xticklabels():
            label.set(rotation=35, rotation_mode="anchor", horizontalalignment="right")
    if max(cells.shape) <= _MOST_NUMBERED_CELLS:
        _write_numbers(axes, image, cells)
    figure.colorbar(image, label=measure)
    return figure


def _write_numbers(axes: Axes, image: AxesImage, cells: np.ndarray) -> None:
    for (row, column), value in np.ndenumerate(cells):
        if np.isnan(value):
            continue
        red, green, blue, _ = image.to_rgba(value)
        is_light = 0.3 * red + 0.6 * green + 0.1 * blue > 0.5
        colour = "black" if is_light else "white"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=8)


def improvement(task: str, pairs: pl.DataFrame) -> Exhibit:
    """A heat map of one task's rows of `Study.improvement`."""
    names = pairs["agent"].unique(maintain_order=True).to_list()
    cells = np.full((len(names), len(names)), np.nan)
    for agent, other, probability in pairs.select("agent", "over", "probability").iter_rows():
        cells[names.index(agent), names.index(other)] = probability
    figure = heat_map(cells, names, names, "P(row ends above column)", cmap="PuOr", vmin=0, vmax=1)
    figure.axes[0].set(xlabel="Compared with", ylabel="Agent", title=shortened(task))
    caption = "The probability that a random seed of one agent ends above a random seed of another. A tie counts half."
    return Exhibit(f"Probability of improvement on {task}", caption, figure, pairs)


def settings_grid(groups: Sequence[GroupResult]) -> Exhibit:
    """The results of one agent on one task. The grid's first setting runs across, and all the others run down."""
    first = groups[0]
    across, *down = first.point
    column_of_group = [str(group.point[across]) for group in groups]
    row_of_group = [", ".join(str(group.point[key]) for key in down) for group in groups]
    columns = list(dict.fromkeys(column_of_group))
    rows = list(dict.fromkeys(row_of_group))

    cells = np.full((len(rows), len(columns)), np.nan)
    numbers = []
    for group, row, column in zip(groups, row_of_group, column_of_group, strict=True):
        estimate = interquartile_mean(group.outcome.values)
        cells[rows.index(row), columns.index(column)] = estimate.value
        numbers.append(group.names | estimate._asdict())

    figure = heat_map(cells, rows, columns, first.outcome.name, cmap="viridis")
    title = f"{first.agent} on {first.task}"
    figure.axes[0].set(xlabel=across, ylabel=",\n".join(down), title=shortened(title))
    caption = "Interquartile mean over seeds at the end of training. A blank cell has no finished member."
    return Exhibit(f"Settings of {title}", caption, figure, from_rows(numbers))
