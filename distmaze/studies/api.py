"""The Python API for studies, and for baselines, which are a study of tabular methods on one task."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from distmaze.agents.methods import shipped, standard_name
from distmaze.errors import DistmazeError, as_path
from distmaze.progress import Listener
from distmaze.settings import Settings, flatten, folder_flag, resolve_settings, rule_file, serial_flag
from distmaze.studies import store, wiring
from distmaze.studies.design import read_design
from distmaze.studies.results import Study
from distmaze.studies.stored_rules import check_stored_rules
from distmaze.studies.study_file import STUDY
from distmaze.world.loading import as_task, finite
from distmaze.world.task import Task


def run_study(
    study: str | Path | Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    task: str | Path | None = None,
    config: str | Path | Settings | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    steps: float | None = None,
    serial: bool = False,
    address: str | None = None,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    listener: Listener | None = None,
) -> Study:
    """Run a study or an experiment: each of its agents on each of its tasks, from many seeds.

    Args:
        study: A shipped study's name, a study file, or a dict in the file's form. The default is "headline".
        settings: Changes for every agent that they apply to, such as {"learning.t_max": 5}.
        task: Replaces the study's tasks.
        config: The config of the agents that name none.
        seeds: How many members each group has.
        seed: The first member's seed; the others count on from it.
        steps: How long every agent is trained for.
        serial: Run in this process, without Ray.
        address: The address of a Ray cluster to run on.
        out: A new folder for the results; by default one under `runs/`.
        resume: The folder of an earlier study. Only the members that it lacks are run.
        listener: Receives notices and progress.

    Returns:
        The study, with its tables of results.
    """
    folder = folder_flag(out, resume)
    listener = listener or Listener()
    flags = {"seeds": seeds, "seed": seed, "steps": steps, "serial": serial_flag(serial, address)}
    if not resume:
        design = read_design(study or "headline", settings or {}, task, config, flags)
        return wiring.run_members(design, address, folder, None, listener)

    path = as_path(resume)
    earlier = store.recognise(path)
    check_stored_rules(path, originals=not study)
    if not study:
        store.check_tasks(path)
        listener.notice(f"Going on from the copies of the study's files in {resume}.")
    design = read_design(study or path / STUDY, settings or {}, task, config, flags, earlier.derived, earlier.tasks)
    return wiring.run_members(design, address, folder, earlier.files, listener)


def run_baselines(
    task: str | Path | Task | None = None,
    methods: str | Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    predict: str | Path | None = None,
    config: str | Path | Settings | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    steps: float | None = None,
    serial: bool = False,
    address: str | None = None,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    listener: Listener | None = None,
) -> Study:
    """Run tabular methods on one task: by default every control method on `cued`, from 20 seeds each.

    Args:
        task: A shipped task's name, a file, or a loaded task.
        methods: Names of methods, or `FILE.py:CLASS` for a rule of your own; a list, or one text with commas.
        settings: Changes for every method that they apply to, such as {"tabular.epsilon": 0.1}.
        predict: Run prediction methods on this policy: "uniform", "optimal", a run's folder or a `policy.csv`.
        config: A config that the methods take their settings from.
        seeds, seed, steps, serial, address, out, resume, listener: As for `run_study`.

    Returns:
        The study, with its tables of results.
    """
    study = None  # a resume with nothing else given goes on from the folder's own study file
    if not resume or task or methods or predict or config:
        source = task if isinstance(task, str | Path) else None
        config = resolve_settings(config, source, settings, {"steps": steps, "seed": seed})
        if isinstance(task, str | Path | None):
            task_entry = {"source": config.task.source, "name": config.task.name}
        else:
            loaded = finite(as_task(task))
            task_entry = {"source": loaded.name, "text": loaded.text}
            config = config.changed(loaded.as_settings())
        policy = str(predict) if predict else None
        agents = [{"method": name, "predict": policy} for name in _method_names(methods, bool(predict))]
        study = {"name": "baselines", "tasks": [task_entry], "agent": agents, "seed": config.run.seed}
        in_the_study = ("run.seed", "task.source")
        settings = {key: value for key, value in flatten(settings or {}).items() if key not in in_the_study}

    return run_study(
        study,
        settings,
        config=config,
        seeds=seeds,
        seed=seed,
        steps=steps,
        serial=serial,
        address=address,
        out=out,
        resume=resume,
        listener=listener,
    )


def _method_names(methods: str | Sequence[str] | None, predicts: bool) -> list[str]:
    """Each method once, in its standard spelling. The default is all the baselines of control, or of prediction."""
    if isinstance(methods, str):
        methods = [methods]
    elif not methods:
        methods = [name for name, rule in shipped().items() if rule.baseline and rule.predicts == predicts]
    names = []
    for text in methods:
        if not isinstance(text, str):
            raise DistmazeError("give methods by name; a rule of your own goes in a file, as my_rule.py:MyAgent")
        for typed in map(str.strip, text.split(",")):
            if typed:
                names.append(typed if rule_file(typed) else standard_name(typed))
    return list(dict.fromkeys(names))
