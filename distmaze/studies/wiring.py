"""Running the members that a study still lacks."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from distmaze.cluster.runner import job_runner
from distmaze.errors import DistmazeError
from distmaze.jit import announcing
from distmaze.progress import Interrupted, Listener, Throttle
from distmaze.storage.folder import Folder, claim
from distmaze.storage.journal import Entry, Journal
from distmaze.studies import store
from distmaze.studies.boards import write_boards
from distmaze.studies.design import Design
from distmaze.studies.groups import Group, make_groups
from distmaze.studies.manifest import JOURNAL
from distmaze.studies.member import Member, run_batch
from distmaze.studies.results import Study, load_study
from distmaze.studies.resuming import finished_members
from distmaze.studies.study_file import STUDY

_BATCH_SECONDS = 0.25  # long beside a Ray task's own cost, short enough to lose
_BATCHES_PER_CPU = 8


class Batch(NamedTuple):
    """Some members of one group."""

    group: Group
    seeds: list[int]

    @property
    def rough_seconds(self) -> float:
        """About how long they take on one CPU."""
        return self.group.rough_seconds() * len(self.seeds)


def run_members(
    design: Design, address: str | None, out: str | Path | None, earlier: list[str] | None, listener: Listener
) -> Study:
    """Run the members that the folder `out` lacks, and write the study's results there.

    `earlier` names the files of a study that is resumed, and is None for a new one.
    """
    with announcing(listener.notice), ExitStack() as stack:
        groups = make_groups(design, listener.notice)
        if earlier is None:  # before a folder is made
            _check_runnable(groups)
        folder = stack.enter_context(claim(out, design.file.name, STUDY, earlier))
        finished, renamed = finished_members(folder.path, groups, design.seeds)
        missing = _missing_members(groups, design.seeds, finished)
        unfinished_groups = [batch.group for batch in missing]
        _check_runnable(unfinished_groups)
        _warm_up(unfinished_groups)
        runner = stack.enter_context(job_runner(design.file.serial or not missing, address, listener.notice))

        journal = Journal(folder, JOURNAL)
        for entry in renamed:
            store.copy_example(folder, entry)
            journal.append([entry])
        store.write_design(folder, design, groups)

        progress = _Progress(missing, folder, listener)
        wanted = len({group.key for group in groups}) * len(design.seeds)
        listener.notice(f"Running {progress.total:,} of {wanted:,} members {runner.where}, into {folder.path}")
        _mention_copies(groups, listener)
        jobs = (partial(run_batch, *batch, design.seeds[0]) for batch in _batches(missing, runner.cpus))
        stop_signal = journal.run(jobs, runner.run_jobs, partial(_entries_of, folder), progress.note)

        study = load_study(folder.path)
        store.write_results(folder, study)
    if progress.done < progress.total:
        left = progress.total - progress.done
        raise Interrupted(f"Stopped with {left:,} members to go. Go on with --resume {folder.path}", stop_signal)
    return study


def _check_runnable(groups: list[Group]) -> None:
    for group in groups:
        if group.refusal:
            raise DistmazeError(group.refusal)


def _missing_members(groups: list[Group], seeds: range, finished: set[tuple[str, int]]) -> list[Batch]:
    """The seeds that each group lacks. The slowest come first, so that no CPU is left with a long one at the end."""
    distinct = {group.key: group for group in groups}  # groups that are alike under two names run once
    missing = []
    for group in distinct.values():
        lacking = [seed for seed in seeds if (group.key, seed) not in finished]
        if lacking:
            missing.append(Batch(group, lacking))
    return sorted(missing, key=lambda batch: -batch.group.rough_seconds())


def _mention_copies(groups: list[Group], listener: Listener) -> None:
    copies = [group.budget // sum(phase.most_steps for phase in group.phases) for group in groups if group.phases]
    if max(copies, default=1) > 1:
        listener.notice(f"An A3C animal learns from up to {max(copies):,} copies of the task; the first is logged.")


class _Progress:
    """Tells the listener how far the study has got, and now and then brings TensorBoard up to date."""

    def __init__(self, missing: list[Batch], folder: Folder, listener: Listener) -> None:
        self.total = sum(len(batch.seeds) for batch in missing)
        self.done = 0
        self._seconds_each = {batch.group.key: batch.group.rough_seconds() for batch in missing}
        self._seconds_in_all = sum(batch.rough_seconds for batch in missing)
        self._seconds_done = 0.0
        self._folder = folder
        self._listener = listener
        self._boards = Throttle(time_share=0.05, min_interval=5.0, first_delay=1.0)

    def note(self, entries: list[Entry]) -> None:
        """Count the members that have just been saved."""
        self.done += len(entries)
        self._seconds_done += sum(self._seconds_each[entry["key"]] for entry in entries)
        self._listener.progress(self._seconds_done / self._seconds_in_all, f"{self.done:,} of {self.total:,} members")
        if entries and self._boards.is_due:
            with self._boards.timing():
                write_boards(self._folder, load_study(self._folder.path))


def _warm_up(groups: list[Group]) -> None:
    """Compile each kind of loop here, so that this machine's Ray processes find it in the cache."""
    kinds = {}
    for group in groups:
        has_memory = bool(group.settings.network.memory)
        kinds[group.method, has_memory, group.settings.input.noise, type(group.task)] = group
    for group in kinds.values():
        settings = group.settings.changed({"run.steps": 1, "run.points": 1, "run.episodes": 2, "run.workers": 1})
        one_step = {"episodes": 1, "steps": 1}
        phases = tuple(phase._replace(entry=phase.entry.model_copy(update=one_step)) for phase in group.phases)
        run_batch(replace(group, settings=settings, phases=phases), [0], example_seed=-1)


def _batches(missing: list[Batch], cpus: int) -> Iterator[Batch]:
    """Cut the work into batches that are short, and many enough to keep every CPU busy."""
    seconds_in_all = sum(batch.rough_seconds for batch in missing)
    batch_seconds = min(_BATCH_SECONDS, seconds_in_all / (_BATCHES_PER_CPU * cpus))
    for group, seeds in missing:
        size = math.ceil(batch_seconds / group.rough_seconds())
        for start in range(0, len(seeds), size):
            yield Batch(group, seeds[start : start + size])


def _entries_of(folder: Folder, job: partial[list[Member]], result: list[Member] | Exception) -> list[Entry]:
    """If a whole batch failed, as when Ray killed it, each of its members is noted as failed."""
    if isinstance(result, Exception):
        group, seeds, _ = job.args
        return [{"key": group.key, "seed": seed, "error": str(result)} for seed in seeds]
    return [store.entry_of(folder, member) for member in result]
