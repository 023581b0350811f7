"""`distmaze.measure`: the measures of a user's own table of trials."""

from collections.abc import Mapping
from typing import Any

from distmaze.trials.criterion import Criterion
from distmaze.trials.frames import as_frame
from distmaze.trials.measures.per_animal import of_each_animal
from distmaze.trials.reading.frame import read_frame
from distmaze.trials.summary import Measures


def measure(trials: Any, criteria: Mapping[str, Criterion] | None = None) -> Measures:
    """Compute the behavioural measures of a table of trials, as docs/measures.md defines them.

    Args:
        trials: a data frame or a dict of columns, with at least `animal`, `session`, `choice` and `reward`. It is
            read as a fit reads a log. Groups are paired only if it has a `seed` column, as a study's table does.
        criteria: by the name of a phase, a criterion to replace the default of 80% correct over 20 trials.

    Returns:
        Each animal's values, the groups' means, and the comparisons of groups and of phases.
    """
    table = read_frame(as_frame(trials))
    values = of_each_animal(table, criteria or {})
    if "seed" not in table.columns:
        return Measures(values)
    seeds = table.select("group", "animal", "seed").unique(["group", "animal"], keep="first")
    return Measures(values, seeds)
