"""A rule's `when`: the pairs of state and action to which it applies."""

import ast
from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError, at
from distmaze.world.language.apparatus import Apparatus
from distmaze.world.language.expressions import parse
from distmaze.world.language.schema import Values
from distmaze.world.language.state_actions import StateActions

# What a row of the model is taken by, if not by a rule. Rules are counted from 1.
NO_RULE = 0
NO_EXIT = -1


class _Condition(NamedTuple):
    """A `when` table. Lists of names select rows directly, so the cost follows the number of rows that match."""

    listed: dict[str, np.ndarray]  # the numbers that a variable, `action` or `into` may have
    tests: list[ast.expr]  # all the rest


def matching_rows(apparatus: Apparatus, when: Values, taken_by: np.ndarray, place: str) -> np.ndarray:
    """The rows that a rule matches, and that no earlier rule took. `taken_by` holds each row's rule so far."""
    condition = _read_condition(apparatus, when, place)
    chamber, action = _listed_moves(apparatus, condition.listed)
    if not len(chamber):
        raise DistmazeError(f"{place}: can never match, as no such move leads `into` there; check the map")
    other_values = [condition.listed.get(one.name, np.arange(one.size)) for one in apparatus.variables[1:]]
    states = np.ravel_multi_index(np.ix_(chamber, *other_values), apparatus.shape).reshape(len(chamber), -1)
    rows = (states * len(apparatus.actions) + action[:, None]).ravel()

    free = rows[taken_by[rows] == NO_RULE]
    if not len(free) and not apparatus.params:  # with other values of its parameters, it might match
        raise DistmazeError(
            f"{place}: can never match, as earlier rules (such as rule {taken_by[rows[0]]}) take all its "
            "cases; move it above them or remove it"
        )
    if "into" in condition.listed and apparatus.file.door:  # where a move leads then depends on the whole state
        free = free[np.isin(StateActions(apparatus, free).into, condition.listed["into"])]
    for test in condition.tests:
        with at(f"{place}.when"):
            holds = StateActions(apparatus, free).evaluation().truth(test)
        free = free[np.broadcast_to(holds, free.shape)]
    return free


def _read_condition(apparatus: Apparatus, when: Values, place: str) -> _Condition:
    condition = _Condition(listed={}, tests=[])
    for key, terms in when.terms.items():
        here = f"{place}.when.{key}"
        known = apparatus.vocabulary(key, f"{place}.when", other_keys=("action", "into", "if"))
        if not terms or apparatus.is_set(key):
            raise DistmazeError(f'{here}: give a name, or leave it out; test a set with if = "... in {key}"')
        if key == "if":
            with at(here):
                condition.tests.extend(map(parse, terms))
        elif any(apparatus.is_expression(term, known) for term in terms):
            with at(here):
                alternatives = apparatus.joined_terms(terms, known, key)
                condition.tests.append(parse(f"{key} in [{alternatives}]"))
        else:
            condition.listed[key] = np.array(known.numbers(terms, here))
    return condition


def _listed_moves(apparatus: Apparatus, listed: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The chamber and the action of each move that the lists allow."""
    into = listed.get("into")
    if "chamber" in listed:
        chambers = listed["chamber"]
    elif into is not None:
        chambers = np.union1d(into, apparatus.maze.links[into])
    else:
        chambers = np.arange(len(apparatus.maze.chambers))
    actions = listed.get("action", np.arange(len(apparatus.actions)))
    chamber, action = np.meshgrid(chambers, actions)
    allowed = apparatus.exits[chamber, action]
    if into is not None and not apparatus.file.door:
        allowed &= np.isin(apparatus.moves[chamber, action], into)
    return chamber[allowed], action[allowed]
