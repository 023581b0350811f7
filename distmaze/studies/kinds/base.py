"""All that a study needs to know about a kind of agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distmaze.agents.agent import Agent
from distmaze.agents.methods import Method
from distmaze.agents.prediction import ExactValues
from distmaze.settings import Settings
from distmaze.studies.phases import Phase, PhasePlan
from distmaze.world.loading import AnyTask
from distmaze.world.task import Task
from distmaze.world.trials import Log

Figures = dict[str, float]
Arrays = dict[str, np.ndarray]


class Prediction(NamedTuple):
    """What a prediction method is asked for, and the answer that it is scored against."""

    policy: np.ndarray
    exact: ExactValues


class Training(ABC):
    """One agent being trained on one task, for a study without phases."""

    @property
    @abstractmethod
    def agent(self) -> Agent:
        """The agent as it is now."""

    @property
    @abstractmethod
    def steps(self) -> int:
        """How many steps it has been trained for."""

    @abstractmethod
    def train_to(self, steps: int) -> None:
        """Train until it has at least this many steps in all."""

    @abstractmethod
    def start_average(self) -> None:
        """Have `reward_while_learning` cover only what happens from now on."""

    @abstractmethod
    def reward_while_learning(self) -> float:
        """The mean reward of its training episodes; NaN if those would mislead."""

    @abstractmethod
    def curve_point(self) -> Figures:
        """Score it now, for the next point of its learning curve."""

    @abstractmethod
    def example(self) -> Arrays:
        """What the report needs to draw what it has learned."""

    def result(self) -> Figures:
        """Its figures in `results.csv`."""
        performance = self.agent.evaluate()
        return {
            "reward_per_episode": performance.reward,
            "episode_length": performance.length,
            "reward_while_learning": self.reward_while_learning(),
        }


class Animal(ABC):
    """One agent being taken through the phases of an experiment. It keeps what it learns from each to the next."""

    agent: Agent  # as it stood at the end of the last phase

    @abstractmethod
    def go_through(self, phase: Phase) -> Log:
        """Run the next phase to its criterion or its limit, and give the log of its steps."""

    def losses_between(self, start: int, stop: int) -> Figures:
        """Its mean training losses between two counts of its steps, if it has such things."""
        return {}

    def example(self) -> Arrays:
        """What the report needs to draw what it has learned, if it can."""
        return {}


class AgentKind(ABC):
    """How a study sets up and runs one kind of agent. It is hashable, and it travels to Ray's workers."""

    method: Method | None  # the learning rule, which keys and the study's folder record; None for a network

    # Settings

    @abstractmethod
    def takes(self, key: str, settings: Settings) -> bool:
        """Whether a setting, such as "learning.t_max", applies to an agent that has these `settings`."""

    @abstractmethod
    def derive(self, asked: Settings, task: AnyTask) -> Settings:
        """Fill in the settings that were not given, and refuse those that cannot work in this task."""

    @abstractmethod
    def derive_for_animal(self, asked: Settings, task: Task) -> Settings:
        """The same for the settings that an animal has throughout an experiment."""

    def derive_for_phases(self, settings: Settings, given: Settings, plans: Sequence[PhasePlan]) -> list[Settings]:
        """An animal's settings in each phase, before that phase's own changes.

        `settings` are from `derive_for_animal`, and `given` are those of them that the user gave.
        """
        return [settings] * len(plans)

    @abstractmethod
    def check_phases(self, phases: Sequence[Phase]) -> None:
        """Refuse phases that an animal could not go through."""

    def warning(self, task: AnyTask, settings: Settings, prediction: Prediction | None) -> str | None:
        """Anything that the user should hear about this kind before it runs."""
        return None

    # Cost

    @abstractmethod
    def budget(self, settings: Settings) -> int:
        """The steps that a member is trained for, in a study without phases."""

    @abstractmethod
    def copies(self, settings: Settings) -> int:
        """How many copies of the task an animal learns from at once."""

    @abstractmethod
    def seconds_per_step(self, settings: Settings, is_animal: bool) -> float:
        """A rough figure, which is used only to cut the work into batches."""

    # Running

    @abstractmethod
    def new_training(self, task: AnyTask, settings: Settings, seed: int, prediction: Prediction | None) -> Training:
        """An untrained agent, ready to be trained on one task."""

    @abstractmethod
    def new_animal(self, first: Phase, seed: int) -> Animal:
        """An untrained agent, ready to go through an experiment that begins with this phase."""
