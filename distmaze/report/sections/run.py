"""The report on an A3C run."""

from pathlib import Path
from typing import Any

import numpy as np

from distmaze.report import comparisons
from distmaze.report.comparisons import Series
from distmaze.report.sections.agent import of_network
from distmaze.report.sections.section import Section, how_to_reproduce
from distmaze.runs.run import SUMMARY, TASK, Run, best_known_reward, scored
from distmaze.runs.wording import summary_in_words
from distmaze.settings import CONFIG
from distmaze.storage.records import versions
from distmaze.studies.group_result import Band
from distmaze.world.loading import is_gym_file


def of_run(run: Run, everything: bool) -> list[Section]:
    """The result and the learning curve, then what the trained agent does."""
    task_name = run.settings.task.name or ""
    # Making a Gymnasium environment would run code that the folder names, so its agent is never loaded here.
    agent = None if is_gym_file(run.folder / TASK) else run.agent
    if (run.folder / SUMMARY).exists():
        summary = run.summary
    elif agent:
        summary = _summary_so_far(run)
    else:
        summary = {}

    paragraphs = [agent.task.description] if agent else []
    paragraphs += summary.get("notes", run.references.notes())
    if not summary.get("finished"):
        paragraphs.append("This run is not finished. The results are those of its last checkpoint.")
    table = [summary_in_words(summary) | {"Steps": f"{summary['steps']:,}"}] if summary else []
    curve = comparisons.learning_curves(task_name, [series_of(run)], run.references.named(), comparisons.REWARD, 1)
    sections = [Section(f"A3C on {task_name}: {run.folder.resolve().name}", paragraphs, table=table, exhibits=[curve])]

    if agent:
        sections += of_network(f"A3C on {task_name}", agent, everything=everything, folded=False)

    if run.settings.run.serial:
        repeatability = "A run repeats exactly if it was serial throughout and its number of workers never changed."
    else:
        repeatability = "On Ray, the order of the workers' updates varies, so a run does not repeat exactly."
    remark = f"Seed {run.settings.run.seed}. {repeatability}"
    used_versions = summary.get("versions") or versions()
    sections.append(how_to_reproduce(["launch.a3c", "--config", CONFIG], remark, used_versions, run.folder / CONFIG))
    return sections


def series_of(run: Run) -> Series:
    """The run's learning curve. It is of one seed, so it has no interval."""
    curve = run.curve
    no_interval = np.full(len(curve["steps"]), np.nan)
    band = Band(curve["steps"], best_known_reward(curve), no_interval, no_interval)
    return Series(f"A3C, {short_path(run.folder)}", band)


def short_path(folder: Path) -> str:
    """Enough of a folder's path to tell it from others in a legend."""
    return "/".join(folder.resolve().parts[-2:]).removeprefix("runs/")


def _summary_so_far(run: Run) -> dict[str, Any]:
    """For a run that has not written its summary, the result of its last checkpoint."""
    performance = run.agent.evaluate()
    summary = {
        "reward_per_episode": performance.reward,
        "reward_interval": performance.interval,
        "steps": run.read_checkpoint().state.steps,
    }
    return summary | scored(performance.reward, run.references)
