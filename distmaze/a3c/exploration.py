"""While it explores, a worker's policy is paid for trying what it has seldom tried, as in A3C+ (Bellemare et al. 2016).

At exploration level x, from 1 down to 0 (see coverage.py), the policy learns from the shaped reward

    weight^x * r  +  x * bonus / sqrt(share)  -  the rollout's mean of that last term

The weight is `reward_weight` for a gain and `penalty_weight` for a loss. The share is how often this worker has lately
taken that action on that observation, over the mean for all pairs. Taking off the mean leaves no reason to put off
an episode's end.

The critic goes on learning the task's own rewards, so that its values mean the same throughout. The policy's
baseline is then penalty_weight^x * V(s) + correction(s), where the worker's table of corrections learns the rest of
the shaped return. With `legacy.shaped_critic`, the critic itself learns the shaped return.
"""

from typing import NamedTuple

import numpy as np

from distmaze.a3c.actor import Actor
from distmaze.a3c.rollout import PAUSES, Rollout
from distmaze.a3c.setup import Setup
from distmaze.jit import Index, inlined, portable
from distmaze.settings import Settings

_RECENCY = 8.0  # push n's visits count n to this power, so about the last ninth of the run so far
_CORRECTION_INERTIA = 8.0  # a correction weighs as much as this many new returns


class Plan(NamedTuple):
    """The `exploration` settings, as a kernel takes them."""

    steps: float  # of a fixed schedule; infinite if there is none
    bonus: float
    entropy: float
    reward_weight: float
    penalty_weight: float
    alters_learning: bool  # if not, tries may still be counted, for a later phase
    shaped_critic: bool

    @classmethod
    def of(cls, settings: Settings) -> Plan:
        """The plan that a run's settings ask for."""
        given = settings.exploration
        steps: float = 0
        if given.steps is not None:
            steps = given.steps
        elif given.tries:
            steps = np.inf
        return cls(
            steps=float(steps),
            bonus=given.bonus,
            entropy=given.entropy,
            reward_weight=given.reward_weight,
            penalty_weight=given.penalty_weight or given.reward_weight,
            alters_learning=given.alters_learning,
            shaped_critic=settings.legacy.shaped_critic,
        )


@portable
def exploration_level(plan: Plan, steps: float, explored: float) -> float:
    """x, from the run's steps so far and the server's `explored`."""
    if steps >= plan.steps or not plan.alters_learning:
        return 0.0
    return min(1 - steps / plan.steps, 1 - explored)


def level_of_run(settings: Settings, ledger: np.ndarray) -> float:
    """x for a run whose server has this ledger."""
    return exploration_level(Plan.of(settings), float(ledger["steps"]), float(ledger["explored"]))


class Shaping(NamedTuple):
    """How a rollout's rewards and values are altered."""

    level: float
    reward_weight: float
    penalty_weight: float
    critic_weight: float  # of V(s) in the baseline


UNSHAPED = Shaping(level=0.0, reward_weight=1.0, penalty_weight=1.0, critic_weight=1.0)


@inlined
def shaping_at(plan: Plan, level: float) -> Shaping:
    """The shaping at an exploration level."""
    penalty_weight = plan.penalty_weight**level
    critic_weight = 1.0 if plan.shaped_critic else penalty_weight
    return Shaping(level, plan.reward_weight**level, penalty_weight, critic_weight)


class Novelty(NamedTuple):
    """A worker's tables. They have no rows if it never explores."""

    plan: Plan
    shown: np.ndarray  # [input rows] observations
    recent_visits: np.ndarray  # [observations, actions] weighted by recency
    all_visits: np.ndarray  # [1] their sum
    pairs_visited: np.ndarray  # [1]
    corrections: np.ndarray  # [observations]
    # For the present rollout:
    visits: np.ndarray  # [input rows, actions + 1] the tries of each action, then the observation
    bonuses: np.ndarray  # [input rows, actions]
    errors: np.ndarray  # [input rows] the summed advantages of the shaped return
    returns_seen: np.ndarray  # [observations] room to count


def new_novelty(setup: Setup, actor: Actor) -> Novelty:
    """Empty tables for the worker that has this actor."""
    plan = Plan.of(setup.settings)
    observations, actions = setup.offered.shape
    rows = actor.input_rows
    if not plan.steps:
        observations = rows = 0
    return Novelty(
        plan=plan,
        shown=actor.shown,
        recent_visits=np.zeros((observations, actions)),
        all_visits=np.zeros(1),
        pairs_visited=np.zeros(1),
        corrections=np.zeros(observations),
        visits=np.zeros((rows, actions + 1), np.uint32),
        bonuses=np.zeros((rows, actions)),
        errors=np.zeros(rows),
        returns_seen=np.zeros(observations),
    )


@inlined
def count_visits(novelty: Novelty, rollout: Rollout, rows: int, steps_before: float) -> None:
    """Fill `visits` from a rollout, and add them to the recent ones."""
    visits, recent = novelty.visits, novelty.recent_visits
    actions = recent.shape[1]
    for row in range(rows):
        for action in range(actions):
            visits[row, action] = 0
        visits[row, actions] = novelty.shown[row]
    steps = 0
    for slot in range(rollout.kind.shape[0]):
        for copy in range(rollout.kind.shape[1]):
            acts = rollout.kind[slot, copy] != PAUSES
            visits[rollout.input_row[slot, copy], rollout.action[slot, copy]] += acts
            steps += acts

    weight = (1 + steps_before / rollout.kind.size) ** _RECENCY
    novelty.all_visits[0] += weight * steps
    first_visits = 0
    for row in range(rows):
        observation = novelty.shown[row]
        for action in range(actions):
            first_visits += (visits[row, action] > 0) & (recent[observation, action] == 0)
            recent[observation, action] += weight * visits[row, action]
    novelty.pairs_visited[0] += first_visits


@inlined
def find_bonuses(novelty: Novelty, rows: int, level: float) -> None:
    """Fill `bonuses` for the visits that have just been counted."""
    visits, recent, bonuses = novelty.visits, novelty.recent_visits, novelty.bonuses
    pairs = recent.size if novelty.plan.shaped_critic else novelty.pairs_visited[0]
    typical = novelty.all_visits[0] / pairs
    paid = 0.0
    steps = 0.0
    for row in range(rows):
        novelty.errors[row] = 0
        for action in range(bonuses.shape[1]):
            bonuses[row, action] = 0
            if visits[row, action]:
                rarity = np.sqrt(typical / recent[novelty.shown[row], action])
                bonuses[row, action] = level * novelty.plan.bonus * rarity
                paid += visits[row, action] * bonuses[row, action]
                steps += visits[row, action]
    for row in range(rows):
        for action in range(bonuses.shape[1]):
            bonuses[row, action] -= paid / max(steps, 1.0)


@inlined
def shaped_reward(novelty: Novelty, shaping: Shaping, row: Index, action: Index, reward: float) -> float:
    """The reward from which the policy learns, for an action on an input row."""
    weight = shaping.reward_weight if reward > 0 else shaping.penalty_weight
    return weight * reward + novelty.bonuses[row, action]


@inlined
def shaped_value(novelty: Novelty, shaping: Shaping, row: Index, value: float) -> float:
    """The estimate of the shaped return, from the critic's `value`."""
    return shaping.critic_weight * value + novelty.corrections[novelty.shown[row]]


@inlined
def learn_corrections(novelty: Novelty, rows: int) -> None:
    """Move each observation's baseline towards the mean of its shaped returns."""
    visits, observations = novelty.visits, novelty.shown
    # With noisy inputs an observation has many rows, and they must share one step.
    for row in range(rows):
        for action in range(visits.shape[1] - 1):
            novelty.returns_seen[observations[row]] += visits[row, action]
    for row in range(rows):
        observation = observations[row]
        step_size = 1 / (novelty.returns_seen[observation] + _CORRECTION_INERTIA)
        novelty.corrections[observation] += step_size * novelty.errors[row]
    for row in range(rows):
        novelty.returns_seen[observations[row]] = 0
