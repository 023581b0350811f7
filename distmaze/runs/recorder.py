"""Turns a team's reports into the files of a run."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from distmaze.a3c.exploration import level_of_run
from distmaze.a3c.reports import Report, Snapshot
from distmaze.a3c.scoring import PolicyTable, measure
from distmaze.progress import Throttle
from distmaze.runs import advice, checkpoint, pictures
from distmaze.runs.curve_file import CurveWriter
from distmaze.runs.policy_file import POLICY, write_policy
from distmaze.runs.run import SUMMARY, Run, scored
from distmaze.storage.board import Board
from distmaze.storage.folder import Folder
from distmaze.storage.records import DamagedError, as_json, versions
from distmaze.world.exact import solver
from distmaze.world.exact.performance import LAST_PART
from distmaze.world.task import Task

_CHECKPOINT_SECONDS = 2.0
_QUIET_SECONDS = 2.0  # with no point of the curve for this long, one is added
_ALWAYS_SCORED = 10**6  # solver work that takes about a millisecond


class Recorder:
    def __init__(self, folder: Folder, run: Run, start: Report) -> None:
        """Whatever the folder holds from beyond `start` is dropped, so that the curves never overlap."""
        self._folder, self._run, self._task = folder, run, run.task
        self._table = PolicyTable(run.setup) if run.setup.has_policy_table else None
        self._first = self._last = Snapshot.of(start.state, start.seconds)
        self.latest_reward, self._copies = math.nan, run.settings.learning.environments

        earlier_points = None
        with suppress(DamagedError):  # the curve can be lost, and the run go on
            if start.state.steps:
                earlier_points = pl.DataFrame(run.curve).filter(pl.col("steps") <= start.state.steps)
        folder.remove(SUMMARY, POLICY)
        self._curves = CurveWriter(folder, earlier_points)
        self._board = Board(folder, first_step=start.state.steps + bool(start.state.steps))
        self._saving = Throttle(1.0, _CHECKPOINT_SECONDS, _CHECKPOINT_SECONDS)
        self._drawing = Throttle(0.02, 10.0, 2.0)
        work = self._task.model.solver_work if isinstance(self._task, Task) else 0
        self._cheap_to_score, self._scoring = work <= _ALWAYS_SCORED, Throttle(0.03, 0.0, work * 3e-8)
        if not start.state.steps:
            self._add_point(self._last, start.workers)
            codes = run.setup.codes
            if self._task.layout and codes and codes.drawn:
                self._board.add_picture("maze/place_fields", 0, pictures.fields_picture(self._task.layout, codes.place))
        self._flush()

    def record(self, report: Report) -> None:
        self._copies = report.copies or self._copies
        last_step = self._run.settings.budget()  # `finish` adds that point, and always scores it
        for snapshot in report.snapshots:
            if snapshot.steps < last_step:
                self._add_point(snapshot, report.workers)
        if report.seconds - self._last.seconds > _QUIET_SECONDS and self._last.steps < report.state.steps < last_step:
            self._add_point(Snapshot.of(report.state, report.seconds), report.workers)
        if self._drawing.is_due and self._table and self._task.layout:
            with self._drawing.timing():
                self._draw(report.state.steps, *self._table(report.state.weights))
        self._flush()
        if self._saving.is_due:
            with self._saving.timing():
                self.save(report)

    def save(self, report: Report) -> None:
        """Weights whose gradients are being refused never replace the last good ones."""
        if not report.state.ledger["refused_lately"]:
            checkpoint.save(self._folder, report, self._run.identity)

    def finish(self, report: Report, finished: bool) -> None:
        self.save(report)
        run, task, state = self._run, self._task, report.state
        performance = measure(run.setup, state.weights)
        if state.steps > self._last.steps:
            self._add_point(Snapshot.of(state, report.seconds), report.workers, performance.reward)
        if self._table and isinstance(task, Task):
            policy, value = self._table(state.weights)
            write_policy(self._folder, task, policy, value)
            self._draw(state.steps, policy, value)
        self._flush()
        codes, curve = run.setup.codes, run.curve
        lately = curve["sampled_reward"][curve["steps"] > (1 - LAST_PART) * state.steps]
        lately = lately[~np.isnan(lately)]
        summary: dict[str, Any] = {
            "task": task.name,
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
            "reward_while_learning": float(lately.mean()) if len(lately) else None,
            "episode_length": performance.length,
            **scored(performance.reward, task.references),
            "shared_codes": codes.shared() if codes else None,
            "notes": task.references.notes() + advice.after_training(run, performance, state) * finished,
            "versions": versions(),
        }
        self._folder.write(SUMMARY, as_json(summary))

    def close(self) -> None:
        for file in (self._curves, self._board):
            with suppress(OSError):  # all was flushed, or a write has failed and is being reported
                file.close()

    def _flush(self) -> None:
        self._curves.flush()
        self._board.flush()

    def _add_point(self, snapshot: Snapshot, workers: int, reward: float | None = None) -> None:
        row = {"steps": snapshot.steps, "seconds": snapshot.seconds, "workers": workers} | snapshot.since(self._last)
        copies = max(workers, 1) * self._copies
        if not snapshot.has_typical_episodes(self._first, self._last, copies, self._task.steps):
            row["sampled_reward"] = math.nan
        if self._run.setup.is_exact:
            row["exact_reward"] = self._exact_reward(snapshot) if reward is None else reward
        else:
            row["exact_reward"] = math.nan
        best_known = row["sampled_reward" if math.isnan(row["exact_reward"]) else "exact_reward"]
        row["score"] = self._task.score(best_known)
        if not math.isnan(best_known):
            self.latest_reward = best_known
        self._last = snapshot
        self._curves.add(row)
        level = level_of_run(self._run.settings, snapshot.ledger)
        self._board.add_row(row | {"exploration": level})

    def _exact_reward(self, snapshot: Snapshot) -> float:
        assert self._table is not None and isinstance(self._task, Task)
        if not (self._cheap_to_score or self._scoring.is_due):
            return math.nan
        with self._scoring.timing():
            return solver.follow(self._task.model, self._table(snapshot.weights)[0])[0]

    def _draw(self, steps: int, policy: np.ndarray, value: np.ndarray) -> None:
        if layout := self._task.layout:
            self._board.add_picture("maze/policy", steps, pictures.policy_picture(layout, self._task.actions, policy))
            self._board.add_picture("maze/value", steps, pictures.value_picture(layout, value))
