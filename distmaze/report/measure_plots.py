"""The kinds of figure that a measure can have: curves, bars, a distribution, and a survival curve."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from polars import col

from distmaze.report.comparisons import LINE_COLOURS
from distmaze.report.exhibit import Exhibit, Figure, shortened
from distmaze.storage.tables import as_table
from distmaze.trials.measures import names
from distmaze.trials.pooling import with_rare_levels_pooled
from distmaze.trials.statistics import survival
from distmaze.trials.statistics.means import times_of, with_reached
from distmaze.trials.summary import Measures
from distmaze.world.task import matching

_MOST_SERIES, _MOST_ROWS, _MOST_PHASES, _MOST_DOTS = 20, 8, 8, 40
_MEANS = "Means over animals, with 95% intervals."
_LABELS = {
    "latency": "Steps per trial",
    names.ERRORS: "Errors per animal",
    names.BY_ZONE: "Percent of steps",
    names.AROUND: "Percent",
    names.TO_CRITERION: "Percent at criterion",
}
_CAPTIONS = {
    names.ERRORS: "After a reversal, the old choice is perseverative until the first correct one, then regressive.",
    names.STAYING: "The chance of repeating a choice, by what followed it on the trial before.",
    names.AROUND: "Trial 0 is the first after the reversal. With a target, the choice of the new one is shown.",
}


class _Series(NamedTuple):
    """What one colour shows in one panel."""

    group: str  # as the measures name it
    colour: Any
    place: int  # among the panel's series


class _Panel(NamedTuple):
    axes: Axes
    phase: str
    series: list[_Series]

    def own(self, frame: pl.DataFrame, series: _Series) -> pl.DataFrame:
        return frame.filter(col("phase") == self.phase, col("group") == series.group)


def _rows_of_panels(each: pl.DataFrame) -> dict[str, dict[str, str]]:
    """For each row of panels, by its title: the groups that it shows, by their label in the legend.

    A study has one row. A fit to several groups has a row for each, with its animals and its models.
    """
    models = col("model").fill_null("") if "model" in each.columns else pl.lit("")
    groups = each.select("group", model=models).unique(maintain_order=True).rows()
    real = [group for group, model in groups if not model]
    if len(real) == 1 or len(real) == len(groups):
        return {"": {group: group for group, _ in groups}}
    rows = {name: {"animals": name} for name in real}
    for name, row in rows.items():
        row |= {model: group for group, model in groups if group == names.SIMULATED.format(group=name, model=model)}
    return rows


class Plotter:
    """Draws measures with a panel for each phase, and the same colour for a group in every figure."""

    def __init__(self, measures: Measures) -> None:
        self._measures, self._pooled = measures, with_rare_levels_pooled(measures)
        self.phases = measures.each["phase"].unique(maintain_order=True).to_list()
        rows = _rows_of_panels(measures.each)
        self._rows = dict(list(rows.items())[:_MOST_ROWS])
        labels = list(dict.fromkeys(label for row in self._rows.values() for label in row))
        palette: Any = LINE_COLOURS if len(labels) <= len(LINE_COLOURS) else colormaps["tab20"](range(20))
        self._colours = dict(zip(labels[:_MOST_SERIES], palette, strict=False))
        self._widest = min(_MOST_SERIES, max(map(len, self._rows.values())))
        self._left_out = _first_of(_MOST_ROWS, len(rows), "groups") or _first_of(_MOST_SERIES, len(labels), "groups")

    def lines(self, name: str) -> Exhibit:
        """A measure by session, or around a reversal."""
        means = _of(self._measures.means, name).with_columns(x=col("level").cast(pl.Int64)).sort("x")
        means = means.filter(2 * col("animals") >= col("animals").max().over("phase", "group"))
        points = dict(means.group_by("phase").agg(col("x").n_unique()).iter_rows())
        widths = {phase: points[phase] + max(points.values()) / 5 for phase in self._phases_in(means)}
        figure, panels = self._panels(name, widths, 2.6 + 1.6 * len(widths))
        for panel in panels:
            axes, marker = panel.axes, "o" if points[panel.phase] <= 30 else ""
            for series in panel.series:
                x, mean, low, high = _arrays(panel.own(means, series), "x", "mean", "low", "high")
                axes.plot(x, mean, color=series.colour, marker=marker, markersize=3)
                axes.fill_between(x, low, high, color=series.colour, alpha=0.2, linewidth=0)
                if len(x) == 1:
                    axes.vlines(x, low, high, color=series.colour)
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
            axes.set_xlabel("Trials from the reversal" if name == names.AROUND else "Session")
            if name == names.AROUND:
                axes.axvline(-0.5, color="0.6", linewidth=1, linestyle=":")
        ending = "" if name == names.AROUND else "A line ends when half of its animals have left the phase."
        return self._exhibit(name, figure, len(widths), _MEANS, ending)

    def bars(self, name: str) -> Exhibit:
        """A measure with one value an animal, or one for each of some named levels."""
        means, each = _of(self._pooled.means, name), _of(self._pooled.each, name)
        in_order = (col("level").str.contains(r"^\d+ others$"), col("level").cast(pl.Float64, strict=False), "level")
        levels = each.select("level").unique().sort(in_order, nulls_last=True)["level"].to_list()
        phases = self._phases_in(means)
        level_inches = max(0.3 + 0.22 * self._widest, 0.075 * max(map(len, levels)) ** 0.85)
        figure, panels = self._panels(name, dict.fromkeys(phases, 1), len(phases) * (0.4 + len(levels) * level_inches))
        has_dots = means["animals"].to_numpy().max() <= _MOST_DOTS
        width = 0.75 / self._widest
        for panel in panels:
            for series in panel.series:
                shift = 0.8 * ((series.place + 0.5) / self._widest - 0.5)
                own = panel.own(means, series)
                x = matching(own["level"].to_list(), levels) + shift
                mean, low, high = _arrays(own, "mean", "low", "high")
                panel.axes.bar(x, mean, width, color=series.colour, alpha=0.7)
                if has_dots:
                    dots = panel.own(each, series)
                    jitter = width * np.linspace(-0.3, 0.3, len(dots))
                    places = matching(dots["level"].to_list(), levels) + shift + jitter
                    panel.axes.plot(places, dots["value"], ".", color="0.25", markersize=2.5, alpha=0.5)
                panel.axes.vlines(x, low, high, "black", linewidth=1.2)
            panel.axes.set_xlim(-0.55, len(levels) - 0.45)
            crowded = len(phases) * len(levels) > 12 and max(map(len, levels)) > 3
            ticks = [shortened(level, 24).replace(", ", "\n") for level in levels]
            panel.axes.set_xticks(range(len(levels)), ticks, size=8, rotation=90 if crowded else 0)
        return self._exhibit(name, figure, len(phases), _MEANS, "A dot is an animal." if has_dots else "")

    def distribution(self, name: str) -> Exhibit:
        """The shares of a numeric note, with every value at its place on the axis."""
        means = _of(self._measures.means, name).with_columns(x=col("level").cast(pl.Float64, strict=False))
        values = np.unique(means["x"].drop_nulls())
        span = np.ptp(values) or 1.0
        place_of_none = values[-1] + 0.2 * span
        has_none = means["x"].has_nulls()
        means = means.with_columns(col("x").fill_null(place_of_none))
        spacing = min(np.diff(values).min(initial=span) * 0.6, 0.05 * span) / self._widest
        phases = self._phases_in(means)
        figure, panels = self._panels(name, dict.fromkeys(phases, 1), 1.5 + 2.5 * len(phases))
        for panel in panels:
            for series in panel.series:
                x, mean, low, high = _arrays(panel.own(means, series), "x", "mean", "low", "high")
                x = x + spacing * (series.place - (self._widest - 1) / 2)
                panel.axes.vlines(x, 0, mean, series.colour, linewidth=2, alpha=0.3)
                panel.axes.vlines(x, low, high, series.colour, linewidth=1)
                panel.axes.plot(x, mean, "o", color=series.colour, markersize=3)
            panel.axes.set_xlabel(shortened(name.removeprefix(names.SHARES)))
            if has_none:
                ticks = [
                    tick
                    for tick in MaxNLocator(5).tick_values(values[0], values[-1])
                    if values[0] <= tick <= values[-1]
                ]
                panel.axes.set_xticks([*ticks, place_of_none], [*(f"{tick:g}" for tick in ticks), names.NO_LEVEL])
        return self._exhibit(name, figure, len(phases), _MEANS)

    def criterion(self, only: Sequence[str]) -> Exhibit:
        """Kaplan-Meier curves of trials to criterion, in those phases or else in all."""
        name = names.TO_CRITERION
        each = _of(with_reached(self._measures.each), name)
        phases = [phase for phase in self._phases_in(each) if phase in only] or self._phases_in(each)
        figure, panels = self._panels(name, dict.fromkeys(phases, 1), 1.5 + 2.5 * len(phases))
        for panel in panels:
            for series in panel.series:
                times = times_of(panel.own(each, series))
                moments, waiting = survival.kaplan_meier(times)
                percent = 100 * (1 - waiting)
                panel.axes.step(np.append(0, moments), np.append(0, percent), where="post", color=series.colour)
                stopped = np.isin(moments, times.trials[~times.reached])
                panel.axes.plot(moments[stopped], percent[stopped], "|", color=series.colour, markersize=8)
            panel.axes.set(xlabel="Trials", ylim=(-4, 104))
        caption = "Animals that have met the criterion (Kaplan-Meier). A tick marks some that stopped without."
        return self._exhibit(name, figure, len(phases), caption)

    def _phases_in(self, frame: pl.DataFrame) -> list[str]:
        present = set(frame["phase"])
        return [phase for phase in self.phases if phase in present]

    def _panels(self, name: str, widths: Mapping[str, float], inches: float) -> tuple[Figure, list[_Panel]]:
        """`widths` has each phase's share of the figure."""
        phases = list(widths)[:_MOST_PHASES]
        height = 3.3 if len(self._rows) == 1 else 2.5 * len(self._rows)
        figure = Figure(min(10, 2.6 + inches), max(height, 0.24 * len(self._colours)))
        ratios = [widths[phase] for phase in phases]
        grid = figure.subplots(
            len(self._rows), len(phases), sharex="col", sharey=True, squeeze=False, width_ratios=ratios
        )
        measure, panels = name.removesuffix(names.BY_SESSION), []
        for (title, groups), row in zip(self._rows.items(), grid, strict=True):
            row[0].set_ylabel(_LABELS.get(measure, measure.capitalize()))
            for phase, axes in zip(phases, row, strict=True):
                parts = [title, phase if len(self.phases) > 1 else ""]
                axes.set_title("\n".join(shortened(part, 22) for part in parts if part))
                panels.append(_Panel(axes, phase, list(self._series(groups))))
        return figure, panels

    def _series(self, groups: Mapping[str, str]) -> Iterator[_Series]:
        drawn = [label for label in self._colours if label in groups]
        for place, label in enumerate(drawn):
            yield _Series(groups[label], self._colours[label], place)

    def _exhibit(self, name: str, figure: Figure, phases: int, method: str, remark: str = "") -> Exhibit:
        if len(self._colours) > 1:
            keys = [figure.axes[0].plot([], [], "s", color=colour)[0] for colour in self._colours.values()]
            figure.legend(keys, _distinct_parts(list(self._colours)), loc="outside right upper")
        sentences = (method, _CAPTIONS.get(name), remark, self._left_out, _first_of(_MOST_PHASES, phases, "phases"))
        numbers = as_table(_of(self._measures.means, name))
        return Exhibit(name.capitalize(), " ".join(filter(None, sentences)), figure, numbers)


def _of(frame: pl.DataFrame, measure: str) -> pl.DataFrame:
    return frame.filter(col("measure") == measure)


def _arrays(frame: pl.DataFrame, *columns: str) -> np.ndarray:
    return frame.select(columns).to_numpy().T.astype(float)


def _first_of(most: int, count: int, things: str) -> str:
    return f"The first {most} of {count} {things} are drawn." if count > most else ""


def _distinct_parts(labels: list[str]) -> list[str]:
    """Labels such as "sarsa, rate=0.1", without the parts that all share."""
    parts = [label.split(", ") for label in labels]
    shared = set.intersection(*map(set, parts))
    own = [", ".join(part for part in mine if part not in shared) for mine in parts]
    return [shortened(short or label, 36) for short, label in zip(own, labels, strict=True)]
