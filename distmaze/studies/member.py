"""One agent, trained from one seed. Its result depends on nothing else, so it can run anywhere, and twice."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.jit import one_thread
from distmaze.studies.groups import Group
from distmaze.studies.kinds.base import Animal, Figures
from distmaze.world.exact.performance import LAST_PART
from distmaze.world.trials import Log

_CURVE_RANGE = 10_000  # a curve's last mark over its first

Member = dict[str, Any]  # key and seed; then error, or else result, curve, and perhaps logs and example


def run_batch(group: Group, seeds: Sequence[int], example_seed: int) -> list[Member]:
    """Run some of a group's members. What `example_seed` learns is kept, for the report's figures."""
    with one_thread():
        return [_run_member(group, seed, seed == example_seed) for seed in seeds]


def _run_member(group: Group, seed: int, is_example: bool) -> Member:
    member: Member = {"key": group.key, "seed": seed}
    run = _take_through_phases if group.phases else _train
    began = time.perf_counter()
    try:
        member |= run(group, seed, is_example)
        member["result"]["seconds"] = time.perf_counter() - began
    except DistmazeError as error:
        member["error"] = str(error)
    except Exception as error:  # such as a user's environment failing: it must not take the others along
        member["error"] = f"{type(error).__name__}: {error}"
    return member


def _train(group: Group, seed: int, is_example: bool) -> Member:
    """Train on one task for the group's budget, and score the agent at each mark."""
    training = group.kind.new_training(group.task, group.settings, seed, group.prediction)
    last_part_begins = int((1 - LAST_PART) * group.budget)
    curve = []
    for mark in _marks(group.budget, group.settings.run.points):
        pause = min(mark, last_part_begins)
        if training.steps < pause:
            training.train_to(pause)
            training.start_average()
        training.train_to(mark)
        curve.append({"steps": training.steps} | training.curve_point())

    member = {"result": {"steps": training.steps} | training.result(), "curve": _as_columns(curve)}
    if is_example:
        member["example"] = training.example()
    return member


def _marks(budget: int, points: int) -> list[int]:
    """The steps at which a curve is scored: the start, and then evenly in log steps, as budgets differ widely."""
    later = np.geomspace(budget, max(1, budget / _CURVE_RANGE), points)
    return [0, *np.unique(np.rint(later).astype(int)).tolist()]


def _take_through_phases(group: Group, seed: int, is_example: bool) -> Member:
    """Run one model animal through its group's phases, and keep the log of each."""
    animal = group.kind.new_animal(group.phases[0], seed)
    logs = [animal.go_through(phase) for phase in group.phases]

    # These two have an entry for the start, and then one for the end of each session.
    rewards = [phase.task.model.reward[log.outcomes] for phase, log in zip(group.phases, logs, strict=True)]
    steps_so_far = np.concatenate([[0], *(log.sessions for log in logs)]).cumsum()
    reward_so_far = np.concatenate([[0], *rewards]).cumsum()[steps_so_far]

    sessions = len(steps_so_far) - 1
    result = {"steps": int(steps_so_far[-1]), "sessions": sessions, "reward_per_episode": reward_so_far[-1] / sessions}
    curve = _curve_of_sessions(animal, steps_so_far, reward_so_far, group.settings.run.points)
    member = {"result": result, "curve": _as_columns(curve), "logs": [_compact(log) for log in logs]}
    if is_example:
        member["example"] = animal.example()
    return member


def _curve_of_sessions(
    animal: Animal, steps_so_far: np.ndarray, reward_so_far: np.ndarray, points: int
) -> list[Figures]:
    """The mean reward of each equal share of an animal's sessions. With few sessions, points share one."""
    sessions = len(steps_so_far) - 1
    stops = np.ceil(np.arange(1, points + 1) * sessions / points).astype(int)
    starts = np.minimum(np.append(0, stops[:-1]), stops - 1)
    curve = []
    for start, stop in zip(starts, stops, strict=True):
        mean_reward = (reward_so_far[stop] - reward_so_far[start]) / (stop - start)
        point = {"steps": int(steps_so_far[stop]), "sampled_reward": float(mean_reward)}
        curve.append(point | animal.losses_between(steps_so_far[start], steps_so_far[stop]))
    return curve


def _compact(log: Log) -> Log:
    """The same log, with its outcomes in the smallest type that holds them."""
    smallest = np.min_scalar_type(log.outcomes.max())
    return log._replace(outcomes=log.outcomes.astype(smallest))


def _as_columns(points: Sequence[Figures]) -> dict[str, list[float]]:
    return {name: [point[name] for point in points] for name in points[0]}
