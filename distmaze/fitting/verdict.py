"""Which model wins, and whether to believe it, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from polars import col

from distmaze.fitting.extended_model import ExtendedModel

Frames = Mapping[str, pl.DataFrame]
Row = dict[str, Any]
_MOST_GROUPS = 8
_MOST_PHASES = 8
_MOST_DIFFERENCES = 8
_LEAST_LEAD = 1e-5  # per choice; the searches of two equal models may differ by this much
_LEAST_BIC_DIFFERENCE = 0.1
_SIGNIFICANCE = 0.05
_WELL_RECOVERED = 0.7  # a rank correlation


class _Ranking:
    """The models' rows for one set of choices, best first, divided by the roles that the models declare."""

    def __init__(self, table: pl.DataFrame, models: Sequence[ExtendedModel]) -> None:
        role = {model.label: model.role for model in models}
        self.rows = table.to_dicts()
        self.competitors = [row for row in self.rows if role[row["model"]] != "benchmark"]
        self.baselines = [row for row in self.rows if role[row["model"]] == "baseline"]
        self.benchmark_title = next((model.title for model in models if model.role == "benchmark"), None)
        self.best = self.competitors[0]
        self.best_is_pooled = any(model.pooled for model in models if model.label == self.best["model"])
        self.loss_at_chance = -self.best["chance"] / self.best["choices"]


def verdict(frames: Frames, models: Sequence[ExtendedModel]) -> list[str]:
    """Paragraphs, from a fit's tables by name. With several groups, each has a paragraph of its own."""
    groups = frames["rankings"].partition_by("group")
    paragraphs = []
    winners = []
    for rankings in groups[:_MOST_GROUPS]:
        group = rankings["group"][0]
        whole, *phases = [_Ranking(table, models) for table in rankings.partition_by("phase")]
        winner = whole.best["model"]
        winners.append(winner)
        sentences = _of_ranking(whole) + _of_flags(frames["parameters"].filter(col("group") == group), winner)
        if len(groups) > 1:
            paragraphs.append(f"Group {group}: {' '.join(sentences)}")
            paragraphs += _of_phases(phases, f"Group {group}, in")
        else:
            paragraphs += sentences
            paragraphs += _of_phases(phases, "In")
    if len(groups) > _MOST_GROUPS:
        paragraphs.append(f"rankings.csv has the other {len(groups) - _MOST_GROUPS} groups.")

    paragraphs += _of_differences(frames["differences"], winners)
    paragraphs += _of_searches(frames["fits"])
    paragraphs += _of_random_draws(frames["models"])
    paragraphs += _of_recoveries(frames, models, winners)
    return paragraphs


def _of_ranking(ranking: _Ranking) -> list[str]:
    return _of_winner(ranking) + _of_other_criteria(ranking) + _of_benchmark(ranking) + _of_baselines(ranking)


def _of_phases(phases: Sequence[_Ranking], opening: str) -> list[str]:
    paragraphs = []
    for ranking in phases[:_MOST_PHASES]:
        paragraphs.append(f"{opening} {ranking.best['phase']}: {' '.join(_of_winner(ranking))}")
    if len(phases) > _MOST_PHASES:
        paragraphs.append(f"rankings.csv has the other {len(phases) - _MOST_PHASES} phases.")
    return paragraphs


def _is_clearly_behind(row: Row) -> bool:
    return row["behind_low"] is not None and row["behind_low"] > _LEAST_LEAD


def _lead_over(row: Row) -> str:
    """The best model's lead over this one, with its interval."""
    lead = f"{row['behind_best']:.4f}"
    if row["behind_low"] is None:
        return lead
    return f"{lead} [{row['behind_low']:z.4f}, {row['behind_high']:z.4f}]"


def _of_winner(ranking: _Ranking) -> list[str]:
    best, *others = ranking.competitors
    loss = best["held_out_per_choice"]
    if not others:
        return [f"{best['model']} has a held-out loss of {loss:.4f} per choice."]

    opening = (
        f"{best['model']} predicts held-out choices best: a loss of {loss:.4f} per choice, "
        f"where chance is {ranking.loss_at_chance:.4f}."
    )
    close = [row for row in others if not _is_clearly_behind(row)]
    if not close:
        second = others[0]
        return [opening, f"Its lead over {second['model']}, {_lead_over(second)}, is clear."]
    names = ", ".join(row["model"] for row in close)
    lead = f"its lead over {close[0]['model']} is {_lead_over(close[0])}"
    return [opening, f"The data do not distinguish it from {names}: {lead}."]


def _of_other_criteria(ranking: _Ranking) -> list[str]:
    """Whether BIC and the individual animals agree with the held-out total."""
    if len(ranking.competitors) < 2:
        return []
    best = ranking.best
    sentences = [_of_bic(ranking)]
    animals = sum(row["animals_won"] for row in ranking.competitors)
    if animals > 1:
        wins = f"{best['model']} predicts best for {best['animals_won']} of {animals} animals"
        if best["protected_exceedance"] is not None:
            wins += f", and its protected exceedance probability is {best['protected_exceedance']:.2f}"
        sentences.append(f"{wins}.")
    return [" ".join(sentences)]


def _of_bic(ranking: _Ranking) -> str:
    if ranking.best["bic"] is None:
        return "It has no parameter count, and so no BIC."
    with_bic = [row for row in ranking.competitors if row["bic"] is not None]
    if len(with_bic) < 2:
        return "No other model has a BIC."
    sentence = _of_lowest_bic(with_bic, ranking.best)
    left_out = [row["model"] for row in ranking.competitors if row["bic"] is None]
    if left_out:
        sentence += f" That leaves out the models with no parameter count: {', '.join(left_out)}."
    return sentence


def _of_lowest_bic(with_bic: Sequence[Row], best: Row) -> str:
    first, second, *_ = sorted(with_bic, key=lambda row: row["bic"])
    if second["bic"] - first["bic"] < _LEAST_BIC_DIFFERENCE:
        return f"BIC is the same for {first['model']} and {second['model']}."
    if first is best:
        return "BIC agrees."
    return f"BIC prefers {first['model']}."


def _of_benchmark(ranking: _Ranking) -> list[str]:
    title = ranking.benchmark_title
    if title is None:
        return []
    share = ranking.best["share_of_yardstick"]
    if share is not None:
        return [f"It reaches {share:.0%} of the {title}'s gain over chance."]
    if ranking.best_is_pooled or ranking.best["bic"] is None:
        return [f"Its share of the {title}'s gain is not given, as that needs a parameter count and no pooling."]
    return [
        f"The {title} learned nothing that the other models miss. That does not show that they miss nothing, "
        f"as {ranking.best['choices']:,} choices may be too few for it."
    ]


def _of_baselines(ranking: _Ranking) -> list[str]:
    loss_to_beat = min([ranking.loss_at_chance, *(row["held_out_per_choice"] for row in ranking.baselines)])
    others = [row for row in ranking.rows if row not in ranking.baselines]
    poor = [row["model"] for row in others if row["held_out_per_choice"] >= loss_to_beat]

    sentences = []
    if poor:
        references = " or ".join(["chance", *(row["model"] for row in ranking.baselines)])
        sentences.append(f"No better than {references}: {', '.join(poor)}.")
    if ranking.best in ranking.baselines and len(ranking.competitors) > len(ranking.baselines):
        sentences.append("So none of these models explains the choices; check the log's coding.")
    return sentences


def _of_flags(parameters: pl.DataFrame, model: str) -> list[str]:
    flagged = parameters.filter(col("model") == model, col("flag") != "")
    if flagged.is_empty():
        return []
    counts = flagged.group_by("parameter", "flag", maintain_order=True).len()
    animals = parameters["animal"].n_unique()
    listed = [
        f"{parameter} ({flag}, for {count} of {animals} animals)" for parameter, flag, count in counts.iter_rows()
    ]
    return [f"Unreliable estimates: {', '.join(listed)}."]


def _of_differences(differences: pl.DataFrame, winners: list[str]) -> list[str]:
    """Between groups, in the parameters of a model that is the best for all of them."""
    if differences.is_empty() or len(set(winners)) > 1:
        return []
    model = winners[0]
    tests = differences.filter(col("model") == model).drop_nulls("p").sort("p").to_dicts()
    if not tests:
        return []

    significant = []
    for rank, row in enumerate(tests):
        holm_threshold = _SIGNIFICANCE / (len(tests) - rank)
        if row["p"] >= holm_threshold:
            break
        direction = "higher" if row["difference"] > 0 else "lower"
        significant.append(
            f"{row['parameter']} is {direction} for {row['group']} than for {row['other']}: "
            f"{row['difference']:+.3g}, p = {row['p']:.2g}."
        )
    opening = (
        f"{len(significant)} of {len(tests)} group differences in {model}'s parameters are significant after "
        "Holm's correction."
    )
    return [" ".join([opening, *significant[:_MOST_DIFFERENCES]])]


def _of_searches(fits: pl.DataFrame) -> list[str]:
    animals = fits["animal"].n_unique()
    sentences = []
    for column, what in {"starts_agreed": "the maximum", "fold_starts_agreed": "the maximum of some fold"}.items():
        counts = fits.filter(col(column) == 0).group_by("model", maintain_order=True).len()
        if len(counts):
            listed = ", ".join(f"{model} (for {count} of {animals} animals)" for model, count in counts.iter_rows())
            sentences.append(f"Independent starts never agreed on {what}, so there may be a higher one: {listed}.")
    return sentences


def _of_random_draws(models: pl.DataFrame) -> list[str]:
    random_models = models.filter(col("monte_carlo_error") > 0).select("model", "monte_carlo_error")
    return [
        f"{model} draws random numbers, so its probabilities are means over draws. "
        f"The Monte Carlo error of its total log likelihood is {error:.2g}."
        for model, error in random_models.iter_rows()
    ]


def _of_recoveries(frames: Frames, models: Sequence[ExtendedModel], winners: list[str]) -> list[str]:
    confusion = frames["confusion"]
    if confusion.is_empty():
        return ["--recover checks whether these data can tell the models and their parameters apart."]

    simulated = set(confusion["simulated"])
    animals = frames["fits"]["animal"].n_unique()
    sentences = []
    for winner in dict.fromkeys(winners):
        if winner in simulated:
            sentences += _of_recovery(winner, confusion, frames["recovery"], animals)
    left_out = [model.label for model in models if model.role != "benchmark" and model.label not in simulated]
    if left_out:
        sentences.append(
            f"Left out of recovery: {', '.join(left_out)}. It takes models that are not pooled, and have `simulate` "
            "and a `parameter_count`."
        )
    return sentences


def _of_recovery(model: str, confusion: pl.DataFrame, recovery: pl.DataFrame, animals: int) -> list[str]:
    wins = confusion.filter(col("best") == model)
    true_wins = float(wins.filter(col("simulated") == model)["share"].sum())
    all_wins = float(wins["share"].sum())
    precision = true_wins / all_wins if all_wins else 0.0
    sentences = [
        f"In simulations, {model} is recovered {true_wins:.0%} of the time, and is the source of {precision:.0%} of "
        "its wins."
    ]
    is_well_recovered = col("correlation").fill_nan(0) >= _WELL_RECOVERED
    weak = recovery.filter(col("model") == model, ~is_well_recovered)["parameter"]
    if len(weak) and animals > 2:  # with fewer, the true values hardly vary
        sentences.append(f"Differences like those among these animals are poorly recovered in: {', '.join(weak)}.")
    return sentences
