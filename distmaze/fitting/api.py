"""The Python API for fitting, and its wiring."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from distmaze.cluster.runner import JobRunner, job_runner
from distmaze.errors import DistmazeError, as_path
from distmaze.fitting import tables
from distmaze.fitting.inputs import gather_inputs
from distmaze.fitting.jobs import FitJobs, Jobs
from distmaze.fitting.plan import make_plan
from distmaze.fitting.reading import how_it_was_read
from distmaze.fitting.results import FIT, RECORD, Fit, load_fit
from distmaze.fitting.stored import undone_on_failure, write_inputs
from distmaze.fitting.tasks import is_of_a_study
from distmaze.fitting.verdict import verdict
from distmaze.jit import announcing, one_thread
from distmaze.progress import Interrupted, Listener
from distmaze.settings import FORMAT, folder_flag, serial_flag
from distmaze.storage.folder import Folder, claim
from distmaze.storage.journal import Entry, Journal
from distmaze.storage.records import as_json, versions
from distmaze.storage.tables import write_frame

_JOURNAL = "jobs.jsonl"


def fit(
    log: Any = None,
    config: str | Path | Mapping[str, Any] | None = None,
    models: str | Sequence[str] | None = None,
    *,
    task: str | Path | None = None,
    recover: bool | None = None,
    seed: int | None = None,
    serial: bool = False,
    address: str | None = None,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    listener: Listener | None = None,
) -> Fit:
    """Fit models of choice to a log of trials, as `python -m launch.fit` does.

    Args:
        log: A file, a list of files, or a data frame. It may be left out with `recover` or `resume`.
        config: A shipped fit config by name, a file, or a dict in the file's form.
        models: The models to fit, in place of the config's: names, or `FILE.py:CLASS`.
        task: The task that the animals did, in place of the config's.
        recover: Also simulate animals from each model and fit them, to show what can be recovered.
        seed: The seed of the searches and simulations, in place of the config's.
        serial: Run in this process, without Ray.
        address: The Ray cluster to run on. By default a private one is started.
        out: A new or empty folder for the results. By default one is made under `runs/`.
        resume: The folder of an earlier fit, to finish it or to add animals, sessions or models.
        listener: Receives notices and progress.

    Returns:
        The finished fit, with its tables.
    """
    listener = listener or Listener()
    out = folder_flag(out, resume)
    earlier = as_path(resume) if resume else None
    if earlier and FIT not in Folder(earlier).own:
        raise DistmazeError(f"{resume}: is not a folder that a fit wrote; give that folder")
    flags = {"task": task, "recover": recover or None, "seed": seed, "serial": serial_flag(serial, address)}

    with announcing(listener.notice), one_thread(), ExitStack() as stack:
        # A folder that is resumed is held while it is read. A new one is made only once the inputs are sound.
        held = stack.enter_context(claim(out, "fit", FIT, [])) if earlier else None
        inputs = gather_inputs(_as_list(log), config, models, flags, earlier)
        plan = make_plan(inputs.log, inputs.tasks, inputs.file, listener.notice)
        reading = how_it_was_read(plan.log, plan.subjects, plan.actions) if plan.log is not None else []
        reading += [*inputs.origins.remarks, *inputs.notices, *plan.remarks]
        for line in reading:
            listener.notice(line)
        folder = held or stack.enter_context(claim(out, "fit", FIT))

        runner = stack.enter_context(job_runner(plan.file.serial, address, listener.notice))
        stack.enter_context(undone_on_failure(folder))
        write_inputs(folder, plan, inputs.origins)
        names = ", ".join(entry.label for entry in plan.file.model)
        listener.notice(f"Fitting {names} {runner.where}, into {folder.path}")

        done = {entry["key"]: entry for entry in Journal(folder, _JOURNAL).entries()}
        jobs = FitJobs(plan, done)
        _run_stage(jobs.first_stage(), done, runner, folder, listener, is_first=True)
        _run_stage(jobs.second_stage(), done, runner, folder, listener, is_first=False)
        _write_results(folder, jobs, reading)
    return load_fit(folder.path)


def _as_list(log: Any) -> list[Any]:
    if log is None:
        return []
    return list(log) if isinstance(log, list | tuple) else [log]


def _run_stage(
    jobs: Jobs, done: dict[str, Entry], runner: JobRunner, folder: Folder, listener: Listener, is_first: bool
) -> None:
    """Run the jobs that are not `done`, and add their results to it. Each of the two stages is half the progress."""
    key_of = {job: key for key, job in jobs.items() if key not in done}
    finished = len(jobs) - len(key_of)
    share_before = 0.0 if is_first else 0.5
    kind = "fits" if is_first else "further jobs"

    def entries_of(job: Any, result: Any) -> list[Entry]:
        if isinstance(result, Exception):
            message = f"{result}. What was fitted is saved; run the command again with --resume {folder.path}"
            raise DistmazeError(message) from result
        return [{"key": key_of[job]} | result]

    def on_saved(entries: list[Entry]) -> None:
        nonlocal finished
        for entry in entries:
            done[entry["key"]] = entry
            finished += 1
            listener.progress(share_before + 0.5 * finished / len(jobs), f"{finished:,} of {len(jobs):,} {kind}")

    stop_signal = Journal(folder, _JOURNAL).run(list(key_of), runner.run_jobs, entries_of, on_saved)
    if stop_signal:
        raise Interrupted(f"Stopped and saved. Go on with --resume {folder.path}", stop_signal)


def _write_results(folder: Folder, jobs: FitJobs, reading: list[str]) -> None:
    plan = jobs.plan
    frames = tables.all_tables(jobs)
    for name, frame in frames.items():
        if frame.is_empty():
            folder.remove(f"{name}.csv")
            continue
        with folder.replacing(f"{name}.csv") as file:
            write_frame(file, frame)
    record = {
        "format": FORMAT,
        "description": plan.file.description,
        "reading": reading,
        "versions": versions(),
        "verdict": [] if plan.log is None else verdict(frames, plan.models),
        "of_a_study": is_of_a_study(plan.tasks),
    }
    if plan.benchmark:
        record["benchmark"] = plan.benchmark.title
    folder.write(RECORD, as_json(record))
