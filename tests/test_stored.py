"""Folders written by each released format. They are never written again."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import distmaze
from distmaze.settings import flatten

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name
)


def keys_of(study):
    return [group.key for group in study.groups]


def resumed_whole(folder):
    """A copy of a finished study, resumed. The members' times show that none was lost or run again."""
    resumed = distmaze.run_study(resume=shutil.copytree(folder, "whole"))
    assert resumed.results["seconds"].tolist() == distmaze.load_study(folder).results["seconds"].tolist()
    return resumed


def test_a_run_opens_to_the_same_reward(stored):
    run = distmaze.load_run(stored / "run")
    assert run.agent.evaluate().reward == pytest.approx(run.summary["reward_per_episode"], rel=1e-5)


@pytest.mark.parametrize("name", ["run", "memory"])
def test_a_run_goes_on(stored, name):
    before = distmaze.load_run(shutil.copytree(stored / name, "run")).curve["steps"].tolist()
    steps = distmaze.train(resume="run", steps=before[-1] + 1000).curve["steps"].tolist()
    assert steps[:-1] == before and steps[-1] >= before[-1] + 1000


def test_a_study_grows_and_keeps_its_members(stored):
    before = distmaze.load_study(shutil.copytree(stored / "study", "study")).results["seconds"]
    after = distmaze.run_study(resume="study", seeds=3).results["seconds"]
    assert len(after) == 6 and len(before) == 4 and set(before) < set(after)
    assert len(distmaze.run_study(resume="study", seeds=4).results["seconds"]) == 8


def test_stored_files_run_again_to_the_same_results(stored):
    study, run = distmaze.load_study(stored / "study"), distmaze.load_run(stored / "run")
    again = distmaze.run_study(stored / "study" / "study.toml")
    assert again.results["reward_per_episode"] == pytest.approx(study.results["reward_per_episode"], rel=1e-3)
    assert keys_of(again) == keys_of(resumed_whole(stored / "study"))
    rerun = distmaze.train(config=stored / "run" / "config.toml").summary
    assert rerun["reward_per_episode"] == pytest.approx(run.summary["reward_per_episode"], rel=1e-3)


def test_predictions_and_unused_settings_resume_and_run_again(stored):
    """The grid varies `n`, which none of these methods uses, so groups with different old keys now share one."""
    before = distmaze.load_study(shutil.copytree(stored / "methods", "methods"))
    for _ in range(2):
        resumed = distmaze.run_study(resume="methods")
        assert set(resumed.results["seconds"]) <= set(before.results["seconds"])
    assert all(Path(f"methods/examples/{key}-0.npz").exists() for key in keys_of(resumed))
    for other in (resumed, distmaze.run_study(stored / "methods/study.toml")):
        assert [group.label for group in other.groups] == [group.label for group in before.groups]
        for column in ("rms_error", "exact_reward"):
            assert other.curves[column] == pytest.approx(before.curves[column], rel=1e-6, nan_ok=True)


def test_a_config_that_names_an_old_format_derives_what_that_format_did(stored):
    written = flatten(tomllib.loads((stored / "run/config.toml").read_text()))
    chosen = ("run.format", "run.steps", "run.points", "network.hidden", "learning.environments")
    run = distmaze.train(stored / "run/task.toml", settings={key: written[key] for key in chosen}, serial=True)
    derived = flatten(run.settings.as_table())
    for key, value in written.items():
        if key.startswith(("learning.", "exploration.", "optimiser.", "run.steps")):
            assert derived[key] == value, key


def test_stored_scores_are_against_the_floor_and_the_ceiling(stored):
    run = distmaze.load_run(stored / "memory")
    task, summary = run.task, run.summary
    assert (summary["floor"], summary["ceiling"]) == pytest.approx((task.floor, task.ceiling))
    assert summary["score"] == pytest.approx(task.score(summary["reward_per_episode"]))
    assert distmaze.make_report(run, stored / "study", out="report").exists()


@pytest.mark.parametrize("name", ["searches", "animals"])
def test_format_2_keeps_its_schedules(stored, name):
    """On a task that has to be searched, where format 3 differs in every agent."""
    if stored.name != "format2":
        pytest.skip("only format 2 derived a schedule")
    study = distmaze.load_study(stored / name)
    expected = study.curves["sampled_reward" if study.phases else "exact_reward"]
    again = distmaze.run_study(stored / name / "study.toml")
    shutil.copytree(stored / name, "emptied")
    Path("emptied/members.jsonl").write_text("")
    resumed = distmaze.run_study(resume="emptied")
    keys = keys_of(resumed_whole(stored / name))
    for other in (again, resumed, distmaze.run_study("emptied/study.toml")):
        assert keys_of(other) == keys
        assert other.curves["sampled_reward" if study.phases else "exact_reward"] == pytest.approx(expected, rel=1e-3)
    shutil.copytree(stored / name, "grown")
    losses = distmaze.run_study(resume="grown", seeds=2).groups[0].curves["value_loss"]
    assert np.isnan(losses[0]).all() and np.isfinite(losses[1, -1])


def test_an_experiment_and_a_fit_open_and_go_on(stored):
    if stored.name == "format1":
        pytest.skip("it has neither")
    before = distmaze.load_study(shutil.copytree(stored / "experiment", "experiment")).trials["path"].tolist()
    after = distmaze.run_study(resume="experiment", seeds=3).trials["path"].tolist()
    assert after[: len(before)] == before and len(after) == 1.5 * len(before)
    before = distmaze.load_fit(shutil.copytree(stored / "fit", "fit")).fits["log_likelihood"]
    config = Path("fit/fit.toml")
    config.write_text(config.read_text().replace("set = {}", "set = { n = 2 }"))  # which format 2 ignored
    assert distmaze.fit(resume="fit", config=config).fits["log_likelihood"] == pytest.approx(before, abs=1e-3)


def phase_lengths(study):
    return [member["phase_steps"] for group in study.groups for member in group.members]


def test_a_phase_ends_where_format_2_ended_it(stored):
    """One task has a target and trials with no alternative. In the other, a trial noted as correct can time out."""
    if stored.name != "format2":
        pytest.skip("only format 2 had another `until`")
    expected = phase_lengths(distmaze.load_study(stored / "until"))
    shutil.copytree(stored / "until", "emptied")
    Path("emptied/members.jsonl").write_text("")
    assert phase_lengths(distmaze.run_study(resume="emptied")) == expected
    assert phase_lengths(distmaze.run_study("emptied/study.toml")) == expected

    present_rule = phase_lengths(distmaze.run_study(stored / "until/study.toml", {"legacy.until_as_noted": False}))
    assert present_rule[:2] != expected[:2] and present_rule[2:] != expected[2:]


def test_trials_to_criterion_follow_the_rule_that_stopped_the_animals(stored):
    if stored.name != "format2":
        pytest.skip("only format 2 had another `until`")
    animals = pd.DataFrame(distmaze.load_study(stored / "until").measures.animals)
    values = animals.set_index(["measure", "animal", "phase"])["value"].sort_index()
    # As version 0.2.0 measured them.
    for animal, phase, needed in [("target-0", "correct", 10), ("target-1", "reward", 5), ("timeout-1", "correct", 10)]:
        assert values["reached criterion", f"q_learning on {animal}", phase] == 1
        assert values["trials to criterion", f"q_learning on {animal}", phase] == needed

    agents = [{"method": "q_learning", "set": {"legacy.until_as_noted": True}}, {"method": "sarsa"}]
    phase = {"name": "all", "episodes": 2, "until": {"correct": 0.8}}
    with pytest.raises(distmaze.DistmazeError, match="the same value for every agent"):
        distmaze.run_study({"tasks": "reversal", "agent": agents, "phase": phase}, serial=True)


def test_agents_that_cannot_be_repeated_resume_only_with_nothing_to_run(stored):
    if stored.name != "format2":
        pytest.skip("only format 2 had such agents")
    before = distmaze.load_study(shutil.copytree(stored / "unrepeatable", "study")).results["seconds"]
    for _ in range(2):
        assert distmaze.run_study(resume="study").results["seconds"].tolist() == before.tolist()
        with pytest.raises(distmaze.DistmazeError, match="cannot reproduce"):
            distmaze.run_study(resume="study", seeds=2)
    for group in distmaze.load_study("study").groups:
        journal = Path("study/members.jsonl").read_text().splitlines()
        copy = shutil.copytree("study", group.agent)
        Path(copy, "members.jsonl").write_text(
            "\n".join(line for line in journal if f"{group.final('seconds')[0]}" not in line)
        )
        with pytest.raises(distmaze.DistmazeError, match=f"agent {group.agent}: .*cannot reproduce"):
            distmaze.run_study(resume=copy)
