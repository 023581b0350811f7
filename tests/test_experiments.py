"""Phases, the table of trials, and its measures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from test_runs import StopAt, board

import distmaze
from distmaze import DistmazeError, Learner, load_task, run_study
from distmaze.report.sections.experiment import of_experiment

LEVERS = """map = "box"
actions = ["left", "right"]
start = { chamber = "box" }
steps = 30
params = { good = "left", size = 1 }
rule = [{ when = {}, then = { reward = "size * flip(0.9 if action == good else 0.1)", end_trial = true } }]
"""
SINGLE = {"learning.environments": 1, "learning.t_max": 5, "network.hidden": [8]}
DESIGN = {
    "tasks": "levers.toml",
    "seeds": 4,
    "agent": [{"method": "q_learning"}, {"name": "=net", "set": SINGLE}],
    "phase": [
        {"name": "acquisition", "episodes": 50, "until": {"correct": 0.8, "over": 25}},
        {"name": "probe", "episodes": 2, "learn": False, "set": {"task.params.size": 0}},
        {"name": "reversal", "steps": 700, "set": {"task": {"params": {"good": "right"}}}},
    ],
}


@pytest.fixture(autouse=True)
def levers(in_scratch_folder):
    Path("levers.toml").write_text(LEVERS)


def trials(design, **flags):
    return pd.read_csv(run_study(design, serial=True, **flags).folder / "trials.csv")


def value_of(measures, measure, level="", **where):
    rows = pd.DataFrame(measures.animals).query("measure == @measure and level == @level")
    return rows[(rows[list(where)] == pd.Series(where, dtype=object)).all(axis=1)].value.tolist()


def test_an_experiment():
    study = run_study(DESIGN, serial=True)
    table = pd.read_csv(study.folder / "trials.csv")
    assert table.animal.nunique() == 8 and set(table.group) == {"q_learning", "'=net"}
    for _, own in table.groupby("animal"):
        first, probe, reversal = (own[own.phase == phase["name"]] for phase in DESIGN["phase"])
        assert (first.correct.rolling(25).mean() >= 0.8).tolist() == [False] * (len(first) - 1) + [True]
        assert (len(probe), probe.reward.sum(), len(reversal)) == (60, 0, 700)
        assert own.session.diff()[1:].eq(own.trial[1:] == 1).all() and own.session.iloc[0] == 1
        assert probe.groupby("choice").value.nunique().max() == 1 and (probe.choice == "left").mean() > 0.5
    assert table[table.phase == "reversal"].groupby("animal").tail(100).choice.eq("right").mean() > 0.8
    lengths = table[table.phase == "acquisition"].groupby("animal", sort=False).size()
    assert value_of(study.measures, "trials to criterion", phase="acquisition") == lengths.tolist()
    assert (
        len(study.trials["choice"]) == len(table)
        and board(next((study.folder / "tensorboard").iterdir())).Tags()["scalars"]
    )
    assert 3 <= len(list(distmaze.make_report(study.folder).parent.glob("*.png"))) <= 8


def test_a_tabular_animal_is_a_learner():
    table = trials(DESIGN | {"agent": {"method": "sarsa"}, "phase": {"name": "all", "episodes": 3}, "seed": 3})
    learner = Learner("levers.toml", "sarsa", 3, step_size=0.3, epsilon=0.1)
    learner.rule.draws_at_limit = False  # an experiment's animal draws no action that its table could not hold
    steps = learner.simulate(episodes=3)
    assert table.choice[:90].tolist() == steps["action"].tolist()
    np.testing.assert_allclose(table[["value", "td_error"]][:90].T, [steps["value"], steps["td_error"]], atol=1e-6)


def test_animals_resume_and_repeat_by_seed():
    with pytest.raises(distmaze.Interrupted):
        run_study(DESIGN, seeds=3, serial=True, out="part", listener=StopAt(0.3))
    whole = trials(DESIGN)
    Path("levers.toml").unlink()
    assert trials(None, resume="part", seeds=4).equals(whole) and trials("part/study.toml").equals(whole)


def test_a_phase_can_have_another_task():
    Path("other.toml").write_text(
        LEVERS.replace('"left", "right"]', '"right", "left"]') + "[variables]\nspare = [1, 2]"
    )
    phases = [{"name": "a", "episodes": 20}, {"name": "b", "episodes": 2, "task": "other.toml", "learn": False}]
    table = trials(DESIGN | {"phase": phases})
    assert (
        table[table.phase == "b"].choice.eq("left").mean() > 0.85 and table.spare.notna().eq(table.phase == "b").all()
    )


@pytest.mark.slow
def test_a_lesion_lasts_and_an_inactivation_does_not():
    probe, off = {"episodes": 10, "learn": False}, {"network.silence": "recurrent"}
    phases = [{"name": "training", "episodes": 80}, probe | {"name": "off", "set": off}, probe | {"name": "on"}]
    phases += [probe | {"name": "cut", "silence": "recurrent", "only": "late"}, {"name": "again", "episodes": 10}]
    agents = [{"name": name, "config": "memory"} for name in ("sham", "late")]
    agents += [{"name": "early", "config": "memory", "silence": "recurrent"}]
    means = (
        trials({"tasks": "non_match", "agent": agents, "phase": phases, "seeds": 2})
        .groupby(["group", "phase"])
        .correct.mean()
    )
    intact = {("sham", "on"), ("sham", "cut"), ("sham", "again"), ("late", "on")}
    for key, mean in means.drop("training", level="phase").items():
        assert mean > 0.9 if key in intact else mean < 0.65, key


def test_occupancy_in_a_probe_is_counted_from_the_paths():
    study = run_study("water_maze", seeds=3, serial=True)
    probe = pd.DataFrame(study.trials).query("phase == 'probe'")
    for animal, own in probe.groupby("animal"):
        places = pd.Series([word.split(":")[0] for path in own.path for word in path.split()])
        north_east = places.str.fullmatch(r"r[1-5]c([7-9]|1\d)").mean()
        assert value_of(study.measures, "occupancy by zone", "NE", animal=animal) == [pytest.approx(100 * north_east)]
        assert value_of(study.measures, "occupancy by chamber", "r4c8", animal=animal) == [
            pytest.approx(100 * places.eq("r4c8").mean())
        ]
    assert "Occupancy in the probe" in distmaze.plot(study)


def test_an_animal_that_is_stuck_still_counts():
    design = {"tasks": "labyrinth", "agent": {"method": "sarsa"}, "phase": {"name": "a", "steps": 10}, "seeds": 3}
    assert value_of(run_study(design, serial=True).measures, "percent correct") == [0, 0, 0]


def test_measures_of_a_table_worked_by_hand():
    table = {"animal": ["a"] * 10, "session": [1] * 10, "choice": list("LLLLLRLRRR"), "target": list("LLLRRRRRRR")}
    table |= {"reward": [1, 0, 1, 0, 0, 1, 0, 1, 1, 1], "correct": [1, 1, 1, 0, 0, 1, 0, 1, 1, 1]}
    measures = distmaze.measure(table)
    wanted = {("percent correct",): 70, ("win-stay",): 4 / 5, ("lose-shift",): 2 / 4, ("errors", "perseverative"): 2}
    wanted |= {
        ("errors", "regressive"): 1,
        ("choice around a reversal", "2"): 100,
        ("choice around a reversal", "-1"): 0,
    }
    assert {key: value_of(measures, *key)[0] for key in wanted} == pytest.approx(wanted)
    radial = {
        "animal": [1] * 6,
        "session": [1, 1, 1, 2, 2, 2],
        "choice": [1, 2, 1, 1, 1, 1],
        "reward": [1, 1, 0, 1, 0, 0],
    }
    assert value_of(distmaze.measure(pd.DataFrame(radial)), "errors", "re-entry") == [3]


def test_staying_intervals_and_comparisons_agree_with_pandas_and_scipy():
    design = {"tasks": "two_step", "agent": [{"method": "model_free"}, {"method": "model_based"}], "seeds": 6}
    study = run_study(design | {"phase": {"name": "a", "episodes": 5}}, serial=True)
    table = pd.DataFrame(study.trials)
    table["stays"] = (table.choice == table.groupby(["animal", "session"]).choice.shift(-1))[table.trial < 100]
    rare = (
        table[(table.reward == 1) & (table.choice != table.outcome)]
        .groupby(["group", "animal"])
        .stays.mean()
        .astype(float)
    )
    query = "measure == 'stay probability' and level == 'rewarded, rare'"
    row = pd.DataFrame(study.measures.groups).query(query).set_index("group").loc["model_free"]
    assert (row.low, row.high) == pytest.approx(tuple(stats.ttest_1samp(rare["model_free"], 0).confidence_interval()))
    row, test = (
        pd.DataFrame(study.measures.comparisons).query(query).iloc[0],
        stats.ttest_rel(rare["model_free"].to_numpy(), rare["model_based"].to_numpy()),
    )
    assert (row.p, row.low, row.high) == pytest.approx((test.pvalue, *test.confidence_interval()))
    crossed = distmaze.measure(table.assign(outcome=table.outcome.map({"left": "right", "right": "left"})))
    assert value_of(crossed, "reward x transition") == pytest.approx(value_of(study.measures, "reward x transition"))


@pytest.mark.parametrize(
    ("phase", "message"),
    [
        ({"episodes": None, "until": {"correct": 0.8}}, "give `episodes` or `steps`"),
        ({"until": {"correct": 80}}, "phase 1.until.correct: .*for 80%, write 0.8"),
        ({"set": {"good": "right"}}, "write set.task.params.good"),
        ({"set": {"colour": "red"}}, "as in task.params.colour for a parameter of the task"),
        ({"set": {"t_max": 3}}, "as in learning.t_max"),
        ({"set": {"task.params.god": "left"}}, "phase a: .*did you mean 'good'"),
        ({"set": {"network.hidden": [4]}}, "cannot change during an animal's life"),
        ({"silence": "recurrent"}, "has no 'recurrent' units"),
        ({"silence": "hidden1", "only": "q_learning"}, "would change nothing"),
        ({"only": "nobody"}, "has no agent 'nobody'"),
        ({"episodes": 1e9}, "limit"),
    ],
)
def test_faults(phase, message):
    with pytest.raises(DistmazeError, match=message):
        run_study(DESIGN | {"phase": [{"name": "a", "episodes": 1} | phase]})
    assert not Path("runs").exists()


def test_a_grid_varies_a_task_s_parameter():
    ranking = run_study(
        {"tasks": "levers.toml", "agent": {"method": "sarsa"}, "grid": {"task.params.size": [1, 3]}, "seeds": 1},
        serial=True,
    ).ranking
    assert sorted(ranking["ceiling"]) == pytest.approx([load_task("levers.toml").optimum, 81])


@pytest.mark.parametrize("passes", [0, 1, 19, 20])
def test_a_test_that_animals_pass_or_fail_has_a_binomial_interval(passes):
    table = {
        "animal": range(20),
        "session": [1] * 20,
        "choice": ["a"] * 20,
        "reward": [1] * passes + [0] * (20 - passes),
    }
    row = pd.DataFrame(distmaze.measure(table).groups).set_index("measure").loc["percent rewarded"]
    assert (row.low / 100, row.high / 100) == pytest.approx(tuple(stats.binomtest(passes, 20).proportion_ci()))


def test_a_lab_s_sheet_sorted_by_day_with_omissions_and_a_phase_that_comes_again():
    rows = [
        (animal, session, "ABA"[session], choice, float(choice == "x"))
        for session in range(3)
        for choice in ("x", "x", "y", None)
        for animal in range(5)
    ]
    table = pd.DataFrame(rows, columns=["animal", "session", "phase", "choice", "reward"])
    means = pd.DataFrame(distmaze.measure(table).groups)
    assert set(means.animals) == {5} and set(means.phase) == {"A", "B", "A (2)"}
    found = means.query("phase == 'B'").set_index(["measure", "level"])["mean"]
    assert found["errors"].to_dict() == {"no choice": 1, "other": 1} and found["total reward", ""] == 2
    assert found["percent by choice"].to_dict() == {"none": 25, "x": 50, "y": 25}
    assert found["percent choosing x by session", "1"] == 50
    with pytest.raises(DistmazeError, match="write 0 or 1"):
        distmaze.measure(table.assign(correct=100 * table.reward))


def test_a_trial_with_no_note_of_correct_is_judged_by_its_reward():
    rules = """steps = 20
[params]
size = 1
[[rule]]
when = { action = "left" }
then = { reward = "size", end_trial = true }
[[rule]]
when = {}
then = { reward = 1, end_trial = true, note = { correct = false } }
"""
    Path("t.toml").write_text(LEVERS[: LEVERS.index("}") + 2] + rules)
    design = {"tasks": "t.toml", "agent": {"method": "sarsa"}, "phase": {"name": "a", "episodes": 1}, "seeds": 4}
    design |= {"agent": {"method": "sarsa", "set": {"task.params.size": 2}}}
    trials = run_study(design, serial=True).trials
    assert (trials["correct"] == (trials["choice"] == "left")).all() and 0 < trials["correct"].mean() < 1
    with pytest.raises(DistmazeError, match="the grid and --set cannot"):
        run_study(design | {"grid": {"task.params.size": [1, 3]}}, serial=True)


@pytest.mark.parametrize("missing", [None, ""])
def test_an_omission_with_no_target_does_not_end_a_block(missing):
    rows = [("L", "L")] * 5 + [("L", "R")] * 2 + [("R", "R")] * 2 + [(missing, missing)] + [("L", "R")] * 3
    table = pd.DataFrame(rows, columns=["choice", "target"]).assign(animal="a", session=1)
    table["reward"] = [1] * 5 + [0] * 2 + [1] * 2 + [0] * 4
    measures = distmaze.measure(table)
    counts = [value_of(measures, "errors", kind) for kind in ("perseverative", "regressive", "no choice")]
    assert counts == [[2], [3], [1]]


@pytest.mark.parametrize(
    ("note", "title", "y_axis"),
    [
        ('target = "good"', "Choice around a reversal", "Percent choosing the new target"),
        ('correct = "action == good"', "Performance around a change of phase", "Percent correct"),
        ("", "Performance around a change of phase", "Percent rewarded"),
    ],
)
def test_the_curve_around_a_change_is_labelled_with_what_it_shows(note, title, y_axis):
    Path("levers.toml").write_text(LEVERS.replace("end_trial = true", f"end_trial = true, note = {{ {note} }}"))
    phases = [{"name": "a", "episodes": 1}, {"name": "b", "episodes": 1, "set": {"task.params.good": "right"}}]
    study = run_study(DESIGN | {"agent": {"method": "q_learning"}, "phase": phases}, serial=True, out="levers")
    section = of_experiment(study, [], everything=False)[0]
    figures = {exhibit.title: exhibit.figure for exhibit in section.exhibits}
    assert figures[title].axes[0].get_ylabel() == y_axis
    assert section.title == "Experiment levers"
