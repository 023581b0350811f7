"""What the network is shown: place-cell and texture activity for each observation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.settings import InputSettings
from distmaze.world.layout import Layout
from distmaze.world.maze import Maze, path_distances
from distmaze.world.sampling import generator
from distmaze.world.task import Task, matching

MIN_DEFAULT_CELLS, MAX_DEFAULT_CELLS = 20, 256
MAX_CODE_ENTRIES = 2**29  # 2 GiB
_FADING = 0.7  # of a place field, per step into chambers that are new to the agent
_RESOLUTION = 1000  # rates that agree to three decimals count as the same


class Codes(NamedTuple):
    """An observation's input is a row of `place` followed by a row of `context`.

    Two small tables stand in for one of observations x inputs.
    """

    place: np.ndarray  # [chambers, place cells]
    context: np.ndarray  # [contexts, texture units + the values of shown variables]
    place_row: np.ndarray  # [observations]
    context_row: np.ndarray  # [observations]

    @property
    def width(self) -> int:
        """The number of input units."""
        return self.place.shape[1] + self.context.shape[1]

    @property
    def drawn(self) -> dict[str, np.ndarray]:
        """The random tables; a one-hot code has none."""
        return {"place": self.place, "context": self.context} if self.context.size else {}

    def rates(self, observations: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[observations, input units] the input for some observations, or by default all."""
        return np.hstack([self.place[self.place_row[observations]], self.context[self.context_row[observations]]])

    def mean(self) -> np.ndarray:
        """[input units] each one's mean rate over the rows of its table."""
        return np.concatenate([self.place.mean(axis=0), self.context.mean(axis=0)])

    def shared(self) -> int:
        """How many observations have a code that another has too."""
        keys = _fingerprints(self.place)[self.place_row] + 3 * _fingerprints(self.context)[self.context_row]
        return int(_repeated(keys).sum())


def make_codes(task: Task, settings: InputSettings, seed: int, stored: Mapping[str, np.ndarray] | None = None) -> Codes:
    """The input codes of a task, which are fixed by the seed.

    `stored` holds what `Codes.drawn` gave earlier, since another numpy may draw other numbers from a seed.
    """
    layout = task.layout
    if layout is None:
        return _one_hot(np.arange(task.observations), task.observations)
    parts = tuple(layout.observation_parts.T)
    shape = tuple(layout.variables[number].size for number in layout.shown)
    if settings.code == "one_hot":
        return _one_hot(np.ravel_multi_index(parts, shape), int(np.prod(shape)))

    chambers, *context_shape = shape
    chamber, *context_parts = parts
    cells = settings.place_cells or int(np.clip(chambers, MIN_DEFAULT_CELLS, MAX_DEFAULT_CELLS))
    _check_entries(chambers * cells, "lower input.place_cells")
    if stored:
        place = stored["place"]
        context = stored["context"]
    else:
        place = place_fields(layout, cells, settings.tuning, generator(seed, "codes"))
        context = _contexts(layout, settings.texture_units, generator(seed, "codes", 1))
    if len(place) != chambers or len(context) != np.prod(context_shape):
        raise DistmazeError(f"the stored input codes are not those of {task.name}; put back the run's original files")
    context_row = np.ravel_multi_index(context_parts, context_shape)
    return Codes(place, context, chamber.astype(np.uint32), context_row.astype(np.uint32))


def carried_codes(codes: Codes, old: Task, new: Task, settings: InputSettings, seed: int) -> Codes:
    """An agent's place and texture codes for another maze: what has the same name keeps its rates."""
    assert old.layout and new.layout
    if _cue_names(old.layout) != _cue_names(new.layout):
        raise DistmazeError(f"the agent does not fit {new.name}; show it the same variables, with the same values")
    place = _carried_place_fields(codes.place, old.layout.maze, new.layout.maze)

    units = settings.texture_units
    old_texture = matching(new.layout.textures, old.layout.textures)
    rows_per_texture = len(codes.context) // len(old.layout.textures)
    familiar_rates = codes.context[old_texture * rows_per_texture, :units]
    novel_rates = generator(seed, "codes", 2).random((len(old_texture), units))
    texture_rates = np.where(old_texture[:, None] >= 0, familiar_rates, novel_rates)
    return make_codes(new, settings, seed, {"place": place, "context": _with_cues(texture_rates, new.layout)})


def _cue_names(layout: Layout) -> list[tuple[str, tuple[str, ...], bool]]:
    return [(cue.name, cue.values.names, cue.is_set) for cue in layout.cues]


def _carried_place_fields(fields: np.ndarray, old: Maze, new: Maze) -> np.ndarray:
    """[new chambers, cells] the old fields, fading into the chambers that are new."""
    old_chamber = matching(new.chambers.names, old.chambers.names)
    filled = old_chamber >= 0
    place = fields[old_chamber] * filled[:, None]
    while True:
        frontier = np.flatnonzero(~filled & filled[new.links].any(axis=1))
        if not frontier.size:
            break
        neighbours = new.links[frontier]
        place[frontier] = _FADING * place[neighbours].sum(axis=1) / filled[neighbours].sum(axis=1, keepdims=True)
        filled[frontier] = True
    place[place < 1e-6] = 0
    return place


def _check_entries(entries: int, remedy: str) -> None:
    if entries > MAX_CODE_ENTRIES:
        raise DistmazeError(f"the input code needs {entries:,} rates, past the limit of {MAX_CODE_ENTRIES:,}; {remedy}")


def _one_hot(unit: np.ndarray, units: int) -> Codes:
    _check_entries(units * units, "use place cells, or a tabular method")
    return Codes(
        place=np.eye(units, dtype=np.float32),
        context=np.zeros((1, 0), np.float32),
        place_row=unit.astype(np.uint32),
        context_row=np.zeros(len(unit), np.uint32),
    )


def _contexts(layout: Layout, units: int, random: np.random.Generator) -> np.ndarray:
    """Each unit ranks the textures in its own order, and gives each rank a rate of its own band."""
    count = len(layout.textures)
    rank = random.permuted(np.tile(np.arange(count)[:, None], units), axis=0)
    jittered = rank + random.uniform(0, 0.25, rank.shape)
    return _with_cues(jittered / (count - 0.75), layout)


def _with_cues(rates: np.ndarray, layout: Layout) -> np.ndarray:
    """A row for each texture and each combination of the shown variables, with a unit for each of their names."""
    for cue in layout.cues:
        _check_entries(len(rates) * cue.size * (rates.shape[1] + len(cue.values)), "show fewer variables")
        units = np.tile(cue.features(np.arange(cue.size)), (len(rates), 1))
        rates = np.hstack([np.repeat(rates, cue.size, axis=0), units], dtype=np.float32)
    return rates.astype(np.float32)


def place_fields(layout: Layout, cells: int, tuning: str, random: np.random.Generator) -> np.ndarray:
    """[chambers, cells] rates that fall with path distance from each cell's centre, to 0.5 at its radius."""
    visited = np.bincount(layout.observation_parts[:, 0], minlength=len(layout.maze.chambers)) > 0
    fields, nearest, owner = _distances_from_centres(layout.maze, visited, cells, random)
    # A field reaches at least the farthest chamber that it is nearest to, so all are covered.
    reach = np.zeros(cells)
    np.maximum.at(reach, owner, np.where(np.isfinite(nearest), nearest, 0))
    radius = (reach + 0.5) * random.uniform(1, 3, cells)
    # The table may take gigabytes, so the distances become rates in place.
    fields /= radius.astype(np.float32)
    with np.errstate(over="ignore"):
        if tuning == "gaussian":  # 2^(-d^2)
            np.square(fields, out=fields)
            np.negative(fields, out=fields)
            np.exp2(fields, out=fields)
        else:  # 1 / (1 + exp(4 (d - 1)))
            fields -= 1
            fields *= 4
            np.exp(fields, out=fields)
            fields += 1
            np.reciprocal(fields, out=fields)
    fields[fields < 1e-6] = 0  # subnormal rates would slow every product
    return fields


def _distances_from_centres(
    maze: Maze, visited: np.ndarray, cells: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distances [chambers, cells] from random centres; and each chamber's least distance and nearest cell.

    Centres favour chambers that are far from earlier centres, or that those cannot tell apart. Chambers
    that no episode visits come last, or a maze's closed pockets would use up the cells.
    """
    chambers = len(maze.chambers)
    distances = np.empty((cells, chambers), np.float32)
    queue = np.empty(chambers, np.int32)
    nearest = np.full(chambers, np.inf, np.float32)
    owner = np.zeros(chambers, int)
    signature = np.zeros(chambers, np.uint64)  # a hash of each chamber's distances from the centres so far
    favour = np.ones(chambers)
    for cell, draw in enumerate(random.random(cells)):
        distance = distances[cell]
        if not nearest.any():  # every chamber has a cell, so the others go anywhere
            path_distances(maze.links, int(draw * chambers), distance, queue)
            continue
        gap = np.minimum(nearest, chambers)
        if gap[visited].any():
            gap = gap * visited
        cumulative_weight = np.cumsum(favour * gap**2)
        centre = int(cumulative_weight.searchsorted(draw * cumulative_weight[-1], "right"))
        path_distances(maze.links, centre, distance, queue)
        owner[distance < nearest] = cell
        np.minimum(nearest, distance, out=nearest)
        if cells < chambers <= 16 * cells:  # with far fewer cells, nearly all chambers stay alike
            signature = signature * np.uint64(1_000_003) + np.minimum(distance, 8).astype(np.uint64)
            favour = 1 + 1000.0 * _repeated(signature)
    return np.ascontiguousarray(distances.T), nearest, owner


def _fingerprints(rates: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row."""
    mix = np.random.default_rng(0).integers(2**63, size=rates.shape[1], dtype=np.uint64)
    blocks = np.array_split(rates, len(rates) // 4096 + 1)
    return np.concatenate([np.rint(block * _RESOLUTION).astype(np.uint64) @ mix for block in blocks])


def _repeated(keys: np.ndarray) -> np.ndarray:
    """Whether each key occurs more than once."""
    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return sizes[group] > 1
