"""What the names in an expression stand for, in some pairs of state and action."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from distmaze.errors import DistmazeError, at, suggest
from distmaze.world.language.apparatus import MOVE_NAMES, Apparatus
from distmaze.world.language.expressions import CONSTANTS, Evaluation, Set
from distmaze.world.layout import CHAMBER


class StateActions:
    """Some pairs of state and action, given as rows of the model, on which expressions are evaluated together."""

    def __init__(self, apparatus: Apparatus, rows: np.ndarray) -> None:
        self.apparatus = apparatus
        self.rows = rows
        # The row of the start counts as row 0, so that every variable has a value.
        state, self.action = np.divmod(rows % apparatus.start_row, len(apparatus.actions))
        self.parts = np.unravel_index(state, apparatus.shape)  # for each variable, its value's number in each row
        self._into: np.ndarray | None = None

    @property
    def into(self) -> np.ndarray:
        """The chamber to which each plain move leads. A shut door is a wall."""
        if self._into is None:
            # A door's own condition may use `into`, and there it ignores the doors.
            self._into = self.apparatus.moves[self.parts[CHAMBER], self.action]
            self._into = self._stopped_by_doors(self._into)
        return self._into

    def _stopped_by_doors(self, into: np.ndarray) -> np.ndarray:
        apparatus = self.apparatus
        here = self.parts[CHAMBER]
        for number, door in enumerate(apparatus.file.door, 1):
            with at(f"door {number}"):
                # A parameter may name a chamber by its number, which a setting gives as a float.
                ends = [apparatus.params.get(name.lower(), name).removesuffix(".0") for name in door.between]
                one, other, *_ = apparatus.maze.chambers.numbers(ends, "between")
                if other not in apparatus.maze.links[one]:
                    raise DistmazeError(f"'{ends[0]}' and '{ends[1]}' are not neighbours; give two that are")
                crosses = ((here == one) & (into == other)) | ((here == other) & (into == one))
                is_open = self.evaluation().truth(apparatus.tree(door.open))
                into = np.where(crosses & ~is_open, here, into)
        return into

    def evaluation(
        self,
        drawn: Mapping[ast.AST, int] | None = None,
        levels: Mapping[str, float] | None = None,
        new_words: bool = False,
    ) -> Evaluation:
        """An evaluator of expressions on these rows.

        `drawn` says how each random draw comes out, and `levels` gives the drifting numbers. With `new_words`, a
        word in quotes need not be a name in the task.
        """
        apparatus = self.apparatus

        def look_up(name: str, quoted: bool) -> Any:
            key = "" if quoted else name.lower()  # a word in quotes is never a parameter or a variable
            if key in apparatus.drift:
                if levels is None or not evaluation.in_probability:
                    raise DistmazeError(f"'{name}' drifts, so it can stand only in a `chance` or a flip()")
                return levels[key]
            if key in apparatus.params:
                return apparatus.parameter(key)
            if key in apparatus.number_of:
                return self._variable(apparatus.number_of[key])
            if key in MOVE_NAMES:
                return self._of_the_move(key)
            if key in CONSTANTS:
                return CONSTANTS[key]
            if name in apparatus.maze.chambers.groups:
                group = apparatus.group_codes(name)
                return lambda value: np.isin(value, group)
            if name in apparatus.words or name.isdecimal() or (quoted and new_words and name.isidentifier()):
                return apparatus.words.code(name)
            known = [*apparatus.params, *apparatus.number_of, *MOVE_NAMES, *apparatus.words.names]
            raise DistmazeError(f"nothing is named '{name}'; {suggest(name, known)}")

        evaluation = Evaluation(look_up, apparatus.members, drawn, apparatus.check_comparison)
        return evaluation

    def _variable(self, number: int) -> np.ndarray | Set:
        codes = self.apparatus.codes[number]
        part = self.parts[number]
        if not self.apparatus.variables[number].is_set:
            return codes[part]

        def holds(value: Any) -> Any:
            found = np.False_
            for bit, code in enumerate(codes):
                is_member = (part >> bit) & 1 == 1
                found = found | (is_member & (value == code))
            return found

        return holds

    def _of_the_move(self, key: str) -> np.ndarray:
        apparatus = self.apparatus
        if key == "action":
            return apparatus.words.codes(apparatus.actions.names)[self.action]
        if key == "into":
            return apparatus.codes[CHAMBER][self.into]
        axis = 0 if key == "row" else 1
        return apparatus.maze.positions[self.parts[CHAMBER], axis] + 1.0  # the map is counted from 1
