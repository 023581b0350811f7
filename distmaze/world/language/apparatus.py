"""A task file's parameters, variables and moves: all that its rules can speak of."""

import ast
import math
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache, cached_property
from typing import Any

import numpy as np

from distmaze.errors import DistmazeError, at, suggest
from distmaze.world.language.comparisons import ComparisonCheck, Operand
from distmaze.world.language.expressions import CONSTANTS, Evaluation, Words, parse
from distmaze.world.language.schema import ACTIONS, MAX_EPISODE_STEPS, TaskFile, VariableEntry, Vocabulary
from distmaze.world.layout import Variable
from distmaze.world.maze import DIRECTIONS, read_graph, read_maze
from distmaze.world.model import MAX_STATES, check_size

_OF_A_MOVE = ("action", "into", "row", "column")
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
_TAKEN = {
    *_OF_A_MOVE, *TRIAL_COLUMNS, *CONSTANTS, "chamber", "texture", "memory", "if", "chance", "end", "end_trial",
    "note", "choice", "correct", "episode", "step", "state", "observation", "felt", "ended",
}  # fmt: skip


class Apparatus:
    def __init__(
        self, file: TaskFile, params: Mapping[str, float | str], steps: int | None, checks_names: bool
    ) -> None:
        self.file, self.trees = file, dict[str, ast.expr]()
        for name in params.keys() - file.params.keys():
            raise DistmazeError(
                f"has no parameter '{name}'; {suggest(name, file.params) if file.params else 'remove it'}"
            )
        for name in (file.params.keys() | file.variables.keys()) & _TAKEN | file.params.keys() & file.variables.keys():
            raise DistmazeError(f"'{name}' already means something, so no parameter or variable can have it; rename it")
        self.params = file.params | {name: str(value) for name, value in params.items()}
        if "chamber" not in file.start.terms:
            raise DistmazeError("start.chamber: is missing; add it")
        starts = {self.params.get(name.lower(), name) for name in file.start.terms["chamber"]}
        self.maze = read_graph(file.graph, file.map) if file.graph else read_maze(file.map or "", file.walls, starts)
        self.actions = self._actions()

        self.variables = [
            Variable("chamber", self.maze.chambers, shown=True),
            Variable("texture", Vocabulary("texture", file.textures), shown=True),
            Variable("memory", Vocabulary("memory value", file.memory)),
        ]
        self.drift: dict[str, list[float]] = {}
        for name, entry in file.variables.items():
            with at(f"variables.{name}"):
                self._declare(name, entry)
        self.number_of = {one.name: number for number, one in enumerate(self.variables)}
        self.shape = tuple(one.size for one in self.variables)
        self.states = math.prod(self.shape)
        self.start_row = self.states * len(self.actions)
        with at("steps"):
            self.steps = steps or self._whole(file.steps, 1, MAX_EPISODE_STEPS)
        self.check_size(self.start_row)
        self.moves, self.exits = self._moves()
        for name, value in self.params.items():
            with at(f"params.{name}"):
                self._parameter(name)
                if value != name and _as_float(value) is None and name in self.words:
                    raise DistmazeError(f"'{name}' is also a name in the task; rename one")
        self.check_comparison = ComparisonCheck(cache(self._meaning), self.words) if checks_names else None

    def check_size(self, outcomes: int) -> None:
        large = sorted((one for one in self.variables if one.size > 1), key=lambda one: -one.size)
        factors = " x ".join(f"{one.name} {f'2^{len(one.values)}' if one.is_set else f'{one.size:,}'}" for one in large)
        check_size(self.states, outcomes, self.steps, f" ({factors})" * bool(factors))

    def _actions(self) -> Vocabulary:
        file, usual = self.file, Vocabulary("action", ACTIONS)
        if file.graph:
            return Vocabulary("action", file.actions or list({a: 0 for exits in file.graph.values() for a in exits}))
        names = [ACTIONS[found[0]] if (found := usual.matches(name)) else name for name in file.actions or ACTIONS]
        ruled = {name for rule in file.rule for name in rule.when.terms.get("action", ())}
        for name in set(names) - set(ACTIONS) - ruled:
            if get_close_matches(name, ACTIONS, cutoff=0.8):
                usual.numbers([name], "actions")
        actions = Vocabulary("action", list(dict.fromkeys(names)))
        actions.numbers(names, "actions")
        return actions

    def _moves(self) -> tuple[np.ndarray, np.ndarray]:
        """[chambers, actions] where each action leads, and whether it is there at all."""
        chambers, stay = self.maze.chambers, np.arange(len(self.maze.chambers))
        leads = dict(zip(DIRECTIONS, self.maze.doors.T, strict=True))
        moves = np.stack([leads.get(action, stay) for action in self.actions.names], axis=1)
        exits = np.full(moves.shape, not self.file.graph)
        for name, listed in self.file.graph.items():
            place = chambers.numbers([name], "graph")[0], self.actions.numbers(list(listed), f"graph.{name}")
            moves[place], exits[place] = [chambers.numbers([one], f"graph.{name}")[0] for one in listed.values()], True
        return moves, exits

    def _declare(self, name: str, entry: VariableEntry) -> None:
        if entry.drift and entry.range:
            size, low, high = map(self.constant, (entry.drift, *entry.range))
            if not (size >= 0 and low < high):
                raise DistmazeError("`drift` must be 0 or more, and `range` must rise")
            self.drift[name] = [size, (low + high) / 2, (high - low) / 2]
            return
        names = entry.names or entry.set
        if entry.count:
            low, high = (self._whole(term, -MAX_STATES, MAX_STATES) for term in ["0", *entry.count][-2:])
            names = list(map(str, range(low, max(low, high) + 1)))
        self.variables.append(Variable(name, Vocabulary(f"value of {name}", names or []), bool(entry.set), entry.shown))

    def _whole(self, term: str, least: int, most: int) -> int:
        if (number := self.constant(term)) % 1 or not least <= number <= most:
            raise DistmazeError(
                f"should be a whole number greater than {least - 1:,} and at most {most:,}, not {number:g}"
            )
        return int(number)

    def constant(self, term: str) -> float:
        """A number that may use the parameters."""

        def look_up(name: str, _: bool) -> float:
            if (number := _as_float(self.params.get(name.lower(), ""))) is None:
                raise DistmazeError(f"'{name}' is not a parameter that holds a number; give one under [params]")
            return number

        return float(Evaluation(look_up, np.zeros(0)).number(self.tree(term)))

    def tree(self, term: str) -> ast.expr:
        if term not in self.trees:
            self.trees[term] = parse(term)
        return self.trees[term]

    @cached_property
    def words(self) -> Words:
        return Words([*(one.values.names for one in self.variables), self.actions.names, ["none"]])

    @cached_property
    def codes(self) -> list[np.ndarray]:
        """For each variable, those of its names."""
        return [self.words.codes(one.values.names) for one in self.variables]

    @cached_property
    def members(self) -> np.ndarray:
        sets = [self.codes[number] for number, one in enumerate(self.variables) if one.is_set]
        return np.unique(np.concatenate([[], *sets]))

    def _parameter(self, name: str) -> float:
        value = self.params[name]
        if (number := _as_float(value)) is None and value not in self.words:
            raise DistmazeError(f"'{value}' is no number, and no name in the task; {suggest(value, self.words.names)}")
        return self.words.code(value) if number is None else number

    def _meaning(self, name: str, quoted: bool) -> Operand:
        """All that a name in an expression can stand for. The order is that of `Moment.evaluation`."""
        key = "" if quoted else name.lower()
        if key in self.params:
            return Operand("parameter", name, frozenset([self._parameter(key)]))
        if key in self.number_of:
            entry = self.file.variables.get(key)
            limits = entry.count if entry and entry.count else []
            has_other_ranges = any(_as_float(limit) is None for limit in limits)  # with other parameters
            return Operand("variable", name, frozenset(self.codes[self.number_of[key]].tolist()), has_other_ranges)
        if key in ("action", "into"):
            codes = self.words.codes(self.actions.names) if key == "action" else self.codes[0]
            return Operand("variable", name, frozenset(codes.tolist()))
        if key == "all":
            return Operand("variable", name, frozenset(self.words.codes(self.words.declared).tolist()), True)
        if key in (*self.drift, *_OF_A_MOVE, *CONSTANTS):
            return Operand("number", name, any_number=True)
        if name in self.maze.chambers.groups:
            return Operand("name", name, frozenset(self.codes[0][self.maze.chambers.groups[name]].tolist()))
        code = self.words.declared_code(name)
        return Operand("name", name, frozenset([] if code is None else [code]))

    def is_expression(self, term: str, known: Vocabulary) -> bool:
        """A term is one of the `known` names if it can be. A word that means nothing else is taken for one too."""
        if known.matches(term) or term in known.groups:
            return False
        meant = {*self.params, *self.number_of, *self.drift, *_OF_A_MOVE, *CONSTANTS}
        return term.lower() in meant or not (f"_{term}".isidentifier() or term.removeprefix("-").isdecimal())


class Moment:
    """Some states, each with an action, on which expressions are worked out."""

    def __init__(self, apparatus: Apparatus, rows: np.ndarray) -> None:
        self.apparatus, self.rows = apparatus, rows
        state, self.action = np.divmod(rows % apparatus.start_row, len(apparatus.actions))
        self.parts = np.unravel_index(state, apparatus.shape)

    @cached_property
    def into(self) -> np.ndarray:
        """Where the plain move leads. A shut door is a wall."""
        apparatus, here = self.apparatus, self.parts[0]
        into = self.__dict__["into"] = apparatus.moves[here, self.action]
        for number, door in enumerate(apparatus.file.door, 1):
            with at(f"door {number}"):
                ends = [apparatus.params.get(name.lower(), name).removesuffix(".0") for name in door.between]
                one, other, *_ = apparatus.maze.chambers.numbers(ends, "between")
                if other not in apparatus.maze.links[one]:
                    raise DistmazeError(f"'{ends[0]}' and '{ends[1]}' are not neighbours; give two that are")
                crosses = ((here == one) & (into == other)) | ((here == other) & (into == one))
                into = np.where(crosses & ~self.evaluation().truth(apparatus.tree(door.open)), here, into)
        return into

    def evaluation(
        self, drawn: Mapping[ast.AST, int] | None = None, levels: Mapping[str, float] | None = None, coin: bool = False
    ) -> Evaluation:
        """`levels` are the drifting numbers. With `coin`, a word in quotes may be a new one."""
        apparatus = self.apparatus

        def look_up(name: str, quoted: bool) -> Any:
            key = "" if quoted else name.lower()
            if key in apparatus.drift:
                if levels is None or not evaluation.in_flip:
                    raise DistmazeError(f"'{name}' drifts, so it can stand only in a `chance` or a flip()")
                return levels[key]
            if key in apparatus.params:
                return apparatus._parameter(key)
            if key in apparatus.number_of:
                return self._value(apparatus.number_of[key])
            if key in _OF_A_MOVE:
                return self._of_the_move(key)
            if key in CONSTANTS:
                return CONSTANTS[key]
            if name in apparatus.maze.chambers.groups:
                return lambda x: np.isin(x, apparatus.codes[0][apparatus.maze.chambers.groups[name]])
            if name in apparatus.words or name.isdecimal() or (quoted and coin and name.isidentifier()):
                return apparatus.words.code(name)
            known = [*apparatus.params, *apparatus.number_of, *_OF_A_MOVE, *apparatus.words.names]
            raise DistmazeError(f"nothing is named '{name}'; {suggest(name, known)}")

        evaluation = Evaluation(look_up, apparatus.members, drawn, apparatus.check_comparison)
        return evaluation

    def _value(self, number: int) -> Any:
        codes, part = self.apparatus.codes[number], self.parts[number]
        if not self.apparatus.variables[number].is_set:
            return codes[part]
        return lambda x: sum((x == code) & (part >> bit) & 1 for bit, code in enumerate(codes)) > 0

    def _of_the_move(self, key: str) -> np.ndarray:
        apparatus = self.apparatus
        if key == "action":
            return apparatus.words.codes(apparatus.actions.names)[self.action]
        if key == "into":
            return apparatus.codes[0][self.into]
        return apparatus.maze.positions[self.parts[0], int(key == "column")] + 1.0


def _as_float(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None
