"""Turns the reports of a training run into its files: the curve, TensorBoard's events, checkpoints and the summary."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from distmaze.a3c.exploration import level_of_run
from distmaze.a3c.reports import Report, Snapshot
from distmaze.a3c.scoring import PolicyTable, measure
from distmaze.pictures.maze import MazeDrawer
from distmaze.progress import Throttle
from distmaze.runs import advice, checkpoint, pictures
from distmaze.runs.curve_file import CurveWriter
from distmaze.runs.policy_file import POLICY, write_policy
from distmaze.runs.run import SUMMARY, Run, scored
from distmaze.storage.board import Board
from distmaze.storage.folder import Folder
from distmaze.storage.records import DamagedError, as_json, versions
from distmaze.world.exact import solver
from distmaze.world.exact.performance import LAST_PART, Performance
from distmaze.world.task import Task

_CHECKPOINT_SECONDS = 2.0
_FLUSH_SECONDS = 0.2  # a short run has hundreds of points per second, and each write takes a millisecond
_MOST_SECONDS_BETWEEN_POINTS = 2.0
_SECONDS_PER_SOLVER_WORK = 3e-8  # a cautious guess, until the first scoring has been timed
_ALWAYS_SCORED = 10**6  # solver work that takes about a millisecond


class Recorder:
    """Writes a run's folder while it trains.

    Attributes:
        latest_reward: the reward per episode at the last point that has one, or NaN.
    """

    def __init__(self, folder: Folder, run: Run, start: Report) -> None:
        """Whatever the folder holds from after `start` is dropped, so that a resumed curve never overlaps itself."""
        self.latest_reward = math.nan
        self._folder = folder
        self._run = run
        self._task = run.task
        self._policy_table = PolicyTable(run.setup) if run.setup.has_policy_table else None
        self._drawer = MazeDrawer(self._task) if isinstance(self._task, Task) and self._task.layout else None
        self._copies_per_worker = run.settings.learning.environments
        self._first_point = Snapshot.of(start.state, start.seconds)
        self._last_point = self._first_point

        solver_work = self._task.model.solver_work if isinstance(self._task, Task) else 0
        self._is_cheap_to_score = solver_work <= _ALWAYS_SCORED
        self._scoring = Throttle(time_share=0.03, min_interval=0, first_delay=solver_work * _SECONDS_PER_SOLVER_WORK)
        self._saving = Throttle(time_share=1, min_interval=_CHECKPOINT_SECONDS, first_delay=_CHECKPOINT_SECONDS)
        self._flushing = Throttle(time_share=1, min_interval=_FLUSH_SECONDS, first_delay=0)
        self._drawing = Throttle(time_share=0.02, min_interval=10, first_delay=2)

        steps = start.state.steps
        is_resumed = steps > 0
        earlier_points = _points_up_to(run, steps) if is_resumed else None
        folder.remove(SUMMARY, POLICY)
        self._curve = CurveWriter(folder, earlier_points)
        self._board = Board(folder, first_step=steps + 1 if is_resumed else 0)
        if not is_resumed:
            self._add_point(self._first_point, start.workers)
            self._draw_place_fields()
        self._flush()

    def record(self, report: Report) -> None:
        """Add a report's points to the curve. Also draw and save, if those are due."""
        self._copies_per_worker = report.copies or self._copies_per_worker
        budget = self._run.settings.budget()  # `finish` adds the last point, and always scores it
        for snapshot in report.snapshots:
            if snapshot.steps < budget:
                self._add_point(snapshot, report.workers)
        is_overdue = report.seconds - self._last_point.seconds > _MOST_SECONDS_BETWEEN_POINTS
        if is_overdue and self._last_point.steps < report.state.steps < budget:
            self._add_point(Snapshot.of(report.state, report.seconds), report.workers)

        if self._drawing.is_due and self._policy_table and self._drawer:
            with self._drawing.timing():
                policy, value = self._policy_table(report.state.weights)
                self._draw_policy(report.state.steps, policy, value)
        is_time_to_save = self._saving.is_due
        if self._flushing.is_due or is_time_to_save:  # a checkpoint is never ahead of the curve
            self._flush()
        if is_time_to_save:
            with self._saving.timing():
                self.save(report)

    def save(self, report: Report) -> None:
        """Write a checkpoint, unless gradients are being refused: then the last good one is kept."""
        if not report.state.ledger["refused_lately"]:
            checkpoint.save(self._folder, report, self._run.identity)

    def finish(self, report: Report, finished: bool) -> None:
        """Write the last checkpoint and point, the policy and the summary. `finished` is False if it was stopped."""
        self._flush()
        self.save(report)
        state = report.state
        performance = measure(self._run.setup, state.weights)
        if state.steps > self._last_point.steps:
            self._add_point(Snapshot.of(state, report.seconds), report.workers, performance.reward)
        if self._policy_table and isinstance(self._task, Task):
            policy, value = self._policy_table(state.weights)
            write_policy(self._folder, self._task, policy, value)
            self._draw_policy(state.steps, policy, value)
        self._flush()
        self._folder.write(SUMMARY, as_json(_summary(self._run, report, performance, finished)))

    def close(self) -> None:
        """Close the files."""
        for file in (self._curve, self._board):
            with suppress(OSError):  # if the run has finished, all was flushed; if not, its error is reported
                file.close()

    def _flush(self) -> None:
        with self._flushing.timing():
            self._curve.flush()
            self._board.flush()

    def _add_point(self, snapshot: Snapshot, workers: int, known_reward: float | None = None) -> None:
        """`known_reward` saves computing the exact reward again."""
        point = {"steps": snapshot.steps, "seconds": snapshot.seconds, "workers": workers}
        point |= snapshot.since(self._last_point)
        copies = max(workers, 1) * self._copies_per_worker
        if not snapshot.has_typical_episodes(self._first_point, self._last_point, copies, self._task.steps):
            point["sampled_reward"] = math.nan

        if not self._run.setup.is_exact:
            exact_reward = math.nan
        elif known_reward is None:
            exact_reward = self._exact_reward(snapshot)
        else:
            exact_reward = known_reward
        reward = point["sampled_reward"] if math.isnan(exact_reward) else exact_reward
        point["exact_reward"] = exact_reward
        point["score"] = self._task.score(reward)
        point["exploration"] = level_of_run(self._run.settings, snapshot.ledger)

        self._curve.add(point)
        self._board.add_row(point)
        self._last_point = snapshot
        if not math.isnan(reward):
            self.latest_reward = reward

    def _exact_reward(self, snapshot: Snapshot) -> float:
        """NaN if the task is large, and scoring has used up its share of the time."""
        assert self._policy_table is not None and isinstance(self._task, Task)
        if not (self._is_cheap_to_score or self._scoring.is_due):
            return math.nan
        with self._scoring.timing():
            policy, _ = self._policy_table(snapshot.weights)
            reward, _ = solver.follow(self._task.model, policy)
        return reward

    def _draw_place_fields(self) -> None:
        codes = self._run.setup.codes
        if self._drawer and codes and codes.drawn:
            self._board.add_picture("maze/place_fields", 0, pictures.of_place_fields(self._drawer, codes.place))

    def _draw_policy(self, steps: int, policy: np.ndarray, value: np.ndarray) -> None:
        if self._drawer:
            self._board.add_picture("maze/policy", steps, pictures.of_policy(self._drawer, policy))
            self._board.add_picture("maze/value", steps, pictures.of_value(self._drawer, value))


def _points_up_to(run: Run, steps: int) -> pl.DataFrame | None:
    """None if the stored curve is damaged. The run can continue without it."""
    try:
        return pl.DataFrame(run.curve).filter(pl.col("steps") <= steps)
    except DamagedError:
        return None


def _summary(run: Run, report: Report, performance: Performance, finished: bool) -> dict[str, Any]:
    """The content of `summary.json`, which docs/runs.md describes."""
    state = report.state
    references = run.task.references
    codes = run.setup.codes
    notes = references.notes()
    if finished:
        notes += advice.after_training(run, performance, state)
    return {
        "task": run.task.name,
        "finished": finished,
        "seed": run.settings.run.seed,
        "steps": state.steps,
        "updates": int(state.ledger["updates"]),
        "pushes": int(state.ledger["pushes"]),
        "refused_pushes": int(state.ledger["refused"]),
        "workers": report.workers,
        "steps_by_host": report.steps_by_host,
        "train_seconds": report.seconds,
        "reward_per_episode": performance.reward,
        "reward_interval": performance.interval,
        "reward_while_learning": _reward_while_learning(run, state.steps),
        "episode_length": performance.length,
        **scored(performance.reward, references),
        "shared_codes": codes.shared() if codes else None,
        "notes": notes,
        "versions": versions(),
    }


def _reward_while_learning(run: Run, steps: int) -> float | None:
    """The mean reward of the training episodes in the last part of the run, or None if none ended there."""
    curve = run.curve
    is_late = curve["steps"] > (1 - LAST_PART) * steps
    rewards = curve["sampled_reward"][is_late]
    rewards = rewards[~np.isnan(rewards)]
    return float(rewards.mean()) if len(rewards) else None
