"""An A3C network as an animal. What is logged is its first worker's first copy of the task."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.ledger import ServerState
from distmaze.a3c.model_actor import ModelActor
from distmaze.a3c.reports import LOSSES
from distmaze.a3c.rollout import PAUSES
from distmaze.a3c.serial import SerialTeam
from distmaze.a3c.setup import Setup
from distmaze.errors import DistmazeError
from distmaze.settings import Settings
from distmaze.studies.criterion import PhaseEnd
from distmaze.studies.kinds.base import Animal, Figures
from distmaze.studies.phases import Phase
from distmaze.world.sampling import generator
from distmaze.world.trials import Log


class NetworkAnimal(Animal):
    """Each phase has new workers. They take over the weights, the optimiser's statistics and the count of tries."""

    agent: NetworkAgent

    def __init__(self, first: Phase, seed: int) -> None:
        self._seed = seed
        self._phases_done = 0
        self._losses = _Losses()
        self._last_state: ServerState | None = None
        self._tries: dict[Hashable, np.ndarray] = {}  # of each action, by the observation's name, over all phases

        # The weights are carried on without any lesion, so that one lasts only while the settings name it.
        setup = Setup.of(first.task, self._intact_settings(first))
        self._intact = NetworkAgent(setup=setup, weights=setup.initial_weights())
        self.agent = self._intact

    def go_through(self, phase: Phase) -> Log:
        """Run the next phase to its criterion or its limit, and give the log of its steps."""
        if self._phases_done:
            self._intact = self._intact.placed_in(phase.task, self._intact_settings(phase))
        setup = replace(self._intact.setup, settings=phase.settings.changed({"run.seed": self._seed}))
        start = self._state_at_start(phase, setup)
        workers = setup.settings.serial_workers
        team = SerialTeam(setup, start, workers, first_number=self._phases_done * workers)

        log = self._run_to_end(phase, setup, team)

        end = team.server.state
        self._keep_tries(phase, end)
        change = end.weights - start.weights
        self._intact = NetworkAgent(setup=self._intact.setup, weights=self._intact.weights + change)
        self.agent = NetworkAgent(setup=setup, weights=end.weights)
        self._last_state = end
        self._phases_done += 1
        return log

    def losses_between(self, start: int, stop: int) -> Figures:
        """The first worker's mean losses; NaN where it learned nothing."""
        return self._losses.between(start, stop)

    def _intact_settings(self, phase: Phase) -> Settings:
        return phase.settings.changed({"run.seed": self._seed, "network.silence": []})

    def _state_at_start(self, phase: Phase, setup: Setup) -> ServerState:
        state = setup.server_state(setup.lesioned(self._intact.weights))
        if last := self._last_state:
            state.ledger[()] = last.ledger
            if last.weights.shape == state.weights.shape:
                state.mean_square[:] = last.mean_square
        for observation, name in enumerate(phase.task.observation_names):
            state.tries[observation] += self._tries.get(name, 0)
        return state

    def _keep_tries(self, phase: Phase, state: ServerState) -> None:
        """An action that this phase did not offer keeps its earlier count."""
        offered = phase.task.model.offered
        for observation, name in enumerate(phase.task.observation_names):
            self._tries[name] = np.where(offered[observation], state.tries[observation], self._tries.get(name, 0))

    def _run_to_end(self, phase: Phase, setup: Setup, team: SerialTeam) -> Log:
        """Act, and learn unless the phase is a probe, until the logged copy reaches the phase's end."""
        learning = setup.settings.learning
        worker = team.workers[0]
        if phase.entry.learn:
            actor = worker.actor
        else:
            actor = setup.actor(learning.t_max, 1, generator(self._seed, "evaluation", self._phases_done))
        assert isinstance(actor, ModelActor)
        rollout = actor.rollout
        _, outcome_by_slot, clock_by_slot = actor.log(1)[:, :, 0]  # each rollout fills these again

        end = PhaseEnd(phase)
        outcomes, clocks, values, next_values = [], [], [], []
        steps_needed = None
        while steps_needed is None:
            rows = actor.act(worker.weights)
            slots = np.flatnonzero(rollout.kind[:, 0] != PAUSES)
            steps_needed = end.within(outcome_by_slot[slots], clock_by_slot[slots])
            if steps_needed is not None:
                slots = slots[:steps_needed]
                if not setup.settings.legacy.finish_rollout:
                    rollout.kind[slots[-1] + 1 :] = PAUSES  # nothing is learned from steps past the phase's end

            value_by_slot = actor.network.outputs.linear[rollout.output_row[:, 0], -1] / learning.reward_scale
            outcomes.append(outcome_by_slot[slots])
            clocks.append(clock_by_slot[slots])
            values.append(value_by_slot[slots])
            next_values.append(value_by_slot[slots + 1])
            if phase.entry.learn:
                _learn(team, rows, phase)
                self._losses.add(len(slots), worker.totals)
            else:
                self._losses.add(len(slots), None)

        model = phase.task.model
        outcome = np.concatenate(outcomes)
        value = np.concatenate(values)
        discount = learning.discount * ~model.ends[outcome]
        td_error = model.reward[outcome] + discount * np.concatenate(next_values) - value
        updates = np.full(len(value), np.nan)  # a network has no count of table updates
        return Log.of(outcome, np.concatenate(clocks), model.ends_trial, [value, td_error, updates])


def _learn(team: SerialTeam, rows: int, phase: Phase) -> None:
    """The first worker learns from the rollout that it has just made, and then the others take their turns."""
    first, *others = team.workers
    first.learn(rows, team.server.push)
    for worker in others:
        worker.cycle(team.server.push)
    if team.server.state.diverged:
        raise DistmazeError(f"diverged in {phase.entry.name}; lower optimiser.rate or learning.reward_scale")


class _Losses:
    """The first worker's losses over an animal's life, with an entry for each rollout."""

    def __init__(self) -> None:
        self._ends = [0]  # the animal's steps so far
        self._means: list[list[float]] = []

    def add(self, logged_steps: int, totals: np.ndarray | None) -> None:
        """`totals` are those of the rollout's push; None in a probe."""
        if not logged_steps:
            return
        self._ends.append(self._ends[-1] + logged_steps)
        if totals is None:
            self._means.append([np.nan] * len(LOSSES))
        else:
            self._means.append([float(totals[name] / totals["steps"]) for name in LOSSES])

    def between(self, start: int, stop: int) -> Figures:
        """Means over the rollouts that hold the animal's steps from `start` to `stop`; NaN if none was learned from."""
        first = bisect_right(self._ends, start) - 1
        last = bisect_left(self._ends, stop)
        means = np.array(self._means[first:last])
        learned = means[~np.isnan(means[:, 0])]
        if not len(learned):
            return dict.fromkeys(LOSSES, np.nan)
        return dict(zip(LOSSES, learned.mean(axis=0).tolist(), strict=True))
