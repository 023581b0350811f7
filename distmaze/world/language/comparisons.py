"""Refusing a comparison that can never hold, such as `action == 'lefft'`, which would be silently false."""

import ast
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from distmaze.errors import DistmazeError, suggest
from distmaze.world.language.expressions import FIRST_WORD, Words


class Operand(NamedTuple):
    """One of the things that a side of a comparison can stand for."""

    kind: Literal["name", "parameter", "variable", "number"]
    text: str
    codes: frozenset[float] = frozenset()  # a name's own, a parameter's present value, or all of a variable's
    any_number: bool = False  # whether it could be a number besides those


class ComparisonCheck:
    """Refuses two sides that can never be equal.

    `meaning(name, quoted)` says what a name in an expression is, and gives no codes for an unknown one.
    """

    def __init__(self, meaning: Callable[[str, bool], Operand], words: Words) -> None:
        self._meaning = meaning
        self._words = words
        self._none = words.code("none")
        self._checked: set[tuple[ast.AST, ast.AST]] = set()

    def __call__(self, left: ast.AST, right: ast.AST) -> None:
        """For two sides that are tested for equality or membership, or a set and what is added or taken away."""
        if (left, right) in self._checked:
            return
        self._checked.add((left, right))
        one, other = list(self._operands(left)), list(self._operands(right))
        self._check_side(one, other)
        self._check_side(other, one)

    def _operands(self, node: ast.AST) -> Iterator[Operand]:
        match node:
            case ast.Name(id=name):
                yield self._meaning(name, False)
            case ast.Constant(value=str() as name):
                yield self._meaning(name, True)
            case ast.Constant(value=int() | float() as number):
                yield Operand("name", str(number), frozenset([float(number)]))
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts):
                for part in parts:
                    yield from self._operands(part)
            case ast.Call(func=ast.Name(id=name), args=parts) if name.lower() == "pick":
                for part in parts:
                    yield from self._operands(part)
            case ast.IfExp(body=body, orelse=otherwise):
                yield from self._operands(body)
                yield from self._operands(otherwise)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):  # of numbers, or of sets
                held = [one.codes for part in (left, right) for one in self._operands(part)]
                yield Operand("variable", ast.unparse(node), frozenset().union(*held), any_number=True)
            case _:
                yield Operand("number", ast.unparse(node), any_number=True)

    def _check_side(self, side: list[Operand], other: list[Operand]) -> None:
        """Each name on `side` must be one that the `other` side can be."""
        if all(one.kind == "name" for one in other):
            return
        for operand in side:
            is_one_of_several = len(side) > 1
            if not self._may_be_meant(operand, other, is_one_of_several):
                raise DistmazeError(self._fault(operand, other))

    def _may_be_meant(self, operand: Operand, other: list[Operand], is_one_of_several: bool) -> bool:
        if any(_can_equal(operand, one) for one in other):
            return True
        if any(one.kind == "parameter" for one in other):  # it may be set to any name in the task, or any number
            return operand.kind != "name" or bool(operand.codes)
        if operand.kind == "parameter":  # none, or a number out of range, is how it turns a rule off
            return all(code == self._none or code < FIRST_WORD for code in operand.codes)
        return is_one_of_several and (operand.kind != "name" or operand.codes == {self._none})

    def _fault(self, operand: Operand, other: list[Operand]) -> str:
        varying = next(one for one in other if one.kind != "name")
        if varying.kind == "parameter":
            return f"nothing is named '{operand.text}'; {suggest(operand.text, self._words.declared)}"
        if operand.kind in ("variable", "number"):
            return f"`{operand.text:.60}` and `{varying.text:.60}` have no value in common; compare others"
        name = operand.text
        whose = ""
        if operand.kind == "parameter":
            name = self._words.spelt(min(operand.codes))
            whose = f", the value of {operand.text}"
        known = [self._words.spelt(code) for code in sorted(varying.codes)]
        remedy = suggest(name, known) if known else "compare it with a number"
        return f"`{varying.text:.60}` can never be '{name}'{whose}; {remedy}"


def _can_equal(one: Operand, other: Operand) -> bool:
    if one.codes & other.codes:
        return True
    both_numeric = all(part.any_number or any(code < FIRST_WORD for code in part.codes) for part in (one, other))
    return both_numeric and (one.any_number or other.any_number)
