"""TD(lambda) prediction (Sutton & Barto 2018, chapter 12): its forward view, and three kinds of trace.

With traces, each step lays a trace e(s), and then for all states:

    V += error * e, where error = r + discount * V(s') - V(s)
    e *= discount * trace_decay
"""

from distmaze.agents.parts.steps import Episode
from distmaze.agents.parts.traces import TRACE_DECAY, Traces
from distmaze.agents.prediction import PredictionRule
from distmaze.world.returns import lambda_return


class ForwardView(PredictionRule):
    """When an episode ends, V(s) += step_size * (G - V(s)) for each step in order, where G is its lambda-return."""

    name = "td_lambda_forward"
    trace_decay = TRACE_DECAY

    def start(self) -> None:
        """Make room for an episode."""
        super().start()
        self.episode = Episode(self.time_limit)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Keep the step until the episode ends."""
        self.episode.append(seen, action, reward, following, ended)

    def end_episode(self) -> None:
        """G(t) = r(t) + discount * ((1 - trace_decay) V(s(t+1)) + trace_decay G(t+1))"""
        episode = self.episode
        next_value = self.value_after(episode)
        target = next_value
        for step in range(episode.length - 1, -1, -1):
            target = lambda_return(episode.reward[step], self.discount, self.trace_decay, next_value, target)
            episode.returns[step] = target
            next_value = self.v[episode.seen[step]]

        for step in range(episode.length):
            seen = episode.seen[step]
            self.new_v[seen] += self.next_step_size(seen) * (episode.returns[step] - self.v[seen])
        episode.clear()


class AccumulatingTraces(PredictionRule):
    """e(s) += step_size"""

    name = "td_lambda_accumulating"
    trace_decay = TRACE_DECAY

    def start(self) -> None:
        """Begin with no traces."""
        super().start()
        self.traces = Traces(self.observations)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Add to this observation's trace, and apply the error."""
        future = 0.0 if ended else self.v[following]
        error = reward + self.discount * future - self.v[seen]
        step_size = self.next_step_size(seen)
        self.traces[seen] += step_size
        self.traces.apply_and_decay(self.new_v, error, self.discount * self.trace_decay, step_size)

    def end_episode(self) -> None:
        """Clear the traces."""
        self.traces.clear()


class ReplacingTraces(PredictionRule):
    """e(s) = step_size"""

    name = "td_lambda_replacing"
    trace_decay = TRACE_DECAY

    def start(self) -> None:
        """Begin with no traces."""
        super().start()
        self.traces = Traces(self.observations)

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Replace this observation's trace, and apply the error."""
        future = 0.0 if ended else self.v[following]
        error = reward + self.discount * future - self.v[seen]
        step_size = self.next_step_size(seen)
        self.traces[seen] = step_size
        self.traces.apply_and_decay(self.new_v, error, self.discount * self.trace_decay, step_size)

    def end_episode(self) -> None:
        """Clear the traces."""
        self.traces.clear()


class TrueOnline(PredictionRule):
    """True online TD(lambda) (van Seijen & Sutton 2014). V_old is V(s) as the last step's target saw it.

    e(s) += step_size * (1 - e(s))
    V(s) += step_size * (V_old - V(s))
    error = r + discount * V(s') - V_old
    """

    name = "td_lambda_true_online"
    trace_decay = TRACE_DECAY

    def start(self) -> None:
        """Begin with no traces."""
        super().start()
        self.traces = Traces(self.observations)
        self.last_future = 0.0

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Lay a Dutch trace, correct V(s), and apply the error."""
        old_value = self.last_future if self.traces.count else self.v[seen]
        future = 0.0 if ended else self.v[following]
        step_size = self.next_step_size(seen)
        self.traces[seen] += step_size * (1 - self.traces[seen])
        self.new_v[seen] += step_size * (old_value - self.v[seen])
        error = reward + self.discount * future - old_value
        self.traces.apply_and_decay(self.new_v, error, self.discount * self.trace_decay, step_size)
        self.last_future = future

    def end_episode(self) -> None:
        """Clear the traces."""
        self.traces.clear()
