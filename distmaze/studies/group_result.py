"""The results of one group of a study: one agent, on one task, at one point of the grid."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from distmaze.settings import Settings
from distmaze.studies import statistics
from distmaze.studies.member import Member
from distmaze.world.exact.references import References

REWARD_AFTER_LEARNING = "reward_per_episode"
REWARD_WHILE_LEARNING = "reward_while_learning"


class Band(NamedTuple):
    """A learning curve with its interval. Each array has a value for each point of the curve."""

    steps: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Outcome(NamedTuple):
    """The main result of each member of a group."""

    name: str  # as a figure labels it
    values: np.ndarray


@dataclass(frozen=True)
class GroupResult:
    """The members of one group. A member is one seed's run.

    Attributes:
        key: identifies the group in the study's journal.
        task, agent: their names in the study.
        task_file: the name of the task's copy in the study's folder.
        method: the tabular method, or None for A3C.
        predicts: whether it predicts the values of a fixed policy, and does not learn to act.
        point: the value of each setting of the grid that applies to this agent.
        settings: every setting, by its dotted name.
        budget: the environment steps allowed to each member.
        references: the rewards that scores are measured against.
        members, failed: those that finished, and those that ended in an error.
        phases: the task's settings in each of the study's phases, skipped or not.
        skipped: the names of the phases that its animals do not go through.
    """

    key: str
    task: str
    task_file: str
    agent: str
    method: str | None
    predicts: bool
    point: dict[str, Any]
    settings: dict[str, Any]
    budget: int
    references: References
    members: list[Member]
    failed: list[Member]
    phases: list[dict[str, Any]]
    skipped: list[str] = field(default_factory=list)

    @property
    def is_tabular(self) -> bool:
        """Whether its agent is a tabular method, and not A3C."""
        return self.method is not None

    @property
    def label(self) -> str:
        """The agent and its grid values, such as "A3C, rate=0.003"."""
        parts = [self.agent]
        for key, value in self.point.items():
            is_ambiguous = key.endswith(".steps")  # both a run and a task have `steps`
            short_key = key if is_ambiguous else key.rpartition(".")[2]
            parts.append(f"{short_key}={value}")
        return ", ".join(parts)

    @property
    def names(self) -> dict[str, Any]:
        """The cells that identify the group in a table: its task, its agent and its grid values."""
        point = {key: str(value) if isinstance(value, list | dict) else value for key, value in self.point.items()}
        return {"task": self.task, "agent": self.agent} | point

    @property
    def seeds(self) -> list[int]:
        """The seed of each finished member."""
        return [member["seed"] for member in self.members]

    @property
    def task_settings(self) -> dict[str, Any]:
        """The settings that alter the task."""
        return {key: value for key, value in self.settings.items() if key.startswith("task.")}

    def settings_of(self, seed: int) -> Settings:
        """The settings that the member with this seed ran with."""
        return Settings().changed(self.settings).changed({"run.seed": seed})

    def score(self, reward: np.ndarray) -> np.ndarray:
        """Rewards per episode as scores: 0 at the task's floor, and 1 at its ceiling."""
        return self.references.score(reward)

    @property
    def has_score(self) -> bool:
        """False for prediction, and for a task whose floor and ceiling are unknown or equal."""
        return not self.predicts and not np.isnan(self.references.score(0.0))

    def final(self, column: str) -> np.ndarray:
        """Each member's value in a column of `results.csv`, or NaN if it has none."""
        return np.array([member["result"].get(column, np.nan) for member in self.members], float)

    @cached_property
    def curves(self) -> dict[str, np.ndarray]:
        """An array [members, points] for each column. `reward` is exact if possible, and otherwise sampled."""
        curves = [member["curve"] for member in self.members]
        names = dict.fromkeys(name for curve in curves for name in curve)
        blank = [np.nan] * len(curves[0]["steps"])  # a member of an earlier release has no losses
        columns = {name: np.array([curve.get(name, blank) for curve in curves], float) for name in names}
        columns["steps"] = np.array([curve["steps"] for curve in curves])
        if not self.predicts:
            columns["reward"] = columns["exact_reward" if "exact_reward" in columns else "sampled_reward"]
            columns["score"] = self.score(columns["reward"])
        return columns

    def band(self, column: str) -> Band:
        """The interquartile mean over members of a column of `curves`, with its interval."""
        estimates = [statistics.interquartile_mean(at_point) for at_point in self.curves[column].T]
        value, low, high = np.array(estimates).T
        return Band(self.curves["steps"].mean(axis=0), value, low, high)

    def steps_to(self, criterion: float) -> np.ndarray:
        """The steps that each member took to reach this score: infinity if it never did, NaN with no score."""
        if not self.has_score:
            return np.full(len(self.members), np.nan)
        return statistics.steps_to_reach(self.curves["steps"], self.curves["score"], criterion)

    @cached_property
    def judged_by(self) -> str:
        """The reward that the group is ranked by.

        Where a task has a hidden state, a tabular agent may track it by continuing to learn. If it earns more that
        way than with its policy frozen, the reward while learning counts.
        """
        if not (self.is_tabular and self.references.hides_state):
            return REWARD_AFTER_LEARNING
        while_learning = statistics.interquartile_mean(self.final(REWARD_WHILE_LEARNING))
        after_learning = statistics.interquartile_mean(self.final(REWARD_AFTER_LEARNING))
        return REWARD_WHILE_LEARNING if while_learning.value > after_learning.value else REWARD_AFTER_LEARNING

    @property
    def merit(self) -> np.ndarray:
        """What each member is ranked by; more is better. It is a score if possible, as time limits affect rewards."""
        if self.predicts:
            return -self.final("rms_error")
        reward = self.final(self.judged_by)
        return self.score(reward) if self.has_score else reward

    @property
    def outcome(self) -> Outcome:
        """Each member's final error, score or reward, whichever suits the group."""
        if self.predicts:
            return Outcome("RMS error", self.final("rms_error"))
        reward = self.final(REWARD_AFTER_LEARNING)
        if self.has_score:
            return Outcome("Score", self.score(reward))
        return Outcome("Reward per episode", reward)
