"""Conditions and arithmetic in a task file. They are parsed, then evaluated here on arrays; Python never runs them.

A value is an array of numbers, in which a word has a code of its own. A set is a function that says which values
it holds.
"""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from distmaze.errors import DistmazeError, suggest

Set = Callable[[Any], Any]  # says whether it holds a value


class _Function(NamedTuple):
    fewest_arguments: int
    most_arguments: int
    example: str


FIRST_WORD = 2.0**50  # the first word's code; smaller values are numbers
_LONGEST = 1000  # characters
_DEEPEST = 60  # levels of nesting
_INTEGER = re.compile(r"-?[0-9]{1,14}")
_ARITHMETIC = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod, ast.Pow: np.power, ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}  # fmt: skip
_FUNCTIONS = {
    "min": _Function(2, 99, "min(a, b)"),
    "max": _Function(2, 99, "max(a, b)"),
    "abs": _Function(1, 1, "abs(a)"),
    "len": _Function(1, 1, "len(baited)"),
    "flip": _Function(1, 1, "flip(0.5)"),
    "pick": _Function(1, 99, "pick(left, right)"),
}
CONSTANTS: dict[str, Any] = {"true": 1.0, "false": 0.0, "all": lambda _: True}


class Words:
    """The code of each name. An integer is its own, and letter case counts only where it tells two names apart."""

    def __init__(self, vocabularies: Iterable[Iterable[str]]) -> None:
        self.names: list[str] = []
        self._codes: dict[str, float] = {}
        self._exact: set[str] = set()  # the folded forms of names that differ only in letter case
        every = [list(names) for names in vocabularies]
        for names in every:
            folded = dict(zip(map(str.casefold, names), names, strict=True))
            self._exact |= {name.casefold() for name in names if folded[name.casefold()] != name}
        for names in every:
            self.codes(names)
        self.declared = tuple(self.names)  # notes may add more

    def _key(self, name: str) -> str:
        return name if name.casefold() in self._exact else name.casefold()

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._codes

    def declared_code(self, name: str) -> float | None:
        """The code of a name that the task declares; None for a word that only a note has, or nothing."""
        if _INTEGER.fullmatch(name):
            return float(name)
        code = self._codes.get(self._key(name))
        return code if code is not None and code < FIRST_WORD + len(self.declared) else None

    def code(self, name: str) -> float:
        """The code of a name. A new name is given a new code."""
        if _INTEGER.fullmatch(name):
            return float(name)
        if name not in self:
            self._codes[self._key(name)] = FIRST_WORD + len(self.names)
            self.names.append(name)
        return self._codes[self._key(name)]

    def codes(self, names: Iterable[str]) -> np.ndarray:
        """The code of each name."""
        return np.array([self.code(name) for name in names])

    def spelt(self, code: float) -> str:
        """The name or the number that a code stands for."""
        if FIRST_WORD <= code < FIRST_WORD + len(self.names):
            return self.names[int(code - FIRST_WORD)]
        return f"{code:.10g}"


def _depth(node: ast.AST) -> int:
    return 1 + max(map(_depth, ast.iter_child_nodes(node)), default=0)


def parse(text: str) -> ast.expr:
    """The syntax tree of an expression, with its function calls checked."""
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
    draws: dict[ast.AST, int] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id=name)) if name.lower() == "flip":
                draws[node] = 2
            case ast.Call(func=ast.Name(id=name), args=options) if name.lower() == "pick":
                draws[node] = len(options)
    return draws


def is_probability(value: Any) -> Any:
    """Whether each value lies from 0 to 1, to within rounding."""
    return (value >= -1e-9) & (value <= 1 + 1e-9)


class Evaluation:
    """Evaluates expressions for one way in which their draws come out, and keeps that way's probability."""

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
        self._look_up = look_up
        self._members = members
        self._drawn = drawn or {}
        self._check = check or (lambda *_: None)
        self.chance: Any = 1.0  # the probability of the draws evaluated so far
        self.flips_are_valid: Any = True  # whether each was given a probability from 0 to 1
        self.in_probability = False  # whether a probability is being evaluated, which may use drifting numbers
        self._known: dict[ast.AST, Any] = {}

    def value(self, node: ast.AST) -> Any:
        """An expression's number or name, as codes. A set is refused."""
        found = self(node)
        if callable(found):
            raise DistmazeError(f"`{ast.unparse(node):.60}` is a set, where one value is needed; use `in` or len()")
        return np.asarray(found, float)

    def number(self, node: ast.AST) -> Any:
        """An expression's number. It is NaN where it is a name, and refused if it always is."""
        found = self.value(node)
        if found.size and (found >= FIRST_WORD).all():
            raise DistmazeError(f"`{ast.unparse(node):.60}` is a name, where a number is needed; compare it with ==")
        return np.where(found >= FIRST_WORD, np.nan, found)

    def probability(self, node: ast.AST) -> Any:
        """An expression's number, in which drifting numbers may be used."""
        before = self.in_probability
        self.in_probability = True
        found = self.number(node)
        self.in_probability = before
        return found

    def truth(self, node: ast.AST) -> Any:
        """Whether an expression holds: a number that is not 0, or a set that is not empty."""
        found = self(node)
        if callable(found):
            return self._size(found) > 0
        if np.any(np.asarray(found) >= FIRST_WORD):
            raise DistmazeError(f"`{ast.unparse(node):.60}` is a name, where a condition is needed; compare it with ==")
        return np.not_equal(found, 0)

    def set(self, node: ast.AST) -> Set:
        """An expression as a set. One value is a set of one."""
        return _as_set(self(node))

    def _size(self, held: Set) -> Any:
        return sum(np.asarray(held(member), float) for member in self._members)

    def __call__(self, node: ast.AST) -> Any:
        """An expression's value or set. Each part is evaluated once, so that a draw counts once."""
        if node not in self._known:
            with np.errstate(all="ignore"):
                self._known[node] = self._evaluate(node)
        return self._known[node]

    def _evaluate(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < FIRST_WORD:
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
                combine = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return reduce(combine, map(self.truth, parts))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return self._arithmetic(left, op, right)
            case ast.Compare(left=left, ops=ops, comparators=others):
                lefts = [left, *others[:-1]]  # a < b < c is a < b and b < c
                return reduce(np.logical_and, map(self._compare, lefts, ops, others, strict=True))
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                holds = self.truth(test)
                one, other = self(body), self(otherwise)
                if callable(one) or callable(other):
                    return lambda x: np.where(holds, _as_set(one)(x), _as_set(other)(x))
                return np.where(holds, one, other)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call(node, name.lower(), arguments)
        raise _not_allowed(node)

    def _arithmetic(self, left: ast.AST, op: ast.AST, right: ast.AST) -> Any:
        held = self(left)
        if callable(held) and isinstance(op, ast.Add | ast.Sub):  # the union or the difference of sets
            other = self.set(right)
            self._check(left, right)
            if isinstance(op, ast.Add):
                return lambda x: np.logical_or(other(x), held(x))
            return lambda x: np.logical_and(np.logical_not(other(x)), held(x))
        result = _ARITHMETIC[type(op)](self.number(left), self.number(right))
        return np.where(np.abs(result) < FIRST_WORD, result, np.nan)

    def _compare(self, left: ast.AST, op: ast.AST, right: ast.AST) -> Any:
        if type(op) in _ARITHMETIC:
            return self._arithmetic(left, op, right)
        if isinstance(op, ast.Is | ast.IsNot):
            raise DistmazeError("`is` is not allowed; compare with ==")
        one, other = self(left), self(right)  # before the check, so that an unknown name is reported as that
        self._check(left, right)
        if isinstance(op, ast.In | ast.NotIn):
            holds = _as_set(other)(self.value(left))
        elif callable(one) or callable(other):
            differences = self._size(lambda x: np.not_equal(_as_set(one)(x), _as_set(other)(x)))
            holds = np.equal(differences, 0)
        else:
            holds = np.equal(one, other)
        if isinstance(op, ast.NotIn | ast.NotEq):
            return np.logical_not(holds)
        return np.asarray(holds, bool)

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
            options = [self(argument) for argument in arguments]  # all of them, so that any fault is found
            return options[self._drawn[node]]
        chance = self.probability(arguments[0])
        self.flips_are_valid &= is_probability(chance)
        self.chance = self.chance * (chance if self._drawn[node] else 1 - chance)
        return float(self._drawn[node])


def _as_set(found: Any) -> Set:
    return found if callable(found) else lambda x: x == found
