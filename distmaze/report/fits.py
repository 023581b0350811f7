"""Figures of a fit: how the models compare, their parameters, their simulated behaviour, and recovery."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from polars import col

from distmaze.fitting.results import Fit
from distmaze.pictures.maze import shortened
from distmaze.report import comparisons, measures
from distmaze.report.exhibit import LINE_COLOURS, Exhibit, Figure, caption_of, grid_of_panels, line_colour
from distmaze.world.drawing import PALETTE

_MOST_GROUPS = 8
_MOST_ANIMALS = 40
_MOST_LABELS = 16
_SIMULATED = (
    "Each model is simulated with each animal's estimates and sessions, several times if the group is small. The "
    "simulations use the task file's reward schedule. If the animals had another, a mismatch need not be the "
    "model's fault."
)


def figures(fit: Fit, everything: bool) -> Iterator[Exhibit]:
    """The figures of a fit. Parameters are drawn for the best model of each group, or with `everything` for all."""
    models = fit.frame("models")
    by_group = fit.by_group()
    recovered = fit.frame("recovered")
    shown_models = _shown_models(models, by_group, recovered, everything)

    if not models.is_empty():
        yield _held_out(models if by_group.is_empty() else by_group, fit.frame("fits"))
        for name, parameters in _rows_of_each(shown_models, fit.frame("parameters")):
            yield _parameters(name, parameters)
        has_target = "target" in fit.frame("log").columns
        for exhibit in measures.figures(fit.measures, everything=everything, has_target=has_target):
            title = f"{exhibit.title}: animals and models"
            yield replace(exhibit, title=title, caption=caption_of(exhibit.caption, _SIMULATED))

    confusion = fit.frame("confusion")
    if not confusion.is_empty():
        yield _model_recovery(confusion)
        for name, estimates in _rows_of_each(shown_models, recovered):
            yield _parameter_recovery(name, estimates)


def _shown_models(models: pl.DataFrame, by_group: pl.DataFrame, recovered: pl.DataFrame, everything: bool) -> list[str]:
    """The models whose parameters are drawn. A benchmark, such as the RNN, has no `animals_won` and is left out."""
    if not everything and not by_group.is_empty():
        best = by_group.drop_nulls("animals_won").unique("group", keep="first", maintain_order=True)
        return best["model"].unique(maintain_order=True).to_list()
    if not models.is_empty():
        names = models.drop_nulls("animals_won")["model"].to_list()
    elif not recovered.is_empty():  # recovery alone, with no log
        names = recovered["model"].unique(maintain_order=True).to_list()
    else:
        names = []
    return names if everything else names[:1]


def _rows_of_each(models: list[str], frame: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each of the models that has rows in the frame, with those rows."""
    if frame.is_empty():
        return
    for name in models:
        rows = frame.filter(col("model") == name)
        if not rows.is_empty():
            yield name, rows


def _held_out(models: pl.DataFrame, fits: pl.DataFrame) -> Exhibit:
    """`models` has a `group` column if each group is ranked separately."""
    gain = (col("held_out_log_likelihood") - col("chance")) / col("choices")
    models = models.with_columns(gain=gain)
    fits = fits.with_columns(gain=gain)
    has_groups = "group" in models.columns
    rankings = models.partition_by("group")[:_MOST_GROUPS] if has_groups else [models]

    panel_height = 0.6 + 0.38 * len(rankings[0])
    figure = Figure(8, 0.6 + len(rankings) * panel_height)
    panels = figure.subplots(len(rankings), sharex=True, squeeze=False)[:, 0]
    for axes, ranking in zip(panels, rankings, strict=True):
        if has_groups:
            group = ranking["group"][0]
            axes.set_title(f"Group {shortened(group, 60)}")
            _draw_gains(axes, ranking, fits.filter(col("group") == group))
        else:
            _draw_gains(axes, ranking, fits)
    panels[-1].set_xlabel("Held-out log likelihood per choice, relative to chance")
    caption = "Further right is better. A bar pools all choices, and a line joins the values of one animal."
    return Exhibit("Models compared", caption, figure, models)


def _draw_gains(axes: Axes, ranking: pl.DataFrame, fits: pl.DataFrame) -> None:
    names = ranking["model"].to_list()
    y = range(len(names))
    colours = ["0.7" if is_benchmark else PALETTE[4] for is_benchmark in ranking["animals_won"].is_null()]
    axes.barh(y, ranking["gain"], 0.7, color=colours)
    for animal in fits.partition_by("animal")[:_MOST_ANIMALS]:
        gain_of = dict(animal.select("model", "gain").iter_rows())
        axes.plot([gain_of[name] for name in names], y, ".-", color="0.2", alpha=0.4, linewidth=0.5, markersize=4)
    axes.set_yticks(y, [shortened(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def _parameters(model: str, parameters: pl.DataFrame) -> Exhibit:
    """A panel for each parameter, with each animal's estimate and interval."""
    by_parameter = parameters.partition_by("parameter")
    groups = parameters["group"].unique(maintain_order=True).to_list()
    animals = [shortened(name, 18) for name in by_parameter[0]["animal"]]
    label_every = math.ceil(len(animals) / _MOST_LABELS)
    height = 2.0 + 0.055 * max(map(len, animals))
    figure, panels = grid_of_panels(len(by_parameter), most_columns=4, width=2.4, height=height)
    for axes, estimates in zip(panels, by_parameter, strict=True):
        x = np.arange(1, len(estimates) + 1)
        colours = [line_colour(groups.index(group)) for group in estimates["group"]]
        fills = np.where((estimates["flag"] != "").to_numpy(), "white", colours)
        low, high, hierarchical = estimates.select("low", "high", "hierarchical").cast(pl.Float64).to_numpy().T
        axes.vlines(x, low, high, colours, linewidth=1)
        axes.scatter(x, estimates["estimate"], s=14, c=fills, edgecolors=colours, zorder=3)
        axes.plot(x + 0.3, hierarchical, "x", color="black", markersize=3)
        axes.set(title=shortened(estimates["parameter"][0], 24), xlabel="Animal")
        axes.set_xticks(x[::label_every], animals[::label_every], rotation=90, size=7)
    if len(groups) > 1:
        named = groups[: len(LINE_COLOURS)]
        swatches = [panels[0].plot([], [], "o", color=line_colour(number))[0] for number in range(len(named))]
        figure.legend(swatches, [shortened(group, 24) for group in named], loc="outside upper center", ncols=4)
    caption = (
        "Maximum-likelihood estimates, with 95% profile intervals. A hollow dot has a flag in parameters.csv. "
        "A cross is the hierarchical estimate."
    )
    return Exhibit(f"Parameters of {model}", caption, figure, parameters)


def _model_recovery(confusion: pl.DataFrame) -> Exhibit:
    names = confusion["simulated"].unique(maintain_order=True).to_list()
    cells = confusion["share"].to_numpy().reshape(len(names), -1)
    figure = comparisons.heat_map(cells, names, names, "Share of simulations", cmap="Blues", vmin=0, vmax=1)
    figure.axes[0].set(xlabel="Best-fitting model, by BIC", ylabel="Simulated model")
    caption = "A model can be distinguished from the others if its cell on the diagonal is near 1."
    return Exhibit("Model recovery", caption, figure, confusion)


def _parameter_recovery(model: str, recovered: pl.DataFrame) -> Exhibit:
    by_parameter = recovered.partition_by("parameter")
    figure, panels = grid_of_panels(len(by_parameter), most_columns=4, width=2.4, height=2.4)
    for axes, estimates in zip(panels, by_parameter, strict=True):
        axes.plot(estimates["true"], estimates["estimate"], ".", color=PALETTE[0], alpha=0.6)
        any_value = estimates["true"][0]
        axes.axline((any_value, any_value), slope=1, color="0.6", linewidth=1)
        axes.set(title=shortened(estimates["parameter"][0], 24), xlabel="Simulated value", ylabel="Fitted value")
    caption = "Each dot is a simulated animal. On the line, the fitted value equals the simulated one."
    return Exhibit(f"Parameter recovery of {model}", caption, figure, recovered)
