"""Running the members that a study still lacks."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.jit import announcing
from distmaze.progress import Interrupted, Listener, Throttle, deferred_signals
from distmaze.storage.folder import claim
from distmaze.studies import store
from distmaze.studies.boards import write_boards
from distmaze.studies.design import STUDY, Design
from distmaze.studies.groups import Group, make_groups
from distmaze.studies.manifest import read_journal
from distmaze.studies.member import Member, run_batch
from distmaze.studies.results import Study, load_study

if TYPE_CHECKING:
    from distmaze.cluster.session import Session

_BATCH_SECONDS = 0.25  # long beside a Ray task's own cost, short enough to lose

Batch = tuple[Group, list[int]]


def run_members(
    design: Design, address: str | None, out: str | Path | None, earlier: list[str] | None, listener: Listener
) -> Study:
    """`earlier` names the files of a study that is resumed."""
    with announcing(listener.notice), ExitStack() as stack:
        groups = make_groups(design, listener.notice)
        cost = {group.key: group.rough_seconds() for group in groups}
        files = stack.enter_context(claim(out, design.file.name, STUDY, earlier))
        folder = files.path
        finished = {name: member for name, member in read_journal(folder).items() if "error" not in member}
        if dropped := {(key, seed) for key, seed in finished if seed not in design.seeds or key not in cost}:
            raise DistmazeError(
                f"{folder}: --resume would drop {len(dropped):,} finished members from its results; it can only add "
                "seeds, agents, tasks or grid values. Repeat the old settings, and undo any edit to a task or a rule, "
                "or choose a new --out"
            )
        wanted = {group.key: group for group in groups}.values()  # twins run once
        missing = [(one, [seed for seed in design.seeds if (one.key, seed) not in finished]) for one in wanted]
        missing = sorted((batch for batch in missing if batch[1]), key=lambda batch: -batch[0].rough_seconds())
        total, done = sum(len(seeds) for _, seeds in missing), 0
        for group, _ in missing:
            _check_modules(group, finished, folder)
        _warm_up([group for group, _ in missing])

        session, where = None, "in this process"
        if missing and not design.file.serial:
            from distmaze.cluster.connect import connect  # Ray takes 0.4 s to import

            session = stack.enter_context(connect(address, listener.notice))
            where = f"on {session.description}"
        outcomes = _members(session, missing, design.seeds[0])
        store.write_design(files, design, groups)
        listener.notice(f"Running {total:,} of {len(wanted) * len(design.seeds):,} members {where}, into {folder}")
        if copies := {
            group.budget // sum(one.most_steps for one in group.phases) for group in groups if group.phases
        } - {1}:
            listener.notice(f"An A3C animal learns from up to {max(copies):,} copies of the task; the first is logged.")
        work, worked = sum(cost[group.key] * len(seeds) for group, seeds in missing), 0.0
        drawing = Throttle(0.05, 5.0, 1.0)
        with deferred_signals() as stop_signal, closing(outcomes):
            for members in outcomes:
                store.append_members(files, members)
                done, worked = done + len(members), worked + sum(cost[member["key"]] for member in members)
                listener.progress(worked / work, f"{done:,} of {total:,} members")
                if members and drawing.is_due:
                    with drawing.timing():
                        write_boards(files, load_study(folder))
                if stop_signal():
                    break
        study = load_study(folder)
        store.write_results(files, study)
    if done < total:
        raise Interrupted(f"Stopped with {total - done:,} members to go. Go on with --resume {folder}", stop_signal())
    return study


def _check_modules(group: Group, finished: dict[tuple[str, int], Member], folder: Path) -> None:
    """Keys before format 3 leave out a rule's modules, so a finished member is run again to show them unedited."""
    if not (group.method and group.method.modules and group.settings.run.format < 3):
        return
    earlier = next((member for (key, _), member in finished.items() if key == group.key), None)
    if earlier is None:
        return
    (again,) = run_batch(group, [earlier["seed"]], -1)
    new, old = again.get("curve"), earlier["curve"]
    if not new or not all(
        len(new[key]) == len(old[key]) and np.allclose(new[key], old[key], equal_nan=True) for key in old
    ):
        files = " or ".join(str(module.path) for module in group.method.modules)
        raise DistmazeError(
            f"{files}: was edited after the results in {folder} were made with it; undo the edit, or run the edited "
            "rule into a new --out"
        )


def _warm_up(groups: list[Group]) -> None:
    """Compile each kind of loop here, so that this machine's Ray processes find it in the cache."""
    kinds = {
        (one.method, bool(one.settings.network.memory), one.settings.input.noise, type(one.task)): one for one in groups
    }
    for group in kinds.values():
        brief = group.settings.changed({"run.steps": 1, "run.points": 1, "run.episodes": 2, "run.workers": 1})
        brief_phase = {"episodes": 1, "steps": 1}
        phases = tuple(one._replace(entry=one.entry.model_copy(update=brief_phase)) for one in group.phases)
        run_batch(replace(group, settings=brief, phases=phases), [0], -1)


def _batches(missing: list[Batch], cpus: int) -> Iterator[Batch]:
    """The slowest members come first, so that no CPU is left with a long one at the end."""
    work = sum(group.rough_seconds() * len(seeds) for group, seeds in missing)
    for group, seeds in missing:
        size = math.ceil(min(_BATCH_SECONDS, work / (8 * cpus)) / group.rough_seconds())
        yield from ((group, seeds[start : start + size]) for start in range(0, len(seeds), size))


def results_of(jobs: Iterable[Any], session: Session | None) -> Generator[tuple[Any, Any]]:
    """Each job with its result, here or on Ray. There, a job may give an error, and a pause gives (None, None)."""
    if session:
        from distmaze.cluster.fan_out import fan_out

        yield from fan_out(session, jobs)
    else:
        yield from ((job, job()) for job in jobs)


def _members(session: Session | None, missing: list[Batch], example_seed: int) -> Generator[list[Member]]:
    batches = _batches(missing, max(session.cpus(), 1) if session else 1)
    with closing(results_of((partial(run_batch, *batch, example_seed) for batch in batches), session)) as finished:
        for job, outcome in finished:
            if isinstance(outcome, Exception):
                group, seeds, _ = job.args
                outcome = [{"key": group.key, "seed": seed, "error": str(outcome)} for seed in seeds]
            yield outcome or []
