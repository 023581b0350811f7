"""The section that compares the learning curves of several runs and studies."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from distmaze.report import comparisons
from distmaze.report.comparisons import Series
from distmaze.report.sections.run import series_of, short_path
from distmaze.report.sections.section import Section
from distmaze.runs.run import Run
from distmaze.studies.results import Study
from distmaze.world.exact.references import References


class _Curve(NamedTuple):
    folder: Path
    task: str
    series: Series
    references: References


def side_by_side(works: Sequence[Run | Study]) -> list[Section]:
    """A figure for each task that several of the folders share, or no section if they share none."""
    by_task: dict[tuple[str, str], list[_Curve]] = {}
    for work in works:
        for curve in _curves_of(work, most=max(1, comparisons.MOST_CURVES // len(works))):
            key = (curve.task, comparisons.reference_key(curve.references))
            by_task.setdefault(key, []).append(curve)

    exhibits = []
    for (task, _), curves in by_task.items():
        if len({curve.folder for curve in curves}) < 2:
            continue
        series = [curve.series for curve in curves]
        lines = comparisons.shared_references([curve.references for curve in curves])
        exhibits.append(comparisons.learning_curves(task, series, lines, comparisons.REWARD, len(series)))
    return [Section("Side by side", exhibits=exhibits)] if exhibits else []


def _curves_of(work: Run | Study, most: int) -> Iterator[_Curve]:
    """A run's curve of reward, or those of a study's best groups on each task. An experiment has none."""
    if isinstance(work, Run):
        yield _Curve(work.folder, work.settings.task.name or "", series_of(work), work.references)
        return
    if work.phases:
        return
    for task, ranked in work.ranked.items():
        for group in ranked[:most]:
            if not group.predicts:
                series = Series(f"{group.label}, {short_path(work.folder)}", group.band("reward"))
                yield _Curve(work.folder, task, series, group.references)
