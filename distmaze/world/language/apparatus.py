"""A task file's parameters, variables and moves: all that its rules can speak of."""

import ast
import math
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError, at, suggest
from distmaze.world.language.comparisons import ComparisonCheck, Operand
from distmaze.world.language.expressions import CONSTANTS, Evaluation, Words, parse
from distmaze.world.language.schema import ACTIONS, MAX_EPISODE_STEPS, TaskFile, VariableEntry, Vocabulary, is_name
from distmaze.world.layout import CHAMBER, Variable
from distmaze.world.maze import DIRECTIONS, Maze, read_graph, read_maze
from distmaze.world.model import MAX_STATES, check_size

MOVE_NAMES = ("action", "into", "row", "column")  # what an expression may ask about the move being made
TRIAL_COLUMNS = (
    "animal",
    "group",
    "seed",
    "phase",
    "learning",
    "session",
    "trial",
    "reward",
    "steps",
    "path",
    "value",
    "td_error",
    "updates",
)
_RESERVED = {
    *MOVE_NAMES, *TRIAL_COLUMNS, *CONSTANTS, "chamber", "texture", "memory", "if", "chance", "end", "end_trial",
    "note", "choice", "correct", "episode", "step", "state", "observation", "felt", "ended",
}  # fmt: skip


class Drift(NamedTuple):
    """A number that takes a random walk. These are the columns of `Model.drift`."""

    deviation: float  # of one step
    middle: float
    half_range: float


class Apparatus:
    """The maze, actions, variables and parameters of a task file, checked and numbered.

    A state is one combination of the variables' values, whether or not an episode can reach it. `params` and
    `steps` replace the file's. With `checks_names`, a comparison with a name that can never match is refused.
    """

    def __init__(
        self, file: TaskFile, params: Mapping[str, float | str], steps: int | None, checks_names: bool
    ) -> None:
        self.file = file
        self._trees: dict[str, ast.expr] = {}
        _check_declared_names(file, params)
        self.params = file.params | {name: str(value) for name, value in params.items()}
        self.maze = self._read_maze()
        self.actions = self._read_actions()

        self.variables = [
            Variable("chamber", self.maze.chambers, shown=True),
            Variable("texture", Vocabulary("texture", file.textures), shown=True),
            Variable("memory", Vocabulary("memory value", file.memory)),
        ]
        self.drift: dict[str, Drift] = {}
        for name, entry in file.variables.items():
            with at(f"variables.{name}"):
                self._declare(name, entry)
        self.number_of = {variable.name: number for number, variable in enumerate(self.variables)}
        self.shape = tuple(variable.size for variable in self.variables)
        self.states = math.prod(self.shape)
        self.states_per_chamber = self.states // len(self.maze.chambers)
        self.start_row = self.states * len(self.actions)
        with at("steps"):
            self.steps = steps or self._whole_number(file.steps, 1, MAX_EPISODE_STEPS)
        self.check_size(self.start_row)

        self.moves, self.exits = self._read_moves()
        self._check_parameter_values()
        self.check_comparison = ComparisonCheck(cache(self._meaning), self.words) if checks_names else None

    def _read_maze(self) -> Maze:
        file = self.file
        if "chamber" not in file.start.terms:
            raise DistmazeError("start.chamber: is missing; add it")
        if file.graph:
            return read_graph(file.graph, file.map)
        starts = {self.params.get(name.lower(), name) for name in file.start.terms["chamber"]}
        return read_maze(file.map or "", file.walls, starts)

    def _read_actions(self) -> Vocabulary:
        file = self.file
        if file.graph:
            exits = dict.fromkeys(action for listed in file.graph.values() for action in listed)
            return Vocabulary("action", file.actions or list(exits))
        standard = Vocabulary("action", ACTIONS)
        names = [standard.spelling(name) for name in file.actions or ACTIONS]
        named_in_rules = {name for rule in file.rule for name in rule.when.terms.get("action", ())}
        for name in names:
            does_nothing = name not in ACTIONS and name not in named_in_rules
            if does_nothing and get_close_matches(name, ACTIONS, cutoff=0.8):  # a misspelling
                raise standard.unknown(name, "actions")
        actions = Vocabulary("action", list(dict.fromkeys(names)))
        actions.numbers(names, "actions")  # refuses one that is listed twice, in different letter case
        return actions

    def _read_moves(self) -> tuple[np.ndarray, np.ndarray]:
        """[chambers, actions] where each action leads, and whether it is there at all."""
        chambers = self.maze.chambers
        stay = np.arange(len(chambers))
        by_direction = dict(zip(DIRECTIONS, self.maze.doors.T, strict=True))
        moves = np.stack([by_direction.get(action, stay) for action in self.actions.names], axis=1)
        exits = np.full(moves.shape, not self.file.graph)
        for name, listed in self.file.graph.items():
            here = chambers.number(name, "graph")
            actions = self.actions.numbers(list(listed), f"graph.{name}")
            moves[here, actions] = [chambers.number(there, f"graph.{name}") for there in listed.values()]
            exits[here, actions] = True
        return moves, exits

    def _declare(self, name: str, entry: VariableEntry) -> None:
        if entry.drift and entry.range:
            deviation = self.constant(entry.drift)
            low, high = map(self.constant, entry.range)
            if not (deviation >= 0 and low < high):
                raise DistmazeError("`drift` must be 0 or more, and `range` must rise")
            self.drift[name] = Drift(deviation, middle=(low + high) / 2, half_range=(high - low) / 2)
            return
        names = entry.names or entry.set or []
        if entry.count:
            limits = entry.count if len(entry.count) == 2 else ["0", *entry.count]
            low, high = (self._whole_number(term, -MAX_STATES, MAX_STATES) for term in limits)
            names = [str(number) for number in range(low, max(low, high) + 1)]
        self.variables.append(Variable(name, Vocabulary(f"value of {name}", names), bool(entry.set), entry.shown))

    def _check_parameter_values(self) -> None:
        for name, value in self.params.items():
            with at(f"params.{name}"):
                self.parameter(name)
                holds_another_name = value != name and _as_float(value) is None
                if holds_another_name and name in self.words:
                    raise DistmazeError(f"'{name}' is also a name in the task; rename one")

    def _whole_number(self, term: str, least: int, most: int) -> int:
        number = self.constant(term)
        if not (number.is_integer() and least <= number <= most):
            raise DistmazeError(
                f"should be a whole number greater than {least - 1:,} and at most {most:,}, not {number:g}"
            )
        return int(number)

    def check_size(self, outcomes: int) -> None:
        """Refuse a task that is too large with this many outcomes, naming the variables that make it so."""
        factors = []
        for variable in sorted(self.variables, key=lambda variable: -variable.size):
            if variable.size > 1:
                size = f"2^{len(variable.values)}" if variable.is_set else f"{variable.size:,}"
                factors.append(f"{variable.name} {size}")
        check_size(self.states, outcomes, self.steps, f" ({' x '.join(factors)})" if factors else "")

    def describe_state(self, state: int) -> str:
        """A state in words, for a message. The one after the last is the start."""
        if state == self.states:
            return "the start"
        parts = np.unravel_index([state], self.shape)
        return ", ".join(
            f"{variable.name} {variable.labels(part)[0]}"
            for variable, part in zip(self.variables, parts, strict=True)
            if variable.size > 1 or variable.name == "chamber"
        )

    def constant(self, term: str) -> float:
        """The value of an expression that may use the parameters, but no variables."""

        def look_up(name: str, _: bool) -> float:
            number = _as_float(self.params.get(name.lower(), ""))
            if number is None:
                raise DistmazeError(f"'{name}' is not a parameter that holds a number; give one under [params]")
            return number

        return float(Evaluation(look_up, np.zeros(0)).number(self.tree(term)))

    def tree(self, term: str) -> ast.expr:
        """An expression, parsed only once."""
        if term not in self._trees:
            self._trees[term] = parse(term)
        return self._trees[term]

    @cached_property
    def words(self) -> Words:
        """The codes of all the names in the task."""
        return Words([*(variable.values.names for variable in self.variables), self.actions.names, ["none"]])

    @cached_property
    def codes(self) -> list[np.ndarray]:
        """For each variable, the codes of its values' names."""
        return [self.words.codes(variable.values.names) for variable in self.variables]

    @cached_property
    def members(self) -> np.ndarray:
        """The code of every value that some set can hold."""
        sets = [codes for codes, variable in zip(self.codes, self.variables, strict=True) if variable.is_set]
        return np.unique(np.concatenate([[], *sets]))

    def group_codes(self, group: str) -> np.ndarray:
        """The codes of the chambers that share a character in the map."""
        return self.codes[CHAMBER][self.maze.chambers.groups[group]]

    def parameter(self, name: str) -> float:
        """A parameter's value: its number, or the code of the name that it holds."""
        value = self.params[name]
        number = _as_float(value)
        if number is not None:
            return number
        if value not in self.words:
            remedy = suggest(value, self.words.names)
            raise DistmazeError(f"'{value}' is neither a number nor a name that the task defines; {remedy}")
        return self.words.code(value)

    def is_set(self, key: str) -> bool:
        """Whether `key` names a variable that is a set."""
        return key in self.number_of and self.variables[self.number_of[key]].is_set

    def vocabulary(self, key: str, place: str, other_keys: tuple[str, ...] = ()) -> Vocabulary:
        """The names that a key of a rule can take. The key must be a variable, or one of `other_keys`."""
        if key in self.number_of:
            return self.variables[self.number_of[key]].values
        if key not in other_keys:
            raise DistmazeError(f"{place}: unknown key '{key[:60]}'; {suggest(key, [*self.number_of, *other_keys])}")
        return self.actions if key == "action" else self.maze.chambers

    def is_expression(self, term: str, known: Vocabulary) -> bool:
        """Whether a term is an expression, and not one of the `known` names. An unknown word is taken for a name."""
        if known.matches(term) or term in known.groups:
            return False
        has_a_meaning = term.lower() in {*self.params, *self.number_of, *self.drift, *MOVE_NAMES, *CONSTANTS}
        return has_a_meaning or not is_name(term)

    def joined_terms(self, terms: list[str], known: Vocabulary, place: str) -> str:
        """Terms joined by commas, with the names in quotes. Each is checked first, so that an error names it."""
        texts = []
        for term in terms:
            if self.is_expression(term, known):
                parse(term)
                texts.append(term)
            else:
                known.numbers([term], place)
                texts.append(repr(term))
        return ", ".join(texts)

    def _meaning(self, name: str, quoted: bool) -> Operand:
        """All that a name in an expression can stand for. The order is that of `StateActions.evaluation`."""
        key = "" if quoted else name.lower()
        if key in self.params:
            return Operand("parameter", name, frozenset([self.parameter(key)]))
        if key in self.number_of:
            entry = self.file.variables.get(key)
            limits = entry.count if entry and entry.count else []
            has_other_ranges = any(_as_float(limit) is None for limit in limits)  # with other parameters
            return Operand("variable", name, frozenset(self.codes[self.number_of[key]].tolist()), has_other_ranges)
        if key in ("action", "into"):
            codes = self.words.codes(self.actions.names) if key == "action" else self.codes[CHAMBER]
            return Operand("variable", name, frozenset(codes.tolist()))
        if key == "all":
            return Operand("variable", name, frozenset(self.words.codes(self.words.declared).tolist()), True)
        if key in (*self.drift, *MOVE_NAMES, *CONSTANTS):
            return Operand("number", name, any_number=True)
        if name in self.maze.chambers.groups:
            return Operand("name", name, frozenset(self.group_codes(name).tolist()))
        code = self.words.declared_code(name)
        return Operand("name", name, frozenset([] if code is None else [code]))


def _check_declared_names(file: TaskFile, given: Mapping[str, float | str]) -> None:
    """Refuse a value for a parameter that the file lacks, and a parameter or variable whose name is taken."""
    for name in given:
        if name not in file.params:
            remedy = suggest(name, file.params) if file.params else "remove it"
            raise DistmazeError(f"has no parameter '{name}'; {remedy}")
    for name in [*file.params, *file.variables]:
        if name in _RESERVED or (name in file.params and name in file.variables):
            raise DistmazeError(f"'{name}' already means something, so no parameter or variable can have it; rename it")


def _as_float(text: str) -> float | None:
    """The finite number that a text spells, or None."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
