"""On-policy first-visit Monte Carlo control (Sutton & Barto 2018, section 5.4).

When an episode ends, for the first visit to each pair, with return G:

    Q(s, a) += step_size * (G - Q(s, a))

A return that a time limit cuts short ends with the mean of Q(s', .) under the policy. Where step sizes decay, the
returns of episode n have weight n^recency, so that a seldom taken action's value is that under the present policy.
"""

from distmaze.agents.control import ControlRule
from distmaze.agents.defaults import SAMPLE_MEAN, Decaying, DecayingSchedules, Search
from distmaze.agents.options import counted_step_size
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.count_bonus import BONUS, BONUS_STEPS, CountBonus
from distmaze.agents.parts.steps import Episode, FirstVisits
from distmaze.agents.rule import Given
from distmaze.agents.tabular import ONE_OVER_K
from distmaze.world.task import Task


class OnPolicyMonteCarlo(ControlRule):
    """Learns the values of its epsilon-greedy policy from whole returns."""

    name = "mc_on_policy"
    recency = Parameter(0, 0, 16, optional=True)
    bonus = BONUS
    bonus_steps = BONUS_STEPS

    baseline = True
    defaults = DecayingSchedules(
        easy_step=Decaying(0.1, 0.01),
        search=Search(Decaying(0.05, 0.001), 1.0, 0.05),
        search_with_bonus=Search(SAMPLE_MEAN, 0.2, 0.02),
    )

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)
        self.first_visits = FirstVisits(self.q.values.size)
        self.count_bonus = CountBonus(self.q.values.shape, centred=True)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the episode ends."""
        reward += self.count_bonus.for_step(seen, action, self.bonus, self.bonus_steps)
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """Move each first visit towards its return."""
        episode = self.episode
        episode.find_returns(self.discount, 0.0 if episode.ended else self.expected_value(episode.following))
        weight = (1.0 + self.episodes) ** self.recency if self.recency else 1.0
        for step in range(episode.length):
            seen, action = episode.seen[step], episode.action[step]
            if self.first_visits.visit(self.q.cell(seen, action)):
                error = episode.returns[step] - self.q[seen, action]
                step_size = counted_step_size(self.visits[seen], action, self.step_size, self.step_decay, weight)
                self.q[seen, action] += step_size * self.asymmetric(error)
        self.first_visits.next_episode()
        episode.clear()

    @classmethod
    def defaults_in(cls, task: Task, given: Given) -> dict[str, float]:
        """With the bonus, its mean is over about the last ninth of the run."""
        values = super().defaults_in(task, given)
        if "bonus" in values and "step_size" not in given and "step_decay" not in given:
            values["recency"] = 8.0
        return values

    @classmethod
    def switched_off(cls, chosen: Given) -> dict[str, str]:
        """Weights count only in a mean."""
        causes = super().switched_off(chosen)
        if chosen["step_size"] != ONE_OVER_K and not chosen["step_decay"]:
            causes["recency"] = f'with a constant step size; set step_size = "{ONE_OVER_K}"'
        return causes
