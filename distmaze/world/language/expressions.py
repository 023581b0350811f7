"""Conditions and arithmetic in a task file. They are parsed, then worked out here on arrays; Python never runs them.

A value is an array of numbers, in which a word has a code of its own. A set is a function that says which values
it holds.
"""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from distmaze.errors import DistmazeError, suggest

WORDS = 2.0**50  # the first word's code
_LONGEST, _DEEPEST = 1000, 60
_INTEGER = re.compile(r"-?[0-9]{1,14}")
_ARITHMETIC = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod, ast.Pow: np.power, ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}  # fmt: skip
_FUNCTIONS = {  # the fewest and the most arguments, and an example
    "min": (2, 99, "min(a, b)"),
    "max": (2, 99, "max(a, b)"),
    "abs": (1, 1, "abs(a)"),
    "len": (1, 1, "len(baited)"),
    "flip": (1, 1, "flip(0.5)"),
    "pick": (1, 99, "pick(left, right)"),
}
CONSTANTS: dict[str, Any] = {"true": 1.0, "false": 0.0, "all": lambda _: True}


class Words:
    """The code of each name. An integer is its own, and letter case counts only where it tells two names apart."""

    def __init__(self, vocabularies: Iterable[Iterable[str]]) -> None:
        self.names: list[str] = []
        self._codes: dict[str, float] = {}
        self._exact: set[str] = set()
        every = [list(names) for names in vocabularies]
        for names in every:
            folded = dict(zip(map(str.casefold, names), names, strict=True))
            self._exact |= {name.casefold() for name in names if folded[name.casefold()] != name}
        for names in every:
            self.codes(names)
        self.declared = tuple(self.names)  # notes may coin more

    def _key(self, name: str) -> str:
        return name if name.casefold() in self._exact else name.casefold()

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._codes

    def declared_code(self, name: str) -> float | None:
        """None for a word that only a note has, or nothing."""
        if _INTEGER.fullmatch(name):
            return float(name)
        code = self._codes.get(self._key(name))
        return code if code is not None and code < WORDS + len(self.declared) else None

    def code(self, name: str) -> float:
        if _INTEGER.fullmatch(name):
            return float(name)
        if name not in self:
            self._codes[self._key(name)] = WORDS + len(self.names)
            self.names.append(name)
        return self._codes[self._key(name)]

    def codes(self, names: Iterable[str]) -> np.ndarray:
        return np.array([self.code(name) for name in names])

    def spelt(self, code: float) -> str:
        return self.names[int(code - WORDS)] if WORDS <= code < WORDS + len(self.names) else f"{code:.10g}"


def _depth(node: ast.AST) -> int:
    return 1 + max(map(_depth, ast.iter_child_nodes(node)), default=0)


def parse(text: str) -> ast.expr:
    try:
        if len(text) > _LONGEST:
            raise SyntaxError(f"it is longer than {_LONGEST} characters")
        tree = ast.parse(" ".join(text.split()), mode="eval").body
        if _depth(tree) > _DEEPEST:
            raise RecursionError
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "it is nested too deeply").partition(" (")[0]
        raise DistmazeError(
            f"cannot read {text!r:.60} ({cause}); compare with ==, and join with and, or, not"
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            _check_call(node)
    return tree


def _not_allowed(node: ast.AST) -> DistmazeError:
    return DistmazeError(f"`{ast.unparse(node):.60}` is not allowed; see the manual's list of what expressions hold")


def _check_call(call: ast.Call) -> None:
    if not isinstance(call.func, ast.Name) or call.keywords:
        raise _not_allowed(call)
    name = call.func.id.lower()
    if name not in _FUNCTIONS:
        raise DistmazeError(f"no function is named '{name}'; {suggest(name, _FUNCTIONS)}")
    fewest, most, example = _FUNCTIONS[name]
    if not fewest <= len(call.args) <= most:
        raise DistmazeError(f"`{ast.unparse(call):.60}` has the wrong number of arguments; write it as in {example}")


def draws_in(tree: ast.AST) -> dict[ast.AST, int]:
    """Each `flip` and `pick`, and in how many ways it can come out."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    named = ((node, getattr(node.func, "id", "").lower()) for node in calls)
    return {node: 2 if name == "flip" else len(node.args) for node, name in named if name in ("flip", "pick")}


class Evaluation:
    """Works out expressions for one way in which their draws come out, and keeps the chance of that way."""

    def __init__(
        self,
        look_up: Callable[[str, bool], Any],
        members: np.ndarray,
        drawn: Mapping[ast.AST, int] | None = None,
        check: Callable[[ast.AST, ast.AST], None] | None = None,
    ) -> None:
        """`look_up(name, quoted)` gives a name's value; `members` has every value that a set can hold.

        `check` is given each two sides whose values are matched with each other.
        """
        self._look_up, self._members, self._drawn = look_up, members, drawn or {}
        self._check = check or (lambda *_: None)
        self.chance: Any = 1.0
        self.sound: Any = True  # whether every flip's chance is one
        self.in_flip = 0
        self._known: dict[ast.AST, Any] = {}

    def value(self, node: ast.AST) -> Any:
        if callable(found := self(node)):
            raise DistmazeError(f"`{ast.unparse(node):.60}` is a set, where one value is needed; use `in` or len()")
        return np.asarray(found, float)

    def number(self, node: ast.AST) -> Any:
        found = self.value(node)
        if found.size and (found >= WORDS).all():
            raise DistmazeError(f"`{ast.unparse(node):.60}` is a name, where a number is needed; compare it with ==")
        return np.where(found >= WORDS, np.nan, found)

    def truth(self, node: ast.AST) -> Any:
        if callable(found := self(node)):
            return self._size(found) > 0
        if np.any(np.asarray(found) >= WORDS):
            raise DistmazeError(f"`{ast.unparse(node):.60}` is a name, where a condition is needed; compare it with ==")
        return np.not_equal(found, 0)

    def set(self, node: ast.AST) -> Callable[[Any], Any]:
        return _as_set(self(node))

    def _size(self, held: Callable[[Any], Any]) -> Any:
        return sum(np.asarray(held(member), float) for member in self._members)

    def __call__(self, node: ast.AST) -> Any:
        """Each part is worked out once, so that a draw counts once."""
        if node not in self._known:
            with np.errstate(all="ignore"):
                self._known[node] = self._work_out(node)
        return self._known[node]

    def _work_out(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < WORDS:
                return float(number)
            case ast.Constant(value=str() as name):
                return self._look_up(name, True)
            case ast.Name(id=name):
                return self._look_up(name, False)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                values = [self.value(item) for item in items]
                return lambda x: reduce(np.logical_or, (x == value for value in values), False)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~self.truth(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.number(operand)
            case ast.BoolOp(op=op, values=parts):
                return reduce(np.logical_and if isinstance(op, ast.And) else np.logical_or, map(self.truth, parts))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return self._arithmetic(left, op, right)
            case ast.Compare(left=left, ops=ops, comparators=others):
                return reduce(np.logical_and, map(self._compare, [left, *others[:-1]], ops, others, strict=True))
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                holds, one, other = self.truth(test), self(body), self(otherwise)
                if callable(one) or callable(other):
                    return lambda x: np.where(holds, _as_set(one)(x), _as_set(other)(x))
                return np.where(holds, one, other)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(node, name.lower(), arguments)
        raise _not_allowed(node)

    def _arithmetic(self, left: ast.AST, op: ast.AST, right: ast.AST) -> Any:
        if callable(held := self(left)) and isinstance(op, ast.Add | ast.Sub):
            other = self.set(right)
            self._check(left, right)
            return lambda x: np.where(other(x), isinstance(op, ast.Add), held(x))
        result = _ARITHMETIC[type(op)](self.number(left), self.number(right))
        return np.where(np.abs(result) < WORDS, result, np.nan)

    def _compare(self, left: ast.AST, op: ast.AST, right: ast.AST) -> Any:
        if isinstance(op, ast.In | ast.NotIn | ast.Eq | ast.NotEq):
            for side in (left, right):  # first, so that a name that means nothing is reported as that
                self(side)
            self._check(left, right)
        if isinstance(op, ast.In | ast.NotIn):
            return np.not_equal(self.set(right)(self.value(left)), isinstance(op, ast.NotIn))
        if isinstance(op, ast.Eq | ast.NotEq):
            one, other = self(left), self(right)
            if callable(one) or callable(other):
                one, other = self._size(lambda x: np.not_equal(self.set(left)(x), self.set(right)(x))), 0
            return np.equal(one, other) != isinstance(op, ast.NotEq)
        if type(op) not in _ARITHMETIC:
            raise DistmazeError("`is` is not allowed; compare with ==")
        return self._arithmetic(left, op, right)

    def _call(self, node: ast.AST, name: str, arguments: list[ast.expr]) -> Any:
        if name == "len":
            return self._size(self.set(arguments[0]))
        if name in ("min", "max"):
            return reduce(np.minimum if name == "min" else np.maximum, map(self.number, arguments))
        if name == "abs":
            return abs(self.number(arguments[0]))
        if node not in self._drawn:
            raise DistmazeError(f"{name}() draws at random, so it can stand only in `then` or `start`")
        if name == "pick":
            self.chance = self.chance / len(arguments)
            return [self(argument) for argument in arguments][self._drawn[node]]
        self.in_flip += 1
        chance = self.number(arguments[0])
        self.in_flip -= 1
        self.sound &= (chance >= -1e-9) & (chance <= 1 + 1e-9)
        self.chance = self.chance * (chance if self._drawn[node] else 1 - chance)
        return float(self._drawn[node])


def _as_set(found: Any) -> Callable[[Any], Any]:
    return found if callable(found) else lambda x: x == found
