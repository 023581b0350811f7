"""Small studies and tables, and shorthands, for the tests of measures."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from distmaze import run_study

LEVERS = """map = "box"
actions = ["left", "right"]
start = {{ chamber = "box" }}
steps = 40
{more}
[[rule]]
when = {{}}
then = {{ reward = "{reward}", end_trial = true, note = {{ {notes} }} }}
"""

BANDIT = "flip(0.8 if action == left else 0.2)"


def lever_study(notes="", reward=BANDIT, more="", **phase):
    Path("levers.toml").write_text(LEVERS.format(notes=notes, reward=reward, more=more))
    design = {"tasks": "levers.toml", "agent": {"method": "q_learning"}, "seeds": 3}
    return run_study(design | {"phase": {"name": "a", "episodes": 5} | phase}, serial=True)


def values(measures, measure, level=""):
    return measures.each.filter(measure=measure, level=level)["value"].to_list()


def row(frame, **where):
    return frame.filter(**where).row(0, named=True)


def in_lower_case(measures):
    keys = ["animal", "measure", "level"]
    return measures.each.select(pl.col(keys).str.to_lowercase(), pl.col("value").round(9), "trials").sort(keys)


THREE_SESSIONS = pd.DataFrame(
    {"animal": "a", "session": np.repeat([1, 2, 3], 4), "trial": [1, 2, 3, 4] * 3, "choice": "L"}
).assign(reward=lambda table: (table.trial <= table.session).astype(int))
