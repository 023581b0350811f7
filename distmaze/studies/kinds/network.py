"""An A3C network in a study: its settings and its training. `network_animal.py` takes one through phases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from distmaze.a3c import defaults
from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.exploration import level_of_run
from distmaze.a3c.reports import LOSSES, Snapshot
from distmaze.a3c.scoring import PolicyTable, sample_episodes
from distmaze.a3c.serial import SerialTeam
from distmaze.a3c.setup import Setup
from distmaze.errors import DistmazeError, at
from distmaze.settings import Settings, concerns
from distmaze.studies.kinds.base import AgentKind, Animal, Arrays, Figures, Prediction, Training
from distmaze.studies.kinds.network_animal import NetworkAnimal
from distmaze.studies.phases import Phase, PhasePlan
from distmaze.world.exact import solver
from distmaze.world.loading import AnyTask, finite
from distmaze.world.task import Task

_EPISODES_PER_POINT = 50  # of a curve that cannot be exact
_NO_SEARCH: dict[str, Any] = {
    "exploration.bonus": 0.0,
    "exploration.entropy": 0.0,
    "exploration.reward_weight": 1.0,
    "exploration.penalty_weight": None,
}


@dataclass(frozen=True)
class NetworkKind(AgentKind):
    """A network that A3C trains, with its workers taking turns in one process."""

    method = None

    def takes(self, key: str, settings: Settings) -> bool:
        """All but the settings of the tabular methods apply."""
        return concerns(key, tabular=False)

    def derive(self, asked: Settings, task: AnyTask) -> Settings:
        """A3C's defaults for this task."""
        settings = defaults.with_budget(defaults.derive(asked, task), task, asked.serial_workers)
        Setup.of(task, settings)  # refuses what would not fit
        return settings

    def derive_for_animal(self, asked: Settings, task: Task) -> Settings:
        """By default an animal has one worker and one copy of the task, and so one stream of experience."""
        settings = defaults.derive(asked.filled({"run.workers": 1, "learning.environments": 1}), task)
        workers = settings.serial_workers
        if settings.exploration.steps is None:  # tries are counted even on an easy task, as a later phase may explore
            settings = settings.filled({"exploration.tries": defaults.enough_tries(settings, task, workers)})
        return defaults.with_budget(settings, task, workers).without({"run.steps"})

    def derive_for_phases(self, settings: Settings, given: Settings, plans: Sequence[PhasePlan]) -> list[Settings]:
        """The exploration, and the length of a rollout, suit each phase's task. No phase depends on a later one."""
        tries = settings.exploration.tries
        by_phase = []
        for plan in plans:
            asked = given.changed(plan.changes).filled({"learning.discount": settings.learning.discount})
            derived = _NO_SEARCH | defaults.for_exploration(asked, plan.task)
            if settings.network.memory:
                derived["learning.t_max"] = defaults.t_max_for_memory(plan.task)
            # A larger task needs fewer tries of each pair. If they rose again, known places would seem new.
            if plan.entry.learn:
                tries = min(tries, defaults.enough_tries(settings, plan.task, settings.serial_workers))
            derived["exploration.tries"] = tries
            by_phase.append(settings.changed({key: value for key, value in derived.items() if key not in given.given}))
        return by_phase

    def check_phases(self, phases: Sequence[Phase]) -> None:
        """The network must fit each phase's task, and have the units that the phase silences."""
        first, *later = phases
        with at(f"phase {first.entry.name}"):
            setup = Setup.of(first.task, first.settings)
            agent = NetworkAgent(setup=setup, weights=setup.initial_weights())
        for phase in later:
            with at(f"phase {phase.entry.name}"):
                agent = agent.placed_in(phase.task, phase.settings)

    def budget(self, settings: Settings) -> int:
        """By default, it grows with the number of workers."""
        return settings.budget(settings.serial_workers)

    def copies(self, settings: Settings) -> int:
        """Those of all its workers."""
        return settings.serial_workers * settings.learning.environments

    def seconds_per_step(self, settings: Settings, is_animal: bool) -> float:
        """The cost of a step, and its share of that of a push, which is the larger with a small batch."""
        runs_network_every_step = settings.network.memory or settings.input.noise != "none"
        step_seconds = 4e-7 if runs_network_every_step else 2e-8
        push_seconds = 1e-4 if is_animal else 1e-5
        steps_per_push = settings.learning.environments * settings.learning.t_max
        return step_seconds + push_seconds / steps_per_push

    def new_training(self, task: AnyTask, settings: Settings, seed: int, prediction: Prediction | None) -> Training:
        """A server and its workers, with the initial weights of this seed."""
        return _Training(Setup.of(task, settings.changed({"run.seed": seed})))

    def new_animal(self, first: Phase, seed: int) -> Animal:
        """A network with the initial weights of this seed."""
        return NetworkAnimal(first, seed)


class _Training(Training):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._team = SerialTeam(setup, setup.server_state(), setup.settings.serial_workers)
        self._state = self._team.server.state
        self._policy_table = PolicyTable(setup) if setup.is_exact else None
        self._at_start = self._snapshot()
        self._before_average = self._at_start
        self._at_last_point = self._at_start
        self._last_point: Figures = {}

    @property
    def agent(self) -> NetworkAgent:
        return NetworkAgent(setup=self._setup, weights=self._state.weights.copy())

    @property
    def steps(self) -> int:
        return self._state.steps

    def train_to(self, steps: int) -> None:
        self._team.advance(steps)
        if self._state.diverged:
            raise DistmazeError(f"diverged within {self.steps:,} steps; lower optimiser.rate or learning.reward_scale")

    def start_average(self) -> None:
        self._before_average = self._snapshot()

    def reward_while_learning(self) -> float:
        now = self._snapshot()
        copies = len(self._team.workers) * self._setup.settings.learning.environments
        if not now.has_typical_episodes(self._at_start, self._before_average, copies, self._setup.task.steps):
            return math.nan
        return now.since(self._before_average)["sampled_reward"]

    def curve_point(self) -> Figures:
        if self._last_point and self.steps == self._at_last_point.steps:  # one push passed several marks
            return self._last_point
        now = self._snapshot()
        means = now.since(self._at_last_point)
        point = self._reward_now() | {name: means[name] for name in LOSSES}
        point["exploration"] = level_of_run(self._setup.settings, self._state.ledger)
        self._at_last_point = now
        self._last_point = point
        return point

    def example(self) -> Arrays:
        return {"weights": self._state.weights} | self._setup.drawn_codes

    def _reward_now(self) -> Figures:
        weights = self._state.weights
        if self._policy_table:
            policy, _ = self._policy_table(weights)
            return {"exact_reward": solver.follow(finite(self._setup.task).model, policy)[0]}
        # Training episodes would not do: the first to end are the shortest.
        episodes = min(_EPISODES_PER_POINT, self._setup.settings.run.episodes)
        rewards, _ = sample_episodes(self._setup, weights, episodes)
        return {"sampled_reward": rewards.mean()}

    def _snapshot(self) -> Snapshot:
        return Snapshot.of(self._state, 0)
