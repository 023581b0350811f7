"""The phases of a stored experiment: their tasks, and the table of trials that is made from the animals' steps."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from distmaze.errors import DistmazeError
from distmaze.settings import Settings
from distmaze.storage.records import DamagedError
from distmaze.storage.tables import write_frame
from distmaze.studies.group_result import GroupResult
from distmaze.studies.manifest import STEPS
from distmaze.studies.member import Member
from distmaze.studies.phases import Until
from distmaze.trials.criterion import Criterion
from distmaze.trials.measures.names import REACHED, TO_CRITERION, are_numbers
from distmaze.trials.measures.per_animal import UNDERSTOOD, of_each_animal
from distmaze.trials.statistics.comparisons import seeds_in_names
from distmaze.trials.summary import Measures
from distmaze.trials.table import validated
from distmaze.trials.tabulating import Tabulator
from distmaze.world.loading import finite, task_for
from distmaze.world.task import Task
from distmaze.world.trials import Log, TrialReader

_STEPS_AT_ONCE = 500_000


class Experiment:
    """The phases of a stored study, and what its animals did in them. A plain study has no phases and no trials."""

    def __init__(
        self, folder: Path, phases: list[dict[str, Any]], groups: list[GroupResult], task_texts: Mapping[str, str]
    ) -> None:
        """`task_texts` has the text of each task file, as it was when it was checked for edits."""
        self.phases = phases
        self._folder = folder
        self._groups = groups
        self._task_texts = task_texts
        self._tasks: dict[str, Task] = {}  # groups and phases with the same task share one object
        self._measures: Measures | None = None

    def phase_tasks(self, group: GroupResult) -> list[Task]:
        """The group's task in each phase, skipped or not, with the actions in the order that its animals know."""
        if not self.phases:
            return []
        first_taken = next(number for number, phase in enumerate(self.phases) if phase["name"] not in group.skipped)
        actions = self._task(group, first_taken).actions
        return [self._task(group, number, actions) for number in range(len(self.phases))]

    def trials(self) -> pl.DataFrame:
        """A row for each trial of each animal that has finished."""
        parts = list(self._parts_of_trials())
        return pl.concat(parts) if parts else pl.DataFrame()

    def measures(self) -> Measures:
        """The behavioural measures of the trials. They are computed once."""
        if self._measures is None:
            self._measures = self._measure(None)
        return self._measures

    def write_trials(self, file: IO[bytes]) -> None:
        """Write the table of trials as CSV. The measures are computed on the way, so that it is made only once."""
        self._measures = self._measure(file)

    def _task(self, group: GroupResult, phase: int, actions: tuple[str, ...] | None = None) -> Task:
        file = self.phases[phase].get("task", group.task_file)
        changes = group.phases[phase] | {"source": str(self._folder / file)}
        key = repr((changes, actions))
        if key in self._tasks:
            return self._tasks[key]
        if actions:
            task = self._task(group, phase).with_actions(actions)
        else:
            settings = Settings().changed({"task": changes, "legacy.unchecked_task": True})  # checked when it ran
            task = finite(task_for(settings, text=self._task_texts.get(file), may_import=False))
        self._tasks[key] = task
        return task

    def _distinct_tasks(self, groups: Sequence[GroupResult]) -> list[Task]:
        by_identity = {id(task): task for group in groups for task in self.phase_tasks(group)}
        return list(by_identity.values())

    def _parts_of_trials(self) -> Iterator[pl.DataFrame]:
        """The table of trials, a few whole animals at a time to bound the memory. All parts have the same columns."""
        if not self.phases:
            return
        groups = [group for group in self._groups if group.members]
        tabulators = {id(task): Tabulator(task) for task in self._distinct_tasks(groups)}
        empty_tables = [_empty_table(tabulator) for tabulator in tabulators.values()]
        task_columns = [name for table in empty_tables for name in table.columns if name != "path"]
        columns = list(dict.fromkeys(["animal", "group", "seed", "phase", "learning", *task_columns, "path"]))

        for group in groups:
            label = self._label(group)
            for members in _batches(group.members):
                tables = self._table_of_each_phase(group, label, members, tabulators)
                table = pl.concat([*tables, *empty_tables], how="diagonal")
                yield table.sort("seed", maintain_order=True).select(columns)

    def _label(self, group: GroupResult) -> str:
        has_several_tasks = len({other.task for other in self._groups}) > 1
        return f"{group.label} on {group.task}" if has_several_tasks else group.label

    def _phases_taken(self, group: GroupResult) -> list[tuple[dict[str, Any], Task]]:
        phases_and_tasks = zip(self.phases, self.phase_tasks(group), strict=True)
        return [(phase, task) for phase, task in phases_and_tasks if phase["name"] not in group.skipped]

    def _table_of_each_phase(
        self, group: GroupResult, label: str, members: Sequence[Member], tabulators: Mapping[int, Tabulator]
    ) -> Iterator[pl.DataFrame]:
        """The trials of some of a group's animals, in each phase that they went through."""
        taken = self._phases_taken(group)
        logs = _read_logs(self._folder / STEPS, members)
        seeds = [member["seed"] for member in members]
        earlier_sessions = np.zeros(len(members), int)
        for number, (phase, task) in enumerate(taken):
            logs_of_phase = [logs_of_animal[number] for logs_of_animal in logs]
            names = {
                "animal": [f"{label}-{seed}" for seed in seeds],
                "group": [label] * len(seeds),
                "seed": seeds,
                "phase": [phase["name"]] * len(seeds),
                "learning": [int(phase["learn"])] * len(seeds),
            }
            yield tabulators[id(task)](logs_of_phase, names, earlier_sessions)
            earlier_sessions = earlier_sessions + [len(log.sessions) for log in logs_of_phase]

    def _measure(self, file: IO[bytes] | None) -> Measures:
        criteria = {phase["name"]: Until(**phase["until"]).criterion for phase in self.phases if "until" in phase}
        readers = [TrialReader(task) for task in self._distinct_tasks(self._groups)]
        options = list(dict.fromkeys(name for reader in readers for name in reader.options))
        levels = _levels_of_notes(readers)
        numeric = [name for name, texts in levels.items() if are_numbers(texts)]

        parts: list[pl.DataFrame] = []
        for trials in self._parts_of_trials():
            if file:
                write_frame(file, trials, header=not parts, own_text=("animal", "group", "phase"))
            parts.append(of_each_animal(validated(trials), criteria, list(levels), numeric, options))
        if not parts:
            raise DistmazeError(f"{self._folder}: has no trials; it needs a [[phase]], and an animal that has finished")

        values = pl.concat(parts)
        as_stopped = pl.DataFrame(list(self._criteria_as_noted(criteria)))
        if not as_stopped.is_empty():
            values = values.update(as_stopped, on=["animal", "phase", "measure"])
        if any(group.skipped for group in self._groups):  # tables and figures take the phases in their order here
            order = {phase["name"]: number for number, phase in enumerate(self.phases)}
            values = values.sort(pl.col("phase").replace_strict(order), maintain_order=True)
        return Measures(values, seeds_in_names(values))

    def _criteria_as_noted(self, criteria: Mapping[str, Criterion]) -> Iterator[dict[str, Any]]:
        """Trials to criterion for the groups that have `legacy.until_as_noted`, by the rule that stopped them.

        By the usual rule, an animal that was stopped for its success could count as never having reached criterion.
        """
        for group in self._groups:
            if not (criteria and group.members and group.settings.get("legacy.until_as_noted")):
                continue
            readers = [(phase["name"], TrialReader(task)) for phase, task in self._phases_taken(group)]
            for member in group.members:
                (logs,) = _read_logs(self._folder / STEPS, [member])
                for (phase, read_trials), log in zip(readers, logs, strict=True):
                    if phase not in criteria:
                        continue
                    by_trial = criteria[phase].values_as_noted(read_trials(log))
                    is_met = criteria[phase].is_met(by_trial[~np.isnan(by_trial)])
                    needed = is_met.argmax() + 1 if is_met.any() else len(is_met)
                    row = {"animal": f"{self._label(group)}-{member['seed']}", "phase": phase, "trials": len(is_met)}
                    yield row | {"measure": TO_CRITERION, "value": float(needed)}
                    yield row | {"measure": REACHED, "value": float(is_met.any())}


def _batches(members: Sequence[Member]) -> Iterator[list[Member]]:
    """Runs of members that have about `_STEPS_AT_ONCE` steps between them."""
    batch: list[Member] = []
    steps = 0
    for member in members:
        batch.append(member)
        steps += sum(member["phase_steps"])
        if steps >= _STEPS_AT_ONCE:
            yield batch
            batch = []
            steps = 0
    if batch:
        yield batch


def _read_logs(path: Path, members: Sequence[Member]) -> list[list[Log]]:
    """For each member, its steps in each phase that it went through."""
    logs = []
    try:
        with path.open("rb") as file:
            for member in members:
                file.seek(member["offset"])
                logs.append([_read_log(file) for _ in member["phase_steps"]])
    except (OSError, ValueError, EOFError) as error:
        raise DamagedError(f"{path}: missing or damaged; restore it from a copy, or run the study again") from error
    return logs


def _read_log(file: IO[bytes]) -> Log:
    arrays = [np.load(file, allow_pickle=False) for _ in Log._fields]
    return Log(*arrays)


def _empty_table(tabulator: Tabulator) -> pl.DataFrame:
    """The columns that a task's trials have, with no rows."""
    one_step = Log(np.zeros(1, int), np.ones(1, int), np.zeros((1, 3), np.float32))
    return tabulator([one_step], {}, np.zeros(1, int)).clear()


def _levels_of_notes(readers: Sequence[TrialReader]) -> dict[str, list[str]]:
    """The values that each tallied note can have. One task's note may be a variable in another."""
    tallied = {name for reader in readers for name in reader.notes} - UNDERSTOOD
    levels: dict[str, list[str]] = {}
    for name in sorted(tallied):
        levels[name] = []
        for reader in readers:
            if name in reader.notes:
                levels[name] += reader.notes[name].names
            else:
                levels[name] += set(reader.variables.get(name, ()))
    return levels
