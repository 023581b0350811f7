"""The keys of a task file."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from distmaze.documents import OneOrMore, Schema, as_list, lower_keys
from distmaze.errors import DistmazeError, suggest

ACTIONS = ("north", "east", "south", "west", "stay", "nosepoke")
MAX_EPISODE_STEPS = 1_000_000


def is_name(text: str) -> bool:
    """Whether a text is a word or an integer."""
    # isidentifier knows the vowel signs of every script, which \w does not.
    return f"_{text}".isidentifier() or text.removeprefix("-").isdecimal()


def as_name(given: Any) -> str:
    """A word or an integer, in one spelling."""
    if type(given) is int:
        return str(given)
    if isinstance(given, str):
        name = unicodedata.normalize("NFC", given.strip())
        if name and is_name(name):
            return name
    raise ValueError(f"{given!r:.60} is not a name; use a word (letters, digits, _) or an integer")


def _distinct(names: list[str]) -> list[str]:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise ValueError(f"'{name}' is listed twice; list it once")
        seen.add(name)
    return names


def _not_empty(names: list[str]) -> list[str]:
    if not names:
        raise ValueError("the list is empty; give a name, or leave the key out")
    return names


def _as_term(given: Any) -> str:
    if not isinstance(given, str | int | float):
        raise ValueError(f"{given!r:.60} is not a name, a number or an expression")
    if isinstance(given, float) and not math.isfinite(given):
        raise ValueError("should be a finite number")
    return unicodedata.normalize("NFC", given.strip()) if isinstance(given, str) else str(given).lower()


def _as_number(given: Any) -> str:
    if isinstance(given, bool):
        raise ValueError("should be a number, or an expression in quotes")
    return _as_term(given)


Name = Annotated[str, BeforeValidator(as_name)]
Names = Annotated[OneOrMore[Name], AfterValidator(_not_empty), AfterValidator(_distinct)]
Term = Annotated[str, BeforeValidator(_as_term)]  # a name, a number or an expression
Terms = Annotated[OneOrMore[Term], AfterValidator(_distinct)]
Number = Annotated[str, BeforeValidator(_as_number)]


class Values(Schema):
    """A table whose keys are the task's variables."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Terms]

    @property
    def terms(self) -> dict[str, list[str]]:
        """The terms that the table gives for each key that is not one of its own fields."""
        return self.__pydantic_extra__


class Outcome(Values):
    """One entry of a rule's `then`: its probability, what it pays, and the variables' next values."""

    chance: Number = "1"
    reward: Number = "0"
    end: Term = "false"
    end_trial: Term = "false"
    note: Annotated[dict[Name, Term], AfterValidator(lower_keys)] = Field(default_factory=dict)


class TaskRule(Schema):
    """A `[[rule]]` table: what follows the states and actions that `when` matches."""

    when: Values
    then: OneOrMore[Outcome] = Field(default_factory=list)
    offered: bool = True

    @model_validator(mode="after")
    def _says_what_follows(self) -> Self:
        if self.offered != bool(self.then):
            raise ValueError("give either `then` or `offered = false`")
        return self


class Door(Schema):
    """A `[[door]]` table: two neighbouring chambers, and the condition on which one can pass between them."""

    between: Annotated[list[Term], Field(min_length=2, max_length=2)]
    open: Term


class VariableEntry(Schema):
    """One entry of `[variables]`: a choice of names, a set, a counter or a drifting number."""

    names: Names | None = None
    set: Names | None = None
    count: Annotated[OneOrMore[Number], Field(min_length=1, max_length=2)] | None = None
    drift: Number | None = None
    range: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = None
    shown: bool = False

    @model_validator(mode="before")
    @classmethod
    def _a_list_is_of_names(cls, given: Any) -> Any:
        return {"names": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = [kind for kind in (self.names, self.set, self.count, self.drift) if kind]
        if len(kinds) != 1 or bool(self.drift) != bool(self.range):
            raise ValueError("give one of `names`, `set` and `count`; or `drift` with its `range`")
        if self.drift and self.shown:
            raise ValueError("a drifting number cannot be shown")
        return self


def _exits(given: Any) -> Any:
    """In a list, each action is named for where it leads."""
    if isinstance(given, dict):
        return given
    return {as_name(name): name for name in as_list(given)}


class TaskFile(Schema):
    """A whole task file. docs/tasks.md describes its keys."""

    map: str | None = None
    graph: dict[Name, Annotated[dict[Name, Name], BeforeValidator(_exits)]] = Field(default_factory=dict)
    start: Values
    steps: Number
    description: str = ""
    params: Annotated[dict[Name, Number], AfterValidator(lower_keys)] = Field(default_factory=dict)
    variables: Annotated[dict[Name, VariableEntry], AfterValidator(lower_keys)] = Field(default_factory=dict)
    walls: list[Annotated[list[Name], Field(min_length=2, max_length=2)]] = Field(default_factory=list)
    door: OneOrMore[Door] = Field(default_factory=list)
    textures: Names = Field(default_factory=lambda: ["plain"])
    floors: dict[Name, Names] = Field(default_factory=dict)
    zones: dict[Name, Terms] = Field(default_factory=dict)
    memory: Names = Field(default_factory=lambda: ["none"])
    actions: Names | None = None
    rule: OneOrMore[TaskRule] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if self.map is None and not self.graph:
            raise ValueError("map: is missing; add it, above any [[...]] table, or give a [graph]")
        return self


class Vocabulary:
    """The names of one kind, numbered. Letter case matters only where it tells two names apart."""

    def __init__(self, kind: str, names: Sequence[str], groups: Mapping[str, list[int]] | None = None) -> None:
        """A name in `groups` stands for several."""
        self.kind = kind
        self.names = tuple(names)
        self.groups = groups or {}
        self._exact = {name: number for number, name in enumerate(names)}
        self._folded: dict[str, list[int]] = {}

    def __len__(self) -> int:
        return len(self.names)

    def matches(self, name: str) -> list[int]:
        """The number of the name that is spelt exactly so; else those of all that differ only in letter case."""
        if name in self._exact:
            return [self._exact[name]]
        if not self._folded:
            for number, known in enumerate(self.names):
                self._folded.setdefault(known.casefold(), []).append(number)
        return self._folded.get(name.casefold(), [])

    def spelling(self, name: str) -> str:
        """A name in the letter case that it has here. An unknown one is left as it is."""
        matches = self.matches(name)
        return self.names[matches[0]] if matches else name

    def unknown(self, name: str, place: str) -> DistmazeError:
        """The error for a name that is not here, met at `place` in the task file."""
        return DistmazeError(f"{place}: no {self.kind} is named '{name}'; {suggest(name, self.names)}")

    def number(self, name: str, place: str) -> int:
        """The number of one name, or of the first of a group."""
        return self.numbers([name], place)[0]

    def numbers(self, names: Sequence[str], place: str) -> list[int]:
        """The numbers of names and of groups' members. An unknown or repeated name is refused, at `place`."""
        found: dict[int, None] = {}  # an ordered set
        for name in names:
            matches = self.matches(name)
            if not matches and name in self.groups:
                found |= dict.fromkeys(self.groups[name])
                continue
            if len(matches) != 1:
                raise self.unknown(name, place)
            if matches[0] in found:
                raise DistmazeError(f"{place}: '{name}' is listed twice; list it once")
            found[matches[0]] = None
        return list(found)
