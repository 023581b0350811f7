"""From a log's rows to each animal's steps in the task.

A row says what was chosen and what it paid. Its steps are its `path`, or else the one way through the task that
agrees with the row, from where the last row left off.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from polars import col

from distmaze.agents.loops import Steps
from distmaze.errors import DistmazeError
from distmaze.fitting.routes import Routes, Way
from distmaze.fitting.tasks import Tasks, is_of_a_study, task_numbers
from distmaze.trials.places import place_of, refuse
from distmaze.world.task import Names, Task, matching

_USUAL = {"skip": 0.0, "forced": 0.0, "learning": 1.0}  # where a cell or its column is missing


class Subject(NamedTuple):
    """One animal. The arrays have an entry a step, and observations are numbered over all the fit's tasks."""

    name: str
    group: str
    steps: Steps
    offers: np.ndarray  # how many actions the task offered
    scored: np.ndarray
    fold: np.ndarray
    row: np.ndarray  # of the log
    task: np.ndarray  # its number among the fit's
    phase: np.ndarray  # its number among `phase_names`
    phase_names: tuple[str, ...]
    rows_with_no_choice: tuple[int, ...] = ()  # their paths stop before one, whatever their `choice` says

    @property
    def free(self) -> np.ndarray:
        """Whether each step had an alternative."""
        return self.offers > 1


class _Trial(NamedTuple):
    number: int  # among the animal's rows
    way: Way
    was_stopped: bool  # by a time limit, at a known place


def all_observations(tasks: Sequence[Task]) -> Names:
    """The names of the tasks' observations, each once and in the order of first meeting."""
    return tuple(dict.fromkeys(name for task in tasks for name in task.observation_names))


def subjects_of(log: pl.DataFrame, tasks: Tasks, folds: int) -> list[Subject]:
    """Each animal of the log, with its choices dealt into this many folds."""
    routes = [Routes(task, log.columns) for task in tasks.values()]
    # A study's animals were stopped by time limits, even if its table has no `stopped_at`.
    infers_stops = is_of_a_study(tasks) and "stopped_at" not in log.columns
    log = log.with_columns(_infers_stop=infers_stops & col("session_index").is_last_distinct())
    for name, usual in _USUAL.items():
        log = log.with_columns((col(name).fill_null(usual) if name in log.columns else pl.lit(usual)).alias(name))
    for name in ("path", "stopped_at"):
        text = col(name).str.strip_chars().replace("", None) if name in log.columns else pl.lit(None, pl.String)
        log = log.with_columns(text.alias(name))

    used = log.filter(col("skip") == 0, col("choice").is_not_null() | col("path").is_not_null())
    used = used.with_columns(_task=task_numbers(used, tasks))
    refuse(used.filter(col("_task").is_null()), "the study has no phase '{phase}' for group '{group}'; mend the row")

    subjects = [_subject(rows, routes, folds) for rows in used.partition_by("animal")]
    fittable = {subject.name for subject in subjects if subject.scored.sum() >= 2}
    refuse(
        log.filter(~col("animal").is_in(fittable)).unique("animal", keep="first", maintain_order=True),
        "{animal} has under two free choices, so nothing to fit; leave it out",
    )
    return subjects


def _paid(way: Way, reward: float) -> Way:
    """A row's reward comes at its last step, unless its path says where."""
    if not any(way.rewards):
        return way._replace(rewards=(*way.rewards[:-1], reward)) if reward else way
    size = sum(map(abs, way.rewards))
    if not math.isclose(sum(way.rewards), reward, abs_tol=1e-6 * size):
        raise DistmazeError(
            f"its reward is {reward:g}, but its path pays {sum(way.rewards):g}; make them agree, "
            "or leave rewards out of the path"
        )
    return way


def _trials(rows: pl.DataFrame, routes: Sequence[Routes]) -> list[_Trial]:
    """Those of an animal's rows that tell their steps."""
    cells = {number: rows.select(routes[number].columns).rows() for number in rows["_task"].unique()}
    judged = col("correct").is_not_null() if "correct" in rows.columns else pl.lit(True)
    facts = rows.select(
        "_task", "session_index", "path", "choice", "reward", "stopped_at", "_infers_stop", judged=judged
    )

    trials = []
    among, setting = frozenset[int](), None  # where the next trial can start, if its session and task are these
    for number, row in enumerate(facts.iter_rows()):
        task, session, path, choice, reward, stopped_at, infers_stop, is_judged = row
        route = routes[task]
        if setting != (session, task):
            among, setting = route.starts, (session, task)
        try:
            way = route.along(path, choice) if path else route.way(among, cells[task][number])
            among = route.everywhere if path else way.ahead
            if way.moves and infers_stop:
                stopped_at = route.sole_place_after(way)
            if way.moves and stopped_at:
                way, among = route.stopped(way, stopped_at, is_judged), route.starts
            if way.moves:
                trials.append(_Trial(number, _paid(way, reward), bool(stopped_at)))
        except DistmazeError as error:
            raise DistmazeError(f"{place_of(rows.row(number, named=True))}: {error}") from None
    return trials


def _episode_ends(rows: pl.DataFrame, trials: Sequence[_Trial], routes: Sequence[Routes]) -> np.ndarray:
    """For each trial, whether what follows it starts anew."""
    session, task = rows["session_index"].to_numpy().astype(int), rows["_task"].to_numpy().astype(int)
    is_last = (np.diff(session, append=-1) != 0) | (np.diff(task, append=-1) != 0)
    for number in np.flatnonzero(~is_last).tolist():
        trial, then = trials[number], trials[number + 1]
        is_last[number] = trial.was_stopped or not routes[task[number]].goes_on(trial.way, then.way.moves[0].seen)
    return is_last


def _subject(rows: pl.DataFrame, routes: Sequence[Routes], folds: int) -> Subject:
    trials = _trials(rows, routes)
    if not trials:
        refuse(rows, "no row of {animal} tells what it met; fill in the empty cells")
    rows = rows[[trial.number for trial in trials]]
    lengths = [len(trial.way.moves) for trial in trials]
    final_steps = np.cumsum(lengths) - 1

    def at_each_step(by_trial: pl.Series) -> np.ndarray:
        return np.repeat(by_trial.to_numpy(), lengths)

    def at_final_steps(by_trial: Sequence[bool] | np.ndarray) -> np.ndarray:
        marks = np.zeros(sum(lengths), bool)
        marks[final_steps] = by_trial
        return marks

    # An episode's end is an ending, with nothing to follow, unless the log says where a time limit stopped the animal.
    last = at_final_steps(_episode_ends(rows, trials, routes))
    stopped = at_final_steps([trial.was_stopped for trial in trials])
    ended = last & ~stopped
    ends_trial = ended | at_final_steps([trial.way.ends_trial for trial in trials])

    seen, action = np.array([move for trial in trials for move in trial.way.moves]).T
    following = np.where(last, seen, np.roll(seen, -1))
    following[stopped] = [min(trial.way.ahead) for trial in trials if trial.was_stopped]
    reward = np.array([paid for trial in trials for paid in trial.way.rewards], float)
    teaches = at_each_step(rows["learning"]) != 0
    task = at_each_step(rows["_task"]).astype(int)
    steps, offers = over_all_tasks(
        Steps(seen, action, reward, following, ended, ends_trial, last, teaches), task, [one.task for one in routes]
    )

    scored = (offers > 1) & (at_each_step(rows["forced"]) == 0)
    phase_names = rows["phase"].unique(maintain_order=True).to_list()
    return Subject(
        name=rows["animal"][0],
        group=rows["group"][0],
        steps=steps,
        offers=offers,
        scored=scored,
        fold=_folds(at_each_step(rows["session_index"]), scored, folds),
        row=at_each_step(rows["row"]),
        task=task,
        phase=at_each_step(rows["phase"].replace_strict(phase_names, range(len(phase_names)))),
        phase_names=tuple(phase_names),
        rows_with_no_choice=tuple(rows["row"].filter([not trial.way.may_choose for trial in trials])),
    )


def over_all_tasks(steps: Steps, task: np.ndarray, tasks: Sequence[Task]) -> tuple[Steps, np.ndarray]:
    """Renumber steps whose observations are numbered within each one's `task`. Also gives each step's offers."""
    names = all_observations(tasks)
    seen, following = np.zeros((2, len(task)), np.uint32)
    offers = np.zeros(len(task), int)
    for number in np.unique(task):
        here = task == number
        overall = matching(tasks[number].observation_names, names)
        seen[here] = overall[steps.seen[here]]
        following[here] = overall[steps.following[here]]
        offers[here] = tasks[number].model.offered.sum(axis=1)[steps.seen[here]]
    return steps._replace(seen=seen, following=following, action=steps.action.astype(np.uint64)), offers


def _folds(session: np.ndarray, scored: np.ndarray, folds: int) -> np.ndarray:
    """Sessions are dealt out in turn. With fewer sessions than folds, runs of choices stand in for them."""
    sessions = np.unique(session[scored])
    if len(sessions) >= folds:
        return sessions.searchsorted(session) % folds
    choices = max(scored.sum(), 1)
    runs = min(2 * folds, choices)
    choices_before = scored.cumsum() - scored
    return (choices_before * runs // choices) % folds
