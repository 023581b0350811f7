"""The base class of the rules that learn action values and act on them.

It holds the table `self.q`, chooses from it, and applies the options that all such rules share. A subclass writes
its update in `learn`; rules/q_learning.py is the shortest example.

With no options, choice is epsilon-greedy. With options,

    P(a) = (1 - epsilon) softmax(beta Q(s, .) + perseveration K(s, .) + bias)(a) + epsilon / actions

where K is a choice kernel. With no `beta`, the softmax is replaced by the greedy choice on the same sum.
"""

from typing import ClassVar

import numpy as np

from distmaze.agents.defaults import ConstantParameters, Defaults
from distmaze.agents.options import asymmetric_error, choose_by_preference, counted_step_size, move_towards_choice
from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.action_values import ActionValues
from distmaze.agents.parts.deferred_forgetting import DeferredForgetting
from distmaze.agents.parts.history import ChoiceHistory, count_histories
from distmaze.agents.parts.offers import Offers
from distmaze.agents.parts.steps import Episode, HeldStep
from distmaze.agents.rule import Given, Rule, draw_from, highest_worth, set_declared_parameters
from distmaze.agents.tabular import (
    DISCOUNT,
    INITIAL_VALUE,
    STEP_DECAY,
    STEP_SIZE,
    is_unbounded,
    step_decay_switched_off,
)
from distmaze.errors import DistmazeError
from distmaze.jit import non_negative
from distmaze.world.sampling import random_bits
from distmaze.world.task import Task

BIAS = Parameter(0, optional=True, fit_range=(-10, 10))  # there is one for each action, such as `bias_left`
_BYTES_PER_PAIR = 64  # over all the tables that a rule may keep


class ControlRule(Rule):
    """A rule with a table of action values, `self.q[seen, action]`.

    In its methods, `seen` and `following` are rows of that table. They are observations, or with the `history`
    option the last few choices. With `by_trial`, each trial counts as an episode: its last step has `ended` set,
    and `end_episode` follows it.
    """

    discount = DISCOUNT
    step_size = STEP_SIZE
    step_decay = STEP_DECAY
    initial_value = INITIAL_VALUE
    epsilon = Parameter(0.1, 0, 1, fit_range=(1e-4, 1))  # 0 would make a likelihood of 0
    epsilon_decay = Parameter(0, 0)  # after e episodes, epsilon is divided by (1 + epsilon_decay * e)

    # The options.
    beta = Parameter(np.inf, 0, np.inf, optional=True, fit_range=(0, 50), fit_start=3, per_reward=True)
    perseveration = Parameter(0, -50, 50, optional=True, fit_range=(-10, 10))
    kernel_rate = Parameter(1, 0, 1, optional=True, fit_start=0.3)
    forgetting = Parameter(0, 0, 1, optional=True)
    forgetting_unchosen = Parameter(0, 0, 1, optional=True)
    step_size_bad = Parameter(-1, 0, 1, optional=True, fit_start=0.3)
    history = Parameter(-1, 0, 20, optional=True, whole=True, constant=True)
    by_trial = Parameter(0, 0, 1, optional=True, whole=True, constant=True)

    fitted: ClassVar[tuple[str, ...]] = ("step_size", "beta")
    defaults: ClassVar[Defaults] = ConstantParameters()
    compiled_in = (*Rule.compiled_in, "has_options")
    reads_only_entered_states: ClassVar[bool] = False  # `learn` reads no values but those of `seen` and `following`

    def __init_subclass__(cls) -> None:
        """Refuse another `chances`, which the faster ways of choosing would pass by."""
        super().__init_subclass__()
        if "chances" in vars(cls):
            raise DistmazeError(
                f"{cls.__name__}: a ControlRule cannot redefine `chances`; redefine `worth` or `extra_preference`, "
                "or subclass Rule"
            )

    def start(self) -> None:
        """Make the table `self.q`, and what the options keep. A subclass calls this first in its own `start`."""
        offers = self.task_offers
        if self.history >= 0:
            states = count_histories(int(self.history), self.actions)
            self.require(_BYTES_PER_PAIR * states * self.actions)
            offers = Offers(np.tile(self.offered[0], (states, 1)))
        self.q = ActionValues(offers, self.initial_value)
        self.visits = np.zeros(self.q.values.shape)  # updates so far, or their summed weights
        self.episodes = 0
        self.exploring = 0.0  # epsilon as it is now

        self.has_options = False  # without any, choice takes a faster path
        self.observation = 0  # where the agent is
        self.has_kernel = False
        self.kernel = np.zeros(self.offered.shape)
        self.bias = np.zeros(self.actions)
        self.choices = ChoiceHistory(len(self.visits), self.actions)
        self.defers_forgetting = False
        self.deferred = DeferredForgetting(len(self.visits))

    # What a subclass may call from `learn`.

    def next_step_size(self, seen: int, action: int) -> float:
        """Count an update of Q(seen, action), and return the size of its step."""
        return counted_step_size(self.visits[seen], action, self.step_size, self.step_decay, 1.0)

    def asymmetric(self, error: float) -> float:
        """A prediction error, scaled so that a negative one is learned at `step_size_bad` if that is set."""
        return asymmetric_error(error, self.step_size, self.step_size_bad)

    def draw_action(self, seen: int, bits: np.uint64) -> int:
        """Draw an action from the policy, given 64 random bits."""
        if self.has_options:
            return draw_from(self.chances(seen), bits)
        self.refresh(seen)
        return self.q.epsilon_greedy(seen, self.exploring, bits)

    def chance_of_choice(self, seen: int, action: int) -> float:
        """The probability that an action had in the choice that has just been made."""
        if self.has_options:
            return self.chance_buffer[action]
        return self.q.epsilon_greedy_chance(seen, action, self.exploring)

    def expected_value(self, seen: int) -> float:
        """The mean of Q(seen, .) under the policy."""
        if not self.has_options:
            best = self.q.max(seen)
            return best + self.exploring * (self.q.mean(seen) - best)
        chances = self.chances(seen)
        total = 0.0
        for action in range(self.actions):
            total += chances[action] * self.q[seen, action]
        return total

    def value_after(self, last: HeldStep | Episode) -> float:
        """What SARSA bootstraps from after an episode's last step, where no next action is taken.

        That is 0 after a true ending, and at a time limit the value of an action drawn from the policy. No log could
        hold that draw, so in experiments and fits it is the policy's mean.
        """
        if last.ended:
            return 0.0
        if self.draws_at_limit:
            action = self.draw_action(last.following, random_bits(self.acting_stream))
            return self.q[last.following, action]
        self.refresh(last.following)
        return self.expected_value(last.following)

    # What a subclass may redefine, beside `start`, `learn`, `end_trial` and `end_episode`.

    def worth(self, seen: int, action: int) -> float:
        """The value that choice is based on."""
        return self.q[seen, action]

    def extra_preference(self, action: int) -> float:
        """A term that is added to an action's preference, and that `beta` does not multiply."""
        return 0.0

    def refresh(self, seen: int) -> None:
        """Called before a choice. A rule that writes to `self.q.values` directly calls `self.q.rank(seen)` here."""

    def forget(self, keep: float) -> None:
        """Apply `forgetting`: multiply all values by `keep`."""
        self.q.fade(keep)

    def forget_unchosen(self, seen: int, action: int, keep: float) -> None:
        """Apply `forgetting_unchosen`: multiply the values of the actions that were not taken by `keep`."""
        self.q.fade_unchosen(seen, action, keep)

    def reported_value(self, seen: int, action: int) -> float:
        """The tables' `value` of a step."""
        return self.worth(seen, action)

    def reported_future(self, following: int) -> float:
        """The value of what follows a step, for the tables' `td_error`."""
        self.refresh(following)
        return highest_worth(self, self.q.offers, following)

    def table_of_estimates(self) -> np.ndarray | None:
        """`worth` as a table, with -inf for the actions that are not offered."""
        return self.q.offers.masked(self.q.values)

    # Choosing.

    def chances(self, seen: int) -> np.ndarray:
        """The policy: see the equation at the top of this file."""
        self.refresh(seen)
        offers = self.q.offers
        row = self.chance_buffer
        for action in range(self.actions):
            row[action] = 0.0

        if offers.count[seen] == 1:
            row[offers.listed[seen, 0]] = 1.0
        elif self.has_options:
            is_greedy = self.beta == np.inf
            scale = 1.0 if is_greedy else self.beta
            for place in range(offers.count[seen]):
                action = offers.listed[seen, place]
                habit = self.perseveration * self.kernel[non_negative(self.observation), action] + self.bias[action]
                row[action] = scale * self.worth(seen, action) + habit + self.extra_preference(action)
            choose_by_preference(row, offers, seen, is_greedy, self.exploring)
        else:
            for place in range(offers.count[seen]):
                action = offers.listed[seen, place]
                row[action] = self.q.epsilon_greedy_chance(seen, action, self.exploring)
        return row

    def decayed_epsilon(self) -> float:
        """Epsilon after the episodes so far."""
        return self.epsilon / (1 + self.epsilon_decay * self.episodes)

    def reset_exploring(self) -> None:
        """Set the epsilon with which an episode begins. An exploring start has a uniform first action."""
        self.exploring = 1.0 if self.starts_anywhere else self.decayed_epsilon()

    # From the loops' observations to the rule's states, and the order of things in a step.
    # Below, `following` is an observation too.

    def state_at(self, observation: int) -> int:
        """The row of `self.q` that stands for the present moment."""
        return non_negative(self.choices.state) if self.history >= 0 else observation

    def enter(self, observation: int) -> int:
        """Bring the state that stands for an observation up to date, and return it."""
        if not self.has_options:
            return observation
        self.observation = observation
        state = self.state_at(observation)
        if self.defers_forgetting:
            self.deferred.catch_up(self.q, state)
        if self.history >= 0 and self.choices.offers_from[state] != observation:
            self.choices.offers_from[state] = observation
            self.q.offers.change(state, self.task_offers.offered[observation])
            self.q.rank(state)
        return state

    def note_choice(self, observation: int, action: int) -> None:
        """Add a choice to the history. A forced action is not a choice."""
        if self.history >= 0 and self.task_offers.count[observation] > 1:
            self.choices.append(action)

    def acting_chances(self, observation: int) -> np.ndarray:
        """The policy on an observation."""
        return self.chances(self.enter(observation))

    def action_from_bits(self, observation: int, bits: np.uint64) -> int:
        """Draw an action on an observation."""
        return self.draw_action(self.enter(observation), bits)

    def chance_of_drawn(self, observation: int, action: int) -> float:
        """An epsilon-greedy draw works out no probabilities, so that is done here."""
        if not self.has_options:
            self.chances(observation)
        return self.chance_buffer[action]

    def take_in_step(
        self, observation: int, action: int, reward: float, following: int, ended: bool, ends_trial: bool
    ) -> None:
        """Learn from a step, then forget, then update the choice kernel."""
        state = observation
        next_state = following
        closes_trial = False
        if self.has_options:
            state = self.state_at(observation)
            self.note_choice(observation, action)
            next_state = self.enter(following)
            closes_trial = ends_trial and self.by_trial > 0
            if self.forgetting == 1:  # that leaves all actions tied
                self.q.rank(next_state)

        if self.learns:
            self.learn(state, action, reward, next_state, ended or closes_trial)
            if ends_trial:
                self.end_trial()
            if closes_trial:
                self.end_episode()

        if self.has_options:
            if self.learns:
                self.apply_forgetting(state, action)
            # At a rate of 1 the kernel only marks the last choice, which goes on in a probe too.
            if self.has_kernel and (self.learns or self.kernel_rate == 1):
                move_towards_choice(self.kernel[observation], action, self.kernel_rate)

    def apply_forgetting(self, state: int, action: int) -> None:
        """Apply both kinds of forgetting after a step."""
        if self.forgetting_unchosen > 0:
            self.forget_unchosen(state, action, 1 - self.forgetting_unchosen)
        if self.defers_forgetting:
            self.deferred.forget(self.q, 1 - self.forgetting)
        elif self.forgetting > 0:
            self.forget(1 - self.forgetting)

    def take_in_episode_end(self) -> None:
        """Finish learning from the episode, decay epsilon, and clear the history of choices."""
        if self.learns:
            self.end_episode()
            self.episodes += 1
            self.reset_exploring()
        self.choices.state = 0

    def values_around_step(self, observation: int, action: int, following: int) -> tuple[float, float]:
        """Look one step ahead, and then return to the moment of the choice."""
        value = self.reported_value(self.enter(observation), action)
        history = self.choices.state
        self.note_choice(observation, action)
        future = self.reported_future(self.enter(following))
        self.choices.state = history
        if self.has_options:
            self.acting_chances(observation)  # `chance_of_choice` reads them
        return value, future

    def apply_parameters(self, row: np.ndarray) -> None:
        """The row ends with a bias for each action."""
        set_declared_parameters(self, row)
        first_bias = len(row) - self.actions
        for action in range(self.actions):
            if not np.isnan(row[first_bias + action]):
                self.bias[action] = row[first_bias + action]
        if not self.starts_anywhere:
            self.reset_exploring()

    def apply_offers(self, observation: int, offered: np.ndarray) -> None:
        """Take new offers, and find the best action among them."""
        self.task_offers.change(observation, offered)
        if self.history >= 0:
            self.choices.forget_offers()
        else:
            self.q.rank(observation)

    # The rest runs as plain Python.

    def enter_task(self) -> None:
        """A subclass that changes `self.q` on entering a task calls this afterwards."""
        self.bias[:] = [self.given_parameters[name] for name in bias_names(self.action_names)]
        self.choices.forget_offers()
        self.q.rank_all()
        self.reset_exploring()

    def expect_parameters(self, rows: np.ndarray) -> None:
        """Find out which options are on in any of the rows."""
        family = type(self)
        values = dict(zip(family.parameters_in(self.action_names), rows.T, strict=True))
        off = _OPTIONS_OFF | dict.fromkeys(bias_names(self.action_names), BIAS.default)
        is_set = any((values[name] != value).any() for name, value in off.items())
        of_choice = ("worth", "extra_preference")
        has_own_preferences = any(getattr(family, name) is not getattr(ControlRule, name) for name in of_choice)
        self.has_options = bool(is_set or has_own_preferences)
        self.has_kernel = bool(values["perseveration"].any())

    def defer_forgetting(self, rows: np.ndarray) -> None:
        """If it gives the same choices for all these rows of parameters, forget only in the states that are entered.

        It needs a softmax, since a greedy choice turns on whether a tiny value has been rounded to 0 yet.
        """
        values = dict(zip(self.parameters_in(self.action_names), rows.T, strict=True))
        is_softmax = np.isfinite(values["beta"]).all()
        self.defers_forgetting = bool(self.reads_only_entered_states and is_softmax and values["forgetting"].any())

    def has_diverged(self) -> bool:
        """Whether any action value has grown without bound."""
        return is_unbounded(self.q.values)

    @classmethod
    def parameters_in(cls, action_names: tuple[str, ...]) -> dict[str, Parameter]:
        """The declared parameters, and then a bias for each action."""
        return cls.parameters() | dict.fromkeys(bias_names(action_names), BIAS)

    @classmethod
    def uses(cls, key: str) -> bool:
        """Whether the setting `tabular.<key>` can change what the rule does."""
        return key.startswith("bias_") or super().uses(key)

    @classmethod
    def defaults_in(cls, task: Task, given: Given) -> dict[str, float]:
        """Values that suit this task, as `defaults` describes them."""
        return cls.defaults.in_task(task, given)

    @classmethod
    def switched_off(cls, chosen: Given) -> dict[str, str]:
        """The parameters that change nothing beside these values of the others, each with the cause and a remedy."""
        causes = step_decay_switched_off(chosen)
        if "perseveration" not in chosen:
            causes["kernel_rate"] = "with no perseveration; set tabular.perseveration too"
        if "beta" in chosen and not chosen["epsilon"]:
            causes["epsilon_decay"] = "in a softmax choice with an epsilon of 0; set tabular.epsilon too"
        if "bonus" not in chosen:
            causes["bonus_steps"] = "with no bonus; set tabular.bonus too"
        return causes


_OPTIONS_OFF = {name: one.default for name, one in ControlRule.parameters().items() if one.optional}


def bias_names(action_names: tuple[str, ...]) -> list[str]:
    """The name of each action's bias."""
    return [f"bias_{name.lower()}" for name in action_names]
