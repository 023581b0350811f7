"""Which trials count, and whether the tests and intervals mean what they say."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import distmaze
from distmaze import DistmazeError, run_study
from distmaze.report.measures import figures
from distmaze.studies.measure_wording import differences_in_words, measures_in_words
from distmaze.studies.statistics import interquartile_mean, is_ahead, probability_of_improvement
from distmaze.trials.measures.per_animal import of_each_animal
from distmaze.trials.measures.transitions import common_and_rare
from distmaze.trials.statistics import survival
from distmaze.trials.statistics.comparisons import seeds_in_names
from distmaze.trials.statistics.inference import compare, sign_flip_test
from distmaze.trials.summary import Measures
from distmaze.trials.table import validated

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


def measures_of(samples, measure="x", names="{group}/{number}", **columns):
    """From {group or (group, phase): its animals' values}."""
    rows = []
    for key, sample in samples.items():
        group, phase = key if isinstance(key, tuple) else (key, "all")
        for number, value in enumerate(sample):
            animal = names.format(group=group, number=number)
            rows.append({"group": group, "animal": animal, "phase": phase, "value": float(value)})
    frame = pl.DataFrame(rows).with_columns(measure=pl.lit(measure), level=pl.lit(""), **columns)
    return Measures(frame, seeds_in_names(frame))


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


def in_lower_case(measures):
    keys = ["animal", "measure", "level"]
    return measures.each.select(pl.col(keys).str.to_lowercase(), pl.col("value").round(9), "trials").sort(keys)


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


THREE_SESSIONS = pd.DataFrame(
    {"animal": "a", "session": np.repeat([1, 2, 3], 4), "trial": [1, 2, 3, 4] * 3, "choice": "L"}
).assign(reward=lambda table: (table.trial <= table.session).astype(int))


@pytest.mark.parametrize(
    "columns",
    [
        {"session": np.repeat([29, 30, 1], 4)},
        {"session": np.repeat(["dose 10", "dose 0", "dose 5"], 4)},
        {"session": np.repeat(["01/03", "02/03", "01/04"], 4)},
        {"session": ["1", "1.0"] * 2 + ["2"] * 4 + ["3"] * 4},
        {"session": pd.to_timedelta(np.repeat([0, 2, 10], 4), "D"), "Correct": "85%"},
        {"trial": [1, 2] * 6},
        {"trial": [1, 2, 2, 3] * 3},
        {"Steps": "x", "Learning": "early", "Correct": "R", "group": np.nan},
    ],
)
def test_a_table_in_order_is_taken_as_listed(columns):
    found = distmaze.measure(THREE_SESSIONS.assign(**columns)).each.filter(measure="percent rewarded by session")
    assert found.select("level", "value").rows() == [("1", 25), ("2", 50), ("3", 75)]


@pytest.mark.parametrize("sessions", [[1, 2, 1, 2, 1, 2], [4, 5, 1, 2, 0, 1]])
def test_each_phase_may_count_its_own_sessions(sessions):
    table = THREE_SESSIONS.assign(phase=np.repeat(list("ABA"), 4), session=np.repeat(sessions, 2), trial=[1, 2] * 6)
    found = distmaze.measure(table).each.filter(measure="percent rewarded")
    assert found.select("phase", "value").rows() == [("A", 25), ("B", 50), ("A (2)", 75)]


@pytest.mark.parametrize(
    "naming", ["{}", "day{}", "2024-03-{:02}", "2024-03-01 {:02}:00", "{}/03/2024", "Mar {}, 2024"]
)
@pytest.mark.parametrize("seed", range(4))
def test_any_sort_of_a_table_gives_the_same_measures_as_the_clean_one_or_a_refusal(naming, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(product("ab", range(1, 15), range(1, 6)), columns=["animal", "session", "trial"])
    table["phase"] = random.permutation(["train", "reversal", "probe"])[
        (table.session * 5 + table.trial - random.choice([1, 3])) // 25 % 3
    ]
    table = table.assign(choice=random.choice(["L", "R"], len(table)), reward=random.integers(2, size=len(table)))
    clean = in_lower_case(distmaze.measure(table))
    table["session"] = table.session.map(naming.format)
    for keys in (["session"], ["trial"], ["phase"], ["phase", "session"], ["session", "trial"], ["reward"]):
        listed = table.sort_values(keys, ascending=list(random.random(len(keys)) < 0.5), kind="stable")
        try:
            assert in_lower_case(distmaze.measure(listed)).equals(clean)
        except DistmazeError:
            assert "phase" in keys


def test_each_phase_may_count_its_trials_through_the_sessions():
    table = pd.DataFrame({"phase": list("AABAAB"), "session": [1, 1, 1, 2, 2, 2], "trial": [1, 2, 1, 3, 4, 2]})
    measures = distmaze.measure(table.assign(animal="a", choice="L", reward=range(6)))
    assert values(measures, "total reward") == [1, 2, 7, 5]


def test_rows_newest_first_are_refused_where_each_phase_counts_its_sessions():
    table = pd.DataFrame({"phase": list("AAAABBBB"), "session": [1, 1, 2, 2] * 2, "trial": range(1, 9)})
    with pytest.raises(DistmazeError, match="name is in another phase too"):
        distmaze.measure(table.assign(animal="a", choice="L", reward=1)[::-1])


@pytest.mark.parametrize("keys", [["phase"], ["session", "phase"]])
def test_a_sort_by_phase_is_refused_where_trials_are_counted_through(keys):
    table = THREE_SESSIONS.assign(phase=["train"] * 6 + ["reversal"] * 6, trial=range(1, 13))
    assert values(distmaze.measure(table), "total reward") == [3, 3]
    with pytest.raises(DistmazeError, match="a phase above it has later trials"):
        distmaze.measure(table.sort_values(keys, kind="stable"))


def test_durations_are_days():
    table = THREE_SESSIONS.assign(session=pd.to_timedelta(np.repeat([10, 2, 0], 4), "D"))
    assert values(distmaze.measure(table), "percent rewarded by session", "1") == [75]


def test_a_session_that_is_pasted_twice_is_refused():
    session = THREE_SESSIONS.assign(session=1, trial=range(1, 13))
    with pytest.raises(DistmazeError, match="row 13 of the table: it and later rows repeat"):
        distmaze.measure(pd.concat([session, session]))
    in_phases = THREE_SESSIONS.assign(phase=np.repeat(list("AAB"), 4))
    corrected = session.assign(session=0, trial=[1, *range(1, 12)], reward=[0] + [1] * 11)
    for doubled in (
        pd.concat([session, session]).sort_values("trial"),
        pd.concat([in_phases, in_phases]),
        pd.concat([corrected, session, session]),
    ):
        with pytest.raises(DistmazeError, match="repeat earlier trials"):
            distmaze.measure(doubled)
    assert values(distmaze.measure(pd.concat([session, session.assign(reward=1)])), "percent rewarded") == [75]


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


def test_each_phase_may_count_its_sessions_afresh():
    table = pd.DataFrame(product("AB", [1, 2], [1, 2]), columns=["phase", "session", "trial"])
    measures = distmaze.measure(table.assign(animal="a", choice="L", reward=range(8)))
    assert values(measures, "reward per trial by session", "2") == [2.5, 6.5]


def test_a_zero_is_no_kind_of_error():
    table = pd.DataFrame({"error": ["0", "No", "early"], "reward": [1, 1, 0]}).assign(animal="a", session=1, choice="L")
    assert distmaze.measure(table).each.filter(measure="errors").select("level", "value").rows() == [("early", 1)]
    study = lever_study('error = "action != left"', reward="action == left")
    wrong = pd.DataFrame(study.trials).query("choice == 'right'").groupby("animal").size()
    assert study.measures.each.filter(measure="errors")["value"].to_list() == wrong.tolist()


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
    drawn = {one.title: one.figure.axes[0] for one in figures(study.measures, {}, [], False, False)}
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
    titles = [axes.get_title() for axes in figures(fitted, {}, [], False, False)[0].figure.axes]
    assert titles == ["sham\nearly", "sham\nlate", "lesion\nearly", "lesion\nlate"]


def test_animals_that_stop_short_of_the_criterion_do_not_look_quick():
    rows = [("stopped", f"s{n}", 0) for n in range(6) for _ in range(50 + n)]
    rows += [("learned", f"l{n}", int(trial >= 20 + n)) for n in range(6) for trial in range(100)]
    rows += [("brief", f"b{n}", 0) for n in range(6) for _ in range(25)]
    table = pd.DataFrame(rows, columns=["group", "animal", "reward"]).assign(session=1, choice="L")
    measures = distmaze.measure(table)
    means = measures.means.filter(measure="trials to criterion").select("mean", "median", "reached").rows()
    assert means == [(None, np.inf, 0), (38.5, 38.5, 6), (None, np.inf, 0)]
    tests = measures.differences.filter(measure="trials to criterion")
    assert row(tests, other="learned")["p"] < 0.01 and row(tests, other="learned")["difference"] == 55 - 38.5
    assert row(tests, group="learned")["p"] is None  # the brief ones stopped before any animal could learn
    assert measures_in_words(measures) and differences_in_words(measures)


@pytest.mark.parametrize("seed", range(3))
def test_survival_statistics_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    needed, limits = random.integers(20, 60, (2, 25)) + np.array([[0], [8]]), random.integers(30, 90, (2, 25))
    ours = [survival.Times(np.minimum(*one) * 1.0, one[0] <= one[1]) for one in zip(needed, limits, strict=True)]
    theirs = [stats.CensoredData.right_censored(one.trials, ~one.reached) for one in ours]
    curves = [stats.ecdf(one).sf for one in theirs]
    moments, waiting = survival.kaplan_meier(ours[0])
    np.testing.assert_allclose(waiting, curves[0].evaluate(moments))
    found = survival.compare_times(*ours, paired=False)
    assert found.p == pytest.approx(2 * stats.t.sf(abs(stats.logrank(*theirs).statistic), 48))
    horizon = min([one.trials.max() for one, curve in zip(ours, curves, strict=True) if curve.evaluate(99)] or [99])
    assert found.difference == pytest.approx(np.subtract(*(one.evaluate(np.arange(horizon)).sum() for one in curves)))

    interval = stats.quantile_test(needed[0]).confidence_interval()
    assert survival.median(survival.Times(needed[0], np.ones(25, bool))) == (np.median(needed[0]), *interval)


def test_groups_are_paired_by_seed_and_phases_by_animal():
    first, second = np.random.default_rng(0).normal(size=(2, 8))
    paired, unpaired = stats.ttest_rel(first, second), stats.ttest_ind(first, second, equal_var=False)
    for names, test in (("{group}-{number}", paired), ("{number}", unpaired), ("{group}{number}", unpaired)):
        found = row(measures_of({"a": first, "b": second}, names=names).differences, group="a")
        assert (found["p"], found["low"], found["high"]) == pytest.approx((test.pvalue, *test.confidence_interval()))
    assert (
        row(measures_of({"a": first, "b": second[:7]}, names="{group}-{number}").differences, group="a")["test"]
        == "Welch"
    )

    phases = measures_of({("a", "before"): first, ("a", "after"): second[:6]})
    assert phases.differences.is_empty()
    assert row(phases.phase_differences, other="after")["p"] == pytest.approx(
        stats.ttest_rel(first[:6], second[:6]).pvalue
    )

    table = pd.DataFrame({"group": list("a" * 8 + "b" * 8), "reward": [*first, *second], "seed": [*range(8)] * 2})
    table = table.assign(animal=table.group + "-" + table.seed.astype(str), session=1, choice="L")
    for given, test in ((table.sample(frac=1, random_state=0), paired), (table.drop(columns="seed"), unpaired)):
        assert row(distmaze.measure(given).differences, measure="total reward")["p"] == pytest.approx(test.pvalue)


@pytest.mark.parametrize("counts", [[[6, 0], [0, 6]], [[5, 0], [0, 9]], [[7, 2], [1, 4]]])
def test_animals_that_pass_or_fail_get_an_exact_test(counts):
    samples = {name: [100] * passes + [0] * fails for name, (passes, fails) in zip("ab", counts, strict=True)}
    found = row(measures_of(samples).differences, group="a")
    assert found["p"] == pytest.approx(stats.fisher_exact(counts).pvalue)
    assert found["low"] < found["difference"] <= found["high"] <= 100
    paired = compare(np.array([1.0] * 8 + [0, 1]), np.array([0.0] * 8 + [1, 1]), paired=True)
    assert paired.p == pytest.approx(stats.binomtest(8, 9).pvalue)


def test_an_interval_suits_its_measure():
    flawless = measures_of({"a": [100] * 6}, "percent correct", trials=pl.lit(11_500)).means
    assert flawless["low"][0] == pytest.approx(100 * stats.binomtest(69_000, 69_000).proportion_ci().low)
    split = measures_of({"a": [100] * 6, "b": [100] * 3 + [0] * 3}, "percent correct", trials=pl.lit(50)).means
    assert split["low"].to_list() == pytest.approx([100 * stats.binomtest(k, 6).proportion_ci().low for k in (6, 3)])
    for measure in ("errors", "latency"):
        assert measures_of({"a": [1, 1, 1, 90]}, measure).means["low"][0] >= 0


# Each turns a normal deviate, which paired animals partly share, into a measure.
SHAPES = {
    "normal": lambda z: z,
    "skewed": np.exp,
    "count": lambda z: np.floor(np.exp(z)),
    "binary": lambda z: 1.0 * (z > 0),
}
DESIGNS = [(3, 3, None), (3, 12, None), (6, 8, None), (12, 12, None), (3, 3, 0.6), (6, 6, 0), (12, 12, 0.6)]


def null_samples(runs):
    """Two groups with no true difference; and whether they are paired, with some correlation."""
    random = np.random.default_rng(0)
    for size, other_size, correlation in DESIGNS:
        for _ in range(runs):
            first, second = random.normal(size=size), random.normal(size=other_size)
            if correlation:
                second = correlation * first + np.sqrt(1 - correlation**2) * second
            yield first, second, correlation is not None


def assert_about_five_percent(fired, least, designs=None):
    """No design is more than three standard errors over 5%, nor are all together; and the test is not mute."""
    fired = np.reshape(fired, (designs or len(DESIGNS), -1))
    assert fired.mean(axis=1).max() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / fired.shape[1])
    assert least < fired.mean() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / fired.size)


@pytest.mark.parametrize(("shape", "least"), [("normal", 0.03), ("skewed", 0.01), ("count", 0.01), ("binary", 0.003)])
def test_under_a_null_a_comparison_fires_at_its_rate(shape, least):
    found = [compare(SHAPES[shape](one), SHAPES[shape](other), paired) for one, other, paired in null_samples(400)]
    assert_about_five_percent([one.p < 0.05 for one in found], least)
    assert_about_five_percent([one.low > 0 or one.high < 0 for one in found], least)


@pytest.mark.parametrize("limits", [(np.inf, np.inf), (50, 50), (45, 150), "each its own"])
def test_under_a_null_survival_statistics_fire_at_their_rate(limits):
    random, found, medians = np.random.default_rng(1), [], []
    for *deviates, paired in null_samples(200):
        groups = []
        for number, z in enumerate(deviates):
            needed = np.ceil(20 + 25 * np.exp(z))
            limit = random.integers(25, 120, len(z)) if isinstance(limits, str) else limits[number]
            groups.append(survival.Times(np.minimum(needed, limit), needed <= limit))
        found.append(survival.compare_times(*groups, paired))
        medians.append(survival.median(groups[0]))
    fired = np.reshape([one.p < 0.05 for one in found], (len(DESIGNS), -1))
    can_fire = np.array([other_size > 3 for _, other_size, _ in DESIGNS])  # no order of 3 and 3 animals is rare enough
    assert not fired[~can_fire].any()
    assert_about_five_percent(fired[can_fire], 0.015, designs=can_fire.sum())
    assert_about_five_percent([one.low > 0 or one.high < 0 for one in found], 0.015)
    assert_about_five_percent([not low <= 45 <= high for _, low, high in medians], 0)


def test_the_sign_flip_test_agrees_with_scipy():
    differences = np.random.default_rng(0).integers(-3, 6, 10) / 10
    exact = stats.permutation_test([differences], np.sum, permutation_type="samples", n_resamples=np.inf)
    assert sign_flip_test(differences) == pytest.approx(exact.pvalue)


@pytest.mark.parametrize("pairs", range(2, 9))
@pytest.mark.parametrize("limit", [np.inf, 100])
def test_the_paired_log_rank_test_keeps_its_rate_over_all_swaps_within_pairs(pairs, limit):
    needed = np.ceil(20 + np.random.default_rng(pairs).exponential(60, (2, pairs)))
    found = []
    for swaps in product([False, True], repeat=pairs):
        sides = np.where(swaps, needed[::-1], needed)
        times = [survival.Times(np.minimum(side, limit), side <= limit) for side in sides]
        found.append(survival.compare_times(*times, paired=True).p)
    for level in (0.01, 0.05, 0.2, 0.5):
        assert np.mean(np.array(found) <= level) <= level
    informative = (needed.min(axis=0) <= limit) & (needed[0] != needed[1])
    assert min(found) == pytest.approx(2 / 2 ** informative.sum())


@pytest.mark.parametrize("size", range(2, 13))
def test_the_exact_tests_keep_their_rate_at_each_size(size):
    def passing(count):
        return 1.0 * (np.arange(size) < count)

    counts = np.arange(size + 1)
    fisher = np.array([[compare(passing(one), passing(other), False).p < 0.05 for other in counts] for one in counts])
    for chance in (0.2, 0.5):
        weights = stats.binom.pmf(counts, size, chance)
        assert weights @ fisher @ weights <= 0.05
    mcnemar = [compare(passing(count), 1 - passing(count), True).p < 0.05 for count in counts]
    assert stats.binom.pmf(counts, size, 0.5) @ mcnemar <= 0.05
    assert (fisher.any(), any(mcnemar)) == (size >= 4, size >= 6)


def p_under_a_null(test, sizes, random):
    if test in ("Welch", "paired t"):
        return compare(*(random.normal(size=size) for size in sizes), paired=test == "paired t").p
    needed = [np.ceil(20 + random.exponential(60, size)) for size in sizes]
    times = [survival.Times(np.minimum(one, 200), one <= 200) for one in needed]
    return survival.compare_times(*times, paired=test == "paired log-rank").p


@pytest.mark.parametrize(
    ("test", "designs"),
    [
        ("Welch", [(size, size) for size in range(2, 9)] + [(2, 12), (4, 6), (4, 20)]),
        ("paired t", [(size, size) for size in range(2, 9)]),
        ("log-rank", [(size, size) for size in range(2, 9)] + [(2, 12), (4, 20)]),
        ("paired log-rank", [(20, 20)]),  # beyond the exact test
    ],
)
def test_under_a_null_each_approximate_test_keeps_its_rate_at_each_size(test, designs):
    random, runs = np.random.default_rng(0), 600
    for sizes in designs:
        rate = np.mean([p_under_a_null(test, sizes, random) < 0.05 for _ in range(runs)])
        assert rate < 0.05 + 3 * np.sqrt(0.05 * 0.95 / runs), sizes


@pytest.mark.parametrize("animals", [3, 6, 12])
@pytest.mark.parametrize(
    ("measure", "distribution", "least"),
    [
        ("reward effect", stats.norm(), 0.93),
        ("percent correct", stats.beta(8, 3, scale=100), 0.93),
        ("reached criterion", stats.bernoulli(0.8), 0.95),
        ("errors", stats.poisson(0.5), 0.93),
        ("errors", stats.nbinom(2, 0.2), 0.91),
        ("latency", stats.gamma(2, scale=20), 0.90),  # a t interval falls short on a skewed measure, as the docs say
    ],
)
def test_the_interval_of_a_mean_covers(measure, distribution, least, animals):
    groups = 2000
    drawn = distribution.rvs(groups * animals, random_state=0).astype(float)
    number = pl.int_range(pl.len())
    frame = pl.DataFrame({"value": drawn}).with_columns(
        group=(number // animals).cast(pl.String),
        animal=number.cast(pl.String),
        phase=pl.lit("all"),
        measure=pl.lit(measure),
        level=pl.lit(""),
    )
    means = Measures(frame).means
    assert ((means["low"] <= distribution.mean()) & (means["high"] >= distribution.mean())).mean() > least


@pytest.mark.parametrize("shared", [0, 0.6])
@pytest.mark.parametrize("candidates", [1, 8])
def test_under_a_null_a_study_seldom_names_a_winner(shared, candidates):
    random, winners, improvements = np.random.default_rng(0), [], []
    for seeds in np.repeat([4, 6, 12], 300):
        z = np.sqrt(shared) * random.normal(size=seeds) + np.sqrt(1 - shared) * random.normal(
            size=(1 + candidates, seeds)
        )
        network, *tables = np.exp(z)
        best = max(tables, key=lambda merit: interquartile_mean(merit).value)
        winners.append(is_ahead(best, network, candidates) or is_ahead(network, best, 1))
        chance = probability_of_improvement(tables[0], network)
        improvements.append(not chance.low <= 0.5 <= chance.high)
    assert 0.005 < np.mean(winners) < 0.072 and np.mean(improvements) < 0.072  # three standard errors over 5%
