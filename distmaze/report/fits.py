"""Figures of a fit."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from polars import col

from distmaze.fitting.results import Fit
from distmaze.report import comparisons, measures
from distmaze.report.exhibit import Exhibit, Figure, shortened
from distmaze.storage.tables import as_table
from distmaze.world.drawing import PALETTE

_MOST_GROUPS, _MOST_ANIMALS, _MOST_LABELS = 8, 40, 16
_SIMULATED = (
    "The models are simulated with each animal's estimates and sessions, several times in a small group. They meet the "
    "task file's own schedule of rewards; where the animals met another, a gap is no fault of the model."
)


def _panels(count: int, height: float) -> tuple[Figure, list]:
    across = min(count, 4)
    figure = Figure(0.6 + 2.4 * across, height * -(-count // across))
    return figure, [figure.add_subplot(-(-count // across), across, number + 1) for number in range(count)]


def _held_out(models: pl.DataFrame, fits: pl.DataFrame) -> Exhibit:
    """`models` has a `group` column if each group is ranked apart."""
    gain = (col("held_out_log_likelihood") - col("chance")) / col("choices")
    models, fits = models.with_columns(gain=gain), fits.with_columns(gain=gain)
    parts = models.partition_by("group")[:_MOST_GROUPS] if "group" in models.columns else [models]
    figure = Figure(8, 0.6 + len(parts) * (0.6 + 0.38 * len(parts[0])))
    panels = figure.subplots(len(parts), sharex=True, squeeze=False)[:, 0]
    for axes, part in zip(panels, parts, strict=True):
        names, animals = part["model"].to_list(), fits
        places = range(len(names))
        if "group" in part.columns:
            axes.set_title(f"Group {shortened(part['group'][0], 60)}")
            animals = fits.filter(col("group") == part["group"][0])
        is_benchmark = part["animals_won"].is_null()
        axes.barh(places, part["gain"], 0.7, color=["0.7" if grey else PALETTE[4] for grey in is_benchmark])
        for animal in animals.partition_by("animal")[:_MOST_ANIMALS]:
            own = dict(animal.select("model", "gain").iter_rows())
            axes.plot([own[name] for name in names], places, ".-", color="0.2", alpha=0.4, linewidth=0.5, markersize=4)
        axes.set_yticks(places, list(map(shortened, names)))
        axes.set_ylim(len(names) - 0.5, -0.5)
    panels[-1].set_xlabel("Held-out log likelihood per choice, above chance")
    caption = "Further right is better. A bar is over all choices; a line is one animal."
    return Exhibit("Models compared", caption, figure, as_table(models))


def _parameters(name: str, parameters: pl.DataFrame) -> Exhibit:
    parts, groups = parameters.partition_by("parameter"), parameters["group"].unique(maintain_order=True).to_list()
    animals = [shortened(name, 18) for name in parts[0]["animal"]]
    every = -(-len(animals) // _MOST_LABELS)
    figure, panels = _panels(len(parts), 2.0 + 0.055 * max(map(len, animals)))
    for axes, part in zip(panels, parts, strict=True):
        colours = [comparisons.LINE_COLOURS[groups.index(group) % 7] for group in part["group"]]
        x, flagged = np.arange(1, len(part) + 1), (part["flag"] != "").to_numpy()
        axes.vlines(x, part["low"].cast(pl.Float64), part["high"].cast(pl.Float64), colours, linewidth=1)
        axes.scatter(x, part["estimate"], 14, np.where(flagged, "white", colours), edgecolors=colours, zorder=3)
        axes.plot(x + 0.3, part["hierarchical"].cast(pl.Float64).to_numpy(), "x", color="black", markersize=3)
        axes.set(title=shortened(part["parameter"][0], 24), xlabel="Animal")
        axes.set_xticks(x[::every], animals[::every], rotation=90, size=7)
    if len(groups) > 1:
        keys = [panels[0].plot([], [], "o", color=colour)[0] for colour in comparisons.LINE_COLOURS[: len(groups)]]
        figure.legend(keys, [shortened(group, 24) for group in groups[:7]], loc="outside upper center", ncols=4)
    caption = (
        "Maximum likelihood, with 95% profile intervals. A hollow dot is flagged in parameters.csv; "
        "a cross is the hierarchical estimate."
    )
    return Exhibit(f"Parameters of {name}", caption, figure, as_table(parameters))


def _recovered(name: str, recovered: pl.DataFrame) -> Exhibit:
    parts = recovered.partition_by("parameter")
    figure, panels = _panels(len(parts), 2.4)
    for axes, part in zip(panels, parts, strict=True):
        axes.plot(part["true"], part["estimate"], ".", color=PALETTE[0], alpha=0.6)
        axes.axline((part["true"][0],) * 2, slope=1, color="0.6", linewidth=1)
        axes.set(title=shortened(part["parameter"][0], 24), xlabel="Simulated", ylabel="Fitted")
    return Exhibit(
        f"Parameter recovery of {name}",
        "A dot is a simulated animal; on the line, it is recovered.",
        figure,
        as_table(recovered),
    )


def _shown_models(models: pl.DataFrame, by_group: pl.DataFrame, recovered: pl.DataFrame, everything: bool) -> list[str]:
    """Those whose parameters are drawn: the best of each group, or all."""
    if models.is_empty():
        names = recovered["model"].unique(maintain_order=True).to_list() if len(recovered) else []
    elif everything or by_group.is_empty():
        names = models.drop_nulls("animals_won")["model"].to_list()
    else:
        best = by_group.drop_nulls("animals_won").unique("group", keep="first", maintain_order=True)
        return best["model"].unique(maintain_order=True).to_list()
    return names if everything else names[:1]


def figures(fit: Fit, everything: bool) -> Iterator[Exhibit]:
    models, parameters, recovered, confusion = map(fit.frame, ("models", "parameters", "recovered", "confusion"))
    by_group = fit.by_group()
    shown = _shown_models(models, by_group, recovered, everything)
    if len(models):
        yield _held_out(by_group if len(by_group) else models, fit.frame("fits"))
        shown_parameters = (parameters.filter(col("model") == name) for name in shown if len(parameters))
        yield from (_parameters(own["model"][0], own) for own in shown_parameters if len(own))
        for exhibit in measures.figures(fit.measures, {}, [], False, everything):
            caption = f"{exhibit.caption} {_SIMULATED}"
            yield Exhibit(f"{exhibit.title}: animals and models", caption, exhibit.figure, exhibit.numbers)
    if len(confusion):
        names = confusion["simulated"].unique(maintain_order=True).to_list()
        cells = confusion["share"].to_numpy().reshape(len(names), -1)
        figure = comparisons.heat_map(cells, names, names, "Share of simulations", cmap="Blues", vmin=0, vmax=1)
        figure.axes[0].set(xlabel="Fits best, by BIC", ylabel="Simulated")
        yield Exhibit(
            "Model recovery",
            "A model can be told from the others where its own cell is near 1.",
            figure,
            as_table(confusion),
        )
        shown_recovered = (recovered.filter(col("model") == name) for name in shown if len(recovered))
        yield from (_recovered(own["model"][0], own) for own in shown_recovered if len(own))
