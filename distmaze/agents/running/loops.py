"""The two loops that run any rule. `simulate` draws its actions in a task, and `replay` takes them from a log."""

from typing import Any, NamedTuple

import numpy as np

from distmaze.jit import kernel, portable
from distmaze.world.model import Model, drifting_transition, first_state, transition
from distmaze.world.sampling import below, random_bits

TOTALS = np.dtype([("steps", int), ("episodes", int), ("whole_episodes", int), ("reward", float)])

# What is noted about each step before the rule learns from it. `updates` counts the planning updates so far.
SIGNALS = np.dtype([("value", float), ("future", float), ("updates", float)])
# A step of a simulation. `td_error` is filled in afterwards.
LOG = np.dtype(
    [
        ("episode", "u4"),
        ("step", "u4"),
        ("state", "u4"),
        ("outcome", "u4"),
        ("chance", float),
        ("td_error", float),
        *SIGNALS.descr,
    ]
)


class Steps(NamedTuple):
    """What an agent met and did. Each array has an entry per step."""

    seen: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    following: np.ndarray
    ended: np.ndarray
    ends_trial: np.ndarray
    last: np.ndarray  # whether it is the last step of its episode
    teaches: np.ndarray  # False in a probe


class Schedule(NamedTuple):
    """Parameters that change from trial to trial. With no rows, the rule keeps those that it has."""

    rows: np.ndarray  # [trials, parameters]; the last row holds for all later trials
    trials: np.ndarray  # [1] how many have begun


def no_schedule() -> Schedule:
    """The schedule that changes nothing."""
    return Schedule(np.zeros((0, 0)), np.zeros(1, int))


@portable
def _begin_trial(rule: Any, schedule: Schedule) -> None:
    if schedule.trials[0] < len(schedule.rows):
        rule.apply_parameters(schedule.rows[schedule.trials[0]])
    schedule.trials[0] += 1


@portable
def _note_signals(entry: Any, rule: Any, seen: int, action: int, following: int) -> None:
    entry["value"], entry["future"] = rule.values_around_step(seen, action, following)
    entry["updates"] = rule.count_planning_updates()


@kernel
def simulate(
    rule: Any,
    model: Model,
    schedule: Schedule,
    stream: np.ndarray,
    totals: np.ndarray,
    drift: np.ndarray,
    log: np.ndarray,
    episodes: int,
    steps: int,
    budget: int,
) -> None:
    """Play whole episodes until `totals` reaches `episodes` or `steps`. Only the `budget` cuts an episode short.

    `stream` draws the task's outcomes, and `drift` is room for its drifting numbers. A `log` that is not empty must
    have room for every step.
    """
    sums = totals[()]
    logged = 0
    is_scheduled = len(schedule.rows) > 0
    while sums["episodes"] < episodes and sums["steps"] < steps:
        if rule.starts_anywhere:
            state = np.uint32(below(len(model.observation), random_bits(stream)))
        else:
            state = np.uint32(first_state(model, random_bits(stream)))
        seen = int(model.observation[state])
        limit = min(model.steps, budget - sums["steps"])
        length = 0
        earned = 0.0
        ended = False
        begins_trial = True

        while length < limit and not ended:
            if is_scheduled and begins_trial:
                _begin_trial(rule, schedule)
            action = rule.action_from_bits(seen, random_bits(rule.acting_stream))
            if len(drift):
                outcome = drifting_transition(model, drift, length == 0, state, action, random_bits(stream))
            else:
                outcome = transition(model, state, action, random_bits(stream))
            following = int(model.observation[model.state[outcome]])

            if len(log):
                entry = log[logged]
                entry["episode"] = sums["episodes"]
                entry["step"] = length
                entry["state"] = state
                entry["outcome"] = outcome
                entry["chance"] = rule.chance_of_drawn(seen, action)
                _note_signals(entry, rule, seen, action, following)
                logged += 1

            reward = model.reward[outcome]
            ended = model.ends[outcome]
            begins_trial = model.ends_trial[outcome]
            rule.take_in_step(seen, action, reward, following, ended, model.ends_trial[outcome])
            state = model.state[outcome]
            seen = following
            length += 1
            earned += reward

        rule.take_in_episode_end()
        sums["steps"] += length
        sums["episodes"] += 1
        if ended or length == model.steps:
            sums["whole_episodes"] += 1
            sums["reward"] += earned


@kernel
def replay(rule: Any, steps: Steps, schedule: Schedule, chances: np.ndarray, signals: np.ndarray) -> None:
    """Take the rule through `steps`, and fill `chances` [steps, actions] with those that it would have acted on."""
    begins_trial = True
    for step in range(len(chances)):
        if begins_trial and len(schedule.rows):
            _begin_trial(rule, schedule)
        seen = int(steps.seen[step])
        acting = rule.acting_chances(seen)
        for action in range(len(acting)):
            chances[step, action] = acting[action]
        _note_signals(signals[step], rule, seen, int(np.int64(steps.action[step])), int(steps.following[step]))
        take_in(rule, steps, step)
        begins_trial = steps.ends_trial[step] or steps.last[step]


@portable
def take_in(rule: Any, steps: Steps, step: int) -> None:
    """Let the rule learn from one logged step."""
    random_bits(rule.acting_stream)  # as a choice would, since a rule may draw actions of its own from this stream
    rule.learns = steps.teaches[step]
    seen = int(steps.seen[step])
    action = int(np.int64(steps.action[step]))
    following = int(steps.following[step])
    rule.take_in_step(seen, action, steps.reward[step], following, steps.ended[step], steps.ends_trial[step])
    if steps.last[step]:
        rule.take_in_episode_end()


@kernel
def tabulate(rule: Any, first_seen: int, chances: np.ndarray) -> None:
    """Fill `chances` with those that the rule would act on now, a row for each observation from `first_seen` on."""
    for row in range(len(chances)):
        acting = rule.acting_chances(first_seen + row)
        for action in range(len(acting)):
            chances[row, action] = acting[action]
