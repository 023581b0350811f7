"""Which trials are correct. The measures and a phase's `until` both use this one definition.

It is written on numpy arrays, because `until` is tested again and again while an animal runs. In all of them an entry
is a trial, and 1 is yes, 0 is no and NaN is unknown.
"""

import re
from collections.abc import Set

import numpy as np

_ALTERNATIVES = (  # names that are plainly those of one task's choices
    {"left", "right", "centre", "center", "middle"},
    {"north", "south", "east", "west"},
    {"up", "down"},
    {"l", "r"},
    {"a", "b"},
    {"0", "1"},
    {"1", "2"},
    {"-1", "1"},
)


def correctness(marked: np.ndarray, on_target: np.ndarray, failed: np.ndarray, has_answers: np.ndarray) -> np.ndarray:
    """Whether each trial was correct.

    Args:
        marked: what the task or the lab says. It comes first.
        on_target: whether the choice was the trial's target.
        failed: booleans; the animal made no choice, or did not finish. That is an error unless it is marked otherwise.
        has_answers: booleans; the trial's phase has right answers. If not, nothing in it is correct or an error.
    """
    correct = np.where(np.isnan(marked), on_target, marked)
    correct = np.where(np.isnan(correct) & failed, 0.0, correct)
    return np.where(has_answers, correct, np.nan)


def success(correct: np.ndarray, paid: np.ndarray, has_answers: np.ndarray) -> np.ndarray:
    """What a criterion counts: a correct trial or, in a phase with no right answers, one that paid."""
    return np.where(has_answers, correct, paid)


def are_named_as_choices(targets: Set[str], choices: Set[str]) -> bool:
    """Whether some target is among the choices, or all are plainly alternatives to them.

    A target that is no choice, such as the name of a rule, does not tell which choice was right.
    """
    if targets & choices:
        return True
    if not targets or not choices:
        return False
    names = {name.lower() for name in targets | choices}
    stems = {re.sub(r"(?<=[^\d.-])-?\d+$", "#", name) for name in names}  # arm1 and arm2 share one
    return len(stems) == 1 or any(names <= alternatives for alternatives in _ALTERNATIVES)
