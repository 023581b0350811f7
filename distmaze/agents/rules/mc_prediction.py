"""Monte Carlo prediction (Sutton & Barto 2018, sections 5.1, 5.5 and 5.6): V(s) is a mean of the returns G from s.

A return that a time limit cuts short ends with V(s'). Off-policy, a return has the importance ratio

    W = the product, over its step and all later ones, of P_policy(a | s) / P_behaviour(a | s)
"""

import numpy as np

from distmaze.agents.defaults import SAMPLE_MEAN
from distmaze.agents.options import importance_step_size
from distmaze.agents.parts.steps import Episode, FirstVisits
from distmaze.agents.prediction import PredictionRule
from distmaze.jit import portable


class EveryVisit(PredictionRule):
    """V(s) += step_size * (G - V(s)), for every visit."""

    name = "mc_every_visit"
    default_step = SAMPLE_MEAN

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the episode ends."""
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Move each visit towards its return."""
        episode = self.episode
        episode.find_returns(self.discount, self.value_after(episode))
        for step in range(episode.length):
            seen = episode.seen[step]
            self.new_v[seen] += self.next_step_size(seen) * (episode.returns[step] - self.v[seen])
        episode.clear()


class FirstVisit(PredictionRule):
    """V(s) += step_size * (G - V(s)), for the first visit in each episode."""

    name = "mc_first_visit"
    default_step = SAMPLE_MEAN
    unused = ("offline",)  # an episode moves each value once, at its end

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)
        self.first_visits = FirstVisits(self.observations)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the episode ends."""
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Move each first visit towards its return."""
        episode = self.episode
        episode.find_returns(self.discount, self.value_after(episode))
        for step in range(episode.length):
            seen = episode.seen[step]
            if self.first_visits.visit(seen):
                self.new_v[seen] += self.next_step_size(seen) * (episode.returns[step] - self.v[seen])
        self.first_visits.next_episode()
        episode.clear()


class OrdinaryImportance(PredictionRule):
    """V(s) += step_size * (W G - V(s)), for the first visit in each episode."""

    name = "mc_ordinary"
    default_step = SAMPLE_MEAN
    off_policy = True
    unused = ("offline",)

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)
        self.first_visits = FirstVisits(self.observations)
        self.importance = np.zeros(self.time_limit)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the episode ends."""
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Move each first visit towards its return times its importance ratio."""
        episode = self.episode
        episode.find_returns(self.discount, self.value_after(episode))
        _find_importance(episode, self.policy, self.behaviour, self.importance)
        for step in range(episode.length):
            seen = episode.seen[step]
            if self.first_visits.visit(seen):
                target = self.importance[step] * episode.returns[step]
                self.new_v[seen] += self.next_step_size(seen) * (target - self.v[seen])
        self.first_visits.next_episode()
        episode.clear()


class WeightedImportance(PredictionRule):
    """C(s) += W, and V(s) += W / C(s) * (G - V(s)), for the first visit in each episode."""

    name = "mc_weighted"
    default_step = SAMPLE_MEAN
    keeps_step_decay = True
    off_policy = True
    unused = ("offline",)

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)
        self.first_visits = FirstVisits(self.observations)
        self.importance = np.zeros(self.time_limit)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the episode ends."""
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Move each first visit towards its return, by its share of the importance so far."""
        episode = self.episode
        episode.find_returns(self.discount, self.value_after(episode))
        _find_importance(episode, self.policy, self.behaviour, self.importance)
        for step in range(episode.length):
            seen = episode.seen[step]
            weight = self.importance[step]
            if self.first_visits.visit(seen) and weight > 0:
                step_size = importance_step_size(self.visits, seen, self.step_size, self.step_decay, weight)
                self.new_v[seen] += step_size * (episode.returns[step] - self.v[seen])
        self.first_visits.next_episode()
        episode.clear()


@portable
def _find_importance(episode: Episode, policy: np.ndarray, behaviour: np.ndarray, importance: np.ndarray) -> None:
    """Fill `importance` with W for each step."""
    ratio = 1.0
    for step in range(episode.length - 1, -1, -1):
        seen, action = episode.seen[step], episode.action[step]
        ratio *= policy[seen, action] / behaviour[seen, action]
        importance[step] = ratio
