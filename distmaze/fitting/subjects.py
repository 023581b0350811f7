"""Each animal's steps, in the form that a likelihood replays.

A real animal's steps are inferred from its rows (see `routes/`), and a simulated one's are looked up from its log.
Both take what a step is from `world.trials.TrialReader`, and a test checks that they agree.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from polars import col

from distmaze.agents.running.loops import Steps
from distmaze.fitting.routes.rows import MAY_BE_STOPPED, TASK, Router
from distmaze.fitting.tasks import Tasks, is_of_a_study, task_numbers
from distmaze.trials.places import refuse
from distmaze.trials.table import is_marked, is_trial
from distmaze.world.task import Names, Task, matching
from distmaze.world.trials import Log, TrialReader


class Subject(NamedTuple):
    """One animal. The arrays have one entry per step, and observations are numbered over all the fit's tasks."""

    name: str
    group: str
    steps: Steps
    offers: np.ndarray  # how many actions the task offered
    scored: np.ndarray  # whether the step counts in the likelihood: it had an alternative, and was not forced
    fold: np.ndarray  # of the cross-validation
    row: np.ndarray  # of the log
    task: np.ndarray  # its number among the fit's
    phase: np.ndarray  # its number among `phase_names`
    phase_names: tuple[str, ...]
    rows_with_no_choice: tuple[int, ...] = ()  # their paths stop before one, whatever their `choice` says

    @property
    def free(self) -> np.ndarray:
        """Whether each step had an alternative."""
        return self.offers > 1


def all_observations(tasks: Sequence[Task]) -> Names:
    """The names of the tasks' observations, each once, in the order in which they first appear."""
    return tuple(dict.fromkeys(name for task in tasks for name in task.observation_names))


def subjects_of(log: pl.DataFrame, tasks: Tasks, folds: int) -> list[Subject]:
    """Each animal of a log that `read_log` gave, with its choices dealt into this many folds."""
    # A study's animals were stopped by time limits, even if its table has no `stopped_at`.
    has_unmarked_stops = is_of_a_study(tasks) and "stopped_at" not in log.columns
    ends_session = col("session_index").is_last_distinct()
    trials = log.with_columns((ends_session & has_unmarked_stops).alias(MAY_BE_STOPPED)).filter(is_trial(log))
    trials = trials.with_columns(task_numbers(trials, tasks).alias(TASK))
    refuse(trials.filter(col(TASK).is_null()), "the study has no phase '{phase}' for group '{group}'; fix the row")

    task_list = list(tasks.values())
    router = Router(task_list, log.columns)
    subjects = [_subject(rows, router, task_list, folds) for rows in trials.partition_by("animal")]
    fittable = {subject.name for subject in subjects if subject.scored.sum() >= 2}
    refuse(
        log.filter(~col("animal").is_in(fittable)).unique("animal", keep="first", maintain_order=True),
        "{animal} has under two free choices, so nothing to fit; leave it out",
    )
    return subjects


def _subject(rows: pl.DataFrame, router: Router, tasks: Sequence[Task], folds: int) -> Subject:
    trials = router.routed_trials(rows)
    if not trials:
        refuse(rows, "no row of {animal} tells which steps it took; fill in the empty cells")
    rows = rows[[trial.position for trial in trials]]
    lengths = [len(trial.route.moves) for trial in trials]

    def at_each_step(by_trial: pl.Expr) -> np.ndarray:
        return np.repeat(rows.select(by_trial).to_series().to_numpy(), lengths)

    task = at_each_step(col(TASK)).astype(int)
    steps, offers = over_all_tasks(router.steps(rows, trials), task, tasks)
    scored = (offers > 1) & ~at_each_step(is_marked(rows, "forced"))
    phase_names = rows["phase"].unique(maintain_order=True).to_list()
    made_no_choice = [not trial.route.may_choose for trial in trials]
    return Subject(
        name=rows["animal"][0],
        group=rows["group"][0],
        steps=steps,
        offers=offers,
        scored=scored,
        fold=_folds(at_each_step(col("session_index")), scored, folds),
        row=at_each_step(col("row")),
        task=task,
        phase=at_each_step(col("phase").replace_strict(phase_names, range(len(phase_names)))),
        phase_names=tuple(phase_names),
        rows_with_no_choice=tuple(rows["row"].filter(made_no_choice)),
    )


def logged_steps(task: Task, log: Log, teaches: bool) -> Steps:
    """A simulated animal's steps, with observations numbered within its task."""
    reader = TrialReader(task)
    outcomes = log.outcomes
    last = np.zeros(len(outcomes), bool)
    last[log.sessions.cumsum() - 1] = True
    return Steps(
        seen=reader.seen[outcomes],
        action=reader.action[outcomes],
        reward=task.model.reward[outcomes],
        following=reader.following[outcomes],
        ended=task.model.ends[outcomes],
        ends_trial=task.model.ends_trial[outcomes],
        last=last,
        teaches=np.full(len(outcomes), teaches),
    )


def over_all_tasks(steps: Steps, task: np.ndarray, tasks: Sequence[Task]) -> tuple[Steps, np.ndarray]:
    """Renumber steps whose observations are numbered within each one's `task`.

    Returns:
        The steps, and how many actions were offered at each.
    """
    names = all_observations(tasks)
    seen = np.zeros(len(task), np.uint32)
    following = np.zeros(len(task), np.uint32)
    offers = np.zeros(len(task), int)
    for number in np.unique(task):
        is_in_task = task == number
        overall_number = matching(tasks[number].observation_names, names)
        seen[is_in_task] = overall_number[steps.seen[is_in_task]]
        following[is_in_task] = overall_number[steps.following[is_in_task]]
        offers[is_in_task] = tasks[number].model.offered.sum(axis=1)[steps.seen[is_in_task]]
    return steps._replace(seen=seen, following=following, action=steps.action.astype(np.uint64)), offers


def _folds(session: np.ndarray, scored: np.ndarray, folds: int) -> np.ndarray:
    """Each step's fold. Sessions are dealt out in turn; with fewer sessions than folds, runs of choices are."""
    sessions = np.unique(session[scored])
    if len(sessions) >= folds:
        return sessions.searchsorted(session) % folds
    choices = max(scored.sum(), 1)
    runs = min(2 * folds, choices)
    choices_before = scored.cumsum() - scored
    run = choices_before * runs // choices
    return run % folds
