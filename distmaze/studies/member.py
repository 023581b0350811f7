"""One agent, trained from one seed. Its result depends on nothing else, so it can run anywhere, and twice."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from distmaze.a3c.exploration import level_of_run
from distmaze.a3c.reports import LOSSES, Snapshot
from distmaze.a3c.scoring import PolicyTable, measure, sample_episodes
from distmaze.a3c.serial import SerialTeam
from distmaze.a3c.setup import Setup
from distmaze.errors import DistmazeError
from distmaze.jit import one_thread
from distmaze.studies.animal import run_phases
from distmaze.studies.groups import Group
from distmaze.world.exact import solver
from distmaze.world.exact.performance import LAST_PART
from distmaze.world.loading import finite

_EPISODES_A_POINT = 50

Member = dict[str, Any]  # key, seed; then result, curve and perhaps example, or error


def run_batch(group: Group, seeds: Sequence[int], example_seed: int) -> list[Member]:
    """What `example_seed` learns is kept, for the report's pictures."""
    members = []
    with one_thread():
        for seed in seeds:
            member: Member = {"key": group.key, "seed": seed}
            began = time.perf_counter()
            try:
                result, curve, example = (_animal if group.phases else _tabular if group.method else _a3c)(
                    group, seed, seed == example_seed
                )
                member |= {"logs": example.pop("logs")} if group.phases else {}
                columns = {key: [row[key] for row in curve] for key in curve[0]}
                member |= {"result": result | {"seconds": time.perf_counter() - began}, "curve": columns}
                member |= {"example": example} if seed == example_seed else {}
            except Exception as error:  # such as a user's environment failing: it must not take the others along
                member["error"] = str(error) if isinstance(error, DistmazeError) else f"{type(error).__name__}: {error}"
            members.append(member)
    return members


_Outcome = tuple[dict[str, float], list[dict[str, float]], Any]


def _marks(group: Group) -> list[tuple[int, int]]:
    """Where the curve is scored, each after a pause that is at the start of the last part, once that is near.

    The marks are the start, then even in log steps, as budgets differ widely.
    """
    later = np.geomspace(group.budget, max(1, group.budget / 10_000), group.settings.run.points)
    marks = [0, *np.unique(np.rint(later).astype(int)).tolist()]
    return [(min(mark, int((1 - LAST_PART) * group.budget)), mark) for mark in marks]


def _animal(group: Group, seed: int, is_example: bool) -> _Outcome:
    """Its curve has the mean reward of each equal share of its sessions."""
    logs, maps, losses = run_phases(group, seed, is_example)
    paid = [phase.task.model.reward[log.outcomes] for phase, log in zip(group.phases, logs, strict=True)]
    steps = np.concatenate([[0], *(log.sessions for log in logs)]).cumsum()
    earned, points = np.concatenate([[0], *paid]).cumsum()[steps], group.settings.run.points
    stops = np.ceil(np.arange(1, points + 1) * (len(steps) - 1) / points).astype(int)
    starts = np.minimum(np.append(0, stops[:-1]), stops - 1)
    means = (earned[stops] - earned[starts]) / (stops - starts)
    curve = [{"steps": int(at), "sampled_reward": mean} for at, mean in zip(steps[stops], means.tolist(), strict=True)]
    if losses:
        for row, start, stop in zip(curve, steps[starts], steps[stops], strict=True):
            row |= losses.between(start, stop)
    result = {"steps": int(steps[-1]), "sessions": len(steps) - 1, "reward_per_episode": earned[-1] / (len(steps) - 1)}
    small = [log._replace(outcomes=log.outcomes.astype(np.min_scalar_type(log.outcomes.max()))) for log in logs]
    return result, curve, maps | {"logs": small}


def _a3c(group: Group, seed: int, is_example: bool) -> _Outcome:
    settings = group.settings.model_copy(update={"run": group.settings.run.model_copy(update={"seed": seed})})
    setup = Setup.of(group.task, settings)
    team = SerialTeam(setup, setup.server_state(), settings.serial_workers)
    state, table = team.server.state, PolicyTable(setup) if setup.is_exact else None
    first = paused = previous = Snapshot.of(state, 0)
    curve: list[dict[str, float]] = []
    for pause, mark in _marks(group):
        paused = Snapshot.of(state, 0) if team.advance(pause) else paused
        team.advance(mark)
        if state.diverged:
            raise DistmazeError(f"diverged within {state.steps:,} steps; lower optimiser.rate or learning.reward_scale")
        if curve and curve[-1]["steps"] == state.steps:  # one push passed several marks
            row = curve[-1]
        elif table:
            row = {"exact_reward": solver.follow(finite(group.task).model, table(state.weights)[0])[0]}
        else:  # training episodes would not do: the first to end are the shortest
            episodes = min(_EPISODES_A_POINT, settings.run.episodes)
            row = {"sampled_reward": sample_episodes(setup, state.weights, episodes)[0].mean()}
        if state.steps > previous.steps or not curve:
            now = Snapshot.of(state, 0)
            means, previous = now.since(previous), now
            row |= {name: means[name] for name in LOSSES}
            row["exploration"] = level_of_run(settings, state.ledger)
        curve.append({"steps": state.steps} | row)
    performance, last = measure(setup, state.weights), Snapshot.of(state, 0)
    result = {"steps": state.steps, "reward_per_episode": performance.reward, "episode_length": performance.length}
    copies = settings.serial_workers * settings.learning.environments
    typical = last.has_typical_episodes(first, paused, copies, group.task.steps)
    result["reward_while_learning"] = last.since(paused)["sampled_reward"] if typical else math.nan
    return result, curve, {"weights": state.weights} | setup.drawn_codes


def _tabular(group: Group, seed: int, is_example: bool) -> _Outcome:
    task, learner = finite(group.task), group.learner(seed)

    def reward_since(earlier: np.ndarray) -> float:
        reward, episodes = (learner.totals[key] - earlier[key] for key in ("reward", "whole_episodes"))
        return reward / episodes if episodes and not learner.rule.starts_anywhere else math.nan

    curve: list[dict[str, float]] = []
    paused = learner.totals.copy()
    for pause, mark in _marks(group):
        before = learner.totals.copy()
        if learner.steps < pause:
            learner.learn_until(pause, group.budget)
            paused = learner.totals.copy()
        learner.learn_until(mark, group.budget)
        if group.exact:
            row = {"rms_error": group.exact.error(learner.values)}
        else:
            row = {"exact_reward": solver.follow(task.model, learner.greedy_policy())[0]} if learner.is_exact else {}
            row["sampled_reward"] = reward_since(before)
        curve.append({"steps": learner.steps} | row)
    if group.policy is not None:
        result = {"reward_per_episode": task.evaluate(group.policy), "rms_error": curve[-1]["rms_error"]}
        example = {"policy": group.policy, "value": learner.values}
    else:
        performance, values = learner.evaluate(), learner.rule._estimates()
        result = {"reward_per_episode": performance.reward, "episode_length": performance.length}
        result["reward_while_learning"] = reward_since(paused)
        result["behaviour_reward"] = task.evaluate(learner.behaviour_policy()) if learner.is_exact else math.nan
        example = {}
        if is_example and learner.is_exact:
            value = np.zeros(task.observations) if values is None else values.max(axis=1)
            example = {"policy": np.asarray(learner.greedy_policy()), "value": value} | learner.maps()
    return {"steps": learner.steps} | result, curve, example
