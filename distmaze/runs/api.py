"""The Python API for training A3C."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from distmaze.a3c.agent import NetworkAgent
from distmaze.errors import DistmazeError, as_path
from distmaze.progress import Listener
from distmaze.runs import wiring
from distmaze.runs.run import Run, load_run, stored_settings
from distmaze.settings import Settings, concerns, flatten, folder_flag, resolve_settings
from distmaze.storage import upgrade
from distmaze.world.loading import as_task, task_for
from distmaze.world.task import Task


def train(
    task: str | Path | Task | None = None,
    config: str | Path | Settings | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    seed: int | None = None,
    steps: float | None = None,
    workers: int | None = None,
    serial: bool = False,
    address: str | None = None,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    start_from: str | Path | Run | NetworkAgent | None = None,
    listener: Listener | None = None,
) -> Run:
    """Train A3C on a task, and save the run in a folder. The arguments are the flags of `python -m launch.a3c`.

    Args:
        task: A shipped task's name, a task file, `gym:ID` or a `Task`. By default the config's, or else "cued".
        config: A shipped config's name, such as "memory"; a config file; or `Settings`.
        settings: Changes to the config, such as {"learning.t_max": 5}. What is not given is derived from the task.
        seed: Fixes the weights, input codes and random draws. Only a serial run repeats exactly.
        steps: The total steps over all workers, including those before a resume. By default derived from the task.
        workers: The number of workers. On Ray, by default one per CPU, up to as many as the run can use.
        serial: Whether to train in this process, without Ray.
        address: A Ray head's HOST:PORT, or "local" for an embedded Ray. By default a running cluster is used, if any.
        out: The run's folder. By default a new one under `runs/`.
        resume: The folder of a run to continue.
        start_from: A run, its folder or an agent, whose weights (and by default settings) this run starts from.
            The task must have the same actions.
        listener: Receives notices and progress.

    Returns:
        The `Run`, with its `summary`, its learning `curve` and the trained `agent`.

    Raises:
        DistmazeError: An argument is wrong, or training failed. The message gives the remedy.
        Interrupted: Ctrl-C or SIGTERM stopped the run, which is saved and can be resumed.
    """
    folder = folder_flag(out, resume)
    changes = flatten(settings or {})
    task_changes = {key: value for key, value in changes.items() if key.startswith("task.")}
    stored = None
    parent = None
    flags: dict[str, Any] = {"seed": seed, "steps": steps, "workers": workers}
    if resume:
        stored = stored_settings(as_path(resume))
        config = config or Settings()
    elif start_from is not None:
        parent = _agent_of(start_from)
        flags["start_from"] = str(parent.origin.resolve()) if parent.origin else None
        config = config or _inherited_settings(parent, changes_task=task is not None or bool(task_changes))
        if task is not None and isinstance(config, Settings):  # the old task's parameters are not the new one's
            config = config.without({key for key in config.given if key.startswith("task.params.")})

    # The task is either named by `source`, or `loaded` already.
    source = None
    loaded = None
    if isinstance(task, str | Path):
        source = task
    elif task is not None:
        loaded = as_task(task)
    elif parent and isinstance(parent.task, Task) and "task.source" not in changes:
        loaded = parent.task

    asked = upgrade.with_old_behaviour(resolve_settings(config, source, settings, flags, serial, address))
    for key in changes:
        if not concerns(key, tabular=False):
            raise DistmazeError(f"--set: {key} is for the tabular methods, and changes nothing in A3C; leave it out")
    if isinstance(loaded, Task):
        asked = asked.changed(loaded.as_settings()).changed(task_changes)
        if task_changes:  # only then is it compiled again
            loaded = task_for(asked.changed({"task.name": loaded.name}), text=loaded.text)
    return wiring.train(asked, loaded, parent, address, folder, stored, listener or Listener())


def _agent_of(start_from: str | Path | Run | NetworkAgent) -> NetworkAgent:
    if isinstance(start_from, NetworkAgent):
        return start_from
    run = start_from if isinstance(start_from, Run) else load_run(start_from)
    return run.agent


def _inherited_settings(parent: NetworkAgent, changes_task: bool) -> Settings:
    """The parent's settings, less those that belong only to the run that trained it."""
    inherited = Settings().changed(parent.setup.settings.as_table())
    dropped = {"run.steps", "run.serial", "run.start_from"}
    # Tries suit one size of task. And where there was no search, a bonus that is set now must take effect.
    if (changes_task and inherited.exploration.tries) or not inherited.exploration.alters_learning:
        dropped.add("exploration.tries")
    if inherited.legacy.exploring_share:  # that derives it from the run's length
        dropped.add("exploration.steps")
    return inherited.without(dropped)
