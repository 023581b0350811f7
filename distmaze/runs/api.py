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
    """Train A3C and return the run. The arguments are the flags of `python -m launch.a3c`.

    `settings` holds changes to the config, such as {"learning.t_max": 5}. `start_from` begins with
    another run's or agent's weights, and by default with its settings, on a task with the same actions.
    """
    folder, stored, parent = folder_flag(out, resume), None, None
    flags: dict[str, Any] = {"seed": seed, "steps": steps, "workers": workers}
    if resume:
        stored = stored_settings(as_path(resume))
        config = config or Settings()
    elif start_from is not None:
        earlier = start_from if isinstance(start_from, NetworkAgent | Run) else load_run(start_from)
        parent = earlier if isinstance(earlier, NetworkAgent) else earlier.agent
        flags["start_from"] = parent.origin and str(parent.origin.resolve())
        inherited = Settings().changed(parent.setup.settings.as_table())
        of_that_run = {"run.steps", "run.serial", "run.start_from"}
        # Tries suit one size of task. And where there was no search, a bonus that is set now must take effect.
        changes_task = task is not None or any(key.startswith("task.") for key in flatten(settings or {}))
        if (changes_task and inherited.exploration.tries) or not inherited.exploration.alters_learning:
            of_that_run.add("exploration.tries")
        if inherited.legacy.exploring_share:  # that derives it from the run's length
            of_that_run.add("exploration.steps")
        config = config or inherited.without(of_that_run)
    source, loaded = (task, None) if isinstance(task, str | Path | None) else (None, as_task(task))
    if parent and task is None and "task.source" not in flatten(settings or {}) and isinstance(parent.task, Task):
        loaded = parent.task
    if parent and task is not None and isinstance(config, Settings):
        config = config.without({key for key in config.given if key.startswith("task.params.")})
    asked = upgrade.with_old_behaviour(resolve_settings(config, source, settings, flags, serial, address))
    for key in flatten(settings or {}):
        if not concerns(key, tabular=False):
            raise DistmazeError(f"--set: {key} is for the tabular methods, and changes nothing in A3C; leave it out")
    if isinstance(loaded, Task):  # it is compiled again only if a setting alters it
        changes = {key: value for key, value in flatten(settings or {}).items() if key.startswith("task.")}
        asked = asked.changed(loaded.as_settings()).changed(changes)
        loaded = task_for(asked.changed({"task.name": loaded.name}), text=loaded.text) if changes else loaded
    return wiring.train(asked, loaded, parent, address, folder, stored, listener or Listener())
