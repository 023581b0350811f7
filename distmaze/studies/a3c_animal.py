"""An A3C network as an animal: its first worker's first copy of the task is the one that is logged."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.ledger import ServerState
from distmaze.a3c.model_actor import ModelActor
from distmaze.a3c.reports import LOSSES
from distmaze.a3c.rollout import PAUSES
from distmaze.a3c.serial import SerialTeam
from distmaze.a3c.setup import Setup
from distmaze.agents.learner import UNLIMITED
from distmaze.errors import DistmazeError
from distmaze.studies.criterion import Watch
from distmaze.studies.groups import Group, Phase
from distmaze.world.sampling import generator
from distmaze.world.trials import Log


class Losses:
    """The first worker's losses over an animal's life, with an entry for each rollout."""

    def __init__(self) -> None:
        self._ends = [0]  # the animal's steps so far
        self._means: list[list[float]] = []

    def add(self, logged_steps: int, totals: np.ndarray | None) -> None:
        """`totals` are those of the rollout's push; None in a probe."""
        if logged_steps:
            self._ends.append(self._ends[-1] + logged_steps)
            self._means.append([np.nan if totals is None else float(totals[key] / totals["steps"]) for key in LOSSES])

    def between(self, start: int, stop: int) -> dict[str, float]:
        """Means over the rollouts that hold the animal's steps from `start` to `stop`; NaN if none was learned from."""
        first, last = bisect_right(self._ends, start) - 1, bisect_left(self._ends, stop)
        means = np.array(self._means[first:last])
        learned = means[~np.isnan(means[:, 0])]
        if not len(learned):
            return dict.fromkeys(LOSSES, np.nan)
        return dict(zip(LOSSES, learned.mean(axis=0).tolist(), strict=True))


def live(group: Group, seed: int, losses: Losses) -> Iterator[Log]:
    """The log of each phase.

    The weights that are carried on are whole, so that a lesion lasts only while the settings name it.
    """
    agent, earlier = None, None
    tried: dict[Hashable, np.ndarray] = {}  # by the observation's name, over all phases so far
    for number, phase in enumerate(group.phases):
        settings = phase.settings.changed({"run.seed": seed})
        intact = settings.changed({"network.silence": []})
        if agent is None:
            setup = Setup.of(phase.task, intact)
            agent = NetworkAgent(setup=setup, weights=setup.initial_weights())
        else:
            agent = agent.placed_in(phase.task, intact)
        setup = replace(agent.setup, settings=settings)
        start = setup.server_state(setup.lesioned(agent.weights))
        if earlier:
            _carry_over(earlier, start)
        names = phase.task.observation_names
        for row, name in enumerate(names):
            start.tries[row] += tried.get(name, 0)
        team = SerialTeam(setup, start, settings.serial_workers, number * settings.serial_workers)
        yield _go_through(phase, team, setup, generator(seed, "evaluation", number), losses)
        earlier = team.server.state
        for row, (name, offered) in enumerate(zip(names, setup.offered, strict=True)):
            tried[name] = np.where(offered, earlier.tries[row], tried.get(name, 0))
        agent = NetworkAgent(setup=agent.setup, weights=agent.weights + (earlier.weights - start.weights))


def _carry_over(old: ServerState, new: ServerState) -> None:
    """Keep the counts and the optimiser's statistics."""
    new.ledger[()] = old.ledger
    if old.weights.shape == new.weights.shape:
        new.mean_square[:] = old.mean_square


class _End:
    """Finds where a phase ends: at its criterion, or at its limit of steps or of episodes."""

    def __init__(self, phase: Phase) -> None:
        self._model = phase.task.model
        self._watch = Watch(phase) if phase.entry.until else None
        self._most_steps = phase.entry.steps or UNLIMITED
        self._episodes_left = phase.entry.episodes or UNLIMITED
        self._steps = 0

    def within(self, outcomes: np.ndarray, clock: np.ndarray) -> int | None:
        """Given the next steps, how many of them the phase takes to end; None if it goes on after them."""
        ends = [self._most_steps - self._steps]
        last_steps = np.flatnonzero(self._model.ends[outcomes] | (clock == self._model.steps - 1))
        if len(last_steps) >= self._episodes_left:
            ends.append(int(last_steps[self._episodes_left - 1]) + 1)
        if self._watch and (met_at := self._watch.stop(outcomes, clock)):
            ends.append(met_at - self._steps)
        self._steps += len(outcomes)
        self._episodes_left -= len(last_steps)
        return min(ends) if min(ends) <= len(outcomes) else None


def _go_through(phase: Phase, team: SerialTeam, setup: Setup, random: np.random.Generator, losses: Losses) -> Log:
    """Act, and unless the phase is a probe learn, until the logged copy reaches the phase's end."""
    learning, learns, model = setup.settings.learning, phase.entry.learn, phase.task.model
    state, worker = team.server.state, team.workers[0]
    actor = worker.actor if learns else setup.actor(learning.t_max, 1, random)
    assert isinstance(actor, ModelActor)
    _, outcome_at, clock_at = actor.log(1)[:, :, 0]
    rollout, end = actor.rollout, _End(phase)
    parts, estimates, last_steps = [], [], None
    while last_steps is None:
        rows = actor.act(worker.weights)
        slots = np.flatnonzero(rollout.kind[:, 0] != PAUSES)
        last_steps = end.within(outcome_at[slots], clock_at[slots])
        if last_steps is not None:
            slots = slots[:last_steps]
            if not setup.settings.legacy.finish_rollout:
                rollout.kind[slots[-1] + 1 :] = PAUSES
        values = actor.network.outputs.linear[rollout.output_row[:, 0], -1] / learning.reward_scale
        parts.append((outcome_at[slots], clock_at[slots]))
        estimates.append((values[slots], values[slots + 1]))
        if learns:
            worker.learn(rows, team.server.push)
            for other in team.workers[1:]:
                other.cycle(team.server.push)
        if state.diverged:
            raise DistmazeError(f"diverged in {phase.entry.name}; lower optimiser.rate or learning.reward_scale")
        losses.add(len(slots), worker.totals if learns else None)

    outcomes, clock = np.hstack(parts)
    value, next_value = np.hstack(estimates)
    td_error = model.reward[outcomes] + learning.discount * ~model.ends[outcomes] * next_value - value
    return Log.of(outcomes, clock, model.ends_trial, [value, td_error, np.full(len(value), np.nan)])
