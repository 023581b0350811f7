"""A learning rule: how it chooses, what it learns from a step, and what it does when an episode ends."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.offers import Offers
from distmaze.errors import DistmazeError
from distmaze.jit import portable
from distmaze.numba_internals import AS_A_PIECE, write_parameters
from distmaze.world.model import Model
from distmaze.world.sampling import fraction, random_bits
from distmaze.world.task import Task

Given = Mapping[str, Any]  # `tabular` settings by their names, such as {"epsilon": 0.1}
_MOST_BYTES = 2 * 2**30

# The attributes that a rule is given when it starts. They are not part of what it learns.
GIVEN_TO_A_RULE = (
    "observations", "actions", "action_names", "offered", "time_limit", "given_parameters", "task_view", "task_offers",
    "chance_buffer", "acting_stream", "learning_stream",
)  # fmt: skip
# Every rule has these too, but distmaze never reads them from a user's rule, which may use the names as it likes.
FREE_FOR_USERS = ("baseline", "random", "require")


class TaskView(NamedTuple):
    """A task as a rule sees it, with observations and actions numbered in the order in which the rule met them."""

    model: Model
    offered: np.ndarray  # [observations, actions] for all the observations that it has met, in any task
    action_names: tuple[str, ...]
    transitions: int  # at least as many as there are in all the tasks that it has been in


@register_jitable
def softmax(preferences: np.ndarray) -> np.ndarray:
    """Probabilities in proportion to exp(preferences), computed without overflow."""
    weights = np.exp(preferences - preferences.max())
    return weights / weights.sum()


@portable
def draw_from(chances: np.ndarray, bits: np.uint64) -> int:
    """An action, drawn with these probabilities from 64 random bits."""
    level = fraction(bits)
    chosen = 0
    for action in range(len(chances)):
        if level >= 0 and chances[action] > 0:
            chosen = action
            level -= chances[action]
    return chosen


class Rule:
    """A learning rule. Subclass it, declare each `Parameter`, and write `start`, `chances` and `learn`.

    Keep what the rule learns in numbers and numpy arrays, so that it can be compiled. Observations and actions are
    numbers from 0. docs/agents.md has a complete example.

    Attributes:
        observations: How many observations there are.
        actions: How many actions there are.
        action_names: The name of each action.
        offered: [observations, actions] whether each action can be chosen.
        time_limit: The most steps that an episode can have.
    """

    name: ClassVar[str]  # of a shipped rule: what users give as the method
    fitted: ClassVar[tuple[str, ...]] = ()  # what a fit estimates; if empty, every parameter with a finite range
    unused: ClassVar[tuple[str, ...]] = ()  # parameters that it inherits, but that would change nothing
    baseline: ClassVar[bool] = False  # whether `launch.baselines` runs it without being asked
    predicts: ClassVar[bool] = False  # whether it estimates the values of a given policy
    starts_anywhere: ClassVar[bool] = False  # whether its episodes begin in a uniformly drawn state
    bootstraps_on_next_action: ClassVar[bool] = False  # as SARSA does; for the tables' `td_error`
    real_updates: ClassVar[int] = 1  # of its values on each real step; for the tables' `updates`
    steps_at_once: ClassVar[int] = 2**62  # after this many steps, `after_steps` must be called
    # Flags that are compiled as constants, so that the branches which they rule out cost nothing.
    compiled_in: ClassVar[tuple[str, ...]] = ("starts_anywhere",)

    # All of these are set before `start` is called.
    observations: int
    actions: int
    action_names: tuple[str, ...]
    offered: np.ndarray
    time_limit: int
    given_parameters: Mapping[str, float]  # all of them, as they were when the rule started
    task_view: TaskView
    task_offers: Offers
    chance_buffer: np.ndarray  # [actions] so that no array is made on each step
    acting_stream: np.ndarray  # the random numbers that draw actions
    learning_stream: np.ndarray  # and all others, so that two methods that act alike meet the same episodes
    learns = True  # False in a probe
    draws_at_limit = True  # whether a time limit bootstraps from a drawn action, or else from the policy's mean
    logs_planning = True  # whether a planner keeps a list of its latest updates

    def __init_subclass__(cls) -> None:
        """Refuse a parameter that would hide something that every rule has."""
        for name, value in vars(cls).items():
            is_taken = name in GIVEN_TO_A_RULE or (hasattr(Rule, name) and name not in FREE_FOR_USERS)
            if isinstance(value, Parameter) and is_taken:
                raise DistmazeError(f"{cls.__name__}: every rule has a `{name}`; give your parameter another name")

    # What a rule defines.

    def start(self) -> None:
        """Make what the rule keeps, as it is before any experience."""

    def chances(self, seen: int) -> np.ndarray:
        """The probability of each action on observation `seen`."""
        raise NotImplementedError("the rule needs a method chances(self, seen)")

    def learn(self, seen: int, action: int, reward: float, following: int, ended: bool) -> None:
        """Learn from a step that led from observation `seen` to `following`.

        `ended` marks a true ending. A time limit is not one.
        """

    def end_trial(self) -> None:
        """Optional: called after `learn`, on the step that ends a trial."""

    def end_episode(self) -> None:
        """Optional: called after an episode's last step, whether the episode ended or reached its time limit."""

    def worth(self, seen: int, action: int) -> float:
        """Optional: the value that the rule expects from an action. It is reported in the tables' `value` column."""
        return np.nan

    # What a rule may call.

    def random(self) -> float:
        """A uniform number on [0, 1), which repeats for a given seed."""
        return fraction(random_bits(self.learning_stream))

    def require(self, size: int) -> None:
        """Call this in `start` before making `size` bytes of tables. It refuses more than 2 GiB."""
        if size > _MOST_BYTES:
            raise DistmazeError(
                f"{self.name} would need {size / 2**30:,.1f} GiB here, past the limit of {_MOST_BYTES >> 30} GiB; "
                "use a smaller task, a shorter history or another method"
            )

    # What the loops in running/loops.py call. `ControlRule` and `PredictionRule` have faster versions of some.

    def acting_chances(self, seen: int) -> np.ndarray:
        """The probabilities that are acted on: those of the offered actions, scaled to sum to 1."""
        chances = self.chances(seen)
        if chances is None or len(chances) != self.actions:
            raise ValueError("chances() must return one number for each action")
        acting = self.chance_buffer
        total = 0.0
        total_on_offer = 0.0
        for action in range(self.actions):
            total += chances[action] if chances[action] >= 0 else np.nan
            acting[action] = chances[action] * self.offered[seen, action]
            total_on_offer += acting[action]
        if not (abs(total - 1) < 1e-6 and total_on_offer > 0):
            raise ValueError("chances() must return numbers from 0 that sum to 1, with some for an offered action")
        for action in range(self.actions):
            acting[action] /= total_on_offer
        return acting

    def action_from_bits(self, seen: int, bits: np.uint64) -> int:
        """Draw an action, given 64 random bits."""
        return draw_from(self.acting_chances(seen), bits)

    def chance_of_drawn(self, seen: int, action: int) -> float:
        """The probability of the action that has just been drawn. `chances` may be random, so it is not asked again."""
        return self.chance_buffer[action]

    def take_in_step(
        self, seen: int, action: int, reward: float, following: int, ended: bool, ends_trial: bool
    ) -> None:
        """Pass a step to `learn` and `end_trial`, unless this is a probe."""
        if self.learns:
            self.learn(seen, action, reward, following, ended)
            if ends_trial:
                self.end_trial()

    def take_in_episode_end(self) -> None:
        """Call `end_episode`, unless this is a probe."""
        if self.learns:
            self.end_episode()

    def values_around_step(self, seen: int, action: int, following: int) -> tuple[float, float]:
        """Before a step is learned from: the value of the action taken, and the value of what follows."""
        return self.worth(seen, action), highest_worth(self, self.task_offers, following)

    def count_planning_updates(self) -> int:
        """How many updates it has made so far from a model, and not from real steps."""
        return 0

    def apply_parameters(self, row: np.ndarray) -> None:
        """Take new values of the parameters, in the order of `parameters_in`. NaN leaves a parameter as it is."""
        set_declared_parameters(self, row)

    def apply_offers(self, seen: int, offered: np.ndarray) -> None:
        """From now on, `offered` [actions] says what can be chosen on this observation."""
        self.task_offers.change(seen, offered)

    # What `Learner` calls. These run as plain Python.

    def enter_task(self) -> None:
        """Called after `start`, and again in each later task, once what was learned has been copied in."""

    def expect_parameters(self, rows: np.ndarray) -> None:
        """Called with all the rows that `apply_parameters` may be given next."""

    def after_steps(self) -> None:
        """Called after each call of a compiled loop, for work that numba cannot do."""

    def table_of_estimates(self) -> np.ndarray | None:
        """Its table of values, if it has one: [observations, actions], or for prediction [observations]."""
        return None

    def learned_maps(self) -> dict[str, np.ndarray]:
        """What else it has learned, to draw on the maze: [maps, observations] by title."""
        return {}

    def has_diverged(self) -> bool:
        """Whether its values have grown without bound."""
        return False

    # What configuring.py asks of the class.

    @classmethod
    def parameters(cls) -> dict[str, Parameter]:
        """The parameters that the class declares or inherits, by name, in alphabetical order."""
        attributes = {name: getattr(cls, name) for name in dir(cls)}
        return {name: one for name, one in attributes.items() if isinstance(one, Parameter)}

    @classmethod
    def parameters_in(cls, action_names: tuple[str, ...]) -> dict[str, Parameter]:
        """The same, followed by any that depend on the task's actions."""
        return cls.parameters()

    @classmethod
    def uses(cls, key: str) -> bool:
        """Whether the setting `tabular.<key>` can change what the rule does."""
        return key in map(str.lower, cls.parameters()) and key not in cls.unused

    @classmethod
    def defaults_in(cls, task: Task, given: Given) -> dict[str, float]:
        """Values that suit this task better than the declared defaults."""
        return {}

    @classmethod
    def switched_off(cls, chosen: Given) -> dict[str, str]:
        """The parameters that change nothing beside these values of the others, each with the cause and a remedy."""
        return {}


@portable
def highest_worth(rule: Any, offers: Offers, seen: int) -> float:
    """The highest `worth` among the offered actions."""
    best = rule.worth(seen, offers.listed[seen, 0])
    for place in range(1, offers.count[seen]):
        best = max(best, rule.worth(seen, offers.listed[seen, place]))
    return best


def set_declared_parameters(rule: Any, row: np.ndarray) -> None:
    """Set each declared parameter from the start of a row of numbers."""
    for name, value in zip(type(rule).parameters(), row.tolist(), strict=False):
        if not np.isnan(value):
            setattr(rule, name, value)


@overload(set_declared_parameters, jit_options=AS_A_PIECE)
def _compiled_set_declared_parameters(rule: Any, row: Any) -> Any:
    def implementation(rule: Any, row: Any) -> None:
        write_parameters(rule, row)

    return implementation
