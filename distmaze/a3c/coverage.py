"""How much is left to find, which sets how hard the workers explore.

The server counts the tries of each action on each observation, over all workers. Such a pair is known once it has
had `exploration.tries` of them, and the exploration level is the mean of

    max(0, 1 - tries of the pair / exploration.tries)

over the pairs of the observations met so far. So the level starts at 1, stays up while actions are left untried,
rises when new places turn up, and ends at 0. Nothing in it depends on the length of the run.
"""

from typing import Any

import numpy as np

from distmaze.jit import inlined

# Some pairs can hardly be reached. So that the search ends, each is credited with this share of the mean pair's tries.
_CREDIT = 1 / 6


def no_tries(offered: np.ndarray) -> np.ndarray:
    """The counts [observations, actions] at the start. An action that is not on offer needs no trying."""
    return np.where(offered, 0, np.inf).astype(np.float32)


@inlined
def add_tries(tries: np.ndarray, visits: np.ndarray) -> None:
    """`visits` has a row for each input of a rollout: the tries of each action, then the observation."""
    actions = tries.shape[1]
    for row in range(len(visits)):
        observation = visits[row, actions]
        for action in range(actions):
            tries[observation, action] += visits[row, action]


@inlined
def survey(tries: np.ndarray, enough: float, ledger: Any) -> None:
    """Bring the ledger's `explored`, which is 1 - the exploration level, up to date."""
    new_steps = ledger["steps"] - ledger["surveyed_steps"]
    if new_steps < len(tries):  # so that in a large maze the survey costs no more than the steps
        return
    credit = _CREDIT * new_steps / ledger["pairs_met"] if ledger["pairs_met"] else 0.0
    pairs = 0
    known = 0.0
    for observation in range(len(tries)):
        if _is_met(tries, observation):
            for action in range(tries.shape[1]):
                if tries[observation, action] < np.inf:
                    tries[observation, action] += credit
                    known += min(tries[observation, action], enough)
                    pairs += 1
    if pairs:
        ledger["explored"] = 1.0 if known == pairs * enough else known / (pairs * enough)
    ledger["pairs_met"] = pairs
    ledger["surveyed_steps"] = ledger["steps"]


@inlined
def _is_met(tries: np.ndarray, observation: int) -> bool:
    for action in range(tries.shape[1]):  # noqa: SIM110 - numba has no generators here
        if 0 < tries[observation, action] < np.inf:
            return True
    return False
