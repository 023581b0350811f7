"""A rule's `then`: what may follow the pairs of state and action to which it applies."""

import ast
import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from distmaze.errors import DistmazeError, at
from distmaze.world.language.apparatus import TRIAL_COLUMNS, Apparatus
from distmaze.world.language.expressions import Evaluation, draws_in, is_probability, parse
from distmaze.world.language.schema import Outcome, Vocabulary
from distmaze.world.language.state_actions import StateActions

NOTE = "note."  # begins the key of a note's column
_OUTCOME_KEYS = ("chance", "reward", "end", "end_trial")
_MOST_WAYS = 4096  # in which the draws of one outcome can come out
_LARGEST_REWARD = 1e9

# With an entry per outcome: row, into, chance, slope, state, reward, end, end_trial, and the codes of any notes.
Columns = dict[str, np.ndarray]


class Branch(NamedTuple):
    """One entry of a rule's `then`, for all the rows that the rule takes."""

    rows: np.ndarray
    place: str  # in the task file
    listed: dict[int, list[int]]  # by variable: the values among which its next one is drawn
    expressions: dict[str, ast.expr]  # by key: for the other variables that change, and the outcome's own keys

    @property
    def draws(self) -> dict[ast.AST, int]:
        """Each `flip` and `pick` in its expressions, and in how many ways it can come out."""
        return {node: ways for tree in self.expressions.values() for node, ways in draws_in(tree).items()}

    @property
    def combinations(self) -> int:
        """The number of ways to draw from the lists."""
        return math.prod(map(len, self.listed.values()))

    @property
    def size(self) -> int:
        """The most outcomes that it can have."""
        return len(self.rows) * self.combinations * math.prod(self.draws.values())


class Fault(NamedTuple):
    """An error in some rows, which counts only if an episode can reach one of them."""

    rows: np.ndarray
    message: str


def read_branch(apparatus: Apparatus, rows: np.ndarray, outcome: Outcome, place: str) -> Branch:
    """Parse one entry of a `then`."""
    branch = Branch(rows, place, listed={}, expressions={})
    for key, terms in outcome.terms.items():
        known = apparatus.vocabulary(key, place, other_keys=(*_OUTCOME_KEYS, "note"))
        only_names = not any(apparatus.is_expression(term, known) for term in terms)
        if terms and only_names and not apparatus.is_set(key):
            branch.listed[apparatus.number_of[key]] = known.numbers(terms, f"{place}.{key}")
            continue
        with at(f"{place}.{key}"):
            text = apparatus.joined_terms(terms, known, key)
            if len(terms) != 1:  # a list is a set's members; for any other variable, one of it is drawn
                text = f"[{text}]" if apparatus.is_set(key) else f"pick({text})"
            branch.expressions[key] = parse(text)
    for key in _OUTCOME_KEYS:
        with at(f"{place}.{key}"):
            branch.expressions[key] = parse(getattr(outcome, key))
    for key, term in outcome.note.items():
        if key in TRIAL_COLUMNS or key in apparatus.number_of:
            raise DistmazeError(f"{place}.note: the table of trials has a column '{key}' already; rename it")
        with at(f"{place}.{NOTE}{key}"):
            is_expression = apparatus.is_expression(term, Vocabulary("", []))
            branch.expressions[NOTE + key] = parse(term if is_expression else repr(term))
    if math.prod(branch.draws.values()) > _MOST_WAYS:
        raise DistmazeError(f"{place}: its draws come out in more than {_MOST_WAYS:,} ways; use fewer")
    return branch


class OutcomeLister:
    """Lists the outcomes of rules, and collects their `faults`."""

    def __init__(self, apparatus: Apparatus) -> None:
        self.apparatus = apparatus
        self.faults: list[Fault] = []

    def of_rule(self, branches: list[Branch], place: str) -> Iterator[Columns]:
        """The outcomes of each branch, for each way in which its draws can come out."""
        if not branches:
            return
        total_chance: Any = 0.0
        total_slope: Any = 0.0
        for branch in branches:
            pairs = StateActions(self.apparatus, branch.rows)
            draws = branch.draws
            for way in product(*map(range, draws.values())):
                drawn = dict(zip(draws, way, strict=True))
                chance, slope = self._chance_and_slope(branch, pairs, drawn)
                total_chance = total_chance + chance
                total_slope = total_slope + slope
                yield self._outcomes(branch, pairs, drawn, chance, slope)

        # The probabilities must sum to 1 wherever the drifting numbers are.
        misfit = np.maximum(np.abs(total_chance - 1), np.abs(total_slope).max(axis=-1, initial=0))
        worst = np.ravel(total_chance)[misfit.argmax()] if misfit.size else 1
        message = f"{place}: the probabilities in `then` sum to {worst:.7g}; give each a `chance`, summing to 1"
        self._require(misfit <= 2e-6, branches[0].rows, message)

    def _require(self, holds: Any, rows: np.ndarray, message: str) -> None:
        if np.all(holds):
            return
        if np.ndim(holds) == 0:  # it fails whatever the state is
            raise DistmazeError(message)
        self.faults.append(Fault(rows[~holds], message))

    def _chance_and_slope(
        self, branch: Branch, pairs: StateActions, drawn: dict[ast.AST, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probability of one way in which a branch comes out; and its slope in each drifting number."""
        drift = self.apparatus.drift
        middle = np.array([number.middle for number in drift.values()])
        half_range = np.array([number.half_range for number in drift.values()])

        def chance_at(levels: np.ndarray) -> np.ndarray:
            evaluation = pairs.evaluation(drawn, dict(zip(drift, levels, strict=True)), new_words=True)
            with at(branch.place):
                for draw in drawn:
                    evaluation(draw)  # which multiplies `evaluation.chance` by the draw's probability
                given = evaluation.probability(branch.expressions["chance"])
            message = f"{branch.place}: a probability is not between 0 and 1; fix it, or its parameter"
            self._require(evaluation.flips_are_valid & is_probability(given), branch.rows, message)
            return np.nan_to_num(np.asarray(given * evaluation.chance))

        chance = chance_at(middle)
        slope = np.zeros((*chance.shape, len(drift)))
        for number, step in enumerate(np.diag(half_range)):
            slope[..., number] = (chance_at(middle + step) - chance) / half_range[number]
        if drift:
            error_at_lowest = chance_at(middle - half_range) - chance + slope @ half_range
            problem = "a probability must be a sum of multiples of drifting numbers; use only one in each step"
            self._require(np.abs(error_at_lowest) < 1e-9, branch.rows, f"{branch.place}: {problem}")
        return chance, slope

    def _outcomes(
        self, branch: Branch, pairs: StateActions, drawn: dict[ast.AST, int], chance: np.ndarray, slope: np.ndarray
    ) -> Columns:
        apparatus, rows = self.apparatus, branch.rows
        middles = {name: number.middle for name, number in apparatus.drift.items()}
        evaluation = pairs.evaluation(drawn, middles, new_words=True)
        possible = np.broadcast_to(chance > 1e-15, rows.shape)

        # Unless the branch says otherwise, the plain move is made and the other variables keep their values.
        next_values = [pairs.into, *pairs.parts[1:]]
        by_row = {"row": rows.astype(np.int32), "into": pairs.into.astype(np.int32), "chance": chance}
        for key, tree in branch.expressions.items():
            with at(f"{branch.place}.{key}"):
                if apparatus.is_set(key):
                    next_values[apparatus.number_of[key]] = self._next_set(key, evaluation, tree)
                elif key in apparatus.number_of:
                    next_values[apparatus.number_of[key]] = self._next_value(key, evaluation, branch, possible)
                elif key == "reward":
                    by_row[key] = np.asarray(evaluation.number(tree))
                elif key in ("end", "end_trial"):
                    by_row[key] = np.asarray(evaluation.truth(tree))
                elif key.startswith(NOTE):
                    by_row[key] = np.asarray(evaluation.value(tree))
        is_in_range = np.abs(by_row["reward"]) <= _LARGEST_REWARD
        self._require(is_in_range, rows, f"{branch.place}.reward: should be a finite number, at most 1e9 in size")

        # Each possible row has an outcome for each combination of the listed values, and they share its probability.
        combinations = branch.combinations
        columns = {}
        for key, values in by_row.items():
            columns[key] = np.repeat(np.broadcast_to(values, rows.shape)[possible], combinations)
        columns["chance"] = columns["chance"] / combinations
        slope = np.broadcast_to(slope, (len(rows), len(apparatus.drift)))
        columns["slope"] = np.repeat(slope[possible], combinations, axis=0) / combinations
        columns["state"] = self._next_states(branch, next_values, possible)
        return columns

    def _next_set(self, key: str, evaluation: Evaluation, tree: ast.expr) -> Any:
        """The next value of a variable that is a set: a number with a bit for each member."""
        apparatus = self.apparatus
        if apparatus.check_comparison:  # a name that it cannot hold would be dropped
            apparatus.check_comparison(apparatus.tree(key), tree)
        holds = evaluation.set(tree)
        codes = apparatus.codes[apparatus.number_of[key]]
        return sum(np.asarray(holds(code), int) << bit for bit, code in enumerate(codes))

    def _next_value(self, key: str, evaluation: Evaluation, branch: Branch, possible: np.ndarray) -> np.ndarray:
        """The number of a variable's next value in each row."""
        number = self.apparatus.number_of[key]
        codes = self.apparatus.codes[number]
        wanted = np.broadcast_to(evaluation.value(branch.expressions[key]), possible.shape)
        order = codes.argsort()
        nearest = order[codes[order].searchsorted(wanted).clip(0, len(codes) - 1)]
        is_wrong = possible & (codes[nearest] != wanted)
        names = self.apparatus.variables[number].values.names
        problem = f"gives a value that {key} cannot have; keep it among {names[0]} to {names[-1]}"
        self._require(~is_wrong, branch.rows, f"{branch.place}.{key}: {problem}")
        return nearest

    def _next_states(self, branch: Branch, next_values: list[Any], possible: np.ndarray) -> np.ndarray:
        """The next state for each possible row and, within it, each combination of the listed values."""
        # Axis 0 runs over the rows, and each variable that is drawn from a list has an axis of its own.
        listed = sorted(branch.listed)
        axes = np.ix_(np.flatnonzero(possible), *(np.array(branch.listed[number]) for number in listed))
        row_axis, *list_axes = axes
        parts = [np.broadcast_to(values, possible.shape)[row_axis] for values in next_values]
        for number, axis in zip(listed, list_axes, strict=True):
            parts[number] = axis
        states = np.ravel_multi_index(parts, self.apparatus.shape)
        return np.broadcast_to(states, [axis.size for axis in axes]).ravel().astype(np.int32)
