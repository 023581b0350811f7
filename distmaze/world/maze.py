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
    """Chambers, where they are drawn, and which are joined."""

    chambers: Vocabulary
    grid: np.ndarray  # [rows, columns] the chamber's number, or -1
    doors: np.ndarray  # [chambers, 4] where each direction leads; a wall leads back
    links: np.ndarray  # [chambers, any] the neighbours: the doors or, in a graph, what an action joins

    @property
    def is_graph(self) -> bool:
        """Whether the task file gave a `[graph]`, so that moves need not follow the grid."""
        return self.links is not self.doors

    @property
    def positions(self) -> np.ndarray:
        """[chambers, 2] row and column."""
        return np.argwhere(self.grid >= 0)

    def paint(self, per_chamber: np.ndarray) -> np.ndarray:
        """Lay out one value per chamber on the grid, with NaN between chambers."""
        return np.where(self.grid >= 0, per_chamber[self.grid], np.nan)


def _too_large() -> DistmazeError:
    return DistmazeError(f"map: more than the limit of {MAX_MAP_CELLS:,} cells; draw a smaller one")


def _is_character_map(rows: list[list[str]], starts: Container[str]) -> bool:
    """Whether each character is a cell, as in `#S..G#`, and not each word, as in `S + + G`."""
    words = {word for row in rows for word in row}
    long_words = [word for word in words if len(word) > 1]
    if any("#" in word for word in long_words):
        return True
    # With no walls to go by, the sign is a start chamber that occurs only within a word.
    if any(len(row) != 1 for row in rows) or any(word in starts for word in words):
        return False
    return any(character in starts for word in long_words for character in word)


def _cells(drawing: str, starts: Container[str]) -> tuple[list[list[str]], bool]:
    """Rows of names, with + for an unnamed chamber and . for none; and whether each character was a cell."""
    if len(drawing.split(maxsplit=MAX_MAP_CELLS)) > MAX_MAP_CELLS:
        raise _too_large()
    lines = [line.strip() for line in drawing.splitlines() if line.strip()]
    rows = [line.split() for line in lines]
    by_character = _is_character_map(rows, starts)
    if by_character:
        if len(drawing) > 2 * MAX_MAP_CELLS:
            raise _too_large()
        rows = [list(line) for line in lines]
    symbols = {cell for row in rows for cell in row}
    if by_character and not symbols & set("#.+_-") and not any(map(str.isalnum, _repeated_cells(rows))):
        raise DistmazeError("map: could be one chamber per row, or one per character; separate the cells by spaces")

    meaning = dict.fromkeys(_floor_symbols(symbols, by_character), "+") | {"#": "."}
    return [[meaning.get(cell, cell) for cell in row] for row in rows], by_character


def _floor_symbols(symbols: set[str], by_character: bool) -> set[str]:
    """The symbols that stand for an unnamed chamber, in a map that uses these."""
    if {"#", ".", "+"} <= symbols or (by_character and {".", " "} <= symbols):
        raise DistmazeError("map: a dot could be floor or wall here; draw walls as #, and all the floor as dots")
    floor = {"+", " ", "_", "-"} if by_character else {"+"}
    has_no_other_floor = by_character and not symbols & floor
    if "#" in symbols or has_no_other_floor:
        floor.add(".")
    return floor


def _repeated_cells(rows: list[list[str]]) -> set[str]:
    counts = Counter(cell for row in rows for cell in row)
    return {cell for cell, count in counts.items() if count > 1}


def _name_chambers(rows: list[list[str]], by_character: bool) -> Vocabulary:
    """The chambers, row by row. A character that occurs more than once names a group of them."""
    repeated = _repeated_cells(rows) if by_character else set()
    names: dict[str, None] = {}  # an ordered set
    groups: dict[str, list[int]] = {}
    for row, cells in enumerate(rows, 1):
        if len(cells) != len(rows[0]):
            remedy = "separate the cells by spaces, and write . where there is no chamber"
            if by_character:
                remedy = "fill it out with #"
            raise DistmazeError(f"map, row {row}: has {len(cells)} cells but row 1 has {len(rows[0])}; {remedy}")
        for column, cell in enumerate(cells, 1):
            if cell == ".":
                continue
            try:
                if cell != "+" and cell in repeated:
                    groups.setdefault(as_name(cell), []).append(len(names))
                name = f"r{row}c{column}" if cell == "+" or cell in repeated else as_name(cell)
                if name in names:
                    raise ValueError(f"a second chamber is named '{name}'; rename one")
            except ValueError as error:
                raise DistmazeError(f"map, row {row}, column {column}: {error}") from None
            names[name] = None
    if not names:
        raise DistmazeError("map: has no chamber; draw at least one")
    return Vocabulary("chamber", list(names), groups)


def read_maze(drawing: str, walls: Sequence[Sequence[str]], starts: Container[str] = ()) -> Maze:
    """The maze of a task file's `map`, with no door between the pairs of chambers in `walls`.

    `starts` names the start chambers, which help to tell how the map is written.
    """
    rows, by_character = _cells(drawing, starts)
    chambers = _name_chambers(rows, by_character)
    present = np.array([[cell != "." for cell in row] for row in rows])
    grid = np.full(present.shape, -1)
    grid[present] = np.arange(len(chambers))
    doors = _doors_between_neighbours(grid)
    for number, pair in enumerate(walls, 1):
        one, other, *more = chambers.numbers(pair, f"walls {number}")
        if more or other not in doors[one].tolist():
            raise DistmazeError(
                f"walls {number}: '{pair[0]}' and '{pair[1]}' share no door; list neighbours, each pair once"
            )
        doors[one, doors[one] == other] = one
        doors[other, doors[other] == one] = other
    return Maze(chambers, grid, doors, links=doors)


def read_graph(graph: Mapping[str, Mapping[str, str]], drawing: str | None) -> Maze:
    """The maze of a task file's `[graph]`, which gives each chamber's exits. A map only says where they are drawn."""
    drawn = read_maze(_draw_graph(graph) if drawing is None else drawing, walls=[])
    chambers = drawn.chambers
    neighbours: list[set[int]] = [set() for _ in chambers.names]
    for name, exits in graph.items():
        here = chambers.number(name, "graph")
        for destination in exits.values():
            there = chambers.number(destination, f"graph.{name}")
            neighbours[here].add(there)
            neighbours[there].add(here)
    # A chamber with fewer neighbours than others fills its row with itself.
    most = max(map(len, neighbours))
    links = [sorted(others) + [here] * (most - len(others)) for here, others in enumerate(neighbours)]
    no_doors = np.repeat(np.arange(len(chambers), dtype=np.int32)[:, None], len(DIRECTIONS), axis=1)
    return Maze(chambers, drawn.grid, no_doors, np.array(links, np.int32))


def _draw_graph(graph: Mapping[str, Mapping[str, str]]) -> str:
    """A map in which each row is one move further from the first chamber."""
    listed = Vocabulary("chamber", list(graph))
    rows: list[list[str]] = []
    placed: set[str] = set()
    row = list(graph)[:1]
    while row:
        rows.append(row)
        placed.update(row)
        destinations = [listed.spelling(there) for here in row for there in graph.get(here, {}).values()]
        row = [name for name in dict.fromkeys(destinations) if name not in placed]
        if not row:  # what cannot be reached comes last
            row = [name for name in graph if name not in placed]

    width = max(map(len, rows))
    lines = []
    for row in rows:
        margin = width - len(row)
        lines.append(". " * margin + " . ".join(row) + " ." * margin)
    empty_line = ". " * (2 * width - 1)
    return f"\n{empty_line}\n".join(lines)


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
    distance[source] = 0
    queue[0] = source
    head, tail = 0, 1
    while head < tail:
        here = queue[head]
        head += 1
        for direction in range(doors.shape[1]):
            there = doors[here, direction]
            if distance[there] == np.inf:
                distance[there] = distance[here] + 1
                queue[tail] = there
                tail += 1
