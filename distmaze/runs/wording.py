"""A run's result as text, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from distmaze.world.exact.references import References


def summary_in_words(summary: Mapping[str, Any]) -> dict[str, str]:
    """The main results in a run's summary, under their headings. One that is not known is left out."""
    if summary["reward_interval"]:
        low, high = summary["reward_interval"]
        basis = f"sampled; 95% interval {low:.4g} to {high:.4g}"
    else:
        basis = "exact"
    rows = {"Reward per episode": f"{summary['reward_per_episode']:.6g} ({basis})"}

    numbers = {
        "Reward while learning": summary.get("reward_while_learning"),
        **References.read(summary).named(),
        "Score": summary["score"],
    }
    for heading, number in numbers.items():
        if number is not None:
            rows[heading] = f"{number:.6g}"
    if "episode_length" in summary and summary["optimal_length"]:
        rows["Steps per episode"] = f"{summary['episode_length']:.1f} (optimal: {summary['optimal_length']:.1f})"
    return rows
