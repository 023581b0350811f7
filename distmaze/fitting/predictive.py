"""The measures of each group's animals, beside those of its best models when they are simulated."""

from collections import Counter
from collections.abc import Collection, Sequence

import polars as pl
from polars import col

from distmaze.fitting.jobs import FitJobs
from distmaze.fitting.plan import Plan
from distmaze.fitting.simulated_trials import as_trials, matching_steps
from distmaze.fitting.subjects import Subject
from distmaze.fitting.tasks import is_of_a_study, task_numbers
from distmaze.trials.measures.names import SIMULATED
from distmaze.trials.measures.per_animal import of_each_animal
from distmaze.trials.table import validated
from distmaze.trials.tabulating import Tabulator
from distmaze.world.task import Task
from distmaze.world.trials import TrialReader

_NAMED_COLUMNS = ("choice", "outcome", "target")  # whose cells are names from the task


def behaviour_table(jobs: FitJobs) -> pl.DataFrame:
    """Rows of group, animal, phase, measure, level, value, trials and model; the last is empty for a real animal.

    With one group, `group` is "animals" or a model's name. With several, it is a group's name or "GROUP: MODEL".
    """
    plan = jobs.plan
    case_sensitive = _names_that_differ_only_in_case(plan.task_list)
    log = _in_one_case(_animals_trials(plan), case_sensitive)
    options = log["choice"].drop_nulls().unique().sort().to_list()
    criteria = {phase: until.criterion for phase, until in plan.file.until.items()}

    def measured(trials: pl.DataFrame, label: str, model: str) -> pl.DataFrame:
        trials = _in_one_case(trials, case_sensitive).with_columns(group=pl.lit(label))
        return of_each_animal(validated(trials), criteria, options=options).with_columns(model=pl.lit(model))

    tabulators = [Tabulator(task) for task in plan.task_list]
    simulations = {model.label: jobs.simulations(model) for model in plan.models}
    has_groups = len(plan.groups) > 1
    parts = []
    for group, members in plan.groups.items():
        own_log = log.filter(col("group") == group)
        parts.append(measured(own_log, group if has_groups else "animals", model=""))
        for model in jobs.simulated_models(group):
            frames = []
            for number in members:
                subject = plan.animals[number].subject
                for copy, blocks in enumerate(simulations[model.label][number]):
                    trials = _with_rows_of_log(as_trials(blocks, tabulators), subject)
                    frames.append(trials.with_columns(animal=pl.lit(f"{subject.name}/{copy}")))
            trials = _with_columns_of_log(pl.concat(frames, how="diagonal"), own_log)
            label = SIMULATED.format(group=group, model=model.label) if has_groups else model.label
            parts.append(measured(trials, label, model.label))
    return _in_order_of_phases(pl.concat(parts), plan)


def _animals_trials(plan: Plan) -> pl.DataFrame:
    """The log, as a table of trials."""
    assert plan.log is not None
    made_no_choice = col("row").is_in([row for subject in plan.subjects for row in subject.rows_with_no_choice])
    log = plan.log.with_columns(session="session_index", choice=pl.when(~made_no_choice).then("choice"))
    if {"correct", "path"} <= set(log.columns) and "correct_known" not in log.columns:
        # A study's table has `correct` even where its task has no right answer; there, it only repeats the reward.
        by_task = pl.Series([TrialReader(task).knows_correct for task in plan.task_list])
        task_has_answer = pl.lit(by_task.gather(task_numbers(log, plan.tasks)))
        differs_from_reward = (col("correct") != (col("reward") > 0)).any().over("phase")
        log = log.with_columns(correct_known=task_has_answer | differs_from_reward)
    return log


def _names_that_differ_only_in_case(tasks: Sequence[Task]) -> set[str]:
    """Such as the chambers `a` and `A` of one maze."""
    found: set[str] = set()
    for task in tasks:
        reader = TrialReader(task)
        for column in _NAMED_COLUMNS:
            names = set(map(str, reader.variables.get(column, ())))
            if column in reader.notes:
                names.update(reader.notes[column].names)
            spellings = Counter(name.lower() for name in names)
            found.update(name for name in names if spellings[name.lower()] > 1)
    return found


def _in_one_case(trials: pl.DataFrame, case_sensitive: Collection[str]) -> pl.DataFrame:
    """A log may spell a name in another case than its task does, so names are lowered unless that would merge two."""
    for name in _NAMED_COLUMNS:
        if name in trials.columns:
            keeps_case = col(name).is_in(list(case_sensitive))
            trials = trials.with_columns(pl.when(keeps_case).then(name).otherwise(col(name).str.to_lowercase()))
    return trials


def _with_rows_of_log(trials: pl.DataFrame, like: Subject) -> pl.DataFrame:
    """Give each simulated trial the `row` of the log at which the animal was as far into the same episode."""
    return trials.with_columns(row=like.row[matching_steps(trials, like)])


def _with_columns_of_log(trials: pl.DataFrame, log: pl.DataFrame) -> pl.DataFrame:
    """Simulated trials with the log's labels, and only columns that the log has, so that the measures mean the same."""
    labels = ["phase", "session"]
    task_forces_trials = (trials["forced"] != 0).any()
    if "forced" in log.columns and not task_forces_trials:
        labels.append("forced")
    trials = trials.drop(labels, strict=False).join(log.select("row", *labels), "row", "left", maintain_order="left")

    if not {"correct", "steps"} <= set(log.columns):  # such a log cannot tell of a trial that was cut short
        trials = trials.drop_nulls("correct")
    shared = {*log.columns, "forced"} - {"trial"}
    if "correct" in shared:
        shared.add("correct_known")
    return trials.select(name for name in trials.columns if name in shared)


def _in_order_of_phases(values: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """A study's first group may have skipped a phase, which would then come last."""
    if not is_of_a_study(plan.tasks):
        return values
    phases = list(dict.fromkeys(use.phase for use in plan.tasks))
    position = col("phase").replace_strict(phases, range(len(phases)), default=len(phases))
    return values.sort(position, maintain_order=True)
