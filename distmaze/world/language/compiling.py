"""From a checked task file to a task: its model, and what the agent is shown."""

from dataclasses import replace

import numpy as np

from distmaze.errors import DistmazeError, at
from distmaze.settings import TaskSettings
from distmaze.world.language.apparatus import Apparatus, Moment
from distmaze.world.language.rules import RuleCompiler
from distmaze.world.language.schema import TaskFile, Vocabulary
from distmaze.world.layout import Layout, Note
from distmaze.world.task import Task


def compile_task(file: TaskFile, settings: TaskSettings, checks_names: bool = True) -> Task:
    """With `checks_names`, a comparison with a name that can never match is refused."""
    apparatus = Apparatus(file, settings.params, settings.steps, checks_names)
    model, state_parts, idle_rules, unreached_reward, columns = RuleCompiler(apparatus).compile()
    textures, floor = _floors(apparatus)
    variables = list(apparatus.variables)
    variables[1] = replace(variables[1], values=textures)
    shown = tuple(number for number, one in enumerate(variables) if one.shown or settings.reveal_memory)
    felt, shape = state_parts[:, shown].T, [variables[number].size for number in shown]
    felt[1] = np.where(floor[felt[0]] >= 0, floor[felt[0]], felt[1])
    distinct, observation = np.unique(np.ravel_multi_index(tuple(felt), shape), return_inverse=True)
    by_state, model = model.offered, model.showing(observation)
    for state in np.flatnonzero((model.offered[observation] != by_state).any(axis=1))[:1]:
        chamber = apparatus.maze.chambers.names[state_parts[state, 0]]
        raise DistmazeError(f"what is on offer in {chamber} depends on something hidden; give that `shown = true`")
    layout = Layout(
        maze=apparatus.maze,
        variables=tuple(variables),
        shown=shown,
        state_parts=state_parts,
        observation_parts=np.stack(np.unravel_index(distinct, shape), axis=1),
        idle_rules=idle_rules,
        unreached_reward=unreached_reward,
        arrival=columns.pop("arrival"),
        into=columns.pop("into"),
        notes={key.removeprefix("note "): _note(apparatus, codes) for key, codes in columns.items()},
        zones=_zones(apparatus),
    )
    return Task("task", model, apparatus.actions.names, layout, file.description, params=dict(settings.params))


def _note(apparatus: Apparatus, codes: np.ndarray) -> Note:
    written = np.unique(codes[~np.isnan(codes)])
    return Note(np.where(np.isnan(codes), -1, written.searchsorted(codes)), tuple(map(apparatus.words.spelt, written)))


def _zones(apparatus: Apparatus) -> dict[str, np.ndarray]:
    chambers, zones = apparatus.maze.chambers, {}
    rows = np.arange(len(chambers)) * (apparatus.start_row // len(chambers))
    for name, terms in apparatus.file.zones.items():
        zones[name] = inside = np.zeros(len(chambers), bool)
        for term in terms:
            if apparatus.is_expression(term, chambers):
                with at(f"zones.{name}"):
                    inside |= Moment(apparatus, rows).evaluation().truth(apparatus.tree(term))
            else:
                inside[chambers.numbers([term], f"zones.{name}")] = True
    return zones


def _floors(apparatus: Apparatus) -> tuple[Vocabulary, np.ndarray]:
    """Every texture that can be felt, and each chamber's fixed one (-1 where it has none)."""
    file, maze, of_trials = apparatus.file, apparatus.maze, apparatus.variables[1].values
    further = [name for name in file.floors if not of_trials.matches(name)]
    textures = Vocabulary("texture", [*of_trials.names, *further])
    floor = np.full(len(maze.chambers), -1)
    for name, chambers in file.floors.items():
        numbers = maze.chambers.numbers(chambers, f"floors.{name}")
        for number in numbers:
            if floor[number] >= 0:
                twice = maze.chambers.names[number]
                raise DistmazeError(f"floors.{name}: chamber '{twice}' has a floor already; give it one")
        floor[numbers] = textures.numbers([name], "floors")[0]
    return textures, floor
