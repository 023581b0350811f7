"""A study file's `[[phase]]`."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from distmaze.documents import OneOrMore, Schema
from distmaze.settings import Count, Fraction, Settings, flatten
from distmaze.trials.criterion import Criterion


class Until(Schema):
    correct: Fraction | None = None
    reward: float | None = None
    steps: Annotated[float, Field(gt=0)] | None = None
    over: Annotated[Count, Field(le=10**6)] = 20

    @model_validator(mode="after")
    def _has_one_level(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 2:
            raise ValueError("give one of `correct`, `reward` and `steps`, as in { correct = 0.8, over = 20 }")
        return self

    @property
    def criterion(self) -> Criterion:
        (column, level), *_ = self.model_dump(exclude_none=True).items()
        return Criterion(column, level, self.over)


class PhaseEntry(Schema):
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


def changes_by_phase(
    entries: Sequence[PhaseEntry], agent: str, settings: Settings, takes: Callable[[str], bool]
) -> list[dict[str, Any]]:
    """What each phase changes in an agent's `settings`, among the keys that it `takes`. Lesions add up."""
    lesion, by_phase = list(settings.network.silence), []
    for entry in entries:
        applies = entry.applies_to(agent)
        changes = {key: value for key, value in flatten(entry.set).items() if applies or key.startswith("task.")}
        if applies:
            lesion += entry.silence
        changes["network.silence"] = lesion + settings.changed(changes).network.silence
        by_phase.append({key: value for key, value in changes.items() if takes(key)})
    return by_phase
