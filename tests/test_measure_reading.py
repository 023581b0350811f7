"""How `measure` reads a table: as a fit does, or not at all."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from example_trials import LEVERS, THREE_SESSIONS, in_lower_case, values

import distmaze
from distmaze import DistmazeError, run_study
from distmaze.trials.summary import Measures


def lab_table(random):
    """Two animals, with omissions, forced trials and a reversal."""
    table = pd.DataFrame(product(["r1", "r2"], [1, 2, 10], range(1, 13)), columns=["animal", "session", "trial"])
    table["choice"] = random.choice(np.array(["left", "right", None]), len(table), p=[0.5, 0.4, 0.1])
    table["target"] = np.where(table.trial < 7, "left", "right")
    table["reward"] = np.where(table.choice.isna(), np.nan, random.integers(2, size=len(table)))
    table["forced"] = (random.random(len(table)) < 0.2).astype(int)
    return table


def respelt(table, random):
    """The same trials, as another lab might keep them."""

    def any_case(text):
        return random.choice([text, text.upper(), text.title(), f" {text} "])

    def cell(value, words):
        return any_case(random.choice(["omitted", "na", "n/a", "none", "-", ""]) if pd.isna(value) else words[value])

    sides = {"left": "left", "right": "right"}
    flags = dict(enumerate(random.choice([("no", "yes"), ("false", "true"), ("n", "y"), ("0", "1.0")])))
    table = table.assign(
        animal=table.animal.map(any_case),
        session=table.session.map(str(random.choice(["{}", "Day {}", "2024-03-{:02}"])).format),
        trial=table.trial * random.choice([1, 2.5]) - 1,
        error=(table.choice != table.target).astype(int),
        choice=[cell(value, sides) for value in table.choice],
        target=[cell(value, sides) for value in table.target],
        reward=[cell(value, flags) for value in table.reward],
        forced=[cell(value, flags) for value in table.forced],
    )
    orders = [table.sort_values(["trial", "session"]), table[::-1], table.sample(frac=1, random_state=random)]
    return orders[random.integers(3)].rename(columns=any_case)


@pytest.mark.parametrize("seed", range(8))
def test_any_spelling_and_order_of_a_table_gives_the_same_measures(seed):
    random = np.random.default_rng(seed)
    table = lab_table(random)
    clean = distmaze.measure(table)
    free = table.query("forced == 0")
    assert values(clean, "percent correct") == pytest.approx(
        100 * free.choice.eq(free.target).groupby(free.animal).mean().to_numpy()
    )
    assert in_lower_case(distmaze.measure(respelt(table, random))).equals(in_lower_case(clean))


def test_a_minus_is_a_choice_and_case_may_tell_animals_apart():
    assert values(distmaze.measure(THREE_SESSIONS.assign(choice=list("+-") * 6)), "win-stay") == [0]
    two = pd.concat([THREE_SESSIONS, THREE_SESSIONS.assign(animal="A", reward=1)])
    assert values(distmaze.measure(two), "percent rewarded") == [50, 100]
    assert values(distmaze.measure(THREE_SESSIONS.assign(choice=list("+---") * 3, target="-")), "percent correct") == [
        75
    ]


def test_a_fit_and_measure_read_a_file_alike():
    random = np.random.default_rng(0)
    respelt(lab_table(random), random).to_csv("log.csv", index=False)
    Path("levers.toml").write_text(LEVERS.format(notes="", reward="action == left", more=""))
    config = {"task": "levers.toml", "model": [{"method": "model_free", "free": ["bias", "step_size"]}]}
    real = Measures(distmaze.fit("log.csv", config, serial=True).measures.values.filter(model=""))
    assert in_lower_case(distmaze.measure(pd.read_csv("log.csv"))).equals(in_lower_case(real))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"reward": [1, None, 1, None]}, "row 2 of the table: has a choice but no reward"),
        ({"reward": [1, 1, "omitted", 1]}, "row 3 of the table: has a choice but no reward"),
        ({"reward": [1, 1, np.inf, 1]}, "must hold numbers"),
        ({"session": [1, 1, None, 2]}, "row 3 of the table: has no session"),
        ({"animal": ["a", np.nan, "a", "a"]}, "row 2 of the table: has no animal"),
        ({"session": [1, 2, 1, 2]}, "row 3 of the table: its session begins a second time"),
        ({"session": ["x", "y", "x", "y"], "trial": [1, 1, 2, 2]}, "names tell no order"),
        ({"trial": [2, 2, 1, 1]}, "row 2 of the table: its trial comes twice"),
        ({"phase": list("ABAB"), "trial": [1, 1, 2, 2]}, "row 2 of the table: its trial comes twice"),
        ({"session": ["dose 10", "dose 0"] * 2, "trial": [1, 1, 2, 2]}, "names tell no order"),
        ({"session": [29, 29, 30, 1], "trial": [2, 1, 1, 1]}, "names tell no order"),
        ({"session": [30, 30, 1, 1], "trial": [2, 1, 1, 2]}, "names tell no order"),
        ({"session": ["day1", "day10", "day2", "habituation"]}, "names tell no order"),
        ({"session": ["ses-04", "ses-03", "ses-02", "ses-01"]}, "names tell no order"),
        ({"session": [3, 4, 1, 2], "phase": ["reversal", "reversal", "train", "train"]}, "names tell no order"),
        ({"session": [10, 11, 1, 2], "phase": ["train", "train", "test", "test"]}, "names tell no order"),
        ({"session": [2, 3, 1, 4], "phase": ["train", "train", "probe", "train"]}, "names tell no order"),
        ({"phase": list("BBAA"), "trial": [3, 4, 1, 2]}, "row 3 of the table: a phase above it has later trials"),
        ({"session": [1, 14, 28, 3], "phase": list("AAAB")}, "names tell no order"),
        ({"animal": list("Aaaa")}, "row 2 of the table: its animal's name is nearly"),
        ({"Correct": ["correct", "incorrect"] * 2}, "'correct' must hold numbers"),
        ({"animal": list("aaAA"), "session": [1, 1, 2, 2]}, "row 3 of the table: its animal's name is nearly"),
        ({"error": [0, 0, 1, 1]}, "names no kinds of error"),
        ({"Choice": list("RRRR")}, "could both be the choice"),
    ],
)
def test_a_table_that_is_unclear_is_refused(columns, message):
    with pytest.raises(DistmazeError, match=message):
        distmaze.measure({"animal": ["a"] * 4, "session": [1] * 4, "choice": list("LLLL"), "reward": [1] * 4} | columns)


def test_a_study_s_names_are_taken_as_they_are():
    names = ["omitted", "None", "go", "Go"]
    text = LEVERS.format(notes="", reward="flip(0.5)", more="")
    Path("t.toml").write_text(text.replace('["left", "right"]', str(names)))
    design = {"tasks": "t.toml", "agent": {"method": "q_learning"}, "phase": {"name": "a", "episodes": 9}, "seeds": 1}
    study = run_study(design, serial=True)
    for measures in (study.measures, distmaze.measure(study.trials)):
        for name in names:
            share = np.mean(study.trials["choice"] == name)
            assert values(measures, "percent by choice", name) == [pytest.approx(100 * share)]
