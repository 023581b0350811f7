"""The `history` option: a rule's state is its last few choices, in place of the observation."""

import numpy as np

from distmaze.agents.parts.part import Part

_NOWHERE = -1


def count_histories(length: int, actions: int) -> int:
    """How many states there are. Each of the last `length` choices is an action, or has not been made yet."""
    return (actions + 1) ** length


class ChoiceHistory(Part):
    """The last choices as one number, `state`, in base (actions + 1).

    The latest choice is the lowest digit. A digit is the action plus 1, or 0 before any choice.
    """

    def __init__(self, states: int, actions: int) -> None:
        self.state = 0
        self.base = actions + 1
        self.offers_from = np.full(states, _NOWHERE)  # the observation whose offers each state has at present

    def append(self, action: int) -> None:
        """Add a choice, and drop the oldest."""
        longer = np.uint32(self.state * self.base + action + 1)  # unsigned division is much the faster
        self.state = longer % np.uint32(len(self.offers_from))  # type: ignore[assignment]

    def last_two(self, state: int) -> tuple[int, int]:
        """The latest action in a history of length 2, and the one before it; -1 for a choice not made yet."""
        latest = np.uint32(state) % np.uint32(self.base)
        before = np.uint32(state) // np.uint32(self.base)
        return int(np.int64(latest)) - 1, int(np.int64(before)) - 1

    def forget_offers(self) -> None:
        """Call this when the task's offers have changed."""
        self.offers_from.fill(_NOWHERE)
