"""n-step SARSA (Sutton & Barto 2018, section 7.2).

G = r(t) + discount r(t+1) + ... + discount^(n-1) r(t+n-1) + discount^n Q(s(t+n), a(t+n))
Q(s(t), a(t)) += step_size * (G - Q(s(t), a(t)))
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import ON_POLICY_SEARCH, DecayingSchedules
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.steps import Episode


class NStepSarsa(ControlRule):
    """SARSA whose target holds n rewards before it bootstraps."""

    name = "n_step_sarsa"
    n = Parameter(4, 1, 1e6, whole=True, constant=True)

    baseline = True
    defaults = DecayingSchedules(search=ON_POLICY_SEARCH)
    bootstraps_on_next_action = True

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """This step's action completes the target of the step n before it."""
        if self.episode.length >= self.n:
            self.update(self.episode.length - int(self.n), self.q[seen, action])
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Learn from the last n steps, whose targets are shorter."""
        if self.episode.length == 0:
            return
        future = self.value_after(self.episode)
        for step in range(max(0, self.episode.length - int(self.n)), self.episode.length):
            self.update(step, future)
        self.episode.clear()

    def update(self, step: int, future: float) -> None:
        """Learn from one step, given the value of what follows the episode so far."""
        seen, action = self.episode.seen[step], self.episode.action[step]
        error = self.episode.return_from(step, self.discount, future) - self.q[seen, action]
        self.q[seen, action] += self.next_step_size(seen, action) * self.asymmetric(error)
