"""Monte Carlo control with exploring starts (Sutton & Barto 2018, section 5.3).

Each episode begins with a uniform state and action. When it ends, for the first visit to each pair, with return G:

    Q(s, a) += step_size * (G - Q(s, a))

A return that a time limit cuts short ends with max Q(s', .).
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import Decaying, DecayingSchedules, Search
from distmaze.agents.parts.count_bonus import BONUS, BONUS_STEPS, CountBonus
from distmaze.agents.parts.steps import Episode, FirstVisits


class ExploringStarts(ControlRule):
    """Explores by where it starts, and otherwise acts greedily."""

    name = "mc_exploring_starts"
    bonus = BONUS
    bonus_steps = BONUS_STEPS
    epsilon = ControlRule.epsilon.held_constant()
    epsilon_decay = ControlRule.epsilon_decay.held_constant()

    baseline = True
    starts_anywhere = True
    defaults = DecayingSchedules(
        easy_step=Decaying(0.2, 0.01),
        easy_epsilon=Decaying(0.0),
        search=Search(Decaying(0.05, 0.0005), 0.0, 0.0),
    )

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)
        self.first_visits = FirstVisits(self.q.values.size)
        self.count_bonus = CountBonus(self.q.values.shape, centred=True)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the episode ends."""
        if self.episode.length == 0:
            self.exploring = self.decayed_epsilon()  # only the first action is uniform
        reward += self.count_bonus.for_step(seen, action, self.bonus, self.bonus_steps)
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Move each first visit towards its return."""
        episode = self.episode
        episode.find_returns(self.discount, 0.0 if episode.ended else self.q.max(episode.following))
        for step in range(episode.length):
            seen, action = episode.seen[step], episode.action[step]
            if self.first_visits.visit(self.q.cell(seen, action)):
                error = episode.returns[step] - self.q[seen, action]
                self.q[seen, action] += self.next_step_size(seen, action) * self.asymmetric(error)
        self.first_visits.next_episode()
        episode.clear()
