"""Figures drawn on the maze."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from distmaze.report.behaviour import Behaviour
from distmaze.report.exhibit import Exhibit, Figure, shortened
from distmaze.storage.tables import as_table
from distmaze.world import drawing
from distmaze.world.maze import DIRECTIONS, Maze
from distmaze.world.task import Task

_MOST_PANELS = 4
_MOST_BARS, _MOST_MARKED = 12, 40
_MAPS = {
    "Successor fields": "Each panel is one chamber's field: how much of that chamber is expected from each other.",
    "Eigenvectors": "The first principal components of the successor matrix.",
    "Replays": "The share of the latest planning updates that were about each chamber.",
}
FRAMES = "A green frame marks a start, and an orange one a place that can pay."


def wall_segments(maze: Maze) -> np.ndarray:
    """[walls, 2 ends, 2] as x and y, with a chamber's centre at its column and row."""
    segments = []
    for direction, (down, right) in enumerate(DIRECTIONS.values()):
        shut = maze.positions[maze.doors[:, direction] == np.arange(len(maze.doors))][:, ::-1]
        middle, half = shut + np.array([right, down]) / 2, np.array([down, right]) / 2
        segments.append(np.stack([middle - half, middle + half], axis=1))
    return np.concatenate(segments)


def draw_maze(axes: Axes, task: Task, per_chamber: np.ndarray, **style: Any) -> Any:
    """With chambers' names; a start has a green frame, and a place that can pay an orange one."""
    assert task.layout
    layout, model, maze = task.layout, task.model, task.layout.maze
    rows, columns = maze.grid.shape
    image = axes.imshow(
        maze.paint(per_chamber), extent=(0.5, columns + 0.5, rows + 0.5, 0.5), interpolation="nearest", **style
    )
    centres, small = maze.positions[:, ::-1] + 1.0, max(rows, columns) <= drawing.MAX_TEXT_SIDE
    if small:
        axes.add_collection(LineCollection(list(wall_segments(maze) + 1), colors="0.55", linewidths=1, clip_on=False))
        for centre, name in zip(centres, drawing.chamber_labels(maze), strict=True):
            halo = [withStroke(linewidth=1.5, foreground="white")]
            x, y = centre - [0, 0.42]
            axes.text(x, y, shortened(name, 8), size=6, ha="center", va="top", path_effects=halo)
    if small and maze.is_graph:
        links = np.stack([np.repeat(centres, maze.links.shape[1], axis=0), centres[maze.links.ravel()]], axis=1)
        axes.add_collection(LineCollection(list(links), colors="0.8", linewidths=1, zorder=-1))
    starts = layout.state_parts[model.state[model.first[-2] :], 0]
    paying = (model.reward > 0) & (model.rows < model.states * model.actions)
    ports = layout.state_parts[model.rows[paying] // model.actions, 0] if maze.is_graph else layout.into[paying]
    for chambers, colour, half in ((starts, 2, 0.46), (ports, 1, 0.38)):
        frame = half * max(1, max(rows, columns) / 30) * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        if len(marked := np.unique(chambers)) <= _MOST_MARKED:
            frames = PolyCollection(list(centres[marked, None] + frame), facecolors="none", clip_on=False)
            frames.set(edgecolor=drawing.PALETTE[colour], linewidth=1.4)
            axes.add_collection(frames)
    for axis in (axes.xaxis, axes.yaxis):  # counted from 1, as in chambers' names
        axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.set_axis_off() if maze.is_graph else axes.set_frame_on(False)
    return image


def _draw_policy(axes: Axes, task: Task, maze: Maze, chances: np.ndarray) -> None:
    if max(maze.grid.shape) > drawing.MAX_TEXT_SIDE:
        likeliest = np.where(np.isnan(chances[:, 0]), np.nan, chances.argmax(axis=1))
        colours, count = ListedColormap(drawing.PALETTE[: len(task.actions)]), len(task.actions)
        image = draw_maze(axes, task, likeliest, cmap=colours, vmin=-0.5, vmax=count - 0.5)
        axes.figure.colorbar(image, ticks=range(count), shrink=0.8).set_ticklabels(list(task.actions))
        return
    draw_maze(axes, task, np.full(len(chances), 0.08), cmap="Greys", vmin=0, vmax=1)
    if drawing.has_marks(maze, task.actions):
        for polygons, colour in drawing.policy_marks(maze, task.actions, chances):
            axes.add_collection(PolyCollection(list(polygons + 1), color=colour, linewidths=0))
        return
    for (row, column), own in zip(maze.positions + 1, chances, strict=True):
        if not np.isnan(own[0]):
            words = f"{shortened(task.actions[own.argmax()], 8)}\n{own.max():.0%}"
            axes.text(column, row + 0.12, words, size=6, ha="center", va="center", color=drawing.PALETTE[0])


def policy_value_occupancy(label: str, behaviour: Behaviour) -> Exhibit:
    task, maze = behaviour.task, behaviour.layout.maze
    panels = drawing.panels(behaviour.layout, _MOST_PANELS)
    visits = np.bincount(task.model.observation, behaviour.taken.sum(axis=1))
    rows, columns = maze.grid.shape
    width = 2.9 if columns > 8 else 2.3
    height = float(np.clip(width * rows / columns, 0.6, 3.2))
    figure = Figure(3 * width + 1.4, len(panels) * (height + 0.5) + 1.3)
    grid = figure.subplots(len(panels), 3, squeeze=False, sharex=True, sharey=True)
    quantities = ((behaviour.value, "viridis", "Value"), (visits, "cividis", "Steps per episode"))
    for (title, shown), row in zip(panels.items(), grid, strict=True):
        chances = np.where(shown[:, None] >= 0, behaviour.policy[shown], np.nan)
        _draw_policy(row[0], task, maze, chances)
        for axes, name in zip(row, ("Policy", "Value", "Occupancy"), strict=True):
            axes.set_title(", ".join(filter(None, (name, shortened(title, 28)))), fontsize=9)
        for column, (numbers, colours, name) in enumerate(quantities, 1):
            limits = {"vmin": np.nanmin(numbers), "vmax": np.nanmax(numbers)}
            image = draw_maze(row[column], task, np.where(shown >= 0, numbers[shown], np.nan), cmap=colours, **limits)
            if row[0] is grid[-1, 0]:
                figure.colorbar(
                    image,
                    ax=grid[:, column],
                    label=name,
                    location="bottom",
                    aspect=18,
                    pad=0.02,
                    fraction=0.1,
                    panchor=False,
                )
    for axes in grid[-1]:
        axes.set_xlabel("Column")
    for axes in grid[:, 0]:
        axes.set_ylabel("Row")
    table = task.observation_labels() | dict(zip(task.actions, behaviour.policy.T, strict=True))
    caption = f"{behaviour.basis} {FRAMES} " + drawing.MARKS * drawing.has_marks(maze, task.actions)
    if sum((shown >= 0).sum() for shown in panels.values()) < task.observations:
        caption += f" The first {_MOST_PANELS} panels are drawn; the CSV file has all."
    return Exhibit(
        f"Policy, value and occupancy: {label}",
        caption,
        figure,
        table | {"value": behaviour.value, "occupancy": visits},
    )


def pokes(label: str, behaviour: Behaviour) -> Exhibit | None:
    """A port is a chamber in which a nosepoke can pay."""
    task, layout, model = behaviour.task, behaviour.layout, behaviour.task.model
    if "nosepoke" not in task.actions:
        return None
    poke = task.actions.index("nosepoke")
    pays = np.maximum.reduceat(model.reward, model.first[:-1].astype(int))[poke : -1 : model.actions] > 0
    chamber, _, memory = layout.state_parts.T[:3]
    ports, values = np.unique(chamber[pays])[:_MOST_BARS], layout.memory[:7]
    if not len(ports):
        return None
    figure, rows = Figure(6.5, 3), []
    axes, bars = figure.subplots(), []
    for number, value in enumerate(values):
        made = [behaviour.taken[:, poke] * ((chamber == port) & (memory == number)) for port in ports]
        paying, dry = (np.array([one[pays == wanted].sum() for one in made]) for wanted in (True, False))
        place, width = np.arange(len(ports)) + 0.8 * ((number + 0.5) / len(values) - 0.5), 0.75 / len(values)
        bars.append(axes.bar(place, paying, width, color=drawing.PALETTE[number])[0])
        axes.bar(place, dry, width, bottom=paying, facecolor="white", edgecolor=drawing.PALETTE[number], hatch="////")
        for port, could_pay, could_not in zip(ports, paying, dry, strict=True):
            rows.append(
                {"port": layout.maze.chambers.names[port], "memory": value, "could_pay": could_pay, "dry": could_not}
            )
    axes.use_sticky_edges = False
    axes.set_ylim(bottom=0)
    axes.set_xticks(range(len(ports)), [shortened(layout.maze.chambers.names[port], 14) for port in ports])
    axes.set(xlabel="Port", ylabel="Pokes per episode", xlim=(-0.75, len(ports) - 0.25))
    figure.legend(bars, values, title="Hidden state", loc="outside right upper")
    caption = f"{behaviour.basis} Solid: pokes that could pay. Hatched: pokes at a dry port."
    return Exhibit(f"Pokes by port and hidden state: {label}", caption, figure, as_table(pl.DataFrame(rows)))


def learned_maps(label: str, task: Task, maps: Mapping[str, np.ndarray]) -> Iterator[Exhibit]:
    """Each of `maps` is [maps, observations]; a chamber shows the mean of its observations."""
    if not task.layout or len(task.layout.maze.chambers) < 2:
        return
    chambers, chamber = task.layout.maze.chambers.names, task.layout.observation_parts[:, 0]
    visits = np.bincount(chamber, minlength=len(chambers))
    for title in (title for title in _MAPS if title in maps):
        means = [np.bincount(chamber, one, len(chambers)) / np.where(visits, visits, np.nan) for one in maps[title]]
        across = min(3, len(means))
        figure = Figure(3.2 * across, 2.5 * -(-len(means) // across))
        for number, one in enumerate(means, 1):
            axes, reach = figure.add_subplot(-(-len(means) // across), across, number), np.nanmax(np.abs(one))
            style = {"cmap": "PuOr", "vmin": -reach, "vmax": reach} if title == "Eigenvectors" else {"cmap": "Blues"}
            figure.colorbar(draw_maze(axes, task, one, **style), shrink=0.7)
        numbers = {"chamber": np.array(chambers, object)} | {f"map_{n}": one for n, one in enumerate(means, 1)}
        yield Exhibit(f"{title}: {label}", f"{_MAPS[title]} {FRAMES}", figure, numbers)
