"""The wiring between a task, a team of workers and the run's folder."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.defaults import derive, with_budget
from distmaze.a3c.ledger import DIVERGED_AFTER
from distmaze.a3c.reports import Report, Schedule
from distmaze.a3c.serial import compile_kernels, train_serially
from distmaze.a3c.setup import MAX_WORKER_BYTES, Setup
from distmaze.a3c.sizing import Sizing
from distmaze.documents import shipped_names
from distmaze.errors import DistmazeError, as_path
from distmaze.jit import announcing, one_thread
from distmaze.progress import Interrupted, Listener, deferred_signals
from distmaze.runs import advice, checkpoint
from distmaze.runs.curve_file import CURVES
from distmaze.runs.policy_file import POLICY
from distmaze.runs.recorder import Recorder
from distmaze.runs.run import SUMMARY, TASK, Run, load_run, write_config
from distmaze.settings import CONFIG, Settings, concerns, flatten, in_words
from distmaze.storage.folder import Folder, claim
from distmaze.storage.records import write_arrays
from distmaze.world.loading import AnyTask, check_worth_learning, read_task, task_for, wording_of

_FREE_ON_RESUME = {"run.format", "run.steps", "run.workers", "run.serial", "run.start_from", "task.source", "task.name"}


class _Training(NamedTuple):
    """A run whose length is settled, and whose workers have been made."""

    run: Run
    schedule: Schedule
    reports: Iterator[Report]  # training advances as these are taken


def train(
    asked: Settings,
    task: AnyTask | None,
    parent: NetworkAgent | None,
    address: str | None,
    out: str | Path | None,
    stored: Settings | None,
    listener: Listener,
) -> Run:
    """Start a run in `out`, or resume the one there, whose settings are `stored`."""
    with announcing(listener.notice), one_thread(), ExitStack() as stack:
        if stored:
            setup = _resumed_setup(as_path(out), stored, asked, task)
            folder, start = _reopen(stack, Run.of(as_path(out), setup))
            if stored.run.steps != setup.settings.run.steps and setup.settings.budget() < start.state.steps:
                raise DistmazeError(
                    f"{out}: has {start.state.steps:,} steps already; --steps is the total, so raise it"
                )
        else:
            setup, weights = _new_setup(task or task_for(asked), asked, parent)
            folder = stack.enter_context(claim(out, setup.task.name, CONFIG))
            start = Report(setup.server_state(weights))
        for notice in start.notices + advice.before_training(setup):
            listener.notice(notice)
        start.notices = []
        compile_kernels(setup)  # here first, so that this machine's workers find them in the cache

        run = Run.of(folder.path, setup)
        if setup.settings.run.serial:
            training = _serial_training(run, start, listener)
        else:
            training = _ray_training(stack, run, start, address, listener)
        run = training.run
        if not stored:
            if derived := run.settings.derived_since(asked):
                listener.notice(f"Derived: {in_words(derived)}")
            write_arrays(folder, checkpoint.CODES, setup.drawn_codes, durable=True)
            checkpoint.save(folder, start, run.identity)
        write_config(folder, run.setup)
        _record(folder, training, start, listener)
    return run


def _reopen(stack: ExitStack, run: Run) -> tuple[Folder, Report]:
    """Lock a stored run's folder, and read the state from which it goes on."""
    run.read_checkpoint()  # only this shows that the folder is ours
    files = [CONFIG, TASK, SUMMARY, CURVES, checkpoint.NAME]
    if run.setup.has_policy_table:
        files.append(POLICY)
    folder = stack.enter_context(claim(run.folder, "", CONFIG, files))
    return folder, run.read_checkpoint()  # again, as another process may have written it before we had the lock


def _resumed_setup(folder: Path, stored: Settings, asked: Settings, task: AnyTask | None) -> Setup:
    """Repeating the first command with --resume added is fine; changing what is learned is not."""
    source = asked.task.source.lower()
    if source == stored.task.name and source in shipped_names("tasks"):
        asked = asked.without({"task.source"})  # a shipped task may have been reworded since
    asked = asked.filled(stored.given)
    task = task or task_for(asked)

    before = flatten(stored.model_dump())
    now = flatten(asked.model_dump())
    if now["task.steps"] and not before["task.steps"]:  # giving the task's own time limit changes nothing
        before["task.steps"] = task_for(stored).steps
    changed = [
        key
        for key in (before | now).keys() - _FREE_ON_RESUME
        if concerns(key, tabular=False) and before.get(key) != now.get(key)
    ]
    stored_text = read_task(Path(stored.task.source).expanduser())
    if wording_of(task.text) != wording_of(stored_text):
        changed.append("the task")
    if changed:
        raise DistmazeError(f"--resume cannot change {min(changed)}; leave that out, or start a new run")

    settings = stored.changed({key: now[key] for key in ("run.steps", "run.workers", "run.serial")})
    task = replace(task, name=stored.task.name or task.name)
    return Setup.of(task, settings, checkpoint.load_codes(folder))


def _new_setup(task: AnyTask, settings: Settings, parent: NetworkAgent | None) -> tuple[Setup, np.ndarray]:
    """The setup of a new run, and its first weights: the parent's, if it has one."""
    if not settings.run.serial and "learning.environments" not in settings.given:
        settings = settings.filled({"learning.split": True})
    if not parent and settings.run.start_from:
        parent = load_run(settings.run.start_from).agent
    if not parent:
        check_worth_learning([task])
        setup = Setup.of(task, derive(settings, task))
        return setup, setup.initial_weights()
    earlier = parent.setup.settings  # its values are in the units of its own reward scale
    kept = {"learning.reward_scale": earlier.learning.reward_scale, "network.silence": earlier.network.silence}
    settings = settings.changed({"input.seed": earlier.code_seed}).filled(kept)
    agent = parent.placed_in(task, derive(settings, task))
    return agent.setup, agent.weights


def _serial_training(run: Run, start: Report, listener: Listener) -> _Training:
    workers = run.settings.serial_workers
    learning = run.settings.learning
    needed = workers * run.setup.bytes_needed(learning.t_max, learning.environments)
    if needed > 2 * MAX_WORKER_BYTES:
        raise DistmazeError(f"{workers} workers would need {needed / 2**30:,.0f} GiB in one process; use fewer")
    run, schedule = _with_length(run, workers)
    start.workers = workers
    listener.notice(_opening_notice(run, workers, "in this process"))
    return _Training(run, schedule, train_serially(run.setup, start, schedule, workers))


def _ray_training(stack: ExitStack, run: Run, start: Report, address: str | None, listener: Listener) -> _Training:
    from distmaze.cluster.connect import connect  # Ray takes 0.4 s to import
    from distmaze.cluster.team import RayTeam, worker_count

    sizing = Sizing.measured(run.setup)
    session = stack.enter_context(connect(address, listener.notice))
    workers = worker_count(session, sizing, run.settings.run.workers)
    if max(workers, session.cpus()) > sizing.most_workers:
        listener.notice(f"More than {sizing.most_workers} workers would not speed up this run; see docs/clusters.md.")
    # Workers that share one batch need no more steps than two that have a batch each.
    run, schedule = _with_length(run, min(2 * sizing.batches(workers), workers))
    start.workers = workers
    listener.notice(_opening_notice(run, workers, f"on {session.description}"))
    team = stack.enter_context(closing(RayTeam(session, run.setup, start, schedule, sizing)))
    return _Training(run, schedule, team.reports())


def _with_length(run: Run, workers: float) -> tuple[Run, Schedule]:
    """The run with its number of steps settled, for this many workers with a whole batch each."""
    settings = with_budget(run.settings, run.task, workers)
    run = Run.of(run.folder, replace(run.setup, settings=settings))
    return run, Schedule(settings.budget(), settings.run.points)


def _opening_notice(run: Run, workers: int, where: str) -> str:
    noun = "worker" if workers == 1 else "workers"
    return f"Training {run.task.name} with {workers} {noun} {where}, into {run.folder}"


def _record(folder: Folder, training: _Training, start: Report, listener: Listener) -> None:
    """Write the team's reports to the folder, until the run ends, fails or is stopped."""
    run, schedule, reports = training
    first_step = start.state.steps
    report = start
    with deferred_signals() as stop_signal, closing(Recorder(folder, run, start)) as recorder:
        try:
            for report in reports:
                recorder.record(report)
                for notice in report.notices:
                    listener.notice(notice)
                detail = f"{report.state.steps:,} steps"
                if not math.isnan(recorder.latest_reward):
                    detail += f", reward {recorder.latest_reward:.4g}"
                share = (report.state.steps - first_step) / (schedule.steps - first_step)
                listener.progress(min(share, 1.0), detail)
                if stop_signal():
                    break
        except DistmazeError as error:
            recorder.save(report)
            raise DistmazeError(f"{error}. The run is saved: go on with --resume {run.folder}") from error
        if report.state.diverged:
            raise DistmazeError(
                f"training diverged: {DIVERGED_AFTER} gradients in a row were not finite. "
                f"{run.folder / checkpoint.NAME} holds the last good weights. Check the rewards and inputs, "
                "or lower optimiser.rate or learning.reward_scale"
            )
        finished = report.state.steps >= schedule.steps
        recorder.finish(report, finished)
    if not finished:
        message = f"Stopped at step {report.state.steps:,} and saved. Go on with --resume {run.folder}"
        raise Interrupted(message, stop_signal())
