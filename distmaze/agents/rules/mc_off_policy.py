"""Off-policy Monte Carlo control with weighted importance sampling (Sutton & Barto 2018, section 5.7).

When an episode ends, for every visit to a pair, with return G:

    W = the product over all later steps of P_greedy(a | s) / P_behaviour(a | s)
    C(s, a) += W
    Q(s, a) += W / C(s, a) * (G - Q(s, a))

That is with a step size of "1/k". Other step sizes give a weighted mean in which old returns fade. A return that a
time limit cuts short ends with max Q(s', .).
"""

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import Decaying, DecayingSchedules, Search
from distmaze.agents.options import importance_step_size
from distmaze.agents.parts.count_bonus import BONUS, BONUS_STEPS, CountBonus
from distmaze.agents.parts.steps import Episode


class OffPolicyMonteCarlo(ControlRule):
    """Learns the values of the greedy policy from the ends of episodes in which it happened to act greedily."""

    name = "mc_off_policy"
    bonus = BONUS
    bonus_steps = BONUS_STEPS

    baseline = True
    defaults = DecayingSchedules(
        search=Search(Decaying(0.05, 0.0002), 0.1, 0.02),
        search_with_bonus=Search(Decaying(0.02, 0.0002), 0.1, 0.005),
        always_searches=True,
        keeps_step_decay=True,
    )

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)
        self.behaviour_chances = np.zeros(self.time_limit)
        self.importance = np.zeros(self.time_limit)
        self.count_bonus = CountBonus(self.q.values.shape, centred=False)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the episode ends, with the probability that its action had."""
        self.behaviour_chances[self.episode.length] = self.chance_of_choice(seen, action)
        reward += self.count_bonus.for_step(seen, action, self.bonus, self.bonus_steps)
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Move each visit towards its return, by its importance."""
        episode = self.episode
        episode.find_returns(self.discount, 0.0 if episode.ended else self.q.max(episode.following))

        weight = 1.0
        for step in range(episode.length - 1, -1, -1):
            self.importance[step] = weight
            weight *= self.q.greedy_chance(episode.seen[step], episode.action[step]) / self.behaviour_chances[step]

        for step in range(episode.length):
            weight = self.importance[step]
            if weight > 0:
                seen, action = episode.seen[step], episode.action[step]
                error = episode.returns[step] - self.q[seen, action]
                step_size = importance_step_size(self.visits[seen], action, self.step_size, self.step_decay, weight)
                self.q[seen, action] += step_size * self.asymmetric(error)
        episode.clear()
