"""A learned model of the task: for each state and action, the mean reward R and the probabilities T of what follows.

Each pair of a state and an action has a chain of *links* to the states that have followed it, so the model takes
no more memory than the task has transitions. Whatever probability the links leave over is that of an ending.
"""

import numpy as np
from scipy import sparse

from distmaze.agents.control import ControlRule
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.part import Part
from distmaze.agents.rule import Given
from distmaze.world.sampling import below, unit_interval

# The parameters of every rule that has a model.
MODEL_RATE = Parameter(0.1, 0, 1)  # the k-th visit moves the model by this, or by 1/k if that is more
KNOWN_MODEL = Parameter(0, 0, 1, whole=True, constant=True)  # 1: it is given the task's transitions

NO_LINK = 0  # ends a chain
_LOGGED_UPDATES = 2**16  # a power of two


def overridden_by_known_model(chosen: Given, *keys: str) -> dict[str, str]:
    """For `Rule.switched_off`: parameters that change nothing when the model is known."""
    return dict.fromkeys(keys, "with known_model = 1; leave one out") if chosen["known_model"] else {}


class WorldModel(Part):
    """R(s, a) and T(s' | s, a), as a rule has learned them; and a log of the pairs that it has planned from."""

    def __init__(self, rule: ControlRule) -> None:
        states, actions = rule.q.values.shape
        pairs = states * actions
        self.is_known = False
        self.steps = 0  # real ones, so far
        self.rewards = np.zeros((states, actions))
        self.tries = np.zeros((states, actions))

        # The pairs that the model has something to say about, in the order in which it came to know them.
        self.is_listed = np.zeros((states, actions), bool)
        self.listed = np.zeros((pairs, 2), np.uint32)
        self.listed_count = 0

        # An action either lengthens a history of choices or leaves it as it is.
        transitions = 2 * pairs if rule.history >= 0 else rule.task_view.transitions + pairs
        links = transitions + 1
        self.link_count = 1
        self.link_state = np.zeros(links, np.uint32)
        self.link_action = np.zeros(links, np.uint32)
        self.link_target = np.zeros(links, np.uint32)
        self.link_chance = np.zeros(links)
        self.first_link = np.zeros((states, actions), np.uint32)  # the chain of links that leave a pair
        self.next_link = np.zeros(links, np.uint32)
        self.first_link_into = np.zeros(states, np.uint32)  # the chain of links that lead to a state
        self.next_link_into = np.zeros(links, np.uint32)

        self.planning_updates = 0
        self.planning_log = np.zeros((_LOGGED_UPDATES if rule.logs_planning else 1, 3), np.uint32)

    def learn_transition(self, state: int, action: int, following: int, ended: bool, model_rate: float) -> float:
        """T(. | s, a) += rate (1[s'] - T(. | s, a)), where rate = max(1 / tries, model_rate). Returns the rate."""
        self.list_pair(state, action)
        self.steps += 1
        self.tries[state, action] += 1
        rate = max(1 / self.tries[state, action], model_rate)
        if not self.is_known:
            link = self.first_link[state, action]
            while link != NO_LINK:
                self.link_chance[link] *= 1 - rate
                link = self.next_link[link]
            if not ended:
                self.link_chance[self.link_to(state, action, following)] += rate
        return rate

    def learn(self, state: int, action: int, reward: float, following: int, ended: bool, model_rate: float) -> None:
        """Learn the transition, and move R(s, a) towards the reward at the same rate."""
        rate = self.learn_transition(state, action, following, ended, model_rate)
        self.rewards[state, action] += rate * (reward - self.rewards[state, action])

    def look_ahead(self, state: int, action: int, state_values: np.ndarray, discount: float) -> float:
        """R(s, a) + discount * sum over s' of T(s' | s, a) V(s')."""
        expected = 0.0
        link = self.first_link[state, action]
        while link != NO_LINK:
            expected += self.link_chance[link] * state_values[self.link_target[link]]
            link = self.next_link[link]
        return self.rewards[state, action] + discount * expected

    def sample(self, bits: np.uint64) -> tuple[int, int, int, bool]:
        """Imagine a step: a uniformly drawn known state and action, the state that follows, and whether it ends."""
        pair = below(self.listed_count, bits)
        state = self.listed[pair, 0]
        action = self.listed[pair, 1]
        level = np.float64(unit_interval(bits))
        link = self.first_link[state, action]
        while link != NO_LINK and level >= self.link_chance[link]:
            level -= self.link_chance[link]
            link = self.next_link[link]
        self.log_planning(state, action)
        return state, action, self.link_target[link], link == NO_LINK

    def list_pair(self, state: int, action: int) -> None:
        """Add a pair to those that `sample` draws from."""
        if not self.is_listed[state, action]:
            self.is_listed[state, action] = True
            self.listed[self.listed_count, 0] = state
            self.listed[self.listed_count, 1] = action
            self.listed_count += 1

    def find_link(self, state: int, action: int, following: int) -> int:
        """The link of a transition, or NO_LINK."""
        link = self.first_link[state, action]
        while link != NO_LINK and self.link_target[link] != following:
            link = self.next_link[link]
        return link

    def link_to(self, state: int, action: int, following: int) -> int:
        """The link of a transition. If there is none, one is added with probability 0."""
        link = self.find_link(state, action, following)
        if link != NO_LINK:
            return link
        link = self.link_count
        if link >= len(self.link_target):
            raise ValueError("the steps hold transitions that the task does not have")
        self.link_count += 1
        self.link_state[link] = state
        self.link_action[link] = action
        self.link_target[link] = following
        self.next_link[link] = self.first_link[state, action]
        self.first_link[state, action] = link
        self.next_link_into[link] = self.first_link_into[following]
        self.first_link_into[following] = link
        return link

    def log_planning(self, state: int, action: int) -> None:
        """Count a planning update, and log it in place of the oldest."""
        slot = np.uint64(self.planning_updates & (len(self.planning_log) - 1))
        self.planning_log[slot, 0] = self.steps - 1
        self.planning_log[slot, 1] = state
        self.planning_log[slot, 2] = action
        self.planning_updates += 1

    # The rest runs as plain Python.

    def enter_task(self, rule: ControlRule, known_model: float) -> None:
        """With `known_model`, take the task's own transitions, and its mean rewards for the pairs not met yet.

        The true states behind one observation count equally.
        """
        self.is_known = bool(known_model)
        if not self.is_known:
            return
        if rule.history >= 0:
            raise ValueError("`known_model` is over observations, so it cannot go with `history`")
        task = rule.task_view.model
        outcomes = slice(task.first[-2])  # the rest are the draw of the first state
        observation = task.observation.astype(int)
        true_state, action = np.divmod(task.rows[outcomes], rule.actions)
        seen = observation[true_state]
        pair = seen * rule.actions + action
        chance = task.chance[outcomes] / np.bincount(observation)[seen]

        stops = task.ends_trial if rule.by_trial else task.ends
        following = observation[task.state[outcomes]]
        shape = (self.rewards.size, len(self.rewards))
        transitions = sparse.csr_array((chance * ~stops[outcomes], (pair, following)), shape).tocoo()
        self.link_chance[:] = 0
        for one_pair, target, one_chance in zip(transitions.row, transitions.col, transitions.data, strict=True):
            link = self.link_to(*divmod(int(one_pair), rule.actions), int(target))
            self.link_chance[link] = one_chance

        mean_rewards = np.bincount(pair, chance * task.reward[outcomes], self.rewards.size)
        is_new = (rule.offered & ~self.is_listed).ravel()
        new_pairs = np.unique(pair[is_new[pair]])
        self.rewards.ravel()[new_pairs] = mean_rewards[new_pairs]
        self.tries.ravel()[new_pairs] = 1
        for one_pair in new_pairs.tolist():
            self.list_pair(*divmod(one_pair, rule.actions))

    def transitions(self) -> sparse.csr_array:
        """T as a matrix [states x actions, states]."""
        states, actions = self.rewards.shape
        pair = self.link_state.astype(int) * actions + self.link_action
        return sparse.csr_array((self.link_chance, (pair, self.link_target)), (states * actions, states))

    def action_values(self, state_values: np.ndarray, discount: float) -> np.ndarray:
        """`look_ahead` for all pairs at once: [states, actions]."""
        expected = self.transitions() @ state_values
        return self.rewards + discount * expected.reshape(self.rewards.shape)

    def latest_planning(self) -> np.ndarray:
        """[updates, 3] oldest first: the real step that each planning update followed, its state and its action."""
        in_order = np.roll(self.planning_log, -self.planning_updates, axis=0)
        unused = max(len(in_order) - self.planning_updates, 0)
        return in_order[unused:]

    def planning_maps(self) -> dict[str, np.ndarray]:
        """Each state's share of the latest planning updates, as `Rule.learned_maps` gives it."""
        if not self.planning_updates:
            return {}
        counts = np.bincount(self.latest_planning()[:, 1], minlength=len(self.rewards))
        return {"Replays": counts[None] / counts.sum()}
