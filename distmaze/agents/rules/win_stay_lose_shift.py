"""Noisy win-stay, lose-shift (Wilson & Collins 2019), for trials of any length.

When a trial ends, for each step of it from state s by action a:

    Q(s, a) = 1 if the trial's total reward was positive, and otherwise -1
    Q(s, b) = 0 for every other action b

Choice is epsilon-greedy on Q.
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ConstantParameters
from distmaze.agents.parts.steps import Episode
from distmaze.agents.tabular import ABOUT_VALUES


class WinStayLoseShift(ControlRule):
    """After a trial that paid, it repeats each of its choices. After one that did not, it avoids them."""

    name = "win_stay_lose_shift"
    by_trial = ControlRule.by_trial.with_default(1)

    unused = ABOUT_VALUES
    fitted = ("epsilon",)
    defaults = ConstantParameters(softmax=False)

    def start(self) -> None:
        """Make room for a trial."""
        super().start()
        self.trial = Episode(self.time_limit)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the trial ends."""
        self.trial.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Mark the trial's choices as won or lost."""
        mark = 1.0 if self.trial.return_from(0, 1.0, 0.0) > 0 else -1.0
        for step in range(self.trial.length):
            state = self.trial.seen[step]
            for action in range(self.actions):
                self.q.values[state, action] = mark if action == self.trial.action[step] else 0.0
            self.q.rank(state)
        self.trial.clear()

    def reported_value(self, seen: int, action: int) -> float:
        """Its marks are not values."""
        return np.nan
