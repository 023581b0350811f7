"""The report on a study."""

from itertools import groupby

from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.setup import Setup
from distmaze.errors import DistmazeError
from distmaze.report import comparisons
from distmaze.report.comparisons import MOST_CURVES, Series
from distmaze.report.exhibit import Exhibit
from distmaze.report.sections.agent import of_network, of_tabular
from distmaze.report.sections.experiment import of_experiment
from distmaze.report.sections.section import Section, how_to_reproduce
from distmaze.storage.records import reading_arrays
from distmaze.studies import tables
from distmaze.studies.group_result import GroupResult
from distmaze.studies.results import Study
from distmaze.studies.study_file import STUDY
from distmaze.studies.wording import legend, ranking_in_words, verdicts
from distmaze.world.loading import is_gym_file, task_for

_MOST_TASKS_WITH_EXAMPLES = 4
_MOST_EXAMPLE_NETWORKS = 3


def of_study(study: Study, everything: bool) -> list[Section]:
    """The ranking and learning curves on each task or, for an experiment, the behavioural measures."""
    paragraphs = _state_of(study)
    if not study.phases:
        sections = _of_ranking(study, paragraphs, everything)
    elif study.finished_members:
        sections = of_experiment(study, paragraphs, everything)
    else:
        sections = [Section(study.title, paragraphs)]
    seeds = f"Seeds {study.seeds[0]} to {study.seeds[-1]}."
    return [*sections, how_to_reproduce(["launch.study", STUDY], seeds, study.versions, study.folder / STUDY)]


def _state_of(study: Study) -> list[str]:
    """The study's description, how much of it has finished, and what failed."""
    members = len(study.groups) * len(study.seeds)
    paragraphs = [study.description, f"{study.finished_members:,} of {members:,} members have finished."]
    for group in study.groups:
        if group.failed:
            error = group.failed[0]["error"]
            paragraphs.append(f"Failed: {group.label} on {group.task}, {len(group.failed)} seeds: {error}")
    return paragraphs


def _of_ranking(study: Study, paragraphs: list[str], everything: bool) -> list[Section]:
    ranking = tables.ranking(study.ranked, study.criterion) if study.ranked else None
    sections = [Section(study.title, [*paragraphs, *verdicts(study), *legend(study)], ranking=ranking)]
    table_of_task = ranking_in_words(study)
    for number, (task, ranked) in enumerate(study.ranked.items()):
        exhibits = _learning_curves(study, task, ranked)
        if everything:
            pairs = tables.improvement({task: ranked})
            if not pairs.is_empty():
                exhibits.append(comparisons.improvement(task, pairs))
        exhibits += _settings_grids(study, task)
        sections.append(Section(f"Task {task}", table=table_of_task[task], exhibits=exhibits))

        if number < _MOST_TASKS_WITH_EXAMPLES:
            for group in _leading_groups(ranked) if everything else ranked[:1]:
                sections += _of_first_seed(study, group, everything)
    return sections


def _learning_curves(study: Study, task: str, ranked: list[GroupResult]) -> list[Exhibit]:
    """One figure for the groups that learn to act, and one for those that predict."""
    labels = list(dict.fromkeys(group.label for group in study.groups))
    styles = {label: number for number, label in enumerate(labels)} if len(labels) <= MOST_CURVES else {}

    def series_of(groups: list[GroupResult], column: str) -> list[Series]:
        return [Series(group.label, group.band(column), styles.get(group.label)) for group in groups[:MOST_CURVES]]

    exhibits = []
    if acting := [group for group in ranked if not group.predicts]:
        references = [group.references for group in acting]
        are_alike = len(set(map(comparisons.reference_key, references))) == 1
        lines = comparisons.shared_references(references) if are_alike else {}
        series = series_of(acting, "reward")
        exhibits.append(comparisons.learning_curves(task, series, lines, comparisons.REWARD, len(acting)))
    if predicting := [group for group in ranked if group.predicts]:
        series = series_of(predicting, "rms_error")
        exhibits.append(comparisons.learning_curves(task, series, {}, "RMS error", len(predicting)))
    return exhibits


def _settings_grids(study: Study, task: str) -> list[Exhibit]:
    on_grid = [group for group in study.groups if group.task == task and group.point]
    return [comparisons.settings_grid(list(groups)) for _, groups in groupby(on_grid, lambda group: group.agent)]


def _leading_groups(ranked: list[GroupResult]) -> list[GroupResult]:
    """The first few A3C agents, each at its best settings, and the best tabular one."""
    best_of_agent: dict[str, GroupResult] = {}
    for group in ranked:
        best_of_agent.setdefault(group.agent, group)
    networks = [group for group in best_of_agent.values() if not group.is_tabular]
    tabular = [group for group in best_of_agent.values() if group.is_tabular]
    return networks[:_MOST_EXAMPLE_NETWORKS] + tabular[:1]


def _of_first_seed(study: Study, group: GroupResult, everything: bool) -> list[Section]:
    """What the group's first member learned, which is the only one that a study keeps."""
    task_file = study.folder / group.task_file
    example_file = study.example_file(group)
    if not example_file.exists() or is_gym_file(task_file):
        return []
    seed = study.seeds[0]
    settings = group.settings_of(seed)
    task = task_for(settings.changed({"task.source": str(task_file), "task.name": group.task}))
    label = f"{group.label} on {group.task}, seed {seed}"
    try:
        with reading_arrays(example_file) as learned:
            if group.is_tabular:
                policy, value = learned["policy"], learned["value"]
            else:
                agent = NetworkAgent(setup=Setup.of(task, settings, learned), weights=learned["weights"])
    except DistmazeError as error:
        return [Section(label, [str(error)], folded=True)]
    if group.is_tabular:
        return of_tabular(label, task, policy, value, learned, everything)
    return of_network(label, agent, everything=everything, folded=everything)
