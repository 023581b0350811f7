"""Any finite model, given as arrays."""

import base64
import io
import re
import zlib
from dataclasses import replace
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from distmaze.errors import DistmazeError, whole_number
from distmaze.world.model import Outcomes, build_model, check_size, joined_ranges
from distmaze.world.task import Task

STORED = "# Written by task_from_arrays.\n"


class _Arrays(NamedTuple):
    """The checked arguments of `task_from_arrays`. A stored task holds them under these names."""

    row: np.ndarray  # [outcomes] state * actions + action
    following: np.ndarray  # [outcomes] the next state
    chance: np.ndarray  # [outcomes]
    reward: np.ndarray  # [outcomes]
    start: np.ndarray  # [states] probabilities
    terminal: np.ndarray  # the numbers of the terminal states
    shown: np.ndarray  # [states] observations
    actions: np.ndarray  # their number, as an array with no axes


def task_from_outcomes(name: str, outcomes: Outcomes, start: np.ndarray, actions: int, steps: int) -> Task:
    """A task with these `outcomes` of each state and action, whose first state has the probabilities `start`."""
    states = len(start)
    check_size(states, len(outcomes.row), steps)
    start_row = states * actions
    first_states = np.flatnonzero(start)
    opening = Outcomes(
        row=np.full(len(first_states), start_row),
        state=first_states,
        chance=start[first_states],
        reward=np.zeros(len(first_states)),
        ends=np.zeros(len(first_states), bool),
    )
    joined = Outcomes(*(np.concatenate(pair) for pair in zip(outcomes, opening, strict=True)))

    totals = np.bincount(joined.row, joined.chance, minlength=start_row + 1)
    sums_to_one = np.abs(totals - 1) < 1e-6
    if not sums_to_one.all():
        row = sums_to_one.argmin()
        place = "the start" if row == start_row else f"state {row // actions}, action {row % actions}"
        raise DistmazeError(f"{name}: the probabilities of {place} sum to {totals[row]:.7g}; make them sum to 1")
    if joined.chance.min() < 0 or not np.isfinite(joined.reward).all() or steps < 1:
        raise DistmazeError(f"{name}: probabilities must not be negative, rewards must be finite, steps at least 1")
    action_names = tuple(str(action) for action in range(actions))
    return Task(name, build_model(joined, states, actions, steps), action_names)


def task_from_arrays(
    transitions: Any,
    rewards: Any,
    start: int | ArrayLike,
    steps: int,
    *,
    terminal: ArrayLike = (),
    observations: ArrayLike | None = None,
    name: str = "arrays",
) -> Task:
    """Make a task from the arrays of a finite Markov decision process.

    Args:
        transitions: [states, actions, states] probabilities. A state with fewer actions leaves its last rows zero.
            If sparse, it may also be a list with a [states, states] matrix for each action, or one matrix of
            [states x actions, states].
        rewards: [states, actions]; or like `transitions`, if the reward depends on where the action leads.
        start: The number of the first state, or [states] probabilities.
        steps: The episode's time limit.
        terminal: The numbers of the states in which arriving ends the episode. Their own rows are ignored.
        observations: [states] numbers from 0, for what the agent is shown. By default it is shown the state.
        name: The task's name in messages and results.

    Returns:
        A `Task`, which can be used wherever one from `load_task` can.
    """
    try:
        moves = _read_transitions(transitions)
        rows, states = moves.shape
        paid = _read_rewards(rewards, moves)
        start_probabilities = np.asarray(np.arange(states) == start if np.ndim(start) == 0 else start, float)
        terminal = np.asarray(terminal)
    except (TypeError, ValueError) as error:
        problem = f"transitions, rewards and start must be arrays of numbers ({error!s:.80})"
        raise DistmazeError(f"{name}: {problem}") from None
    terminals_are_states = terminal.dtype != bool and np.isin(terminal, np.arange(states)).all()
    if not terminals_are_states or start_probabilities.shape != (states,):
        raise DistmazeError(f"`start` and `terminal` must refer to states by their numbers, 0 to {states - 1}")
    shown = np.arange(states) if observations is None else np.asarray(observations)
    if shown.shape != (states,) or not np.array_equal(np.unique(shown), np.arange(shown.max() + 1)):
        raise DistmazeError("observations must give each state a number, using all from 0 to the largest")
    steps = whole_number(steps, "steps", 1)

    row, following = moves.coords
    arrays = _Arrays(
        row=row,
        following=following,
        chance=moves.data.astype(float),
        reward=paid.astype(float),
        start=start_probabilities,
        terminal=terminal.astype(int),
        shown=shown.astype(int),
        actions=np.array(rows // states),
    )
    return replace(_build_task(name, steps, arrays), text=_as_text(arrays, steps))


def _read_transitions(transitions: Any) -> sparse.coo_array:
    """[states x actions, states], with an entry for each outcome that is possible."""
    moves = _by_row(transitions, "transitions")
    moves.eliminate_zeros()
    rows, states = moves.shape
    actions, remainder = divmod(rows, states)
    if remainder or not actions:
        raise DistmazeError(f"sparse transitions must have shape [states x actions, states], not {moves.shape}")
    return moves.tocoo()


def _read_rewards(rewards: Any, moves: sparse.coo_array) -> np.ndarray:
    """The reward of each entry of `moves`."""
    rows, states = moves.shape
    by_action_shape = (states, rows // states)
    row, following = moves.coords
    has_sparse_parts = isinstance(rewards, list | tuple) and any(map(sparse.issparse, rewards))
    if not (has_sparse_parts or sparse.issparse(rewards)):
        rewards = np.asarray(rewards, float)
    if not has_sparse_parts and rewards.shape == by_action_shape:
        return sparse.coo_array(rewards).toarray().ravel()[row]
    by_outcome = _by_row(rewards, "rewards")
    if by_outcome.shape != moves.shape:
        raise DistmazeError(f"rewards must have shape {by_action_shape} or that of transitions")
    return by_outcome[row, following]


def _by_row(given: Any, what: str) -> sparse.csr_array:
    """[states x actions, states], from a dense array or any of the sparse forms."""
    if isinstance(given, list | tuple) and given and all(map(sparse.issparse, given)):
        states = given[0].shape[1]
        return sparse.csr_array(sparse.hstack(given).reshape(-1, states))
    table: Any = given if sparse.issparse(given) else np.asarray(given, float)
    is_by_row = table.ndim == 2 and sparse.issparse(table)
    is_by_state = table.ndim == 3 and table.shape[0] == table.shape[2] > 0
    if not (is_by_row or is_by_state):
        raise DistmazeError(f"{what} must have shape [states, actions, states], not {table.shape}")
    return sparse.csr_array(table.reshape((-1, table.shape[-1])), copy=True)


def _as_text(arrays: _Arrays, steps: int) -> str:
    """The task file that `stored_task` reads."""
    file = io.BytesIO()
    np.savez(file, **arrays._asdict())
    encoded = base64.b64encode(zlib.compress(file.getvalue(), 1)).decode()
    return f'{STORED}steps = {steps}\narrays = "{encoded}"\n'


def stored_task(text: str, steps: int | None) -> Task:
    """The task in a file that `task_from_arrays` wrote. `steps` replaces its time limit."""
    damaged = DistmazeError("its arrays are damaged; restore it from a copy")
    found = re.fullmatch(r'steps = (?P<steps>\d+)\s+arrays = "(?P<arrays>[^"]*)"\s*', text.removeprefix(STORED))
    if not found:
        raise damaged
    try:
        archive = zlib.decompressobj().decompress(base64.b64decode(found["arrays"]), max_length=2**31)
        arrays = _Arrays(**np.load(io.BytesIO(archive), allow_pickle=False))
        return _build_task("arrays", steps or int(found["steps"]), arrays)
    except (TypeError, ValueError, IndexError, OSError, EOFError, zlib.error, BadZipFile) as error:
        raise damaged from error


def _build_task(name: str, steps: int, arrays: _Arrays) -> Task:
    states, actions = len(arrays.start), int(arrays.actions)
    given = _with_absorbing_terminals(arrays)
    counts = np.bincount(given.row, minlength=states * actions)

    # A state offers its actions up to the last that has an outcome. The others repeat action 0.
    has_outcomes = counts.reshape(-1, actions) > 0
    unused_at_end = np.argmax(has_outcomes[:, ::-1], axis=1, keepdims=True)
    offered = np.arange(actions) < actions - unused_at_end
    source_action = np.where(offered, np.arange(actions), 0)
    source_row = (np.arange(states)[:, None] * actions + source_action).ravel()

    row_starts = counts.cumsum() - counts
    sorted_entry, row = joined_ranges(row_starts[source_row], counts[source_row])
    entry = np.argsort(given.row, kind="stable")[sorted_entry]
    outcomes = Outcomes(row, given.state[entry], given.chance[entry], given.reward[entry], given.ends[entry])

    task = task_from_outcomes(name, outcomes, arrays.start, actions, steps)
    model = task.model._replace(offered=offered).showing(arrays.shown)
    if (model.offered[arrays.shown] != offered).any():
        raise DistmazeError("states that share an observation must have the same number of actions")
    return replace(task, model=model)


def _with_absorbing_terminals(arrays: _Arrays) -> Outcomes:
    """The outcomes, with every action of a terminal state leading back to it for no reward."""
    actions = int(arrays.actions)
    kept = ~np.isin(arrays.row // actions, arrays.terminal)
    terminal_rows = (arrays.terminal[:, None] * actions + np.arange(actions)).ravel()
    following = np.append(arrays.following[kept], terminal_rows // actions)
    return Outcomes(
        row=np.append(arrays.row[kept], terminal_rows),
        state=following,
        chance=np.append(arrays.chance[kept], np.ones(len(terminal_rows))),
        reward=np.append(arrays.reward[kept], np.zeros(len(terminal_rows))),
        ends=np.isin(following, arrays.terminal),
    )
