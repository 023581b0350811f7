"""The one table of trials, and that whatever is computed at two speeds comes out the same."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from example_trials import BANDIT, THREE_SESSIONS, lever_study, values

import distmaze
from distmaze import DistmazeError
from distmaze.fitting.subjects import logged_steps, subjects_of
from distmaze.fitting.tasks import Use
from distmaze.trials.criterion import Criterion
from distmaze.trials.reading.config import LogFormat
from distmaze.trials.reading.log import read_log
from distmaze.trials.table import validated
from distmaze.trials.tabulating import Tabulator
from distmaze.world.trials import Log

TWO_ANIMALS = {"animal": [7, 8, 7, 8], "session": 1, "choice": ["L", "R", "", "L"], "reward": ["yes", "0", "NA", "2.5"]}


def test_a_valid_table_has_names_types_and_each_animal_s_rows_together():
    table = validated(pl.DataFrame(TWO_ANIMALS | {"correct": [1, 0, 9, None], "note": list("abcd")}))
    assert table.select("group", "phase").unique().rows() == [("all", "all")]
    assert table.select("animal", "trial", "choice", "reward", "correct", "note").rows() == [
        ("7", 1, "L", 1.0, 1.0, "a"),
        ("7", 2, None, None, None, "c"),
        ("8", 1, "R", 0.0, 0.0, "b"),
        ("8", 2, "L", 2.5, None, "d"),
    ]
    assert validated(table).equals(table)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"session": [1, 1, 1, None]}, "row 4 of the table: has no session"),
        ({"reward": [1, None, 1, 1]}, "row 2 of the table: has a choice but no reward"),
        ({"correct": [1, 2, 0, 0]}, "row 2 of the table: correct is 2; write 0 or 1"),
        ({"learning": [1, 1, 1, 2]}, "row 4 of the table: learning is 2; write 0 or 1"),
        ({"reward": [1, "#REF!", 1, 1]}, "(?i)#REF!"),
        ({"choice": ["left", "left", "#REF!", "left"]}, "row 3 of the table: choice is #REF!"),
    ],
)
def test_a_fit_and_measure_refuse_the_same_faults_in_the_same_words(columns, message):
    table = pd.DataFrame({"animal": "a", "session": 1, "choice": ["left"] * 4, "reward": 1} | columns)
    with pytest.raises(DistmazeError, match=message):
        distmaze.measure(table)
    with pytest.raises(DistmazeError, match=message):
        read_log([table], LogFormat(), [distmaze.load_task("block_reversal")])


def test_a_choice_called_none_is_no_omission():
    table = {"animal": ["a"] * 4, "session": [1] * 4, "choice": ["none", "none", "go", None], "reward": [0] * 4}
    shares = distmaze.measure(table | {"correct_known": [0] * 4}).each.filter(measure="percent by choice")
    assert dict(shares.select("level", "value").rows()) == {"none (chosen)": 50, "go": 25, "none": 25}


def test_durations_are_days_in_every_kind_of_table():
    days = np.repeat([10, 2, 0], 4)
    columns = THREE_SESSIONS.to_dict("list")
    in_numpy = columns | {"session": days.astype("timedelta64[D]")}
    in_polars = pl.DataFrame(columns).with_columns(session=pl.duration(days=pl.Series(days)))
    for table in (in_numpy, in_polars):
        assert values(distmaze.measure(table), "percent rewarded by session", "1") == [75]


@pytest.mark.parametrize("column", ["reward", "steps"])
def test_a_criterion_is_a_mean_over_the_last_trials(column):
    series = pd.Series(np.random.default_rng(0).integers(4, size=200), dtype=float).mask(lambda one: one.index == 50)
    means = series.rolling(5).mean().round(9)
    wanted = means <= 1.4 if column == "steps" else means >= 1.4
    assert Criterion(column, 1.4, 5).is_met(series.to_numpy()).tolist() == wanted.tolist()
    assert not Criterion(column, 1.4, 5).is_met(series.to_numpy()[:3]).any()


@pytest.mark.parametrize(
    ("notes", "reward", "is_correct"),
    [
        ('correct = "action == left"', BANDIT, "choice == 'left'"),
        ("target = \"'left'\"", BANDIT, "choice == 'left'"),
        ("target = \"'colour'\"", BANDIT, "reward > 0"),
        ("", BANDIT, "reward > 0"),
        ("", "action == right", "choice == 'right'"),
    ],
)
def test_a_phase_ends_at_the_trial_that_the_measures_call_its_criterion(notes, reward, is_correct):
    study = lever_study(notes, reward, episodes=50, until={"correct": 0.75, "over": 12})
    table = pd.DataFrame(study.trials)
    needed = []
    for _, trials in table.groupby("animal"):
        is_met = trials.eval(is_correct).rolling(12).sum().to_numpy() >= 9
        assert np.flatnonzero(is_met).tolist() == [len(trials) - 1]
        needed.append(len(trials))
    assert values(study.measures, "trials to criterion") == needed
    assert values(study.measures, "reached criterion") == [1, 1, 1]


def random_log(task, sessions, random):
    """Random actions, drawn straight from the task's table of outcomes."""
    model = task.model

    def draw(row):
        outcomes = np.arange(model.first[row], model.first[row + 1])
        return random.choice(outcomes, p=model.chance[outcomes] / model.chance[outcomes].sum())

    outcomes, clock = [], []
    for _ in range(sessions):
        outcome = draw(model.states * model.actions)
        for step in range(model.steps):
            outcome = draw(int(model.state[outcome]) * model.actions + random.integers(model.actions))
            outcomes.append(outcome)
            clock.append(step)
            if model.ends[outcome]:
                break
    return Log.of(np.array(outcomes), np.array(clock), model.ends_trial)


@pytest.mark.parametrize(
    ("name", "with_paths"),
    [("two_step", True), ("two_step", False), ("block_reversal", False), ("cued", True), ("reversal", True)],
)
def test_the_steps_inferred_from_a_table_are_those_that_were_simulated(name, with_paths):
    task = distmaze.load_task(name, steps=30)
    log = random_log(task, 6, np.random.default_rng(0))
    table = Tabulator(task)([log], {"animal": ["a"]}, np.zeros(1, int))
    trials, _ = read_log([table if with_paths else table.drop("path")], LogFormat(), [task])
    (subject,) = subjects_of(trials, {Use(): task}, folds=2)

    simulated = logged_steps(task, log, teaches=True)
    for field, wanted in simulated._asdict().items():
        matters = ~simulated.ended if field == "following" else slice(None)  # nothing follows an ending
        np.testing.assert_array_equal(getattr(subject.steps, field)[matters], wanted[matters], field)
