"""Figures of what the network's units do."""

import numpy as np

from distmaze.a3c.agent import NetworkAgent
from distmaze.report.exhibit import Exhibit, Figure
from distmaze.storage.tables import Table
from distmaze.world.drawing import PALETTE
from distmaze.world.layout import Layout

_MOST_UNITS, _ACROSS = 20, 10


def rate_maps(label: str, agent: NetworkAgent, layout: Layout, rates: Table, basis: str) -> Exhibit | None:
    """`rates` has a chamber column and one for each unit. All of a group's maps share one image, for speed."""
    groups = [group for group in agent.units if group not in ("texture", "revealed", "input")]
    if not groups:
        return None
    maze, codes = layout.maze, agent.setup.codes
    number = {name: index for index, name in enumerate(maze.chambers.names)}
    chamber = np.array([number[name] for name in rates["chamber"]])
    visits = np.bincount(chamber, minlength=len(number))
    rows, columns = maze.grid.shape
    gap = max(1, columns // 7)
    lines = -(-_MOST_UNITS // _ACROSS)
    tall = float(np.clip(8 * lines * (rows + gap) / (_ACROSS * (columns + gap)), 0.8, 3))
    figure = Figure(9.5, len(groups) * (tall + 0.75))
    numbers: Table = {"chamber": np.array(maze.chambers.names, object)}
    for group, axes in zip(groups, figure.subplots(len(groups), squeeze=False)[:, 0], strict=True):
        shown = min(_MOST_UNITS, agent.units[group])
        mosaic = np.full((lines, rows + gap, _ACROSS, columns + gap), np.nan)
        for unit in range(shown):
            name = f"{group}_{unit}"
            if group == "place" and codes:
                numbers[name] = codes.place[:, unit]
            else:
                numbers[name] = np.bincount(chamber, rates[name], len(number)) / np.where(visits, visits, np.nan)
            mosaic[unit // _ACROSS, :rows, unit % _ACROSS, :columns] = maze.paint(numbers[name])
        flat = mosaic.reshape(lines * (rows + gap), -1)
        image = axes.imshow(flat, vmin=-1 if group == "recurrent" else 0, vmax=1, interpolation="nearest")
        axes.set_xticks(np.arange(_ACROSS) * (columns + gap) + (columns - 1) / 2, [f"+{n}" for n in range(_ACROSS)])
        axes.set_yticks(np.arange(lines) * (rows + gap) + (rows - 1) / 2, [str(n * _ACROSS) for n in range(lines)])
        axes.set(title=f"{group}: {shown} of {agent.units[group]} units", xlabel="Unit", ylabel="Unit", frame_on=False)
        axes.tick_params(length=0)
        figure.colorbar(image, label="Rate", aspect=10, pad=0.01)
    return Exhibit(f"Place fields and rate maps: {label}", f"Each tile is the maze. {basis}", figure, numbers)


def held_out_accuracy(rates: np.ndarray, labels: np.ndarray, episode: np.ndarray) -> float:
    """Of a least-squares linear read-out that is fitted on the even episodes and tested on the odd."""
    _, classes = np.unique(labels.astype(str), return_inverse=True)
    inputs, fitted = np.column_stack([rates, np.ones(len(labels))]), episode % 2 == 0
    known, wanted = inputs[fitted], np.eye(classes.max() + 1)[classes[fitted]]
    weights = np.linalg.solve(known.T @ known + 1e-3 * np.eye(inputs.shape[1]), known.T @ wanted)
    return float(((inputs[~fitted] @ weights).argmax(axis=1) == classes[~fitted]).mean())


def read_out(label: str, agent: NetworkAgent, layout: Layout, steps: Table) -> Exhibit | None:
    """The hidden state is the task's first hidden variable or, in a task with none, a texture that floors hide."""
    unseen = (one for number, one in enumerate(layout.variables) if number not in layout.shown and 1 < one.size <= 64)
    hidden = next(unseen, layout.variables[1]).name
    if "recurrent" not in agent.units or (hidden == "texture" and (steps["felt"] == steps["texture"]).all()):
        return None
    sources = {
        "Nothing (commonest value)": (),
        "Input units": ("place", "texture", "revealed", "input"),
        "Recurrent units": ("recurrent",),
    }
    accuracy = []
    for groups in sources.values():
        columns = [steps[f"{group}_{unit}"] for group in groups for unit in range(agent.units.get(group, 0))]
        rates = np.array(columns, float).reshape(len(columns), len(steps["step"])).T
        accuracy.append(held_out_accuracy(rates, steps[hidden], steps["episode"]))
    figure = Figure(6.5, 2)
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(sources), accuracy, color=["0.6", PALETTE[1], PALETTE[0]]), fmt="%.2f", padding=3)
    axes.set(xlim=(0, 1.08), xlabel=f"Share of held-out steps with the right {hidden}", ylabel="Read from")
    numbers = {"source": np.array(list(sources), object), "accuracy": np.array(accuracy)}
    caption = "A linear read-out, fitted on half of the episodes and tested on the other half."
    return Exhibit(f"Reading the hidden state: {label}", caption, figure, numbers)
