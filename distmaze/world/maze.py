"""The floor plan: chambers on a grid, and the doors between them."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.jit import kernel
from distmaze.world.language.schema import Vocabulary, as_name

DIRECTIONS = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}
MAX_MAP_CELLS = 2_000_000


@dataclass(frozen=True)
class Maze:
    chambers: Vocabulary
    grid: np.ndarray  # [rows, columns] the chamber's number, or -1
    doors: np.ndarray  # [chambers, 4] where each direction leads; a wall leads back
    links: np.ndarray  # [chambers, any] the neighbours: the doors or, in a graph, what an action joins

    @property
    def is_graph(self) -> bool:
        return self.links is not self.doors

    @property
    def positions(self) -> np.ndarray:
        """[chambers, 2] row and column."""
        return np.argwhere(self.grid >= 0)

    def paint(self, per_chamber: np.ndarray) -> np.ndarray:
        """A value a chamber laid out on the grid, with NaN between chambers."""
        return np.where(self.grid >= 0, per_chamber[self.grid], np.nan)


def _cells(drawing: str, starts: Container[str]) -> tuple[list[list[str]], bool]:
    """Rows of names, + for a chamber and . for none; and whether each character was a cell."""
    if len(drawing.split(maxsplit=MAX_MAP_CELLS)) > MAX_MAP_CELLS:
        raise DistmazeError(f"map: more than the limit of {MAX_MAP_CELLS:,} cells; draw a smaller one")
    lines = [line.strip() for line in drawing.splitlines() if line.strip()]
    rows = [line.split() for line in lines]
    tokens = {token for row in rows for token in row}
    unspaced = all(len(row) == 1 for row in rows) and not any(token in starts for token in tokens)
    packed = any(
        len(token) > 1 and ("#" in token or (unspaced and any(c in starts for c in token))) for token in tokens
    )
    if packed:
        if len(drawing) > 2 * MAX_MAP_CELLS:
            raise DistmazeError(f"map: more than the limit of {MAX_MAP_CELLS:,} cells; draw a smaller one")
        rows, tokens = [list(line) for line in lines], set("".join(lines))
        letters = Counter(c for line in lines for c in line if c.isalnum())
        if not tokens & set("#.+_-") and max(letters.values(), default=0) < 2:
            raise DistmazeError("map: could be one chamber a row, or one a character; part the cells by spaces")
    if {"#", ".", "+"} <= tokens or (packed and {".", " "} <= tokens):
        raise DistmazeError("map: a dot could be floor or wall here; draw walls as #, and all the floor as dots")
    floor = {" ", "_", "-"} if packed else set()
    floor |= {"."} if "#" in tokens or (packed and not tokens & (floor | {"+"})) else set()
    return [["+" if cell in floor else "." if cell == "#" else cell for cell in row] for row in rows], packed


def read_maze(drawing: str, walls: Sequence[Sequence[str]], starts: Container[str] = ()) -> Maze:
    rows, packed = _cells(drawing, starts)
    repeated = {name for name, times in Counter(c for row in rows for c in row).items() if times > 1} if packed else ()
    names: dict[str, None] = {}
    groups: dict[str, list[int]] = {}
    for row, tokens in enumerate(rows, 1):
        if len(tokens) != len(rows[0]):
            remedy = "fill it out with #" if packed else "part cells by spaces, and write . where there is no chamber"
            raise DistmazeError(f"map, row {row}: has {len(tokens)} cells but row 1 has {len(rows[0])}; {remedy}")
        for column, token in enumerate(tokens, 1):
            if token == ".":
                continue
            try:
                if token != "+" and token in repeated:
                    groups.setdefault(as_name(token), []).append(len(names))
                name = f"r{row}c{column}" if token == "+" or token in repeated else as_name(token)
                if name in names:
                    raise ValueError(f"a second chamber is named '{name}'; rename one")
            except ValueError as error:
                raise DistmazeError(f"map, row {row}, column {column}: {error}") from None
            names[name] = None
    if not names:
        raise DistmazeError("map: has no chamber; draw at least one")

    present = np.array([[token != "." for token in tokens] for tokens in rows])
    grid = np.where(present, present.cumsum().reshape(present.shape) - 1, -1)
    doors = _doors_between_neighbours(grid)
    maze = Maze(Vocabulary("chamber", list(names), groups), grid, doors, doors)
    for number, pair in enumerate(walls, 1):
        one, other, *more = maze.chambers.numbers(pair, f"walls {number}")
        if more or other not in maze.doors[one].tolist():
            raise DistmazeError(
                f"walls {number}: '{pair[0]}' and '{pair[1]}' share no door; list neighbours, each pair once"
            )
        maze.doors[one, maze.doors[one] == other] = one
        maze.doors[other, maze.doors[other] == one] = other
    return maze


def read_graph(graph: Mapping[str, Mapping[str, str]], drawing: str | None) -> Maze:
    """A map only says where its chambers are drawn. With none, each row is one move further from the first chamber."""
    if drawing is None:
        rows, met = [list(graph)[:1]], Vocabulary("chamber", list(graph))
        while rows[-1]:
            placed = {name for row in rows for name in row}
            ahead = (there for here in rows[-1] for there in graph.get(here, {}).values())
            named = dict.fromkeys(met.names[found[0]] if (found := met.matches(there)) else there for there in ahead)
            rows.append(
                [name for name in named if name not in placed] or [name for name in graph if name not in placed]
            )
        width = max(map(len, rows))
        lines = [". " * (width - len(row)) + " . ".join(row) + " ." * (width - len(row)) for row in rows[:-1]]
        drawing = f"\n{'. ' * (2 * width - 1)}\n".join(lines)
    maze = read_maze(drawing, [])
    beside: list[set[int]] = [set() for _ in maze.chambers.names]
    for name, exits in graph.items():
        here = maze.chambers.numbers([name], "graph")[0]
        for there in (maze.chambers.numbers([one], f"graph.{name}")[0] for one in exits.values()):
            beside[here].add(there)
            beside[there].add(here)
    most = max(map(len, beside))
    links = [[*sorted(others), *[here] * (most - len(others))] for here, others in enumerate(beside)]
    shut = np.repeat(np.arange(len(beside), dtype=np.int32)[:, None], 4, axis=1)
    return Maze(maze.chambers, maze.grid, shut, np.array(links, np.int32))


def _doors_between_neighbours(grid: np.ndarray) -> np.ndarray:
    padded = np.pad(grid, 1, constant_values=-1)
    row, column = np.nonzero(padded >= 0)
    beside = np.stack([padded[row + down, column + right] for down, right in DIRECTIONS.values()], axis=1)
    return np.where(beside >= 0, beside, np.arange(len(row))[:, None]).astype(np.int32)


@kernel
def path_distances(doors: np.ndarray, source: int, distance: np.ndarray, queue: np.ndarray) -> None:
    """Fill `distance` with the number of moves from `source`; infinity where no path leads."""
    for chamber in range(len(distance)):
        distance[chamber] = np.inf
    distance[source], queue[0] = 0, source
    head, tail = 0, 1
    while head < tail:
        here = queue[head]
        head += 1
        for direction in range(doors.shape[1]):
            there = doors[here, direction]
            if distance[there] == np.inf:
                distance[there], queue[tail] = distance[here] + 1, there
                tail += 1
