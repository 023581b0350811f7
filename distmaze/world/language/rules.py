"""From a task file's rules to its model. conditions.py reads a rule's `when`, and outcomes.py its `then`."""

from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.jit import kernel
from distmaze.world.language.apparatus import Apparatus
from distmaze.world.language.conditions import NO_EXIT, NO_RULE, matching_rows
from distmaze.world.language.outcomes import NOTE, Branch, Columns, Fault, OutcomeLister, read_branch
from distmaze.world.language.schema import Outcome
from distmaze.world.model import Model, Outcomes, build_model, joined_ranges


class Compiled(NamedTuple):
    """The model that a task file's rules define, over the states that an episode can reach."""

    model: Model  # in which each state is shown as itself
    state_parts: np.ndarray  # [states, variables]
    idle_rules: tuple[int, ...]  # counted from 1; they match only states that no episode reaches
    unreached_reward: bool  # whether some rule pays, but none that an episode reaches
    arrival: np.ndarray  # [outcomes] the chamber that each leads to
    into: np.ndarray  # [outcomes] where the plain move would lead
    notes: dict[str, np.ndarray]  # [outcomes] the code that each writes, or NaN


def compile_rules(apparatus: Apparatus) -> Compiled:
    """Apply the first rule that matches to every state and action, and keep what an episode can reach."""
    rules = apparatus.file.rule
    taken_by, branches_by_rule = _assign_rows(apparatus)
    lister = OutcomeLister(apparatus)
    columns = _concatenated(
        [
            part
            for number, branches in enumerate(branches_by_rule, 1)
            for part in lister.of_rule(branches, f"rule {number}")
        ]
    )
    some_rule_pays = columns["reward"].max() > 0

    index = _RowIndex.of(columns["row"], apparatus.start_row + 1)
    is_reached = _reachable_states(apparatus, columns, index)
    reached = np.flatnonzero(is_reached[:-1])
    _raise_reached_fault(apparatus, lister.faults, is_reached)
    rule_of = taken_by.reshape(-1, len(apparatus.actions))[reached]  # [reached states, actions]
    offered = _offered_actions(apparatus, reached, rule_of)

    outcome, row = _outcomes_in_use(apparatus, index, reached, offered)
    for key in columns:  # one at a time, as they may be large
        columns[key] = columns[key][outcome]
    model = _build_model(apparatus, columns, row, is_reached, offered)
    used_rules = set(np.unique(rule_of).tolist())
    return Compiled(
        model=model,
        state_parts=np.stack(np.unravel_index(reached, apparatus.shape), axis=1),
        idle_rules=tuple(number for number in range(1, len(rules) + 1) if number not in used_rules),
        unreached_reward=bool(some_rule_pays and model.reward.max() <= 0),
        arrival=columns["state"] // apparatus.states_per_chamber,
        into=columns["into"],
        notes={key.removeprefix(NOTE): codes for key, codes in columns.items() if key.startswith(NOTE)},
    )


def _assign_rows(apparatus: Apparatus) -> tuple[np.ndarray, list[list[Branch]]]:
    """The rule that takes each row; and the branches of each rule, then of the plain move, then of the start."""
    file = apparatus.file
    by_chamber = np.where(apparatus.exits, NO_RULE, NO_EXIT).astype(np.int32)
    taken_by = np.repeat(by_chamber, apparatus.states_per_chamber, axis=0).ravel()
    branches_by_rule: list[list[Branch]] = []

    def check_size() -> None:
        apparatus.check_size(sum(branch.size for branches in branches_by_rule for branch in branches))

    for number, rule in enumerate(file.rule, 1):
        rows = matching_rows(apparatus, rule.when, taken_by, f"rule {number}")
        taken_by[rows] = number
        branches = []
        for entry, outcome in enumerate(rule.then, 1):
            place = f"rule {number}.then {entry}" if len(rule.then) > 1 else f"rule {number}.then"
            branches.append(read_branch(apparatus, rows, outcome, place))
        branches_by_rule.append(branches)
        check_size()

    for key in file.start.terms:
        apparatus.vocabulary(key, "start")  # refuses any key but a variable
    plain_move = Outcome.model_validate({})
    start = Outcome.model_validate({"texture": file.textures} | file.start.terms)
    branches_by_rule.append([read_branch(apparatus, np.flatnonzero(taken_by == NO_RULE), plain_move, "")])
    branches_by_rule.append([read_branch(apparatus, np.array([apparatus.start_row]), start, "start")])
    check_size()
    return taken_by, branches_by_rule


def _concatenated(parts: list[Columns]) -> Columns:
    """The parts end to end, with NaN where one lacks a note's column."""
    keys = dict.fromkeys(key for part in parts for key in part)
    columns = {}
    for key in keys:
        pieces = [part[key] if key in part else np.full(len(part["row"]), np.nan) for part in parts]
        columns[key] = np.concatenate(pieces)
    return columns


class _RowIndex(NamedTuple):
    """Finds outcomes by their row: those of row r are order[first[r]:first[r + 1]]."""

    order: np.ndarray
    first: np.ndarray

    @classmethod
    def of(cls, row: np.ndarray, rows: int) -> _RowIndex:
        counts = np.bincount(row, minlength=rows)
        return cls(np.argsort(row, kind="stable"), np.concatenate([[0], counts.cumsum()]))


def _reachable_states(apparatus: Apparatus, columns: Columns, index: _RowIndex) -> np.ndarray:
    """[states + 1] whether an agent can come to act in each state. The last entry stands for the start."""
    first_by_state = np.append(index.first[: -1 : len(apparatus.actions)], index.first[-1])
    is_reached = np.zeros(apparatus.states + 1, bool)
    stack = np.empty(len(is_reached), np.int32)
    _mark_reachable(first_by_state, columns["state"][index.order], columns["end"][index.order], is_reached, stack)
    return is_reached


def _raise_reached_fault(apparatus: Apparatus, faults: list[Fault], is_reached: np.ndarray) -> None:
    for fault in faults:
        states = fault.rows // len(apparatus.actions)
        reached = states[is_reached[states]]
        if len(reached):
            raise DistmazeError(f"{fault.message} (met in {apparatus.describe_state(reached[0])})")


def _offered_actions(apparatus: Apparatus, reached: np.ndarray, rule_of: np.ndarray) -> np.ndarray:
    """[reached states, actions] whether each action is on offer."""
    withholding = [number for number, rule in enumerate(apparatus.file.rule, 1) if not rule.offered]
    offered = ~np.isin(rule_of, [NO_EXIT, *withholding])
    dead_ends = reached[~offered.any(axis=1)]
    if len(dead_ends):
        state = apparatus.describe_state(dead_ends[0])
        raise DistmazeError(f"no action is on offer in {state}; offer one, or end the episode there")
    return offered


def _outcomes_in_use(
    apparatus: Apparatus, index: _RowIndex, reached: np.ndarray, offered: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes of the reached states and of the start; and each one's row in the smaller model."""
    actions = len(apparatus.actions)
    # An action that is not on offer repeats the first that is.
    action = np.where(offered, np.arange(actions), offered.argmax(axis=1, keepdims=True))
    old_row = np.append(reached[:, None] * actions + action, apparatus.start_row)
    counts = index.first[old_row + 1] - index.first[old_row]
    apparatus.check_size(int(counts.sum()))
    sorted_outcome, new_row = joined_ranges(index.first[old_row], counts)
    return index.order[sorted_outcome], new_row


def _build_model(
    apparatus: Apparatus, columns: Columns, row: np.ndarray, is_reached: np.ndarray, offered: np.ndarray
) -> Model:
    states, actions = offered.shape
    # An ending may lead where no agent ever acts; its last observation is then the one before.
    following = np.where(is_reached[columns["state"]], columns["state"], columns["row"] // actions)
    new_number = is_reached.cumsum(dtype=np.int32) - 1
    outcomes = Outcomes(row, new_number[following], columns["chance"], columns["reward"], columns["end"])
    return build_model(outcomes, states, actions, apparatus.steps)._replace(
        offered=offered,
        ends_trial=columns["end"] | columns["end_trial"],
        drift=np.array(list(apparatus.drift.values())).reshape(-1, 3),
        slope=columns["slope"],
    )


@kernel
def _mark_reachable(
    first: np.ndarray, following: np.ndarray, ends: np.ndarray, seen: np.ndarray, stack: np.ndarray
) -> None:
    """Search from the start, which is the node after the last state."""
    stack[0] = len(seen) - 1
    seen[-1] = True
    depth = 1
    while depth:
        depth -= 1
        here = stack[depth]
        for outcome in range(first[here], first[here + 1]):
            there = following[outcome]
            if not (ends[outcome] or seen[there]):
                stack[depth] = there
                seen[there] = True
                depth += 1
