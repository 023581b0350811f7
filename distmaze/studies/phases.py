"""The phases of an experiment: a study file's `[[phase]]`, and what it comes to for one group of animals."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from distmaze.agents.task_schedule import UNLIMITED
from distmaze.documents import OneOrMore, Schema
from distmaze.settings import Count, Fraction, Settings, flatten
from distmaze.trials.criterion import Criterion
from distmaze.world.task import Task


class Until(Schema):
    """A phase's `until`: a level for the mean of one measure over the last trials."""

    correct: Fraction | None = None
    reward: float | None = None
    steps: Annotated[float, Field(gt=0)] | None = None
    over: Annotated[Count, Field(le=10**6)] = 20

    @field_validator("correct", mode="before")
    @classmethod
    def _is_not_a_percentage(cls, given: Any) -> Any:
        if isinstance(given, int | float) and 1 < given <= 100:
            raise ValueError(f"should be a fraction from 0 to 1; for {given:g}%, write {given / 100:g}")
        return given

    @model_validator(mode="after")
    def _has_one_level(self) -> Self:
        if len(self._levels()) != 1:
            raise ValueError("give one of `correct`, `reward` and `steps`, as in { correct = 0.8, over = 20 }")
        return self

    def _levels(self) -> dict[str, float]:
        return self.model_dump(exclude={"over"}, exclude_none=True)

    @property
    def criterion(self) -> Criterion:
        """The criterion that it states."""
        column, level = self._levels().popitem()
        return Criterion(column, level, self.over)


class PhaseEntry(Schema):
    """One `[[phase]]` of a study file."""

    name: str = Field(min_length=1)
    episodes: Count | None = None
    steps: Count | None = None
    until: Until | None = None
    task: str | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    learn: bool = True
    silence: OneOrMore[str] = Field(default_factory=list)
    only: OneOrMore[str] | None = None

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if not (self.episodes or self.steps):
            raise ValueError("give `episodes` or `steps`: its length, or with `until` its limit")
        return self

    def applies_to(self, agent: str) -> bool:
        """Whether the agent gets the phase's `silence`, and its settings other than the task's."""
        return self.only is None or agent.casefold() in map(str.casefold, self.only)

    def leaves_out(self, agent: str) -> bool:
        """In a phase that changes nothing in an agent, `only` names those that go through it."""
        changes_agents = self.silence or any(not key.startswith("task.") for key in flatten(self.set))
        return not (changes_agents or self.applies_to(agent))

    def is_taken_by(self, agent: str, settings: Settings) -> bool:
        """Whether the agent, which has these settings, goes through this phase."""
        return settings.legacy.take_every_phase or not self.leaves_out(agent)


class PhasePlan(NamedTuple):
    """A phase for one group of animals, before their settings have been derived."""

    entry: PhaseEntry
    task: Task
    changes: dict[str, Any]  # what it changes in their settings


class Phase(NamedTuple):
    """A phase as one group of animals goes through it."""

    entry: PhaseEntry
    task: Task
    settings: Settings

    @property
    def most_steps(self) -> int:
        """The most steps that it can last."""
        most_episodes = self.entry.episodes or UNLIMITED
        return min(self.entry.steps or UNLIMITED, most_episodes * self.task.steps)


def changes_by_phase(
    entries: Sequence[PhaseEntry], agent: str, settings: Settings, takes: Callable[[str], bool]
) -> list[dict[str, Any]]:
    """What each phase changes in an agent's `settings`, among the keys that it `takes`. Lesions add up."""
    lesion = list(settings.network.silence)
    by_phase = []
    for entry in entries:
        changes = flatten(entry.set)
        if entry.applies_to(agent):
            lesion += entry.silence
        else:
            changes = {key: value for key, value in changes.items() if key.startswith("task.")}
        changes["network.silence"] = lesion + settings.changed(changes).network.silence
        by_phase.append({key: value for key, value in changes.items() if takes(key)})
    return by_phase
