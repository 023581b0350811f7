"""From a checked task file to a task: its model, and what the agent is shown."""

from dataclasses import replace

import numpy as np

from distmaze.errors import DistmazeError, at
from distmaze.settings import TaskSettings
from distmaze.world.language.apparatus import Apparatus
from distmaze.world.language.rules import compile_rules
from distmaze.world.language.schema import TaskFile, Vocabulary
from distmaze.world.language.state_actions import StateActions
from distmaze.world.layout import CHAMBER, TEXTURE, Layout, Note
from distmaze.world.task import Task


def compile_task(file: TaskFile, settings: TaskSettings, checks_names: bool = True) -> Task:
    """The task that a file defines. With `checks_names`, a comparison with a name that can never match is refused."""
    apparatus = Apparatus(file, settings.params, settings.steps, checks_names)
    compiled = compile_rules(apparatus)
    textures, floor = _floors(apparatus)
    variables = list(apparatus.variables)
    variables[TEXTURE] = replace(variables[TEXTURE], values=textures)

    # An observation is a combination of the variables that are shown. A chamber's floor hides the trial's texture.
    shown = tuple(number for number, variable in enumerate(variables) if variable.shown or settings.reveal_memory)
    shape = [variables[number].size for number in shown]
    seen_parts = compiled.state_parts[:, shown].T
    own_floor = floor[seen_parts[CHAMBER]]
    seen_parts[TEXTURE] = np.where(own_floor >= 0, own_floor, seen_parts[TEXTURE])
    distinct, observation = np.unique(np.ravel_multi_index(tuple(seen_parts), shape), return_inverse=True)
    model = compiled.model.showing(observation)

    offer_differs = (model.offered[observation] != compiled.model.offered).any(axis=1)
    if offer_differs.any():
        chamber = apparatus.maze.chambers.names[compiled.state_parts[offer_differs.argmax(), CHAMBER]]
        raise DistmazeError(f"what is on offer in {chamber} depends on something hidden; give that `shown = true`")
    layout = Layout(
        maze=apparatus.maze,
        variables=tuple(variables),
        shown=shown,
        state_parts=compiled.state_parts,
        observation_parts=np.stack(np.unravel_index(distinct, shape), axis=1),
        idle_rules=compiled.idle_rules,
        unreached_reward=compiled.unreached_reward,
        arrival=compiled.arrival,
        into=compiled.into,
        notes={name: _note(apparatus, codes) for name, codes in compiled.notes.items()},
        zones=_zones(apparatus),
    )
    return Task("task", model, apparatus.actions.names, layout, file.description, params=dict(settings.params))


def _note(apparatus: Apparatus, codes: np.ndarray) -> Note:
    is_written = ~np.isnan(codes)
    distinct = np.unique(codes[is_written])
    value = np.where(is_written, distinct.searchsorted(codes), -1)
    return Note(value, names=tuple(map(apparatus.words.spelt, distinct)))


def _zones(apparatus: Apparatus) -> dict[str, np.ndarray]:
    """For each zone, whether each chamber is in it."""
    chambers = apparatus.maze.chambers
    row_in_each_chamber = np.arange(len(chambers)) * apparatus.states_per_chamber * len(apparatus.actions)
    zones = {}
    for name, terms in apparatus.file.zones.items():
        inside = np.zeros(len(chambers), bool)
        for term in terms:
            if apparatus.is_expression(term, chambers):
                with at(f"zones.{name}"):
                    inside |= StateActions(apparatus, row_in_each_chamber).evaluation().truth(apparatus.tree(term))
            else:
                inside[chambers.numbers([term], f"zones.{name}")] = True
        zones[name] = inside
    return zones


def _floors(apparatus: Apparatus) -> tuple[Vocabulary, np.ndarray]:
    """Every texture that can be felt, and each chamber's fixed one (-1 where it has none)."""
    file, maze = apparatus.file, apparatus.maze
    of_trials = apparatus.variables[TEXTURE].values
    further = [name for name in file.floors if not of_trials.matches(name)]
    textures = Vocabulary("texture", [*of_trials.names, *further])
    floor = np.full(len(maze.chambers), -1)
    for name, chambers in file.floors.items():
        numbers = maze.chambers.numbers(chambers, f"floors.{name}")
        for number in numbers:
            if floor[number] >= 0:
                twice = maze.chambers.names[number]
                raise DistmazeError(f"floors.{name}: chamber '{twice}' has a floor already; give it one")
        floor[numbers] = textures.number(name, "floors")
    return textures, floor
