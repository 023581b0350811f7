import csv
import os
import re
import shutil
import xml.etree.ElementTree
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from test_runs import StopAt, board

import distmaze
from distmaze import DistmazeError, run_baselines, run_study
from distmaze.studies import statistics
from distmaze.studies.wording import verdicts

NASTY = '=1+1<script>alert("$x^$")</script>'
DESIGN = {
    "description": NASTY,
    "tasks": ["cued", {"source": "kirth", "name": NASTY}],
    "seeds": 4,
    "steps": 40_000,
    "agent": [{"name": "net"}, {"name": "@memory", "config": "memory", "tasks": NASTY}, {"method": "q_learning"}],
    "grid": {"optimiser.rate": [0.003, 0.01], "learning": {"t_max": [10, 20]}, "tabular.step_size": [0.1, 50]},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return run_study(DESIGN, serial=True, out=tmp_path_factory.mktemp("study"))


def results(folder):
    return pd.read_csv(Path(folder, "results.csv"), dtype=str).drop(columns="seconds").to_csv()


def test_the_interquartile_mean_and_its_interval():
    values = np.random.default_rng(0).exponential(size=23)
    estimate = statistics.interquartile_mean(np.append(values, np.nan))
    interval = stats.bootstrap(
        (values,), lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=0
    ).confidence_interval
    assert estimate.value == pytest.approx(stats.trim_mean(values, 0.25))
    assert estimate.low < interval.low < estimate.low + 0.12 and estimate.high - 0.2 < interval.high < estimate.high
    assert statistics.interquartile_mean(values[:9])[1:] == (values[:9].min(), values[:9].max())
    assert np.isnan(statistics.interquartile_mean(np.ones(1)).low)


def test_the_probability_of_improvement_is_mann_and_whitney_s():
    ours, theirs = np.random.default_rng(0).integers(6, size=(2, 30)) + np.array([[1.0], [0]])

    def plain(ours, theirs, axis=-1):
        return stats.mannwhitneyu(ours, theirs, axis=axis).statistic / 900

    estimate = statistics.probability_of_improvement(ours, theirs)
    assert estimate.value == pytest.approx(plain(ours, theirs))
    assert estimate[1:] == pytest.approx(
        tuple(stats.bootstrap((ours, theirs), plain, method="percentile", rng=0).confidence_interval), abs=0.03
    )
    assert statistics.probability_of_improvement(np.array([0, np.nan]), np.ones(2)).value == 0


@pytest.mark.parametrize("seeds", [5, 10, 20])
def test_intervals_cover(seeds):
    samples = np.random.default_rng(0).normal(size=(400, 2, seeds))
    means = [statistics.interquartile_mean(ours) for ours, _ in samples]
    chances = [statistics.probability_of_improvement(ours + 1.5, theirs) for ours, theirs in samples]
    for estimates, truth in ((means, 0), (chances, stats.norm.cdf(1.5 / np.sqrt(2)))):
        assert np.mean([one.low <= truth <= one.high for one in estimates]) > 0.915


def test_members_that_never_reach_the_criterion_are_counted(study):
    ranking = pd.DataFrame(study.ranking).set_index(["task", "label"])
    assert ranking.loc[("cued", "q_learning, step_size=0.1"), "reached"] == 4
    assert ranking.loc[NASTY].reached.eq(0).all() and np.isinf(ranking.loc[NASTY].steps_to_criterion).all()
    assert statistics.steps_to_reach(
        np.array([[1, 2, 3]] * 2), np.array([[0, 1, 0], [0, np.nan, 0]]), 0.9
    ).tolist() == [2, np.inf]


def test_a_diverging_setting_fails_alone_and_by_name(study):
    failures = pd.DataFrame(study.failures)
    assert set(failures.agent) == {"q_learning, step_size=50"} and failures.error.str.contains("diverged").all()
    assert len(failures) == 8 and len(study.results["seed"]) == 4 * (4 + 1 + 4 + 4 + 1)


def test_a_member_is_a_serial_run(study):
    run = distmaze.train(seed=2, steps=40_000, serial=True)
    row = pd.DataFrame(study.results).query(
        "task == 'cued' and seed == 2 and `optimiser.rate` == 0.01 and `learning.t_max` == 20"
    )
    assert row.reward_per_episode.item() == run.summary["reward_per_episode"]


def test_stopping_resuming_and_adding_seeds_repeat_nothing(study):
    with pytest.raises(distmaze.Interrupted):
        run_study(DESIGN, seeds=3, serial=True, out="part", listener=StopAt(0.5))
    with Path("part/members.jsonl").open("a") as journal:
        journal.write('\n{"key": "cut sh')
    assert "serial = true" in Path("part/study.toml").read_text()
    run_study(resume="part", serial=True)
    run_study(resume="part", seeds=4, serial=True)
    assert results("part") == results(study.folder)
    assert Path("part/members.jsonl").read_text().count('"result"') == len(study.results["seed"])


def test_the_stored_study_file_runs_it_again(study):
    assert results(run_study(study.folder / "study.toml", serial=True).folder) == results(study.folder)


def test_a_changed_setting_is_never_served_old_results():
    first = run_baselines(methods="sarsa", seeds=2, steps=500, serial=True, out="b")
    with pytest.raises(DistmazeError, match="--resume would drop"):
        run_baselines(resume="b", settings={"tabular.epsilon": 0.5}, serial=True)
    more = run_baselines(methods="sarsa,q_learning", seeds=2, steps=500, serial=True, resume="b")
    assert more.results["seconds"][:2].tolist() == first.results["seconds"].tolist()


def test_the_report_says_when_a_tabular_method_wins(study):
    assert verdicts(study)[0].startswith("On cued, a tabular method wins: 27.22 for q_learning")


def test_baselines_overlay_a3c_in_tensorboard(cued_run):
    folder = next((run_baselines(methods="Q-Learning", seeds=3, serial=True).folder / "tensorboard").iterdir())
    curves = {tag for tag in board(folder).Tags()["scalars"] if not tag.startswith("result/")}
    assert {"reward/exact", "reward/sampled", "reward/score"} == curves < set(board(cued_run.folder).Tags()["scalars"])
    assert board(folder).Scalars("reward/exact")[-1].step == 1_000_000


def test_predicting_a_run_s_policy(cued_run):
    study = run_baselines(predict=cued_run.folder, seeds=2, steps=200_000, serial=True, out="p")
    assert len(study.groups) == 12 and study.results["rms_error"].max() < 0.5
    assert study.results["reward_per_episode"] == pytest.approx(cued_run.summary["reward_per_episode"])
    assert len(run_baselines(resume="p", seeds=3, serial=True).results["seed"]) == 36
    assert "Learning curves on cued" in distmaze.plot(study)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent": {"method": "sarsaa"}, "grid": {}}, "sarsaa.*did you mean 'sarsa'"),
        ({"agent": {"method": "td0"}, "grid": {}}, "prediction method"),
        ({"agent": [{}, {}], "grid": {}}, "runs twice"),
        ({"agent": {"tasks": "kirt"}, "grid": {}}, "agent 1.tasks"),
        ({"grid": {"optimiser.rate": 0.1}}, "needs a list"),
        ({"grid": {"optimiser.rate": [-1]}}, "grid: optimiser.rate"),
        ({"grid": {"run.seed": [1, 2]}}, "use `seed`"),
        ({"seeds": 10**7}, "past the limit"),
        ({"tasks": "gym:CartPole-v1", "agent": {"method": "sarsa"}, "grid": {}}, "no transition table"),
    ],
)
def test_faults(change, message):
    with pytest.raises(DistmazeError, match=message):
        run_study(DESIGN | change)
    assert not Path("runs").exists()


@pytest.fixture(scope="module")
def page(study, memory_run, tmp_path_factory):
    return distmaze.make_report(study.folder, memory_run, out=tmp_path_factory.mktemp("report"), everything=True)


def test_the_page_stands_alone_and_each_figure_has_its_files(page):
    html = page.read_text()
    assert all(address.startswith("data:") for address in re.findall(r'src="([^"]*)"', html))
    assert all((page.parent / name).is_file() for name in re.findall(r'<a href="([^"]*)"', html))
    for title in (
        "Learning curves",
        "Probability of",
        "Settings of net",
        "Policy, value",
        "Pokes by",
        "rate maps",
        "Reading the hidden",
        "An episode",
        "numba",
    ):
        assert title in html
    for svg in page.parent.glob("*.svg"):
        assert xml.etree.ElementTree.parse(svg).getroot().tag.endswith("svg")
        assert svg.with_suffix(".png").stat().st_size > 5000 and len(pd.read_csv(svg.with_suffix(".csv")))


def test_the_usual_report_is_a_handful_of_figures(study):
    assert 2 <= len(list(distmaze.make_report(study, out="brief").parent.glob("*.png"))) <= 10


def test_users_text_stays_text(page, study):
    assert page.read_text().count("<script>") == 1
    for path in [*page.parent.glob("*.csv"), *study.folder.glob("*.csv")]:
        with path.open() as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell[:1] in ("=", "@")]
    assert f"'{NASTY}" in set(pd.read_csv(study.folder / "results.csv").task)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_episodes_play_in_a_browser(page, machine):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--virtual-time-budget=2000", "--dump-dom"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    shown = machine.start("chromium", *flags, f"--user-data-dir={machine.home}/chromium", page.as_uri()).ends()
    assert re.search(r"Step (?!1:)\d+: texture [ABC], hidden state", shown)  # how far it gets depends on the load


def test_pokes_add_up_to_the_reward(cued_run):
    folder = distmaze.make_report(cued_run, out="report", everything=True).parent
    pokes = pd.read_csv(next(folder.glob("*pokes*.csv")))
    assert pokes.could_pay.sum() == pytest.approx(cued_run.summary["reward_per_episode"])
    assert pd.read_csv(next(folder.glob("*occupancy*.csv"))).occupancy.sum() == pytest.approx(100)
    with pytest.raises(DistmazeError, match="holds files already"):
        distmaze.make_report(cued_run, out=cued_run.folder)


def test_a_report_on_unfinished_work_and_on_gymnasium():
    class Reporter(distmaze.Listener):
        def progress(self, share, detail):
            self.page = getattr(self, "page", None) or distmaze.make_report("run").read_text()

    reporter = Reporter()
    distmaze.train(config="cartpole", steps=3000, serial=True, out="run", listener=reporter)
    assert "not finished" in reporter.page
    assert "not finished" not in distmaze.make_report("run").read_text()


GOAL = """map = '''
{}
'''
start = {{ chamber = "S" }}
steps = 60
rule = [{{ when = {{ into = "G" }}, then = {{ reward = 1, end = true }} }}]
"""


def test_mazes_that_differ_only_in_their_line_breaks_are_different_tasks():
    Path("line.toml").write_text(GOAL.format("S + + + + + + + G").replace("60", "6"))
    Path("square.toml").write_text(GOAL.format("S + +\n+ + +\n+ + G").replace("60", "6"))
    study = run_study(
        {"tasks": ["line.toml", "square.toml"], "agent": {"method": "q_learning"}, "seeds": 1}, serial=True
    )
    assert study.results["reward_per_episode"] == pytest.approx([0, 1])
    distmaze.train("line.toml", steps=1, serial=True, out="run")
    with pytest.raises(DistmazeError, match="cannot change the task"):
        distmaze.train("square.toml", resume="run")


def test_the_first_episodes_to_end_do_not_flatter_an_agent_that_never_learns():
    Path("goal.toml").write_text(GOAL.format("S + + + G"))
    frozen = {"optimiser.rate": 1e-12}
    study = run_study(
        {"tasks": "goal.toml", "agent": {"config": "memory"}, "seeds": 2}, frozen, steps=20_000, serial=True
    )
    assert np.isinf(study.results["steps_to_criterion"]).all()
    assert (
        np.nanmax(
            distmaze.train("goal.toml", "memory", frozen, steps=60_000, serial=True).curve["score"][:4], initial=0
        )
        < 0.9
    )


def test_groups_with_different_time_limits_are_ranked_by_score_and_show_the_steps_taken():
    design = {"agent": [{"method": "q_learning"}, {"name": "net"}], "grid": {"task.steps": [20, 200]}, "seeds": 2}
    ranking = run_study(design, steps=60_000, serial=True).ranking
    assert ranking["agent"].tolist() == ["q_learning"] * 2 + ["net"] * 2
    assert ranking["steps"][0] == 60_000 < ranking["steps"][-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run_study(DESIGN, {"run.seed": 7}), "use `seed`"),
        (lambda: run_study(DESIGN, {"optimiser.rate": 0.1}), "the grid varies"),
        (lambda: run_baselines(settings={"learning.discount": 0.5}), "would change nothing"),
        (lambda: distmaze.train(settings={"tabular.discount": 0.5}), "changes nothing in A3C"),
    ],
)
def test_no_setting_is_passed_over(call, message):
    with pytest.raises(DistmazeError, match=message):
        call()


def test_another_task_keeps_every_agent_with_its_entry_for_that_task():
    agents = [
        {"name": "a", "tasks": task, "set": {"learning.t_max": t_max}} for task, t_max in (("cued", 3), ("kirth", 4))
    ]
    for task, t_max in (("Kirth", 4), ("wtrack", 3)):
        design = {"tasks": ["cued", "kirth"], "agent": [*agents, {"method": "sarsa"}]}
        groups = run_study(design, task=task, seeds=1, steps=100, serial=True).groups
        assert (len(groups), groups[0].settings["learning.t_max"]) == (2, t_max)


@pytest.mark.parametrize(
    ("key", "values", "cells", "written"),
    [
        ("tabular.step_size", [0.1, "1/k"], [0.1, "1/k"], ["0.1", "1/k"]),
        ("tabular.initial_value", [True, -0.7], [True, -0.7], ["true", "-0.7"]),
        ("task.params", [{"good": 0.9}, {"good": 0.7}], ["{'good': 0.9}", "{'good': 0.7}"], None),
    ],
)
def test_grid_values_keep_their_kind_in_every_table(key, values, cells, written):
    design = {"tasks": "block_reversal", "agent": {"method": "q_learning"}, "grid": {key: values}}
    study = run_study(design, {"run.points": 1}, steps=200, seeds=1, serial=True, out="study")
    for table in (study.results, study.ranking, study.curves):
        assert set(map(repr, table[key].tolist())) == set(map(repr, cells))
    for name in ("results", "ranking", "curves"):
        rows = csv.DictReader(Path(f"study/{name}.csv").read_text().splitlines())
        assert {row[key] for row in rows} == set(written or cells)
    assert run_study(resume="study").results["seconds"].tolist() == study.results["seconds"].tolist()
