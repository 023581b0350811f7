"""The wiring between a task, a team of workers and the run's folder."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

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


def train(
    asked: Settings,
    task: AnyTask | None,
    parent: NetworkAgent | None,
    address: str | None,
    out: str | Path | None,
    stored: Settings | None,
    listener: Listener,
) -> Run:
    """Start a run in `out`, or go on with the one there, whose settings are `stored`."""
    with announcing(listener.notice), one_thread(), ExitStack() as stack:
        if stored:
            setup = _resumed(as_path(out), stored, asked, task)
            run = Run.of(as_path(out), setup)
            run.read_checkpoint()  # only this shows that the folder is ours
            files = [CONFIG, TASK, SUMMARY, CURVES, checkpoint.NAME, *[POLICY] * setup.has_policy_table]
            folder = stack.enter_context(claim(out, "", CONFIG, files))
            start = run.read_checkpoint()
            if stored.run.steps != setup.settings.run.steps and setup.settings.budget() < start.state.steps:
                raise DistmazeError(
                    f"{out}: has {start.state.steps:,} steps already; --steps is the total, so raise it"
                )
        else:
            shares = not asked.run.serial and "learning.environments" not in asked.given
            setup, weights = _beginning(
                task or task_for(asked), asked.filled({"learning.split": True} if shares else {}), parent
            )
            folder = stack.enter_context(claim(out, setup.task.name, CONFIG))
            start = Report(setup.server_state(weights))
        for notice in start.notices + advice.before_training(setup):
            listener.notice(notice)
        start.notices = []
        compile_kernels(setup)  # here first, so that this machine's workers find them in the cache

        run, schedule, reports = _assemble(stack, Run.of(folder.path, setup), start, address, listener)
        if not stored:
            if derived := run.settings.derived_since(asked):
                listener.notice(f"Derived: {in_words(derived)}")
            write_arrays(folder, checkpoint.CODES, setup.drawn_codes, durable=True)
            checkpoint.save(folder, start, run.identity)
        write_config(folder, run.setup)
        _follow(folder, run, start, schedule, reports, listener)
    return run


def _resumed(folder: Path, stored: Settings, asked: Settings, task: AnyTask | None) -> Setup:
    """Repeating the first command with --resume added is fine; changing what is learned is not."""
    if asked.task.source.lower() == stored.task.name and asked.task.source.lower() in shipped_names("tasks"):
        asked = asked.without({"task.source"})  # a shipped task may have been reworded since
    asked = asked.filled(stored.given)
    task = task or task_for(asked)
    before, now = flatten(stored.model_dump()), flatten(asked.model_dump())
    before["task.steps"] = before["task.steps"] or (now["task.steps"] and task_for(stored).steps)
    changed = [
        key
        for key in (before | now).keys() - _FREE_ON_RESUME
        if concerns(key, tabular=False) and before.get(key) != now.get(key)
    ]
    if wording_of(task.text) != wording_of(read_task(Path(stored.task.source).expanduser())):
        changed.append("the task")
    if changed:
        raise DistmazeError(f"--resume cannot change {min(changed)}; leave that out, or start a new run")
    settings = stored.changed({key: now[key] for key in ("run.steps", "run.workers", "run.serial")})
    return Setup.of(replace(task, name=stored.task.name or task.name), settings, checkpoint.load_codes(folder))


def _beginning(task: AnyTask, settings: Settings, parent: NetworkAgent | None) -> tuple[Setup, np.ndarray]:
    parent = parent or (load_run(settings.run.start_from).agent if settings.run.start_from else None)
    if not parent:
        check_worth_learning([task])
        setup = Setup.of(task, derive(settings, task))
        return setup, setup.initial_weights()
    earlier = parent.setup.settings  # its values are in the units of its own reward scale
    kept = {"learning.reward_scale": earlier.learning.reward_scale, "network.silence": earlier.network.silence}
    agent = parent.placed_in(task, derive(settings.changed({"input.seed": earlier.code_seed}).filled(kept), task))
    return agent.setup, agent.weights


def _assemble(
    stack: ExitStack, run: Run, start: Report, address: str | None, listener: Listener
) -> tuple[Run, Schedule, Iterator[Report]]:
    """Settle the number of workers and of steps, and make the team."""
    settings = run.settings
    if settings.run.serial:
        workers, where = settings.serial_workers, "in this process"
        needed = workers * run.setup.bytes_needed(settings.learning.t_max, settings.learning.environments)
        if needed > 2 * MAX_WORKER_BYTES:
            raise DistmazeError(f"{workers} workers would need {needed / 2**30:,.0f} GiB in one process; use fewer")
    else:
        from distmaze.cluster.connect import connect  # Ray takes 0.4 s to import
        from distmaze.cluster.team import RayTeam, worker_count

        sizing = Sizing.measured(run.setup)
        session = stack.enter_context(connect(address, listener.notice))
        workers, where = worker_count(session, sizing, settings.run.workers), f"on {session.description}"
        batches = min(2 * sizing.batches(workers), workers)
        if max(workers, session.cpus()) > sizing.most_workers:
            listener.notice(
                f"More than {sizing.most_workers} workers cannot make this run sooner; see docs/clusters.md."
            )
    settled = with_budget(settings, run.task, workers if settings.run.serial else batches)
    run = Run.of(run.folder, replace(run.setup, settings=settled))
    schedule = Schedule(run.settings.budget(), settings.run.points)
    start.workers = workers
    listener.notice(f"Training {run.task.name} with {workers} worker{'s' * (workers > 1)} {where}, into {run.folder}")
    if settings.run.serial:
        return run, schedule, train_serially(run.setup, start, schedule, workers)
    team = stack.enter_context(closing(RayTeam(session, run.setup, start, schedule, sizing)))
    return run, schedule, team.reports()


def _follow(
    folder: Folder, run: Run, start: Report, schedule: Schedule, reports: Iterator[Report], listener: Listener
) -> None:
    report, first_step = start, start.state.steps
    with deferred_signals() as stop_signal, closing(Recorder(folder, run, start)) as recorder:
        try:
            for report in reports:
                recorder.record(report)
                for notice in report.notices:
                    listener.notice(notice)
                reward = "" if math.isnan(recorder.latest_reward) else f", reward {recorder.latest_reward:.4g}"
                share = (report.state.steps - first_step) / (schedule.steps - first_step)
                listener.progress(min(share, 1.0), f"{report.state.steps:,} steps{reward}")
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
