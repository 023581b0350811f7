"""Figures of what a network's units do."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from distmaze.a3c.agent import NetworkAgent
from distmaze.report.exhibit import Exhibit, Figure
from distmaze.report.mazes import mean_by_chamber
from distmaze.storage.tables import Table
from distmaze.world.drawing import PALETTE
from distmaze.world.layout import Layout
from distmaze.world.maze import Maze

_TILE_ROWS = 2
_TILE_COLUMNS = 10
_NON_SPATIAL_INPUTS = ("texture", "revealed", "input")
_MOST_CLASSES = 64
_RIDGE = 1e-3


def rate_maps(label: str, agent: NetworkAgent, layout: Layout, rates: Table, basis: str) -> Exhibit | None:
    """The mean rate in each chamber of the first units of each layer.

    Args:
        rates: a `chamber` column, and a column for each unit.
        basis: where the rates come from, for the caption.
    """
    layers = [layer for layer in agent.units if layer not in _NON_SPATIAL_INPUTS]
    if not layers:
        return None
    maze = layout.maze
    codes = agent.setup.codes
    number_of = {name: number for number, name in enumerate(maze.chambers.names)}
    chamber = np.array([number_of[name] for name in rates["chamber"]])

    tile_height, tile_width = _tile_shape(maze)
    aspect = (_TILE_ROWS * tile_height) / (_TILE_COLUMNS * tile_width)
    panel_height = float(np.clip(8 * aspect, 0.8, 3)) + 0.75
    figure = Figure(9.5, len(layers) * panel_height)
    all_maps: dict[str, np.ndarray] = {}
    for layer, axes in zip(layers, figure.subplots(len(layers), squeeze=False)[:, 0], strict=True):
        maps = {}
        for unit in range(min(agent.units[layer], _TILE_ROWS * _TILE_COLUMNS)):
            name = f"{layer}_{unit}"
            if layer == "place" and codes:  # known in every chamber, visited or not
                maps[name] = codes.place[:, unit]
            else:
                maps[name] = mean_by_chamber(rates[name], chamber, len(number_of))
        image = _draw_tiles(axes, maze, list(maps.values()), lowest_rate=-1 if layer == "recurrent" else 0)
        axes.set_title(f"{layer}: {len(maps)} of {agent.units[layer]} units")
        figure.colorbar(image, label="Rate", aspect=10, pad=0.01)
        all_maps |= maps
    numbers = pl.DataFrame({"chamber": list(maze.chambers.names)} | all_maps)
    caption = f"Each tile is one unit's rate across the maze. {basis}"
    return Exhibit(f"Place fields and rate maps: {label}", caption, figure, numbers)


def _tile_shape(maze: Maze) -> tuple[int, int]:
    """The rows and columns of the maze, with a gap after each."""
    rows, columns = maze.grid.shape
    gap = max(1, columns // 7)
    return rows + gap, columns + gap


def _draw_tiles(axes: Axes, maze: Maze, maps: list[np.ndarray], lowest_rate: float) -> AxesImage:
    """All the maps go in one image, which is much quicker to draw than a panel for each."""
    rows, columns = maze.grid.shape
    tile_height, tile_width = _tile_shape(maze)
    mosaic = np.full((_TILE_ROWS * tile_height, _TILE_COLUMNS * tile_width), np.nan)
    tops = np.arange(_TILE_ROWS) * tile_height
    lefts = np.arange(_TILE_COLUMNS) * tile_width
    for unit, per_chamber in enumerate(maps):
        top = tops[unit // _TILE_COLUMNS]
        left = lefts[unit % _TILE_COLUMNS]
        mosaic[top : top + rows, left : left + columns] = maze.paint(per_chamber)
    image = axes.imshow(mosaic, vmin=lowest_rate, vmax=1, interpolation="nearest")
    axes.set_xticks(lefts + (columns - 1) / 2, [f"+{column}" for column in range(_TILE_COLUMNS)])
    axes.set_yticks(tops + (rows - 1) / 2, [str(row * _TILE_COLUMNS) for row in range(_TILE_ROWS)])
    axes.set(xlabel="Unit", ylabel="Unit", frame_on=False)
    axes.tick_params(length=0)
    return image


def decoding(label: str, agent: NetworkAgent, layout: Layout, steps: Table) -> Exhibit | None:
    """How well the hidden state can be decoded from the recurrent units, beside the inputs. None if there is none."""
    hidden = _variable_to_decode(layout)
    is_visible = hidden == "texture" and (steps["felt"] == steps["texture"]).all()
    if "recurrent" not in agent.units or is_visible:
        return None
    sources = {
        "No units (most common value)": (),
        "Input units": ("place", *_NON_SPATIAL_INPUTS),
        "Recurrent units": ("recurrent",),
    }
    accuracies = []
    for layers in sources.values():
        columns = [steps[f"{layer}_{unit}"] for layer in layers for unit in range(agent.units.get(layer, 0))]
        rates = np.array(columns, float).reshape(len(columns), len(steps["step"])).T
        accuracies.append(held_out_accuracy(rates, steps[hidden], steps["episode"]))

    figure = Figure(6.5, 2)
    axes = figure.subplots()
    bars = axes.barh(list(sources), accuracies, color=["0.6", PALETTE[1], PALETTE[0]])
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set(xlim=(0, 1.08), xlabel=f"Held-out accuracy in decoding {hidden}", ylabel="Decoded from")
    numbers = pl.DataFrame({"source": list(sources), "accuracy": accuracies})
    caption = "A linear decoder, fitted on half of the episodes and tested on the other half."
    return Exhibit(f"Reading the hidden state: {label}", caption, figure, numbers)


def _variable_to_decode(layout: Layout) -> str:
    """The task's first hidden variable. A task with none may still have a texture that some floors hide."""
    for number, variable in enumerate(layout.variables):
        if number not in layout.shown and 1 < variable.size <= _MOST_CLASSES:
            return variable.name
    return "texture"


def held_out_accuracy(rates: np.ndarray, labels: np.ndarray, episode: np.ndarray) -> float:
    """The accuracy on odd episodes of a least-squares linear decoder that is fitted on the even ones."""
    _, classes = np.unique(labels.astype(str), return_inverse=True)
    inputs = np.column_stack([rates, np.ones(len(labels))])
    is_training = episode % 2 == 0
    training_inputs = inputs[is_training]
    one_hot_targets = np.eye(classes.max() + 1)[classes[is_training]]
    gram = training_inputs.T @ training_inputs + _RIDGE * np.eye(inputs.shape[1])
    weights = np.linalg.solve(gram, training_inputs.T @ one_hot_targets)
    decoded = (inputs[~is_training] @ weights).argmax(axis=1)
    return float((decoded == classes[~is_training]).mean())
