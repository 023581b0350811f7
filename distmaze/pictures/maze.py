"""What a picture of a maze shows, as shapes that any graphics library can paint.

A point is (x, y). A chamber is a unit square whose centre is at its column and row, counted from 1 as in its name.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from distmaze.world import drawing
from distmaze.world.drawing import PALETTE, PALETTE_RGB
from distmaze.world.layout import Layout
from distmaze.world.maze import DIRECTIONS, Maze
from distmaze.world.model import Model
from distmaze.world.task import Task

FRAMES = "A green frame marks a start, and an orange frame a place that can give reward."
_START_COLOUR = PALETTE[2]
_REWARD_COLOUR = PALETTE[1]
_WALL_COLOUR = "#8c8c8c"
_LINK_COLOUR = "#cccccc"
_PLAIN_FLOOR = (243, 243, 243, 255)
_UNIT_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])
_MOST_FRAMES = 40  # of each colour; more would hide the maze
_LONGEST_WORD = 8


class Lines(NamedTuple):
    """Lines of one style."""

    points: np.ndarray  # [lines, points, 2]
    colour: str
    width: float  # in points


class Polygons(NamedTuple):
    """Filled shapes of one colour."""

    corners: np.ndarray  # [polygons, corners, 2]
    colour: str


class Label(NamedTuple):
    """Small black text, centred on a point."""

    x: float
    y: float
    text: str


@dataclass(frozen=True)
class MazePicture:
    """The layers of a picture, from the bottom up.

    Attributes:
        links: the edges of a maze that is a graph.
        floor: [rows, columns, 4] RGBA bytes, transparent where there is no chamber or nothing to show.
        outlines: walls, and frames around starts and rewards.
        marks: arrows and other symbols of actions.
        labels: names of chambers and of actions.
        key: the colour of each action, if the floor shows the most probable one.
    """

    links: list[Lines]
    floor: np.ndarray
    outlines: list[Lines]
    marks: list[Polygons] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    key: dict[str, str] = field(default_factory=dict)


class MazeDrawer:
    """Makes pictures of one task's maze. The parts that all of them share are worked out once."""

    def __init__(self, task: Task) -> None:
        """The task must have a maze, as one from a task file does."""
        assert task.layout
        self.layout = task.layout
        self.maze = task.layout.maze
        self._actions = task.actions
        self._centres = self.maze.positions[:, ::-1] + 1.0
        self._shows_detail = max(self.maze.grid.shape) <= drawing.MAX_TEXT_SIDE
        self._has_marks = self._shows_detail and drawing.has_marks(self.maze, task.actions)

        self._links: list[Lines] = []
        self._outlines: list[Lines] = []
        self._names: list[Label] = []
        if self._shows_detail:
            self._outlines.append(Lines(_walls(self.maze, self._centres), _WALL_COLOUR, 1.0))
            self._names = _chamber_names(self.maze, self._centres)
            if self.maze.is_graph:
                self._links.append(Lines(_links(self.maze, self._centres), _LINK_COLOUR, 1.0))
        self._outlines += self._frames(_starts(task.model, self.layout), _START_COLOUR, half_side=0.46)
        self._outlines += self._frames(_rewarded_places(task.model, self.layout), _REWARD_COLOUR, half_side=0.38)

    @property
    def policy_caption(self) -> str:
        """How to read the pictures that `policy` makes."""
        return drawing.MARKS if self._has_marks else "A chamber's colour shows its most probable action."

    def plain(self) -> MazePicture:
        """The maze with a light grey floor."""
        return self.coloured(np.tile(_PLAIN_FLOOR, (len(self._centres), 1)))

    def coloured(self, colours: np.ndarray) -> MazePicture:
        """The maze with a colour for each chamber, given as [chambers, 4] RGBA bytes."""
        floor = np.zeros((*self.maze.grid.shape, 4), np.uint8)
        floor[self.maze.grid >= 0] = colours
        return MazePicture(self._links, floor, self._outlines, labels=self._names)

    def policy(self, probabilities: np.ndarray) -> MazePicture:
        """The maze with a policy [chambers, actions] on it. A chamber whose row is NaN is left blank."""
        if not self._has_marks:
            return self._most_probable_actions(probabilities)
        marks = drawing.policy_marks(self.maze, self._actions, probabilities)
        return replace(self.plain(), marks=[Polygons(corners + 1, colour) for corners, colour in marks])

    def _most_probable_actions(self, probabilities: np.ndarray) -> MazePicture:
        """For a maze that is too large for arrows, or whose actions are not moves."""
        known = ~np.isnan(probabilities[:, 0])
        best = probabilities.argmax(axis=1)
        palette = PALETTE_RGB[np.arange(len(self._actions)) % len(PALETTE)]
        labels = list(self._names)
        if self._shows_detail:
            palette = (palette + 2 * 255) // 3  # pale, so that text can be read on it
            for chamber in np.flatnonzero(known):
                x, y = self._centres[chamber]
                action = shortened(self._actions[best[chamber]], _LONGEST_WORD)
                labels.append(Label(x, y + 0.12, f"{action}\n{probabilities[chamber].max():.0%}"))
        opacity = np.where(known, 255, 0)
        picture = self.coloured(np.column_stack([palette[best], opacity]))
        shown = zip(self._actions[: len(PALETTE)], palette, strict=False)
        key = {action: "#{:02x}{:02x}{:02x}".format(*colour) for action, colour in shown}
        return replace(picture, labels=labels, key=key)

    def _frames(self, chambers: np.ndarray, colour: str, half_side: float) -> list[Lines]:
        if len(chambers) > _MOST_FRAMES:
            return []
        enlargement = max(1, max(self.maze.grid.shape) / 30)  # so that a frame can be seen in a large maze
        square = half_side * enlargement * _UNIT_SQUARE
        return [Lines(self._centres[chambers, None] + square, colour, 1.4)]


def in_chambers(per_observation: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """The value or row of the observation in each chamber of a panel, and NaN in a chamber that has none (-1)."""
    per_chamber = per_observation[observations].astype(float)
    per_chamber[observations < 0] = np.nan
    return per_chamber


def shortened(label: str, most: int = 48) -> str:
    """The label, with an ellipsis in place of its middle if it has more than `most` characters."""
    if len(label) <= most:
        return label
    return f"{label[: most // 2]}…{label[1 - most // 2 :]}"


def _walls(maze: Maze, centres: np.ndarray) -> np.ndarray:
    """[walls, 2 ends, 2] a line on each side of a chamber that has no door."""
    chambers = np.arange(len(centres))
    walls = []
    for direction, (down, right) in enumerate(DIRECTIONS.values()):
        is_shut = maze.doors[:, direction] == chambers
        middles = centres[is_shut] + np.array([right, down]) / 2
        half_wall = np.array([down, right]) / 2
        walls.append(np.stack([middles - half_wall, middles + half_wall], axis=1))
    return np.concatenate(walls)


def _links(maze: Maze, centres: np.ndarray) -> np.ndarray:
    """[links, 2 ends, 2] a line from each chamber to each of its neighbours."""
    origins = np.repeat(centres, maze.links.shape[1], axis=0)
    return np.stack([origins, centres[maze.links.ravel()]], axis=1)


def _chamber_names(maze: Maze, centres: np.ndarray) -> list[Label]:
    named = zip(centres, drawing.chamber_labels(maze), strict=True)
    return [Label(x, y - 0.28, shortened(name, _LONGEST_WORD)) for (x, y), name in named if name]


def _starts(model: Model, layout: Layout) -> np.ndarray:
    """The chambers in which an episode can begin."""
    first_states = model.state[model.first[-2] :]  # the model's last row draws the first state
    return np.unique(layout.state_parts[first_states, 0])


def _rewarded_places(model: Model, layout: Layout) -> np.ndarray:
    """The chambers that a rewarded move leads to or, in a graph, in which a rewarded action is taken."""
    follows_an_action = model.rows < model.states * model.actions
    is_rewarded = follows_an_action & (model.reward > 0)
    if layout.maze.is_graph:
        states = model.rows[is_rewarded] // model.actions
        return np.unique(layout.state_parts[states, 0])
    return np.unique(layout.into[is_rewarded])
