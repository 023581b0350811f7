"""The routes of an animal's rows, each from where the last one left off, and the steps that they make up."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from polars import col

from distmaze.agents.running.loops import Steps
from distmaze.errors import DistmazeError
from distmaze.fitting.routes.graph import Route, TaskGraph
from distmaze.fitting.routes.paths import PathReader
from distmaze.fitting.routes.search import RouteSearch
from distmaze.trials.places import place_of
from distmaze.trials.table import is_probe
from distmaze.world.task import Task

# Columns that the rows must have, besides those of the log.
TASK = "_task"  # the number of the row's task
MAY_BE_STOPPED = "_may_be_stopped"  # a time limit may have stopped the animal there, though no `stopped_at` says so


class RoutedTrial(NamedTuple):
    """A row whose steps are known."""

    position: int  # among the animal's rows
    route: Route
    was_stopped: bool  # by a time limit, at a known place


class _Row(NamedTuple):
    task: int
    session: int
    path: str | None
    choice: str | None
    reward: float
    stopped_at: str | None
    is_judged: bool  # its `correct` is given
    may_be_stopped: bool


class Router:
    """Finds the routes of a log's rows, in any of a fit's tasks."""

    def __init__(self, tasks: Sequence[Task], log_columns: Sequence[str]) -> None:
        self._graphs = [TaskGraph(task, log_columns) for task in tasks]
        self._searches = [RouteSearch(graph, log_columns) for graph in self._graphs]
        self._path_readers = [PathReader(graph) for graph in self._graphs]

    def routed_trials(self, rows: pl.DataFrame) -> list[RoutedTrial]:
        """Those of one animal's rows that tell their steps. A row that the task does not allow is refused."""
        cells = {task: rows.select(self._searches[task].columns).rows() for task in rows[TASK].unique()}
        trials = []
        starts = frozenset[int]()  # where the next trial can start
        previous = None
        for position, row in enumerate(_facts(rows)):
            graph = self._graphs[row.task]
            if previous is None or row.session != previous.session or row.task != previous.task:
                starts = graph.starts
            previous = row
            try:
                if row.path:
                    route = self._path_readers[row.task].route(row.path, row.choice)
                    starts = graph.everywhere
                else:
                    route = self._searches[row.task].route(starts, cells[row.task][position])
                    starts = route.following
                if not route.moves:
                    continue
                stopped_at = graph.sole_place_after(route) if row.may_be_stopped else row.stopped_at
                if stopped_at:
                    route = graph.stopped(route, stopped_at, row.is_judged)
                    starts = graph.starts
                trials.append(RoutedTrial(position, _with_reward(route, row.reward), was_stopped=bool(stopped_at)))
            except DistmazeError as error:
                raise DistmazeError(f"{place_of(rows.row(position, named=True))}: {error}") from None
        return trials

    def steps(self, rows: pl.DataFrame, trials: Sequence[RoutedTrial]) -> Steps:
        """The trials' steps, with observations numbered within each one's task. There is a row for each trial."""
        lengths = [len(trial.route.moves) for trial in trials]
        final_steps = np.cumsum(lengths) - 1

        def at_final_steps(by_trial: Sequence[bool] | np.ndarray) -> np.ndarray:
            marks = np.zeros(sum(lengths), bool)
            marks[final_steps] = by_trial
            return marks

        # Nothing follows an episode's last step, unless the log says where a time limit stopped the animal.
        last = at_final_steps(self._episode_ends(rows, trials))
        stopped = at_final_steps([trial.was_stopped for trial in trials])
        ended = last & ~stopped

        seen, action = np.array([move for trial in trials for move in trial.route.moves]).T
        following = np.where(last, seen, np.roll(seen, -1))
        following[stopped] = [min(trial.route.following) for trial in trials if trial.was_stopped]
        is_in_probe = rows.select(is_probe(rows)).to_series().to_numpy()
        return Steps(
            seen=seen,
            action=action,
            reward=np.array([reward for trial in trials for reward in trial.route.rewards], float),
            following=following,
            ended=ended,
            ends_trial=ended | at_final_steps([trial.route.may_end_trial for trial in trials]),
            last=last,
            teaches=np.repeat(~is_in_probe, lengths),
        )

    def _episode_ends(self, rows: pl.DataFrame, trials: Sequence[RoutedTrial]) -> np.ndarray:
        """For each trial, whether what follows it starts anew."""
        session = rows["session_index"].to_numpy().astype(int)
        task = rows[TASK].to_numpy().astype(int)
        is_last = (np.diff(session, append=-1) != 0) | (np.diff(task, append=-1) != 0)
        for position in np.flatnonzero(~is_last).tolist():
            trial = trials[position]
            next_start = trials[position + 1].route.moves[0].seen
            is_last[position] = trial.was_stopped or not self._graphs[task[position]].continues(trial.route, next_start)
        return is_last


def _facts(rows: pl.DataFrame) -> list[_Row]:
    facts = rows.select(
        task=TASK,
        session="session_index",
        path=_text(rows, "path"),
        choice="choice",
        reward="reward",
        stopped_at=_text(rows, "stopped_at"),
        is_judged=col("correct").is_not_null() if "correct" in rows.columns else pl.lit(True),
        may_be_stopped=MAY_BE_STOPPED,
    )
    return list(map(_Row._make, facts.iter_rows()))


def _text(rows: pl.DataFrame, name: str) -> pl.Expr:
    return col(name) if name in rows.columns else pl.lit(None, pl.String)


def _with_reward(route: Route, reward: float) -> Route:
    """A row's reward comes at its last step, unless its path says where."""
    if not any(route.rewards):
        return route._replace(rewards=(*route.rewards[:-1], reward)) if reward else route
    tolerance = 1e-6 * sum(map(abs, route.rewards))
    if not math.isclose(sum(route.rewards), reward, abs_tol=tolerance):
        raise DistmazeError(
            f"its reward is {reward:g}, but its path pays {sum(route.rewards):g}; make them agree, "
            "or leave rewards out of the path"
        )
    return route
