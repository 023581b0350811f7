"""What the report says about a run or a study."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.setup import Setup
from distmaze.agents.learner import Learner
from distmaze.documents import read_text
from distmaze.errors import DistmazeError
from distmaze.fitting.results import FIT, Fit
from distmaze.report import behaviour, comparisons, fits, mazes, measures, units
from distmaze.report.comparisons import Series
from distmaze.report.exhibit import Exhibit
from distmaze.runs.run import SUMMARY, TASK, Run, best_known_reward, scored, summary_in_words
from distmaze.settings import CONFIG
from distmaze.storage.records import reading_arrays, versions
from distmaze.storage.tables import Table
from distmaze.studies.group_result import GroupResult
from distmaze.studies.manifest import EXAMPLES
from distmaze.studies.results import Study
from distmaze.studies.study_file import STUDY
from distmaze.studies.wording import differences_in_words, legend, measures_in_words, ranking_in_words, verdicts
from distmaze.world.exact.references import References
from distmaze.world.loading import is_gym_file, task_for
from distmaze.world.maze import Maze
from distmaze.world.task import Task

_REWARD = "Reward per episode"
_MOST_PORTRAYED_TASKS, _MOST_PORTRAYED_NETWORKS = 4, 3


@dataclass(frozen=True)
class Replay:
    title: str
    maze: Maze
    episodes: dict[str, Table]


@dataclass
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    table: list[dict[str, str]] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    replay: Replay | None = None
    listing: str = ""
    numbers: Table = field(default_factory=dict)  # those behind `table`
    folded: bool = False


def _short_path(folder: Path) -> str:
    return "/".join(folder.resolve().parts[-2:]).removeprefix("runs/")


def _run_series(run: Run) -> Series:
    curve = run.curve
    band = np.vstack([curve["steps"], best_known_reward(curve), np.full((2, len(curve["steps"])), np.nan)])
    return Series(f"A3C, {_short_path(run.folder)}", band)


def _reproduction(command: list[str], facts: str, used: dict[str, str], file: Path) -> Section:
    listed = ", ".join(f"{name} {version}" for name, version in used.items())
    return Section(
        "To reproduce it",
        [shlex.join(["python", "-m", *command]), f"{facts} Versions: {listed}."],
        listing=read_text(file),
        folded=True,
    )


def of_run(run: Run, everything: bool) -> list[Section]:
    """A Gymnasium environment is never made here, as that would run code which the folder names."""
    name, references = run.settings.task.name or "", run.references
    agent = None if is_gym_file(run.folder / TASK) else run.agent
    summary = run.summary if (run.folder / SUMMARY).exists() else {}
    if agent and not summary:
        performance = agent.evaluate()
        summary = {"reward_per_episode": performance.reward, "reward_interval": performance.interval}
        summary |= {"steps": run.read_checkpoint().state.steps} | scored(performance.reward, references)
    notes = [agent.task.description if agent else "", *summary.get("notes", references.notes())]
    notes += ["This run is not finished; the figures are of its last checkpoint."] * (not summary.get("finished"))
    rows = [summary_in_words(summary) | {"Steps": f"{summary['steps']:,}"}] if summary else []
    curves = comparisons.learning_curves(name, [_run_series(run)], references.named(), _REWARD, 1)
    facts = f"Seed {run.settings.run.seed}. " + (
        "A run that was serial throughout, with one number of workers, repeats exactly."
        if run.settings.run.serial
        else "On Ray, the order of pushes varies."
    )
    return [
        Section(f"A3C on {name}: {run.folder.resolve().name}", notes, rows, [curves]),
        *(_portrait_of_network(f"A3C on {name}", agent, False, everything) if agent else []),
        _reproduction(
            ["launch.a3c", "--config", CONFIG], facts, summary.get("versions") or versions(), run.folder / CONFIG
        ),
    ]


def of_fit(fit: Fit, everything: bool) -> list[Section]:
    first, *others = (Section(title, table=rows, folded=True) for title, rows in fit.in_words().items())
    exhibits, command = list(fits.figures(fit, everything)), ["launch.fit", "--resume", "."]
    return [
        Section(f"Fit: {fit.folder.resolve().name}", [fit.description, *fit.verdict], first.table, exhibits),
        *others,
        Section("How the log was read", fit.reading, folded=True),
        _reproduction(command, "The folder holds the log and the tasks.", fit.versions, fit.folder / FIT),
    ]


def of_study(study: Study, everything: bool) -> list[Section]:
    finished, wanted = sum(len(one.members) for one in study.groups), len(study.groups) * len(study.seeds)
    notes = [study.description, f"{finished:,} of {wanted:,} members have finished."]
    notes += [
        f"Failed: {one.label} on {one.task}, {len(one.failed)} seeds: {one.failed[0]['error']}"
        for one in study.groups
        if one.failed
    ]
    facts = f"Seeds {study.seeds[0]} to {study.seeds[-1]}."
    last = _reproduction(["launch.study", STUDY], facts, study.versions, study.folder / STUDY)
    if study.phases:
        return [*(_of_experiment(study, notes, everything) if finished else [Section(study.name, notes)]), last]
    sections = [Section(study.name, [*notes, *verdicts(study), *legend(study)], numbers=study.ranking)]
    tables = ranking_in_words(study)
    for number, (task, ranked) in enumerate(study.ranked.items()):
        note = (
            "Steps are the median to the first point that reaches the criterion, then how many seeds did. "
            "While learning is the reward earned over the last fifth of training."
        )
        sections.append(Section(f"Task {task}", [note], tables[task], _comparisons(study, task, ranked, everything)))
        if number < _MOST_PORTRAYED_TASKS:
            portrayed = _portrayed(ranked) if everything else ranked[:1]
            sections += [section for group in portrayed for section in _portrait(study, group, everything)]
    return [*sections, last]


def _of_experiment(study: Study, notes: list[str], everything: bool) -> list[Section]:
    tasks, probes = study.experiment.phase_tasks(next(group for group in study.groups if group.members)), {}
    for number, (phase, task) in enumerate(zip(study.phases, tasks, strict=True)):
        if not phase["learn"] and task.layout and len(task.layout.maze.chambers) > 1 and not task.layout.maze.is_graph:
            alike = (one for one in tasks[number::-1] if one.text == task.text and (one.model.reward > 0).any())
            probes[phase["name"]] = next(alike, task)
    if any(
        not one.method and one.settings["learning.environments"] * one.settings["run.workers"] > 1
        for one in study.groups
    ):
        notes.append(
            "An A3C animal learns from many copies of the task at once; the trials are those of its first copy."
        )
    reverses = len(set(map(id, tasks))) > 1 or any(one.layout and "target" in one.layout.notes for one in tasks)
    exhibits = measures.figures(
        study.measures, probes, [one["name"] for one in study.phases if "until" in one], reverses, everything
    )
    for group in study.groups if everything else ():
        if (path := study.folder / EXAMPLES / f"{group.key}-{study.seeds[0]}.npz").exists():
            with reading_arrays(path) as maps:
                exhibits += mazes.learned_maps(
                    f"{group.label}, seed {study.seeds[0]}", study.experiment.phase_tasks(group)[-1], maps
                )
    tables = [
        Section(f"Measures: {phase}", table=rows, folded=True)
        for phase, rows in measures_in_words(study.measures).items()
    ]
    return [Section(study.name, notes + differences_in_words(study.measures), exhibits=exhibits), *tables]


def _comparisons(study: Study, task: str, ranked: list[GroupResult], everything: bool) -> list[Exhibit]:
    exhibits = []
    labels = list(dict.fromkeys(group.label for group in study.groups))
    styles = {label: number for number, label in enumerate(labels)} if len(labels) <= comparisons.MOST_CURVES else {}
    for predicts, kind in groupby(ranked, lambda group: group.predicts):
        groups = list(kind)
        drawn = groups[: comparisons.MOST_CURVES]
        series = [
            Series(one.label, np.array(one.band("rms_error" if predicts else "reward")), styles.get(one.label))
            for one in drawn
        ]
        alike = len({f"{one.references.optimum:.9g} {one.references.chance:.9g}" for one in groups}) == 1
        references = _lines([one.references for one in groups]) if alike and not predicts else {}
        exhibits.append(
            comparisons.learning_curves(task, series, references, "RMS error" if predicts else _REWARD, len(groups))
        )
    if everything and study.improvement and task in study.improvement["task"]:
        exhibits.append(comparisons.improvement(task, study.improvement))
    on_grid = (group for group in study.groups if group.task == task and group.point)
    return exhibits + [comparisons.settings_grid(list(grid)) for _, grid in groupby(on_grid, lambda one: one.agent)]


def _lines(references: Sequence[References]) -> dict[str, float]:
    """Agents that are shown the hidden state have a higher ceiling; the lines are for the others."""
    return min(references, key=lambda one: one.best_memoryless).named()


def _portrayed(ranked: list[GroupResult]) -> list[GroupResult]:
    """Each A3C agent at its best settings, and the best tabular one."""
    best = {group.agent: group for group in reversed(ranked)}
    chosen = [group for group in ranked if best[group.agent] is group]
    networks = [group for group in chosen if not group.method][:_MOST_PORTRAYED_NETWORKS]
    return networks + [group for group in chosen if group.method][:1]


def _portrait(study: Study, group: GroupResult, everything: bool) -> list[Section]:
    seed = study.seeds[0]
    path, settings = study.folder / EXAMPLES / f"{group.key}-{seed}.npz", group.settings_of(seed)
    if not path.exists() or is_gym_file(study.folder / group.task_file):
        return []
    task = task_for(settings.changed({"task.source": str(study.folder / group.task_file), "task.name": group.task}))
    label = f"{group.label} on {group.task}, seed {seed}"
    try:
        with reading_arrays(path) as learned:
            if group.method:
                policy, value = learned["policy"], learned["value"]
            else:
                agent = NetworkAgent(setup=Setup.of(task, settings, learned), weights=learned["weights"])
    except DistmazeError as error:
        return [Section(label, [str(error)], folded=True)]
    if not group.method:
        return _portrait_of_network(label, agent, everything, everything)
    if not (isinstance(task, Task) and task.layout and task.is_exact):
        return []
    acts = behaviour.of_policy(task, task.layout, policy, value)
    maps = list(mazes.learned_maps(label, task, learned))
    if not everything:
        return [Section(label, exhibits=[mazes.policy_value_occupancy(label, acts), *maps])]
    before, after = (Learner(task, "td0", policy=one).simulate(episodes=1) for one in (None, policy))
    return [_portrait_section(label, acts, [*maps], before, after, folded=True)]


def _portrait_of_network(label: str, agent: NetworkAgent, folded: bool, everything: bool) -> list[Section]:
    task = agent.task
    if not (isinstance(task, Task) and task.layout):
        return []
    exact = agent.setup.is_exact
    steps = agent.tuning() if exact else agent.roll_out(behaviour.episodes_to_sample(task), activity=everything)
    acts = (
        behaviour.of_policy(task, task.layout, *agent.policy())
        if exact
        else behaviour.of_steps(task, task.layout, steps)
    )
    if not everything:
        return [Section(label, exhibits=[mazes.policy_value_occupancy(label, acts)])]
    inner = [
        units.rate_maps(label, agent, task.layout, steps, "Rates are means over textures." if exact else acts.basis)
    ]
    inner += [] if exact else [units.read_out(label, agent, task.layout, steps)]
    before, after = (one.roll_out(1, activity=False) for one in (agent.untrained(), agent))
    return [_portrait_section(label, acts, inner, before, after, folded)]


def _portrait_section(
    label: str, acts: behaviour.Behaviour, inner: list[Exhibit | None], before: Table, after: Table, folded: bool
) -> Section:
    exhibits = [mazes.policy_value_occupancy(label, acts), mazes.pokes(label, acts), *inner]
    replay = Replay(f"An episode: {label}", acts.layout.maze, {"Before learning": before, "After learning": after})
    return Section(label, exhibits=[exhibit for exhibit in exhibits if exhibit], replay=replay, folded=folded)


def side_by_side(works: list[Run | Study]) -> list[Section]:
    """One figure for each task that several folders share."""
    tasks: dict[tuple[str, str], list[tuple[Path, Series, References]]] = {}
    for work in works:
        if isinstance(work, Run):
            entries = [(work.settings.task.name or "", _run_series(work), work.references)]
        else:
            groups = [
                one
                for ranked in work.ranked.values()
                if not work.phases
                for one in ranked[: max(1, comparisons.MOST_CURVES // len(works))]
                if not one.predicts
            ]
            entries = [
                (
                    one.task,
                    Series(f"{one.label}, {_short_path(work.folder)}", np.array(one.band("reward"))),
                    one.references,
                )
                for one in groups
            ]
        for name, series, references in entries:
            # Tasks of one name may differ, and then must not share their reference lines.
            tasks.setdefault((name, f"{references.optimum:.9g} {references.chance:.9g}"), []).append(
                (work.folder, series, references)
            )
    exhibits = []
    for (name, _), entries_of_task in tasks.items():
        folders, curves, lines = zip(*entries_of_task, strict=True)
        if len(set(folders)) > 1:
            exhibits.append(comparisons.learning_curves(name, curves, _lines(lines), _REWARD, len(curves)))
    return [Section("Side by side", exhibits=exhibits)] if exhibits else []
