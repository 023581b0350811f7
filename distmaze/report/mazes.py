"""Figures that are drawn on the maze."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from distmaze.pictures.maze import FRAMES, Lines, MazeDrawer, MazePicture, in_chambers, shortened
from distmaze.report.behaviour import Behaviour
from distmaze.report.exhibit import Exhibit, Figure, caption_of, grid_of_panels
from distmaze.world import drawing
from distmaze.world.task import Task

_MOST_PANELS = 4
_MAP_CAPTIONS = {
    "Successor fields": "Each panel is one chamber's field: its expected future occupancy from each starting chamber.",
    "Eigenvectors": "The first principal components of the successor matrix.",
    "Replays": "The share of the latest planning updates that concerned each chamber.",
}


def colour_scale(colour_map: str, low: float, high: float) -> ScalarMappable:
    """Turns values into colours, for `draw_values` and for a colour bar."""
    if low == high:  # a colour bar would widen the range, and no longer match the colours
        margin = 0.1 * abs(low) or 0.1
        low, high = low - margin, high + margin
    return ScalarMappable(Normalize(low, high), colour_map)


def draw_values(axes: Axes, drawer: MazeDrawer, per_chamber: np.ndarray, scale: ScalarMappable) -> None:
    """Draw the maze with each chamber in the colour of its value. NaN is left blank."""
    _paint(axes, drawer, drawer.coloured(scale.to_rgba(per_chamber, bytes=True)))


def _paint(axes: Axes, drawer: MazeDrawer, picture: MazePicture) -> None:
    rows, columns = picture.floor.shape[:2]
    axes.imshow(picture.floor, extent=(0.5, columns + 0.5, rows + 0.5, 0.5), interpolation="nearest")

    def draw_lines(lines: Lines, zorder: int) -> None:
        collection = LineCollection(list(lines.points), colors=lines.colour, linewidths=lines.width, zorder=zorder)
        collection.set(clip_on=False, capstyle="projecting", joinstyle="miter")
        axes.add_collection(collection)

    for links in picture.links:
        draw_lines(links, zorder=-1)
    for outline in picture.outlines:
        draw_lines(outline, zorder=1)
    for marks in picture.marks:
        axes.add_collection(PolyCollection(list(marks.corners), color=marks.colour, linewidths=0))
    halo = [withStroke(linewidth=1.5, foreground="white")]
    for label in picture.labels:
        axes.text(label.x, label.y, label.text, size=6, ha="center", va="center", path_effects=halo)

    if drawer.maze.is_graph:  # its rows and columns mean nothing
        axes.set_axis_off()
        return
    axes.set_frame_on(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def policy_value_occupancy(label: str, behaviour: Behaviour) -> Exhibit:
    """An agent's policy, value and occupancy side by side, with a row for each texture."""
    task = behaviour.task
    drawer = MazeDrawer(task)
    panels = drawing.panels(behaviour.layout, _MOST_PANELS)
    occupancy = np.bincount(task.model.observation, behaviour.action_counts.sum(axis=1))
    value_scale = colour_scale("viridis", np.nanmin(behaviour.value), np.nanmax(behaviour.value))
    occupancy_scale = colour_scale("cividis", occupancy.min(), occupancy.max())

    rows, columns = drawer.maze.grid.shape
    width = 2.9 if columns > 8 else 2.3
    height = float(np.clip(width * rows / columns, 0.6, 3.2))
    figure = Figure(3 * width + 1.4, len(panels) * (height + 0.5) + 1.3)
    grid = figure.subplots(len(panels), 3, squeeze=False, sharex=True, sharey=True)
    for (title, observations), row in zip(panels.items(), grid, strict=True):
        policy = drawer.policy(in_chambers(behaviour.policy, observations))
        _paint(row[0], drawer, policy)
        draw_values(row[1], drawer, in_chambers(behaviour.value, observations), value_scale)
        draw_values(row[2], drawer, in_chambers(occupancy, observations), occupancy_scale)
        for axes, name in zip(row, ("Policy", "Value", "Occupancy"), strict=True):
            axes.set_title(f"{name}, {shortened(title, 28)}" if title else name, fontsize=9)
        row[0].set_ylabel("Row")
    for axes in grid[-1]:
        axes.set_xlabel("Column")

    for column, scale, name in ((1, value_scale, "Value"), (2, occupancy_scale, "Steps per episode")):
        figure.colorbar(
            scale, ax=grid[:, column], label=name, location="bottom", aspect=18, pad=0.02, fraction=0.1, panchor=False
        )
    if policy.key:
        swatches = [Patch(color=colour) for colour in policy.key.values()]
        figure.legend(swatches, [shortened(action, 12) for action in policy.key], loc="lower left", ncols=2)

    left_out = ""
    drawn_observations = sum((observations >= 0).sum() for observations in panels.values())
    if drawn_observations < task.observations:
        left_out = f"Only the first {_MOST_PANELS} rows of panels are drawn; the CSV file has all."
    caption = caption_of(behaviour.basis, FRAMES, drawer.policy_caption, left_out)
    probabilities = dict(zip(task.actions, behaviour.policy.T, strict=True))
    numbers = task.observation_labels() | probabilities | {"value": behaviour.value, "occupancy": occupancy}
    return Exhibit(f"Policy, value and occupancy: {label}", caption, figure, pl.DataFrame(numbers))


def learned_maps(label: str, task: Task, maps: Mapping[str, np.ndarray]) -> Iterator[Exhibit]:
    """A figure for each kind of map that an agent learned. Each of `maps` is [maps, observations]."""
    if not task.layout or len(task.layout.maze.chambers) < 2:
        return
    drawer = MazeDrawer(task)
    chambers = task.layout.maze.chambers.names
    chamber_of_observation = task.layout.observation_parts[:, 0]
    for title, caption in _MAP_CAPTIONS.items():
        if title not in maps:
            continue
        figure, panels = grid_of_panels(len(maps[title]), most_columns=3, width=3.0, height=2.5)
        numbers = pl.DataFrame({"chamber": list(chambers)})
        for number, (axes, values) in enumerate(zip(panels, maps[title], strict=True), 1):
            means = mean_by_chamber(values, chamber_of_observation, len(chambers))
            if title == "Eigenvectors":
                largest = np.nanmax(np.abs(means))
                scale = colour_scale("PuOr", -largest, largest)
            else:
                scale = colour_scale("Blues", np.nanmin(means), np.nanmax(means))
            draw_values(axes, drawer, means, scale)
            figure.colorbar(scale, ax=axes, shrink=0.7)
            numbers = numbers.with_columns(pl.Series(f"map_{number}", means))
        yield Exhibit(f"{title}: {label}", caption_of(caption, FRAMES), figure, numbers)


def mean_by_chamber(values: np.ndarray, chamber: np.ndarray, chambers: int) -> np.ndarray:
    """[chambers] the mean of the values that belong to each, or NaN if none does."""
    counts = np.bincount(chamber, minlength=chambers)
    totals = np.bincount(chamber, values, minlength=chambers)
    return totals / np.where(counts > 0, counts, np.nan)
