"""The section on what one trained agent does in its maze. A task with no maze has none."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from distmaze.a3c.agent import NetworkAgent
from distmaze.agents.learner import Learner
from distmaze.report import behaviour, mazes, units
from distmaze.report.exhibit import Exhibit
from distmaze.report.pokes import pokes_by_port
from distmaze.report.sections.section import Replay, Section
from distmaze.storage.tables import Table
from distmaze.world.loading import AnyTask
from distmaze.world.task import Task


def of_network(label: str, agent: NetworkAgent, everything: bool, folded: bool) -> list[Section]:
    """A network's policy on the maze. `everything` adds its pokes, its units and an episode."""
    task = agent.task
    if not (isinstance(task, Task) and task.layout):
        return []
    layout = task.layout
    if agent.setup.is_exact:
        steps = None
        observed = behaviour.of_policy(task, layout, *agent.policy())
    else:
        steps = agent.roll_out(behaviour.episodes_to_sample(task), activity=everything)
        observed = behaviour.of_steps(task, layout, steps)
    policy_figure = mazes.policy_value_occupancy(label, observed)
    if not everything:
        return [Section(label, exhibits=[policy_figure])]

    exhibits = [policy_figure, pokes_by_port(label, observed)]
    if steps is None:
        exhibits.append(units.rate_maps(label, agent, layout, agent.tuning(), "Rates are means over textures."))
    else:
        exhibits.append(units.rate_maps(label, agent, layout, steps, observed.basis))
        exhibits.append(units.decoding(label, agent, layout, steps))
    before = agent.untrained().roll_out(1, activity=False)
    after = agent.roll_out(1, activity=False)
    return [Section(label, exhibits=_present(exhibits), replay=_replay(label, task, before, after), folded=folded)]


def of_tabular(
    label: str,
    task: AnyTask,
    policy: np.ndarray,
    value: np.ndarray,
    learned: Mapping[str, np.ndarray],
    everything: bool,
) -> list[Section]:
    """A tabular agent's policy and maps on the maze. `everything` adds its pokes and an episode.

    `learned` has any maps that its method learns, by their titles.
    """
    if not (isinstance(task, Task) and task.layout and task.is_exact):
        return []
    observed = behaviour.of_policy(task, task.layout, policy, value)
    policy_figure = mazes.policy_value_occupancy(label, observed)
    maps = list(mazes.learned_maps(label, task, learned))
    if not everything:
        return [Section(label, exhibits=[policy_figure, *maps])]

    exhibits = _present([policy_figure, pokes_by_port(label, observed), *maps])
    # A prediction method follows the policy that it is given, and by default acts at random.
    before = Learner(task, "td0").simulate(episodes=1)
    after = Learner(task, "td0", policy=policy).simulate(episodes=1)
    return [Section(label, exhibits=exhibits, replay=_replay(label, task, before, after), folded=True)]


def _present(exhibits: Sequence[Exhibit | None]) -> list[Exhibit]:
    return [exhibit for exhibit in exhibits if exhibit is not None]


def _replay(label: str, task: Task, before: Table, after: Table) -> Replay:
    episodes = {"Before learning": pl.DataFrame(before), "After learning": pl.DataFrame(after)}
    return Replay(f"An episode: {label}", task, episodes)
