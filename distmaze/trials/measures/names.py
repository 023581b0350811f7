"""The names of the measures that several modules treat specially. docs/measures.md defines them all."""

import re
from collections.abc import Iterable

KEYS = ("group", "animal", "phase")  # what a measure has a value for

CORRECT = "percent correct"
REWARDED = "percent rewarded"
TO_CRITERION = "trials to criterion"
REACHED = "reached criterion"
LATENCY = "latency"
WIN_STAY = "win-stay"
LOSE_SHIFT = "lose-shift"
AROUND = "choice around a reversal"
STAYING = "stay probability"
ERRORS = "errors"
BY_ZONE = "occupancy by zone"
BY_CHAMBER = "occupancy by chamber"

# Parts of names, such as "percent by choice" and "mean delay by session".
SHARES = "percent by "
CHOOSING = "percent choosing "
TOTAL = "total "
MEAN = "mean "
BY_SESSION = " by session"

NO_LEVEL = "none"  # the level of a trial that has no choice, or no value of a note
CHOICE_CALLED_NONE = "none (chosen)"  # the level of a real choice whose name is that
SIMULATED = "{group}: {model}"  # in a fit to several groups, the name of a model's simulations of one


def is_curve(measure: str) -> bool:
    """Whether its levels are the points of a curve or a map, which are drawn but not tested one by one."""
    return measure.endswith(BY_SESSION) or measure in (AROUND, BY_CHAMBER)


def is_tally(measure: str) -> bool:
    """Whether its levels are counted, so that a level which an animal never had is 0 for it."""
    return measure.startswith(SHARES) or measure in (ERRORS, BY_CHAMBER)


def are_numbers(levels: Iterable[str]) -> bool:
    """Whether a note's levels are numbers, which have a mean and an axis."""
    return all(re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", level) for level in levels)
