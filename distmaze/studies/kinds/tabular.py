"""A tabular learning rule in a study: its settings, its training, and its life as an animal."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from distmaze.agents.configuring import derive, experiment_defaults, parameters_in_task
from distmaze.agents.learner import Learner
from distmaze.agents.methods import Method
from distmaze.agents.task_schedule import UNLIMITED
from distmaze.errors import at
from distmaze.settings import Settings, concerns
from distmaze.storage import upgrade
from distmaze.studies.criterion import PhaseEnd
from distmaze.studies.kinds.base import AgentKind, Animal, Arrays, Figures, Prediction, Training
from distmaze.studies.phases import Phase
from distmaze.world.exact import solver
from distmaze.world.loading import AnyTask, finite
from distmaze.world.task import Task
from distmaze.world.trials import Log

_FIRST_SESSIONS = 4  # with a criterion, an animal runs this many sessions at once, and then twice as many each time


@dataclass(frozen=True)
class TabularKind(AgentKind):
    """A shipped rule, or a user's."""

    method: Method

    def takes(self, key: str, settings: Settings) -> bool:
        """Among the `tabular` settings, only the rule's own parameters apply."""
        section, _, name = key.partition(".")
        if section != "tabular":
            return concerns(key, tabular=True)
        return self.method.family.uses(name) or upgrade.accepts_unused(settings, self.method.name, name)

    def derive(self, asked: Settings, task: AnyTask) -> Settings:
        """The rule's defaults for this task, which must have a transition table."""
        return derive(self.method.family, asked, finite(task))

    def derive_for_animal(self, asked: Settings, task: Task) -> Settings:
        """The rule's defaults for an experiment come before those for the task."""
        return self.derive(asked.filled(experiment_defaults(self.method.family, asked)), task)

    def check_phases(self, phases: Sequence[Phase]) -> None:
        """Each phase must keep the rule's parameters within their ranges."""
        for phase in phases:
            with at(f"phase {phase.entry.name}"):
                parameters_in_task(self.method.family, phase.settings.tabular, phase.task.actions)

    def warning(self, task: AnyTask, settings: Settings, prediction: Prediction | None) -> str | None:
        """Says why a user's rule cannot be compiled, if it cannot."""
        if not self.method.source:
            return None
        why_slow = self.new_learner(task, settings, 0, prediction).why_slow
        if not why_slow:
            return None
        return f"{self.method.name} runs as plain Python, about a thousand times slower: {why_slow}."

    def budget(self, settings: Settings) -> int:
        """By default, as many steps as A3C has with two workers."""
        return settings.budget(workers=2)

    def copies(self, settings: Settings) -> int:
        """A rule learns from one stream of experience."""
        return 1

    def seconds_per_step(self, settings: Settings, is_animal: bool) -> float:
        """That of a simple compiled rule."""
        return 2e-8

    def new_learner(
        self, task: AnyTask, settings: Settings, seed: int, prediction: Prediction | None = None
    ) -> Learner:
        """The rule with no experience."""
        policy = prediction.policy if prediction else None
        return Learner(finite(task), self.method.family, seed, policy=policy, settings=settings)

    def new_training(self, task: AnyTask, settings: Settings, seed: int, prediction: Prediction | None) -> Training:
        """The training of a control method, or with `prediction` that of a prediction method."""
        learner = self.new_learner(task, settings, seed, prediction)
        if prediction:
            return _PredictionTraining(learner, self.budget(settings), prediction)
        return _Training(learner, self.budget(settings))

    def new_animal(self, first: Phase, seed: int) -> Animal:
        """The rule with no experience, in the first phase's task."""
        return _Animal(self.new_learner(first.task, first.settings, seed))


class _Training(Training):
    """A control method, which is scored by the reward of its greedy policy."""

    def __init__(self, learner: Learner, budget: int) -> None:
        self._learner = learner
        self._budget = budget
        self._totals_at_last_point = learner.totals.copy()
        self._totals_before_average = learner.totals.copy()

    @property
    def agent(self) -> Learner:
        return self._learner

    @property
    def steps(self) -> int:
        return self._learner.steps

    def train_to(self, steps: int) -> None:
        self._learner.learn_until(steps, self._budget)

    def start_average(self) -> None:
        self._totals_before_average = self._learner.totals.copy()

    def reward_while_learning(self) -> float:
        return self._mean_reward_since(self._totals_before_average)

    def curve_point(self) -> Figures:
        learner = self._learner
        point = {}
        if learner.is_exact:
            point["exact_reward"] = solver.follow(learner.task.model, learner.greedy_policy())[0]
        point["sampled_reward"] = self._mean_reward_since(self._totals_at_last_point)
        self._totals_at_last_point = learner.totals.copy()
        return point

    def result(self) -> Figures:
        learner = self._learner
        behaviour_reward = learner.task.evaluate(learner.behaviour_policy()) if learner.is_exact else math.nan
        return super().result() | {"behaviour_reward": behaviour_reward}

    def example(self) -> Arrays:
        learner = self._learner
        if not learner.is_exact:
            return {}
        action_values = learner.rule.table_of_estimates()
        value = np.zeros(learner.task.observations) if action_values is None else action_values.max(axis=1)
        return {"policy": np.asarray(learner.greedy_policy()), "value": value} | learner.maps()

    def _mean_reward_since(self, earlier: np.ndarray) -> float:
        totals = self._learner.totals
        episodes = totals["whole_episodes"] - earlier["whole_episodes"]
        if not episodes or self._learner.rule.starts_anywhere:  # those starts are not the task's
            return math.nan
        return (totals["reward"] - earlier["reward"]) / episodes


class _PredictionTraining(_Training):
    """A prediction method, which is scored by the error of its values."""

    def __init__(self, learner: Learner, budget: int, prediction: Prediction) -> None:
        super().__init__(learner, budget)
        self._prediction = prediction

    def curve_point(self) -> Figures:
        return {"rms_error": self._prediction.exact.error(self._learner.values)}

    def result(self) -> Figures:
        return {"reward_per_episode": self._learner.task.evaluate(self._prediction.policy)} | self.curve_point()

    def example(self) -> Arrays:
        return {"policy": self._prediction.policy, "value": self._learner.values}


class _Animal(Animal):
    agent: Learner

    def __init__(self, learner: Learner) -> None:
        self.agent = learner
        self._is_in_first_phase = True

    def go_through(self, phase: Phase) -> Log:
        if not self._is_in_first_phase:
            self.agent = self.agent.placed_in(phase.task, phase.settings)
        self._is_in_first_phase = False
        self.agent.rule.learns = phase.entry.learn
        self.agent.rule.draws_at_limit = phase.settings.legacy.draw_at_limit  # no table of trials could hold that draw

        log = np.concatenate(self._run_to_end(phase))
        signals = [log["value"], log["td_error"], log["updates"]]
        return Log.of(log["outcome"], log["step"], phase.task.model.ends_trial, signals)

    def example(self) -> Arrays:
        return self.agent.maps()

    def _run_to_end(self, phase: Phase) -> list[np.ndarray]:
        """The learner's logs of a phase.

        The compiled loop knows no criterion. So the learner runs some sessions at a time, and if it met the
        criterion among them, a copy from before takes the same steps again, but only up to that trial.
        """
        end = PhaseEnd(phase)
        sessions = _FIRST_SESSIONS if phase.entry.until else UNLIMITED
        logs = []
        while True:
            before = deepcopy(self.agent) if phase.entry.until else self.agent
            last_episode = self.agent.episodes + min(sessions, end.episodes_left)
            log = self.agent.logged(self.agent.steps + end.steps_left, last_episode)
            steps_needed = end.within(log["outcome"], log["step"])
            if steps_needed is not None and steps_needed < len(log):
                self.agent = before
                log = before.logged(before.steps + steps_needed, last_episode)
            logs.append(log)
            if steps_needed is not None:
                return logs
            sessions *= 2
