"""What a fit is given: its config, models, tasks and log, together with those of a folder that it resumes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from distmaze.documents import SHIPPED, locate, validate
from distmaze.errors import DistmazeError
from distmaze.fitting import resuming
from distmaze.fitting.catalogue import chosen_models
from distmaze.fitting.config import FitFile, read_config
from distmaze.fitting.results import FIT
from distmaze.fitting.stored import Origins, digests_of, stored_log, stored_origins
from distmaze.fitting.tasks import Tasks, tasks_of, with_criteria
from distmaze.settings import is_gym_id, rule_file
from distmaze.storage import upgrade
from distmaze.studies.stored_rules import check_stored_rules
from distmaze.trials.reading.log import read_log

Config = str | Path | Mapping[str, Any] | None


class Inputs(NamedTuple):
    """Everything that a fit is made from, read and checked."""

    file: FitFile  # whose models are those to fit
    tasks: Tasks
    log: pl.DataFrame | None
    origins: Origins
    notices: list[str]


def gather_inputs(
    sources: Sequence[Any],
    config: Config,
    models: str | Sequence[str] | None,
    flags: Mapping[str, Any],
    resumed: Path | None,
) -> Inputs:
    """Read a fit's inputs, and add them to those of the folder `resumed` if there is one.

    `sources` are the logs. `flags` are keys of the config, which they replace unless they are None.
    """
    file = _read_config(config, flags)
    digests = digests_of(_files_named(sources, config, file))
    if resumed:
        return _resumed(sources, config, file, models, digests, resumed)
    if not (sources or file.recover):
        raise DistmazeError("give a log to fit; with none, --recover tries the config's models on simulated animals")
    file, criteria_remarks = with_criteria(file.model_copy(update={"model": chosen_models(file, models)}), sources)
    tasks = tasks_of(file, sources)
    log, remarks = _read_logs(sources, file, tasks)
    return Inputs(file, tasks, log, Origins(digests, remarks + criteria_remarks), [])


def _read_config(config: Config, flags: Mapping[str, Any]) -> FitFile:
    table = read_config(config, flags).model_dump(exclude_unset=True)
    return validate(FitFile, upgrade.fit_config(table), "config")


def _read_logs(sources: Sequence[Any], file: FitFile, tasks: Tasks) -> tuple[pl.DataFrame | None, list[str]]:
    """The logs as one table, with remarks on how they were read; None if there are none."""
    if not sources:
        return None, []
    return read_log(sources, file, list(tasks.values()))


def _resumed(
    sources: Sequence[Any],
    config: Config,
    given: FitFile,
    models: str | Sequence[str] | None,
    digests: dict[str, str],
    folder: Path,
) -> Inputs:
    check_stored_rules(folder, originals=False)  # before any copy is run
    stored = _read_config(folder / FIT, {})
    file = resuming.merged_config(stored, given, reads_anew=bool(sources) and config is not None)
    entries = resuming.merged_models(stored.model, chosen_models(file, models))
    file, criteria_remarks = with_criteria(file.model_copy(update={"model": entries}), sources)
    is_own_config = isinstance(config, str | Path) and locate(config, "fits").samefile(folder / FIT)
    if not is_own_config:
        rule_files = [Path(rule_file(entry.method) or "") for entry in entries]
        copies_in_use = [path.name for path in rule_files if path.parent == folder.absolute()]
        check_stored_rules(folder, originals=copies_in_use)
    tasks = tasks_of(file, sources)

    log, remarks = _read_logs(sources, file, tasks)
    if (earlier_log := stored_log(folder)) is not None:
        changed = resuming.changed_readings(stored, file, may_grow=bool(sources))
        log = resuming.joined_logs(earlier_log, log, file, changed, folder)

    earlier = stored_origins(folder)
    distinct_remarks = list(dict.fromkeys([*earlier.remarks, *remarks, *criteria_remarks]))
    origins = Origins(earlier.digests | digests, distinct_remarks)
    notices = [f"{path} has changed since it was given; this fit uses its copy." for path in origins.edited()]
    return Inputs(file, tasks, log, origins, notices)


def _files_named(sources: Sequence[Any], config: Config, file: FitFile) -> list[Path]:
    """The user's logs, config and task."""
    paths = [Path(source).expanduser() for source in sources if isinstance(source, str | Path)]
    if isinstance(config, str | Path):
        paths.append(locate(config, "fits"))
    if file.task and not is_gym_id(file.task):
        paths.append(Path(file.task))
    return [path for path in paths if not path.is_relative_to(SHIPPED) and path.name != FIT]
