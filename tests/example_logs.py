"""A small log, and how the tests of logs read it. What is read is compared with the trials that were written."""

from functools import cache
from random import Random

import pandas as pd

import distmaze
from distmaze.fitting.config import read_config
from distmaze.trials.reading.log import read_log

TRIAL = ["trial", "choice", "outcome", "reward"]

task = cache(distmaze.load_task)


def read(given, **config):
    """The log and the remarks. A pandas frame is saved as CSV first."""
    if isinstance(given, pd.DataFrame):
        given.to_csv("log.csv", index=False)
        given = "log.csv"
    file = read_config(config, {})
    return read_log(given if isinstance(given, list) else [given], file, [task("two_step")])


def by_animal(log):
    return {animal: own.select(TRIAL).rows() for (animal,), own in log.partition_by("animal", as_dict=True).items()}


def written(trials):
    """What `by_animal` should give for these rows, which are in order."""
    found = {}
    for row in trials:
        found.setdefault(row["animal"], []).append(tuple(row[name] for name in TRIAL))
    return found


_random = Random(0)

LOG = pd.DataFrame(
    {"animal": animal, "session": session, "trial": trial, "reward": _random.randrange(2)}
    | {name: _random.choice(["left", "right"]) for name in ("choice", "outcome")}
    for animal in ("R1", "R2")
    for session in (1, 2, 3)
    for trial in range(1, 9)
)

CLEAN = written(LOG.to_dict("records"))

UNNUMBERED = LOG.drop(columns="trial")

R1 = LOG[LOG.animal == "R1"].drop(columns="animal")
