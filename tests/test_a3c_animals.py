"""An A3C animal has one stream of experience, and its signals are about the rewards in its table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_experiments import LEVERS
from test_exploration import PATIENCE, SHOCKS

from distmaze import Listener, run_study
from distmaze.a3c.algorithm import Worker
from distmaze.studies.design import read_design
from distmaze.studies.groups import make_groups


def trials(task, phases, agent=None, seeds=2):
    design = {"tasks": task, "agent": agent or {}, "phase": phases, "seeds": seeds}
    return pd.DataFrame(run_study(design, serial=True).trials)


@pytest.mark.parametrize(("task", "config"), [("non_match", "memory"), (PATIENCE, "default")])
def test_a_cap_that_no_animal_reaches_changes_nothing(task, config):
    until = {"correct": 0.9, "over": 40} if config == "memory" else {"reward": 6, "over": 3}
    low, high = (
        trials(task, [{"name": "a", "episodes": cap, "until": until}, {"name": "b", "steps": 300}], {"config": config})
        for cap in (2000, 20_000)
    )
    assert low.equals(high) and 1 < low.session.max() < 2000


def test_it_learns_from_the_steps_in_its_table_and_no_others(monkeypatch):
    learned, learn = [], Worker.learn

    def noting(worker, rows, push):
        done = learn(worker, rows, push)
        learned.append(int(worker.totals["steps"]))
        return done

    monkeypatch.setattr(Worker, "learn", noting)
    phases = [{"name": "a", "steps": 333}, {"name": "b", "episodes": 3}, {"name": "probe", "steps": 50, "learn": False}]
    phases += [{"name": "c", "episodes": 200, "until": {"correct": 0.7, "over": 15}}]
    table = trials("non_match", phases, {"config": "memory"}, seeds=1)
    warm_up = 3  # the study first compiles with one step of each phase that learns
    assert learned[:warm_up] == [1] * warm_up
    assert sum(learned[warm_up:]) == table[table.learning == 1].steps.sum()


def test_values_and_errors_are_in_the_task_s_units():
    """A lever pays 40 on 90% of presses, so a value is 36 / (1 - discount), and a paid press's error is 4."""
    Path("levers.toml").write_text(LEVERS.replace("size = 1", "size = 40"))
    table = trials("levers.toml", [{"name": "a", "episodes": 600}], {"set": {"learning.discount": 0.5}})
    first, late = table.groupby("animal").head(20), table[table.session > 400]
    assert (first.value == 0).all() and (first.td_error == first.reward).all()
    assert late.value.mean() == pytest.approx(late.reward.mean() / 0.5, rel=0.05) and late.reward.mean() > 34
    assert late[late.reward > 0].td_error.mean() == pytest.approx(40 - late.reward.mean(), abs=2)


def test_values_are_those_of_its_rewards_while_it_explores():
    """One trial an episode, so with no discount a value is the mean reward to come."""
    task = str(Path(PATIENCE).with_name("one_choice.toml"))
    agent = {"set": {"learning.discount": 1, "task.steps": 2000, "exploration.tries": 10**6, "exploration.bonus": 0.1}}
    table = trials(task, [{"name": "a", "steps": 200_000}], agent)
    late = table.groupby("animal").tail(300)
    assert late.reward.nunique() > 1 and late.value.mean() == pytest.approx(late.reward.mean(), rel=0.15)


def test_the_prediction_error_shrinks_as_it_learns():
    paid = trials("non_match", [{"name": "a", "episodes": 100}], {"config": "memory"}).query("reward > 0")
    assert paid[paid.session <= 2].td_error.mean() > 0.7 and abs(paid[paid.session > 80].td_error.mean()) < 0.15


def test_what_was_tried_is_carried_into_the_next_phase():
    """Were it not, a new phase would begin with a new search, and the reward would fall."""
    table = trials(PATIENCE, [{"name": "a", "episodes": 1200}, {"name": "b", "episodes": 60}])
    earned = table.groupby(["phase", "animal", "session"]).reward.sum()
    before = earned["a"].groupby("animal").tail(60).mean()
    assert earned["b"].mean() > 0.9 * before and before > 2 * earned["a"].groupby("animal").head(60).mean()


def track(name, chambers):
    goal = '[[rule]]\nwhen = { action = "nosepoke", chamber = "G" }\nthen = { reward = 1, chamber = "S" }'
    Path(name).write_text(f'map = "S {"+ " * chambers}G"\nstart = {{ chamber = "S" }}\nsteps = 100\n{goal}')
    return name


def test_a_probe_elsewhere_leaves_no_trace():
    """Places that the probe's task lacks must not seem new afterwards."""
    training, test = {"name": "a", "steps": 100_000}, {"name": "c", "episodes": 30}
    probe = {"name": "b", "steps": 5, "learn": False}
    track("long.toml", 14)
    elsewhere = trials("long.toml", [training, probe | {"task": track("short.toml", 2)}, test])
    here = trials("long.toml", [training, probe, test])
    assert elsewhere.query("phase == 'c'").reward.sum() == pytest.approx(
        here.query("phase == 'c'").reward.sum(), rel=0.03
    )


def test_a_phase_s_search_follows_its_own_task_and_settings():
    phases = [{"name": "a", "steps": 9}, {"name": "probe", "steps": 9, "learn": False, "task": track("long.toml", 60)}]
    phases += [{"name": "c", "steps": 9, "set": {"exploration.reward_weight": 1, "learning.entropy": 0}}]
    design = read_design({"tasks": SHOCKS, "agent": {}, "phase": phases}, {}, None, None, {})
    first, _, last = (phase.settings.exploration for phase in make_groups(design, print)[0].phases)
    assert first.tries == last.tries and first.bonus == last.bonus > 0
    assert (first.penalty_weight, last.penalty_weight, last.entropy) == (0.001, None, 0)


def test_a_later_phase_does_not_change_an_earlier_one():
    first, later = {"name": "a", "episodes": 20}, {"name": "b", "episodes": 1, "set": {"task.params.delay": 40}}
    alone, followed = (trials("non_match", phases, {"config": "memory"}) for phases in ([first], [first, later]))
    columns = ["choice", "value", "td_error"]
    assert alone[columns].equals(followed.query("phase == 'a'")[columns].reset_index(drop=True))


def test_after_an_easy_task_it_searches_a_hard_one():
    phases = [{"name": "easy", "episodes": 30}, {"name": "hard", "episodes": 1500, "task": PATIENCE}]
    table = trials(track("short.toml", 1), phases)
    assert table.groupby(["animal", "session"]).reward.sum().groupby("animal").tail(50).mean() > 100  # of 120


def test_many_copies_are_a_setting_and_are_announced():
    heard, listener = [], Listener()
    listener.notice = heard.append
    design = {"tasks": "non_match", "phase": {"name": "a", "episodes": 2}, "seeds": 1}
    for copies, agent in ((1, {}), (8, {"set": {"learning.environments": 8}})):
        study = run_study(design | {"agent": agent}, serial=True, listener=listener)
        assert study.groups[0].settings["learning.environments"] == copies
        assert any("8 copies" in line for line in heard) == (copies == 8)
        assert np.sum(study.trials["steps"]) == 160
