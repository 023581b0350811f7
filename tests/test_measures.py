"""Which trials count, and what each measure makes of them."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from example_trials import BANDIT, LEVERS, lever_study, values

import distmaze
from distmaze import DistmazeError, run_study
from distmaze.report.measures import figures
from distmaze.studies.measure_wording import measures_in_words
from distmaze.trials.measures.per_animal import of_each_animal
from distmaze.trials.measures.transitions import common_and_rare
from distmaze.trials.summary import Measures
from distmaze.trials.table import validated


@pytest.mark.parametrize("flags", [(1, 0), (1, None), (True, None), ("yes", ""), ("1", "0")])
def test_forced_trials_are_history_but_no_choices(flags):
    forced, free = flags
    table = {"animal": ["a"] * 6, "session": [1] * 6, "choice": list("LLLLRL"), "reward": [1, 1, 1, 1, 0, 1]}
    table |= {"correct": table["reward"], "forced": [forced, forced, forced, free, free, forced]}
    measures = distmaze.measure(table)
    assert values(measures, "percent correct") == values(measures, "percent by choice", "L") == [50]
    assert values(measures, "win-stay") == [0.5] and values(measures, "lose-shift") == []
    assert values(measures, "trials to criterion") == [2] and values(measures, "total reward") == [5]


def test_correct_needs_a_right_answer():
    table = {"animal": ["a"] * 4, "session": [1] * 4, "choice": ["L", "L", "R", None], "reward": [0, 1, 0, None]}
    plain, aimed = distmaze.measure(table), distmaze.measure(table | {"target": ["l"] * 4})
    assert values(plain, "percent rewarded") == [25] and not plain.each["measure"].str.contains("correct").any()
    assert values(aimed, "percent correct") == [50]
    assert values(distmaze.measure(table | {"correct": [1, None, 1, None]}), "percent correct") == [200 / 3]


@pytest.mark.parametrize(
    ("choices", "targets", "percent"),
    [
        (["left", "left"], ["Right", "right"], [0]),
        (["arm1", "arm2"], ["arm3", "arm3"], [0]),
        ([0, 0], [1, 1], [0]),
        (["x", "y"], ["y", "x"], [0]),
        (["left", "right"], ["colour", "shape"], []),
        ([0, 1], [45, 90], []),
    ],
)
def test_an_animal_that_never_chooses_the_target_is_never_correct(choices, targets, percent):
    table = pd.DataFrame({"choice": choices, "target": targets}).assign(animal="a", session=1, reward=0)
    assert values(distmaze.measure(table), "percent correct") == percent


def test_an_animal_that_never_chooses_at_all_is_never_correct():
    table = pd.DataFrame({"animal": ["a", "b"], "choice": ["x", None]}).assign(session=1, reward=0, target="x")
    assert values(distmaze.measure(table), "percent correct") == [100, 0]


def test_a_task_s_options_tell_that_a_target_is_a_choice():
    table = pl.DataFrame({"animal": "a", "session": 1, "choice": ["lever"], "target": "chain", "reward": 0})
    found = Measures(of_each_animal(validated(table), {}, options=["lever", "chain"]))
    assert values(found, "percent correct") == [0]


def test_a_zero_is_no_kind_of_error():
    table = pd.DataFrame({"error": ["0", "No", "early"], "reward": [1, 1, 0]}).assign(animal="a", session=1, choice="L")
    assert distmaze.measure(table).each.filter(measure="errors").select("level", "value").rows() == [("early", 1)]
    study = lever_study('error = "action != left"', reward="action == left")
    wrong = pd.DataFrame(study.trials).query("choice == 'right'").groupby("animal").size()
    assert study.measures.each.filter(measure="errors")["value"].to_list() == wrong.tolist()


@pytest.mark.parametrize(
    ("counts", "common"),
    [
        ({"LU": 19, "LD": 8, "RU": 2, "RD": 1}, {"LU": True, "LD": False, "RU": False, "RD": True}),
        ({"LU": 8, "LD": 19, "RU": 1, "RD": 1}, {"LU": False, "LD": True, "RU": True, "RD": False}),
        ({"LU": 5, "LD": 4, "RU": 2, "RD": 1}, {}),
        ({"LU": 3, "LD": 3}, {}),
        ({"LU": 80, "LD": 20, "RU": 70, "RD": 30}, {"LU": True, "LD": False, "RU": True, "RD": False}),
        ({"LU": 9, "MV": 9, "RU": 2, "RD": 1}, {"LU": True, "MV": True, "RU": False, "RD": True}),
        ({"LU": 9, "MD": 9, "RU": 1, "RD": 1}, {"LU": True, "MD": True}),
    ],
)
def test_transitions_are_read_from_all_choices_together_and_ties_are_left_out(counts, common):
    rows = [(0, *pair) for pair, count in counts.items() for _ in range(count)]
    found = common_and_rare(pl.DataFrame(rows, ["phase_index", "choice", "outcome"], orient="row"))
    assert {choice + outcome: is_common for _, choice, outcome, is_common in found.rows()} == common


def test_a_side_bias_does_not_invert_the_transitions():
    random = np.random.default_rng(0)
    animal = np.repeat(np.arange(400), 30)
    choice, is_common = random.random((2, len(animal))) < [[0.9], [0.7]]
    outcome = (choice == is_common) ^ (animal % 2 == 1)  # counterbalanced
    trials = pl.DataFrame({"phase_index": animal, "choice": choice, "outcome": outcome, "truth": is_common})
    trials = trials.cast({"choice": pl.String, "outcome": pl.String})
    labelled = trials.join(common_and_rare(trials), ["phase_index", "choice", "outcome"])
    inverted = labelled.filter(pl.col("common") != pl.col("truth"))["phase_index"].n_unique()
    # Only an animal that met more rare transitions than common ones can be misread; 0.6% do.
    assert inverted == (is_common.reshape(400, 30).sum(axis=1) < 15).sum() < 10


@pytest.mark.parametrize(
    ("reward", "known"), [(BANDIT, False), ("4 if action == left else 1", False), ("action == left", True)]
)
def test_a_reward_tells_the_right_answer_only_if_it_is_sure(reward, known):
    study = lever_study(reward=reward)
    for measures in (study.measures, distmaze.measure(pd.read_csv(study.folder / "trials.csv"))):
        assert bool(values(measures, "percent correct")) == known and values(measures, "percent rewarded")


@pytest.mark.parametrize(("steps", "percent"), [([3] * 20 + [2], 100), ([3] * 20 + [4], 100), ([3, 57], 50), ([9], 0)])
def test_an_unfinished_trial_counts_if_the_animal_had_stalled(steps, percent):
    finished = len(steps) - 1
    table = {"choice": ["L"] * finished + [None], "correct": [1] * finished + [None], "reward": [1] * finished + [0]}
    measures = distmaze.measure(pd.DataFrame(table).assign(animal="a", session=1, steps=steps, correct_known=1))
    assert values(measures, "percent correct") == values(measures, "percent rewarded") == [percent]


@pytest.mark.parametrize(("last", "percent"), [(19, 100), (500, 95)])
def test_a_phase_that_ends_in_the_middle_of_a_run_is_no_stall(last, percent):
    table = {"session": range(20), "steps": [16] * 19 + [last], "correct": [1] * 19 + [None], "reward": [1] * 19 + [0]}
    assert values(distmaze.measure(pd.DataFrame(table).assign(animal="a", choice="L")), "percent correct") == [percent]


def test_a_right_start_is_not_correct_if_the_trial_times_out():
    Path("t.toml").write_text("""start = { chamber = "a" }
steps = 5
graph = { a = { left = "b", right = "b" }, b = { left = "b", right = "b" } }
rule = [
    { when = { chamber = "a" }, then = { note = { correct = true } } },
    { when = { chamber = "b" }, then = { reward = 1, end = "flip(0.2)" } },
]""")
    design = {"tasks": "t.toml", "agent": {"method": "q_learning"}, "phase": {"name": "a", "episodes": 40}, "seeds": 1}
    trials = pd.DataFrame(run_study(design, serial=True).trials)
    assert trials.correct.tolist() == trials.stopped_at.isna().tolist() and 0 < trials.correct.mean() < 1


def test_a_note_of_forced_and_notes_named_like_our_working_columns():
    inner = ("phase_index", "session_index", "row", "source", "line", "count", "level", "free", "block", "measure")
    notes = ", ".join(f'{name} = "action"' for name in inner)
    notes += ', correct = "action == left", forced = "flip(0.5)", skip = "flip(0.1)"'
    study = lever_study(notes, episodes=50, until={"correct": 0.8, "over": 30})
    table = pd.read_csv(study.folder / "trials.csv").query("skip == 0")
    free = table.query("forced == 0").groupby("animal")
    assert values(study.measures, "percent correct") == pytest.approx(100 * free.correct.mean().to_numpy())
    assert values(study.measures, "trials to criterion") == free.size().tolist()
    assert values(study.measures, "reached criterion") == [1, 1, 1]
    left = 100 * table.choice.eq("left").groupby(table.animal).mean().to_numpy()
    for name in inner:
        assert values(study.measures, f"percent by {name}", "left") == pytest.approx(left)


def test_a_trial_with_no_alternative_is_forced():
    more = 'variables.cue = { names = ["one", "both"], shown = true }\n'
    more += '[[rule]]\nwhen = { cue = "one", action = "right" }\noffered = false'
    text = LEVERS.format(notes="", reward="action == left", more=more)
    Path("t.toml").write_text(text.replace("end_trial", 'cue = ["one", "both"], end_trial'))
    design = {"tasks": "t.toml", "agent": {"method": "q_learning"}, "phase": {"name": "a", "episodes": 2}, "seeds": 1}
    study = run_study(design, serial=True)
    table = pd.DataFrame(study.trials)
    assert table.forced.eq(table.cue == "one").all()
    assert values(study.measures, "percent correct") == [pytest.approx(100 * table[table.cue == "both"].reward.mean())]


@pytest.mark.parametrize(
    ("notes", "more"),
    [
        ('stopped_at = "action"', ""),
        ("steps_in_x = 1", ""),
        ('forced = "action"', ""),
        ("", "variables.correct_known = [0, 1]"),
        ("", 'variables.forced = ["left", "right"]'),
    ],
)
def test_a_name_that_cannot_work_is_refused_before_the_study_runs(notes, more):
    with pytest.raises(DistmazeError, match=r"rename it|must be true or false"):
        lever_study(notes, more=more)
    assert not Path("runs").exists()


def test_a_numeric_note_has_a_mean_and_an_axis_and_no_level_is_lost():
    rare = ", ".join(str(number) for number in range(10, 23))
    words = ", ".join(f"'w{number}'" for number in range(13))
    study = lever_study(f'delay = "9.5 if flip(0.8) else pick({rare})", word = "\'z\' if flip(0.8) else pick({words})"')
    table = pd.read_csv(study.folder / "trials.csv")
    assert values(study.measures, "mean delay") == pytest.approx(table.groupby("animal").delay.mean().to_numpy())
    drawn = {one.title: one.figure.axes[0] for one in figures(study.measures, everything=False)}
    shares = 100 * table.delay.value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(drawn["Percent by delay"].lines[0].get_xydata(), shares.reset_index())
    heights = [bar.get_height() for bar in drawn["Percent by word"].patches]
    assert sum(heights) == pytest.approx(100) and max(heights) == pytest.approx(100 * table.word.eq("z").mean())
    printed = {one["Measure"] for one in measures_in_words(study.measures)["a"]}
    assert {"mean delay", "percent by delay: 9.5", "percent by word: z"} <= printed


def test_a_fit_measures_each_group_and_phase_as_measure_does():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"animal": np.repeat(list("abcd"), 120), "session": np.tile(np.arange(120) // 20, 4)})
    table["group"] = np.where(table.animal < "c", "sham", "lesion")
    table["phase"] = np.where(table.session < 2, "early", "late")
    table["choice"] = np.where(random.random(480) < np.where(table.group == "sham", 0.9, 0.1), "left", "right")
    table["reward"] = random.integers(2, size=480)
    table["correct"] = (table.choice == "left").astype(int)
    table["forced"] = np.where(random.random(480) < 0.3, 1, np.nan)
    table.loc[random.random(480) < 0.1, ["choice", "reward", "correct"]] = np.nan
    table.to_csv("log.csv", index=False)
    Path("levers.toml").write_text(LEVERS.format(notes="", reward="action == left", more=""))
    config = {"task": "levers.toml", "model": [{"method": "model_free", "free": ["bias", "step_size"]}]}
    fitted = distmaze.fit("log.csv", config, serial=True).measures

    keys = ["group", "animal", "phase", "measure", "level"]
    real, wanted = fitted.each.filter(model="").sort(keys), distmaze.measure(table).each.sort(keys)
    assert real.select(keys).equals(wanted.select(keys))
    np.testing.assert_allclose(real["value"], wanted["value"])
    for phase in ("early", "late"):
        means = dict(fitted.means.filter(measure="percent correct", phase=phase).select("group", "mean").rows())
        assert means["sham: model_free"] > 70 and means["lesion: model_free"] < 30
    assert set(fitted.differences["other"]) == {"lesion"}
    titles = [axes.get_title() for axes in figures(fitted, everything=False)[0].figure.axes]
    assert titles == ["sham\nearly", "sham\nlate", "lesion\nearly", "lesion\nlate"]
