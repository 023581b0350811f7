"""The kinds of figure that a measure can have: curves, bars, a distribution, and a survival curve."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from polars import col

from distmaze.pictures.maze import shortened
from distmaze.report.exhibit import LINE_COLOURS, Exhibit, Figure, caption_of, only_the_first
from distmaze.trials.measures import names
from distmaze.trials.pooling import with_rare_levels_pooled
from distmaze.trials.statistics import survival
from distmaze.trials.statistics.means import times_of, with_reached
from distmaze.trials.summary import Measures
from distmaze.world.task import matching

_MOST_SERIES = 20
_MOST_ROWS = 8
_MOST_PHASES = 8
_MOST_DOTS = 40  # animals in a group
_MOST_MARKED_POINTS = 30
_MEANS = "Means over animals, with 95% intervals."
_AXIS_LABELS = {
    "latency": "Steps per trial",
    names.ERRORS: "Errors per animal",
    names.BY_ZONE: "Percent of steps",
    names.TO_CRITERION: "Percent at criterion",
}
_DEFINITIONS = {
    names.ERRORS: (
        "After a reversal, choosing the old option is a perseverative error until the first correct choice, "
        "and a regressive error after it."
    ),
    names.STAYING: "The probability of repeating a choice, by the transition and reward that followed it.",
}


class _AroundLabels(NamedTuple):
    """The words on the figure of `names.AROUND`, whose meaning depends on the trials."""

    title: str
    x_axis: str
    y_axis: str
    definition: str


class _Series(NamedTuple):
    """What one colour shows in one panel."""

    group: str  # as the measures name it
    colour: Any
    position: int  # among the panel's series


class _Panel(NamedTuple):
    axes: Axes
    phase: str
    series: list[_Series]

    def rows(self, frame: pl.DataFrame, series: _Series) -> pl.DataFrame:
        """The rows of the frame that belong to one of this panel's series."""
        return frame.filter(col("phase") == self.phase, col("group") == series.group)


class Plotter:
    """Draws measures with a panel for each phase, and gives a group the same colour in every figure."""

    def __init__(self, measures: Measures) -> None:
        self._measures = measures
        self._pooled = with_rare_levels_pooled(measures)
        self._phases = measures.each["phase"].unique(maintain_order=True).to_list()

        rows = _rows_of_panels(measures.each)
        self._rows = dict(list(rows.items())[:_MOST_ROWS])
        longest_row = max(len(groups) for groups in self._rows.values())
        self._series_per_panel = min(_MOST_SERIES, longest_row)

        labels = list(dict.fromkeys(label for groups in self._rows.values() for label in groups))
        palette: Any = LINE_COLOURS if len(labels) <= len(LINE_COLOURS) else colormaps["tab20"](range(_MOST_SERIES))
        self._colours = dict(zip(labels[:_MOST_SERIES], palette, strict=False))

        rows_left_out = only_the_first(_MOST_ROWS, len(rows), "groups")
        self._left_out = rows_left_out or only_the_first(_MOST_SERIES, len(labels), "groups")

    def lines(self, name: str) -> Exhibit:
        """A measure by session."""
        figure, phases = self._lines(name, "Session")
        return self._exhibit(name, figure, phases, _MEANS, "A line ends when half of its animals have left the phase.")

    def around_changes(self, has_target: bool) -> Exhibit:
        """The curve around each change of target or, if the trials have no target, around each change of phase."""
        labels = _around_labels(self._measures.means, has_target)
        figure, phases = self._lines(names.AROUND, labels.x_axis)
        for axes in figure.axes:
            axes.axvline(-0.5, color="0.6", linewidth=1, linestyle=":")
            if axes.get_ylabel():
                axes.set_ylabel(labels.y_axis)
        exhibit = self._exhibit(names.AROUND, figure, phases, _MEANS, labels.definition)
        return replace(exhibit, title=labels.title)

    def _lines(self, name: str, x_label: str) -> tuple[Figure, int]:
        """A figure of a measure whose levels are whole numbers, and how many phases have that measure."""
        means = rows_of(self._measures.means, name).with_columns(x=col("level").cast(pl.Int64)).sort("x")
        whole_group = col("animals").max().over("phase", "group")
        means = means.filter(col("animals") >= whole_group / 2)
        points = dict(means.group_by("phase").agg(col("x").n_unique()).iter_rows())
        least_width = max(points.values()) / 5  # so that a short phase can be seen beside a long one
        widths = {phase: least_width + points[phase] for phase in self._phases_in(means)}

        figure, panels = self._panels(name, widths, inches=2.6 + 1.6 * len(widths))
        for panel in panels:
            axes = panel.axes
            marker = "o" if points[panel.phase] <= _MOST_MARKED_POINTS else ""
            for series in panel.series:
                x, mean, low, high = _arrays(panel.rows(means, series), "x", "mean", "low", "high")
                axes.plot(x, mean, color=series.colour, marker=marker, markersize=3)
                axes.fill_between(x, low, high, color=series.colour, alpha=0.2, linewidth=0)
                if len(x) == 1:  # a band with no width
                    axes.vlines(x, low, high, color=series.colour)
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
            axes.set_xlabel(x_label)
        return figure, len(widths)

    def bars(self, name: str) -> Exhibit:
        """A measure with one value per animal, or one for each of some named levels."""
        means = rows_of(self._pooled.means, name)
        each = rows_of(self._pooled.each, name)
        levels = _levels_in_order(each)
        phases = self._phases_in(means)
        has_dots = means["animals"].to_numpy().max() <= _MOST_DOTS

        longest_level = max(map(len, levels))
        inches_for_bars = 0.3 + 0.22 * self._series_per_panel
        inches_for_label = 0.075 * longest_level**0.85
        panel_inches = 0.4 + len(levels) * max(inches_for_bars, inches_for_label)
        is_crowded = len(phases) * len(levels) > 12 and longest_level > 3
        ticks = [shortened(level, 24).replace(", ", "\n") for level in levels]
        slot = 0.8 / self._series_per_panel
        width = 0.75 / self._series_per_panel

        figure, panels = self._panels(name, dict.fromkeys(phases, 1), inches=len(phases) * panel_inches)
        for panel in panels:
            axes = panel.axes
            for series in panel.series:
                shift = (series.position + 0.5) * slot - 0.4
                rows = panel.rows(means, series)
                x = matching(rows["level"].to_list(), levels) + shift
                mean, low, high = _arrays(rows, "mean", "low", "high")
                axes.bar(x, mean, width, color=series.colour, alpha=0.7)
                if has_dots:
                    dots = panel.rows(each, series)
                    jitter = width * np.linspace(-0.3, 0.3, len(dots))
                    x_of_dots = matching(dots["level"].to_list(), levels) + shift + jitter
                    axes.plot(x_of_dots, dots["value"], ".", color="0.25", markersize=2.5, alpha=0.5)
                axes.vlines(x, low, high, "black", linewidth=1.2)
            axes.set_xlim(-0.55, len(levels) - 0.45)
            axes.set_xticks(range(len(levels)), ticks, size=8, rotation=90 if is_crowded else 0)
        return self._exhibit(name, figure, len(phases), _MEANS, "Each dot is an animal." if has_dots else "")

    def distribution(self, name: str) -> Exhibit:
        """The share of trials with each value of a numeric note, at that value's place on the axis."""
        means = rows_of(self._measures.means, name).with_columns(x=col("level").cast(pl.Float64, strict=False))
        values = np.unique(means["x"].drop_nulls())
        least, greatest = values[0], values[-1]
        span = greatest - least or 1.0
        has_trials_with_no_value = means["x"].has_nulls()
        x_of_no_value = greatest + 0.2 * span
        means = means.with_columns(col("x").fill_null(x_of_no_value))
        smallest_gap = np.diff(values).min(initial=span)
        spacing = min(0.6 * smallest_gap, 0.05 * span) / self._series_per_panel
        middle = (self._series_per_panel - 1) / 2

        phases = self._phases_in(means)
        figure, panels = self._panels(name, dict.fromkeys(phases, 1), inches=1.5 + 2.5 * len(phases))
        for panel in panels:
            axes = panel.axes
            for series in panel.series:
                x, mean, low, high = _arrays(panel.rows(means, series), "x", "mean", "low", "high")
                x = x + spacing * (series.position - middle)
                axes.vlines(x, 0, mean, series.colour, linewidth=2, alpha=0.3)
                axes.vlines(x, low, high, series.colour, linewidth=1)
                axes.plot(x, mean, "o", color=series.colour, markersize=3)
            axes.set_xlabel(shortened(name.removeprefix(names.SHARES)))
            if has_trials_with_no_value:
                ticks = [tick for tick in MaxNLocator(5).tick_values(least, greatest) if least <= tick <= greatest]
                labels = [f"{tick:g}" for tick in ticks]
                axes.set_xticks([*ticks, x_of_no_value], [*labels, names.NO_LEVEL])
        return self._exhibit(name, figure, len(phases), _MEANS)

    def criterion(self, criterion_phases: Sequence[str]) -> Exhibit:
        """Kaplan-Meier curves of trials to criterion, in the phases that end at one or, if none does, in all."""
        name = names.TO_CRITERION
        each = rows_of(with_reached(self._measures.each), name)
        measured_phases = self._phases_in(each)
        phases = [phase for phase in measured_phases if phase in criterion_phases] or measured_phases

        figure, panels = self._panels(name, dict.fromkeys(phases, 1), inches=1.5 + 2.5 * len(phases))
        for panel in panels:
            for series in panel.series:
                times = times_of(panel.rows(each, series))
                trials, not_yet_reached = survival.kaplan_meier(times)
                percent = 100 * (1 - not_yet_reached)
                panel.axes.step(np.append(0, trials), np.append(0, percent), where="post", color=series.colour)
                censored = np.isin(trials, times.trials[~times.reached])
                panel.axes.plot(trials[censored], percent[censored], "|", color=series.colour, markersize=8)
            panel.axes.set(xlabel="Trials", ylim=(-4, 104))
        method = (
            "Kaplan-Meier curves of the animals that have met the criterion. "
            "A tick marks animals whose phase ended before they met it."
        )
        return self._exhibit(name, figure, len(phases), method)

    def _phases_in(self, frame: pl.DataFrame) -> list[str]:
        present = set(frame["phase"])
        return [phase for phase in self._phases if phase in present]

    def _panels(self, name: str, widths: Mapping[str, float], inches: float) -> tuple[Figure, list[_Panel]]:
        """An empty figure. `widths` has the relative width of each phase, and `inches` the width of them all."""
        phases = list(widths)[:_MOST_PHASES]
        panels_height = 3.3 if len(self._rows) == 1 else 2.5 * len(self._rows)
        legend_height = 0.24 * len(self._colours)
        figure = Figure(min(10, 2.6 + inches), max(panels_height, legend_height))
        ratios = [widths[phase] for phase in phases]
        grid = figure.subplots(
            len(self._rows), len(phases), sharex="col", sharey=True, squeeze=False, width_ratios=ratios
        )

        measure = name.removesuffix(names.BY_SESSION)
        panels = []
        for (row_title, groups), row in zip(self._rows.items(), grid, strict=True):
            row[0].set_ylabel(_AXIS_LABELS.get(measure, measure.capitalize()))
            for phase, axes in zip(phases, row, strict=True):
                titles = [row_title, phase] if len(self._phases) > 1 else [row_title]
                axes.set_title("\n".join(shortened(title, 22) for title in titles if title))
                panels.append(_Panel(axes, phase, self._series(groups)))
        return figure, panels

    def _series(self, groups: Mapping[str, str]) -> list[_Series]:
        labels = [label for label in self._colours if label in groups]
        return [_Series(groups[label], self._colours[label], position) for position, label in enumerate(labels)]

    def _exhibit(self, name: str, figure: Figure, phases: int, method: str, remark: str = "") -> Exhibit:
        """Add the legend and the caption."""
        if len(self._colours) > 1:
            swatches = [figure.axes[0].plot([], [], "s", color=colour)[0] for colour in self._colours.values()]
            figure.legend(swatches, _distinct_parts(list(self._colours)), loc="outside right upper")
        phases_left_out = only_the_first(_MOST_PHASES, phases, "phases")
        caption = caption_of(method, _DEFINITIONS.get(name), remark, self._left_out, phases_left_out)
        return Exhibit(name.capitalize(), caption, figure, rows_of(self._measures.means, name))


def rows_of(frame: pl.DataFrame, measure: str) -> pl.DataFrame:
    """The rows of one measure."""
    return frame.filter(col("measure") == measure)


def _around_labels(means: pl.DataFrame, has_target: bool) -> _AroundLabels:
    if has_target:
        return _AroundLabels(
            title="Choice around a reversal",
            x_axis="Trials from the reversal",
            y_axis="Percent choosing the new target",
            definition="Trial 0 is the first after the target changes.",
        )
    phases_with_answers = set(rows_of(means, names.CORRECT)["phase"])
    if not phases_with_answers:
        y_axis = "Percent rewarded"
    elif phases_with_answers == set(means["phase"]):
        y_axis = "Percent correct"
    else:
        y_axis = "Percent correct or rewarded"
    return _AroundLabels(
        title="Performance around a change of phase",
        x_axis="Trials from phase start",
        y_axis=y_axis,
        definition=(
            "Trial 0 is the phase's first, whether or not the right answer changed there. Each trial is scored in its "
            "own phase: as correct or, where there is no right answer, as rewarded."
        ),
    )


def _rows_of_panels(each: pl.DataFrame) -> dict[str, dict[str, str]]:
    """For each row of panels, by its title: the groups that it shows, by their label in the legend.

    A study has one row. A fit to several groups has a row for each, with its animals and its models.
    """
    model_or_blank = col("model").fill_null("") if "model" in each.columns else pl.lit("")
    groups = each.select("group", model=model_or_blank).unique(maintain_order=True).rows()
    real_groups = [group for group, model in groups if not model]
    if len(real_groups) in (1, len(groups)):
        return {"": {group: group for group, _ in groups}}
    rows = {}
    for real_group in real_groups:
        rows[real_group] = {"animals": real_group}
        for group, model in groups:
            if group == names.SIMULATED.format(group=real_group, model=model):
                rows[real_group][model] = group
    return rows


def _levels_in_order(frame: pl.DataFrame) -> list[str]:
    """Numbers by their size, then words, and last the level that pools the rare ones."""
    is_pooled = col("level").str.contains(r"^\d+ others$")
    as_number = col("level").cast(pl.Float64, strict=False)
    return frame.select("level").unique().sort(is_pooled, as_number, "level", nulls_last=True)["level"].to_list()


def _arrays(frame: pl.DataFrame, *columns: str) -> np.ndarray:
    """[columns, rows] as floats, with NaN for a missing value."""
    return frame.select(columns).to_numpy().T.astype(float)


def _distinct_parts(labels: list[str]) -> list[str]:
    """Labels such as "sarsa, rate=0.1", without the parts that all of them share."""
    parts_of_labels = [label.split(", ") for label in labels]
    shared = set.intersection(*map(set, parts_of_labels))
    distinct = []
    for label, parts in zip(labels, parts_of_labels, strict=True):
        own_parts = ", ".join(part for part in parts if part not in shared)
        distinct.append(shortened(own_parts or label, 36))
    return distinct
