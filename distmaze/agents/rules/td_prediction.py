"""Temporal-difference prediction, over one step and over n (Sutton & Barto 2018, sections 6.1 and 7.1)."""

from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.steps import Episode
from distmaze.agents.prediction import PredictionRule


class TD0(PredictionRule):
    """V(s) += step_size * (r + discount * V(s') - V(s))"""

    name = "td0"

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Move V(s) towards the reward and the value that follows."""
        future = 0.0 if ended else self.v[following]
        error = reward + self.discount * future - self.v[seen]
        self.new_v[seen] += self.next_step_size(seen) * error


class NStepTD(PredictionRule):
    """V(s) += step_size * (G - V(s)), where G is the next n discounted rewards and then discount^n V(s after them)."""

    name = "n_step_td"
    n = Parameter(4, 1, 1e6, whole=True, constant=True)

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)
        self.future = 0.0  # the value of what follows the episode so far

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """This step completes the target of the step n - 1 before it."""
        self.episode.append(seen, action, reward, following, ended)
        self.future = self.value_after(self.episode)
        if self.episode.length >= self.n:
            self.update(self.episode.length - int(self.n))

    def end_episode(self) -> None:
        """Learn from the last n - 1 steps, whose targets are shorter."""
        for step in range(max(0, self.episode.length - int(self.n) + 1), self.episode.length):
            self.update(step)
        self.episode.clear()

    def update(self, step: int) -> None:
        """Learn from one step."""
        seen = self.episode.seen[step]
        error = self.episode.return_from(step, self.discount, self.future) - self.v[seen]
        self.new_v[seen] += self.next_step_size(seen) * error
