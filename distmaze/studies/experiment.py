"""The record of an experiment's steps, and the table of trials that is made from it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from distmaze.errors import DistmazeError
from distmaze.storage.records import DamagedError
from distmaze.storage.tables import Table, write_frame
from distmaze.studies.phases import Until
from distmaze.studies.results import STEPS, Study
from distmaze.trials.frames import as_table
from distmaze.trials.measures.names import are_numbers
from distmaze.trials.measures.per_animal import UNDERSTOOD, of_each_animal
from distmaze.trials.statistics.comparisons import seeds_in_names
from distmaze.trials.summary import Measures
from distmaze.trials.tabulating import Tabulator
from distmaze.world.trials import Log, TrialReader

_STEPS_AT_ONCE = 500_000


def _read_logs(path: Path, members: Sequence[dict[str, Any]]) -> list[list[Log]]:
    try:
        with path.open("rb") as file:
            return [
                [Log(*(np.load(file, allow_pickle=False) for _ in Log._fields)) for _ in member["phase_steps"]]
                for member in members
                if file.seek(member["offset"]) >= 0
            ]
    except (OSError, ValueError, EOFError) as error:
        raise DamagedError(f"{path}: missing or damaged; restore it from a copy, or run the study again") from error


def trial_frames(study: Study) -> Iterator[pl.DataFrame]:
    """The table of trials, some whole animals at a time. All parts have the same columns."""
    several = len({group.task for group in study.groups}) > 1
    groups = [group for group in study.groups if group.members and study.phases]
    tasks = {id(task): task for group in groups for task in study.phase_tasks(group)}
    tabulators = {key: Tabulator(task) for key, task in tasks.items()}
    one_step = [Log(np.zeros(1, int), np.ones(1, int), np.zeros((1, 3), np.float32))]
    samples = [one(one_step, {}, np.zeros(1, int)).clear() for one in tabulators.values()]
    for group in groups:
        label = f"{group.label} on {group.task}" if several else group.label
        batch = np.cumsum([sum(member["phase_steps"]) for member in group.members]) // _STEPS_AT_ONCE
        for chosen in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(batch)) + 1):
            members = [group.members[number] for number in chosen]
            logs, seeds = _read_logs(study.folder / STEPS, members), [member["seed"] for member in members]
            names = {"animal": [f"{label}-{seed}" for seed in seeds], "group": [label] * len(seeds), "seed": seeds}
            parts, before = [], np.zeros(len(seeds), int)
            for number, (phase, task) in enumerate(study.phases_taken(group)):
                of_phase = {"phase": [phase["name"]] * len(seeds), "learning": [int(phase["learn"])] * len(seeds)}
                parts.append(tabulators[id(task)]([one[number] for one in logs], names | of_phase, before))
                before += [len(one[number].sessions) for one in logs]
            columns = dict.fromkeys([*names, *of_phase, *(name for one in samples for name in one.columns)])
            frame = pl.concat([*parts, *samples], how="diagonal").sort("seed", maintain_order=True)
            yield frame.select(*(name for name in columns if name != "path"), "path")


def measures_of(study: Study, file: IO[bytes] | None = None) -> Measures:
    """Also writes the table to `file`, if there is one, so that it is made once."""
    criteria = {one["name"]: Until(**one["until"]).criterion for one in study.phases if "until" in one}
    tasks = {id(task): task for group in study.groups for task in study.phase_tasks(group)}
    readers = [TrialReader(task) for task in tasks.values()]
    options = list(dict.fromkeys(name for reader in readers for name in reader.options))
    levels = _levels_of_notes(readers)
    numeric = [name for name, texts in levels.items() if are_numbers(texts)]
    values: list[pl.DataFrame] = []
    for frame in trial_frames(study):
        if file:
            write_frame(file, frame, header=not values, own_text=("animal", "group", "phase"))
        values.append(of_each_animal(frame, criteria, list(levels), numeric, options))
    if not values:
        raise DistmazeError(f"{study.folder}: has no trials; it needs a [[phase]], and an animal that has finished")
    frame = pl.concat(values)
    if any(group.skipped for group in study.groups):  # tables and figures take the phases in their order here
        order = {phase["name"]: number for number, phase in enumerate(study.phases)}
        frame = frame.sort(pl.col("phase").replace_strict(order), maintain_order=True)
    return Measures(frame, seeds_in_names(frame))


def _levels_of_notes(readers: Sequence[TrialReader]) -> dict[str, list[str]]:
    """The values that each tallied note can have in any of the tasks, where another may have it as a variable."""
    levels: dict[str, list[str]] = {}
    for name in sorted({name for reader in readers for name in reader.notes} - UNDERSTOOD):
        levels[name] = []
        for reader in readers:
            levels[name] += reader.notes[name].names if name in reader.notes else set(reader.variables.get(name, ()))
    return levels


def trials_of(study: Study) -> Table:
    return as_table(pl.concat(frames)) if (frames := list(trial_frames(study))) else {}
