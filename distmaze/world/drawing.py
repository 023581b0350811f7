"""A maze as text and as pixels."""

import re
from collections.abc import Sequence

import numpy as np

from distmaze.world.layout import CHAMBER, Layout
from distmaze.world.maze import DIRECTIONS, Maze
from distmaze.world.task import Task

GLYPHS = {"north": "↑", "east": "→", "south": "↓", "west": "←", "stay": "·", "nosepoke": "●"}
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
PALETTE_RGB = np.array([list(bytes.fromhex(colour[1:])) for colour in PALETTE])
MAX_TEXT_SIDE = 40
MARKS = "An arrow's length is its probability; a dot is a nosepoke, and a square is staying."
_BLUE, _GREEN, _VERMILION = PALETTE[0], PALETTE[2], PALETTE[5]
_EAST, _SOUTH = 1, 2
# The corners of shapes, as complex numbers: column + row * 1j. Multiplying by a direction then turns a shape.
_ARROW = np.array([0.07j, 0.6 + 0.07j, 0.6 + 0.24j, 1, 0.6 - 0.24j, 0.6 - 0.07j, -0.07j])
_DOT = np.exp(2j * np.pi * (np.arange(16) / 16))
_SQUARE = np.exp(2j * np.pi * ((np.arange(4) + 0.5) / 4))
_LEAST_MARKED = 0.03  # probability


def as_text(maze: Maze, labels: Sequence[str]) -> str:
    """A label in each chamber, and a line for each door."""
    width = max(map(len, labels))
    lines = []
    for row in maze.grid.tolist():
        rooms = doors = ""
        for chamber in row:
            label = east = south = ""
            if chamber >= 0:
                label = labels[chamber]
                east = "─" if maze.doors[chamber, _EAST] != chamber else ""
                south = "│" if maze.doors[chamber, _SOUTH] != chamber else ""
            rooms += label.center(width) + east.ljust(1)
            doors += south.center(width) + " "
        lines += [rooms.rstrip(), doors.rstrip()]
    return "\n".join(lines).rstrip()


def panels(layout: Layout, most: int = 12) -> dict[str, np.ndarray]:
    """For each texture and value of any cue, by title: the observation in each chamber, or -1."""
    chamber = layout.observation_parts[:, CHAMBER]
    context_parts = np.delete(layout.observation_parts, CHAMBER, axis=1)
    _, examples, context = np.unique(context_parts, axis=0, return_index=True, return_inverse=True)
    labels = layout.observation_labels()
    varying = [name for name in labels if name != "chamber" and len(set(labels[name][examples])) > 1]
    found = {}
    for number, example in enumerate(examples[:most]):
        observations = np.flatnonzero(context == number)
        panel = np.full(len(layout.maze.chambers), -1)
        panel[chamber[observations]] = observations
        title = ", ".join(f"{name} {labels[name][example]}" for name in varying)
        found[title] = panel
    return found


def chamber_labels(maze: Maze) -> list[str]:
    """Each chamber's name; empty for one that the map does not name."""
    return ["" if re.fullmatch(r"r\d+c\d+", name) else name for name in maze.chambers.names]


def policy_as_text(task: Task, policy: np.ndarray) -> dict[str, str]:
    """Each panel's likeliest actions, with their probability where it is under 90%; nothing if too large."""
    if task.layout is None or max(task.layout.maze.grid.shape) > MAX_TEXT_SIDE:
        return {}
    maze = task.layout.maze
    glyphs = [name if maze.is_graph else GLYPHS.get(name, name) for name in task.actions]
    labels = []
    for probabilities in policy:
        label = glyphs[probabilities.argmax()]
        if probabilities.max() < 0.9:
            label += f":{probabilities.max():.0%}"
        labels.append(label)
    return {
        title: as_text(maze, [labels[shown] if shown >= 0 else "□" for shown in observations])
        for title, observations in panels(task.layout).items()
    }


def has_marks(maze: Maze, actions: Sequence[str]) -> bool:
    """Whether each action has a shape of its own; else a policy is drawn in colours."""
    return not maze.is_graph and set(actions) <= GLYPHS.keys()


def policy_marks(maze: Maze, actions: Sequence[str], probabilities: np.ndarray) -> list[tuple[np.ndarray, str]]:
    """Each action's polygons [marks, corners, 2] as column and row, and their colour, from [chambers, actions]."""
    marks = []
    for action, probability in zip(actions, probabilities.T, strict=True):
        is_marked = probability > _LEAST_MARKED
        size = probability[is_marked, None]
        if action in DIRECTIONS:
            down, right = DIRECTIONS[action]
            set_back = np.clip(size - 0.5, 0, None)  # a sure move is centred; unsure ones fan out from the centre
            corners = complex(right, down) * 0.75 * (_ARROW * size - set_back)
            colour = _BLUE
        elif action == "nosepoke":
            corners = 0.22 * np.sqrt(size) * _DOT
            colour = _VERMILION
        else:
            corners = 0.22 * np.sqrt(size) * _SQUARE
            colour = _GREEN
        centres = maze.positions[is_marked, None, ::-1]
        marks.append((centres + np.stack([corners.real, corners.imag], axis=2), colour))
    return marks


def as_pixels(maze: Maze, colours: np.ndarray, side: int) -> np.ndarray:
    """[height, width, 3] bytes with a square of `side` pixels per chamber, white walls and open doors."""
    on_grid = np.where((maze.grid >= 0)[..., None], colours[maze.grid], 255).astype(np.uint8)
    picture = on_grid.repeat(side, axis=0).repeat(side, axis=1)
    if side >= 3:
        squares = picture.reshape(maze.grid.shape[0], side, maze.grid.shape[1], side, 3)
        row, column = maze.positions.T
        shut = maze.doors == np.arange(len(row))[:, None]
        wall = slice(side - max(1, side // 10), side)
        squares[row[shut[:, _EAST]], :, column[shut[:, _EAST]], wall] = 255
        squares[row[shut[:, _SOUTH]], wall, column[shut[:, _SOUTH]], :] = 255
    return picture


def pixels_per_chamber(maze: Maze, longest: int) -> int:
    """The side of a chamber's square, for a picture whose longer side is about `longest` pixels at most."""
    return int(np.clip(longest // max(maze.grid.shape), 1, 48))


def frame(maze: Maze, chamber: int, texture: int) -> np.ndarray:
    """The maze in the colour of the felt texture, with the agent's chamber black."""
    not_black = PALETTE_RGB[:-1]
    colours = np.tile(not_black[texture % len(not_black)], (len(maze.chambers), 1))
    colours[chamber] = 0
    return as_pixels(maze, colours, pixels_per_chamber(maze, 600))
