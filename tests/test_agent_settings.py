"""Every `tabular` setting that an agent accepts takes effect."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from distmaze import DistmazeError, Learner, load_task, run_study, task_from_arrays
from distmaze.agents.configuring import derive
from distmaze.agents.methods import shipped
from distmaze.settings import Settings
from distmaze.studies.design import read_design
from distmaze.studies.groups import make_groups

# Steps that stay put, endings, time limits, trials within an episode, and rewards of both signs.
TASK = """
map = "a b c"
actions = ["west", "east", "stay"]
start = { chamber = ["a", "b"] }
steps = 9
[[rule]]
when = { chamber = "c", action = "stay" }
then = { reward = 1, end = true }
[[rule]]
when = { chamber = "a", action = "west" }
then = { reward = "2 * flip(0.5) - 0.7", chamber = ["a", "b", "c"], end_trial = true }
[[rule]]
when = { action = "east" }
then = [{ chance = 0.7, reward = 0.2 }, { chance = 0.3, reward = -0.3, chamber = "a" }]
"""
TWO_VALUES = {
    "history": (1, 2), "n": (1, 3), "planning": (1, 5), "bonus_steps": (20, 200), "offline": (False, True),
    "by_trial": (0, 1), "known_model": (0, 1), "drop_blocked": (0, 1), "threshold": (0.001, 0.9),
}  # fmt: skip
NEEDS = {
    "kernel_rate": {"perseveration": 1},
    "epsilon_decay": {"epsilon": 0.5},
    "bonus_steps": {"bonus": 1},
    "recency": {"step_size": "1/k"},
    "familiarity_rate": {"familiarity": 1},
    "payoff_rate": {"payoff": 1},
}
DECLARED = {key for family in shipped().values() for key in family.parameters()}
KEYS = sorted({*DECLARED, "bias_east"})


@pytest.fixture(autouse=True)
def in_plain_python(monkeypatch):
    """Compiling every agent with and without the options would take minutes."""
    monkeypatch.setattr("distmaze.agents.running.runner.Record", lambda rule: None)


@pytest.fixture(scope="module")
def bandit():
    """Two arms, whose rewards vary. Each pull ends the episode."""
    moves = np.tile([0, 0.5, 0.5], (3, 2, 1))
    return task_from_arrays(moves, np.tile([[0, 1, -0.5], [0, 2, 0.25]], (3, 1, 1)), 0, 1, terminal=[1, 2])


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    path = tmp_path_factory.mktemp("task") / "task.toml"
    path.write_text(TASK)
    return load_task(path)


def two_values(key):
    return TWO_VALUES.get(key, (0.2, 0.7))


def behaviour(task, method, steps, settings):
    """The chances that it gives to the steps' actions; for prediction, its values."""
    learner = Learner(task, method, **settings)
    if not learner.rule.predicts:
        return learner.replay(steps)
    of_the_unvisited = learner.values
    learner.replay(steps)
    return np.append(of_the_unvisited, learner.values)


@pytest.mark.parametrize("method", shipped())
def test_a_setting_takes_effect_or_is_refused(task, method):
    family = shipped()[method]
    steps = Learner(task, "td0", seed=1).simulate(45)
    usual = {"beta": 2} if family.uses("beta") else {}  # a softmax shows any change in the values
    if family.uses("planning"):
        usual["planning"] = 3
    if family.predicts and family.off_policy:
        usual["policy"] = np.tile([0.2, 0.5, 0.3], (task.observations, 1))
    for key in KEYS:
        if not family.uses(key):
            with pytest.raises(DistmazeError, match=key):
                Learner(task, method, **{key: two_values(key)[1]})
        elif (method, key) != ("arm_habits", "history"):  # which has one value
            one, other = (
                behaviour(task, method, steps, usual | NEEDS.get(key, {}) | {key: value}) for value in two_values(key)
            )
            assert np.abs(one - other).max() > 1e-6, key


@pytest.mark.parametrize(
    "method",
    [name for name, family in shipped().items() if family.uses("step_size") and family.uses("step_decay")],
)
def test_1_over_k_is_a_step_of_1_with_a_decay_of_1(task, method):
    """Also where it is a phase that sets it, over settings that were derived before."""
    family = shipped()[method]
    alone = derive(family, Settings().changed({"tabular.step_size": "1/k"}), task)
    in_a_phase = derive(family, Settings(), task).changed({"tabular.step_size": "1/k"})
    for settings in (alone, in_a_phase):
        rule = Learner(task, method, settings=settings).rule
        assert (rule.step_size, rule.step_decay) == (1, 1)


@pytest.mark.parametrize("method", ["model_based", "hybrid", "prioritized_sweeping", "sr_td", "sr_mb", "sr_dyna"])
@pytest.mark.parametrize(("step_size", "step_decay"), [(0.6, 0.3), ("1/k", 1)])
def test_decaying_steps_against_a_plain_loop(bandit, method, step_size, step_decay):
    """On a bandit each of these is the delta rule: on an arm's value, or for two of them on the one state's."""
    own = {"prioritized_sweeping": {"model_rate": 1, "threshold": 0}, "sr_dyna": {"planning": 0}}.get(method, {})
    learner = Learner(bandit, method, step_size=step_size, step_decay=step_decay, epsilon=1, **own)
    steps = learner.simulate(40)
    estimated = np.zeros(40, int) if method in ("sr_td", "sr_mb") else steps["action"].astype(int)
    values, updates = np.zeros(2), np.zeros(2)
    for one, reward, value in zip(estimated, steps["reward"], steps["value"], strict=True):
        assert value == pytest.approx(values[one])
        size = (1 if step_size == "1/k" else step_size) / (1 + step_decay * updates[one])
        updates[one] += method != "prioritized_sweeping" or reward != values[one]  # it queues only what would move
        values[one] += size * (reward - values[one])


def test_the_critic_starts_at_the_initial_value_and_its_steps_decay(bandit):
    learner = Learner(bandit, "actor_critic", beta=2, initial_value=3, step_size=0.5, step_decay=0.2)
    value, preferences = 3, np.zeros(2)
    for step in pd.DataFrame(learner.simulate(40)).itertuples():
        chances, chosen, error = softmax(2 * preferences), np.eye(2)[int(step.action)], step.reward - value
        assert (step.chance, step.value) == pytest.approx((chances @ chosen, value))
        value += 0.5 / (1 + 0.2 * step.Index) * error
        preferences += 0.1 * error * (chosen - chances)


def test_a_constant_step_with_importance_weights_gives_a_fading_weighted_mean(bandit):
    policy, behaviour = np.tile([0.9, 0.1], (3, 1)), np.tile([0.4, 0.6], (3, 1))
    learner = Learner(
        bandit, "mc_weighted", policy=policy, behaviour=behaviour, step_size=0.1, step_decay=0, initial_value=5
    )
    steps = learner.simulate(30)
    ratios = (policy / behaviour)[0, steps["action"].astype(int)]
    weights = [0.9**30, *(0.1 * 0.9 ** np.arange(30)[::-1] * ratios)]
    assert learner.values[0] == pytest.approx(np.average([5, *steps["reward"]], weights=weights))


def test_epsilon_is_a_lapse_for_the_choice_kernel(bandit):
    steps = Learner(bandit, "choice_kernel", epsilon=0.2, perseveration=1.5, kernel_rate=1).simulate(30)
    stays = steps["action"][1:] == steps["action"][:-1]
    staying = 0.8 * softmax([1.5, 0])[0] + 0.1
    np.testing.assert_allclose(steps["chance"][1:], np.where(stays, staying, 1 - staying))


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("q_learning", {"kernel_rate": 0.5}, "kernel_rate changes nothing with no perseveration"),
        ("model_free", {"epsilon_decay": 0.5}, "set tabular.epsilon too"),
        ("sarsa", {"beta": 3, "epsilon_decay": 0.5}, "set tabular.epsilon too"),
        ("sarsa", {"step_size": "1/k", "step_decay": 0.5}, "step_decay changes nothing"),
        ("model_based", {"known_model": 1, "initial_value": 2}, "initial_value changes nothing"),
        ("prioritized_sweeping", {"known_model": 1, "initial_value": 2}, "initial_value changes nothing"),
        ("hybrid", {"known_model": 1, "model_rate": 0.5}, "model_rate changes nothing"),
        ("sr_dyna", {"known_model": 1, "model_rate": 0.5}, "model_rate changes nothing"),
        ("sarsa", {"step_size": "fast"}, 'step_size must be a number above 0 or "1/k"'),
        ("sarsa", {"step_size": 0}, "step_size must be a number above 0"),
        ("sarsa", {"epsilon": 2}, "epsilon must be from 0 to 1"),
        ("dyna_q", {"planning": 0.5}, "whole number"),
        ("model_free", {"by_trial": 0.5}, "whole number"),
    ],
)
def test_a_setting_that_another_switches_off_is_refused(task, method, settings, message):
    with pytest.raises(DistmazeError, match=message):
        Learner(task, method, **settings)


def design_of(agents, changes=None, **more):
    return read_design({"agent": agents, **more}, changes or {}, None, None, {})


def test_a_shared_setting_goes_to_the_agents_that_use_it():
    both = [{"method": "q_learning"}, {"method": "n_step_sarsa"}]
    design = design_of(both, {"tabular.n": 2})
    assert ["tabular.n" in agent.settings.given for agent in design.agents] == [False, True]
    assert len(design_of(both, grid={"tabular.n": [1, 2, 3]}).groups) == 1 + 3
    with pytest.raises(DistmazeError, match=r"tabular\.n changes nothing for q_learning"):
        design_of(both[:1], {"tabular.n": 2})
    with pytest.raises(DistmazeError, match=r"agent 1: tabular\.n changes nothing for q_learning"):
        design_of([both[0] | {"set": {"tabular.n": 2}}, both[1]])


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("hybrid", {"step_decay": 0.5}),
        ("choice_kernel", {"epsilon": 0.1}),
        ("actor_critic", {"initial_value": 1, "forgetting_unchosen": 0.1}),
    ],
)
def test_what_format_2_did_and_no_setting_can_repeat_is_refused(method, settings):
    study = {"format": 2, "agent": {"method": method, "set": {"tabular": settings}}}
    with pytest.raises(DistmazeError, match="cannot reproduce"):
        run_study(study, serial=True, out="study")
    assert not Path("study").exists()


@pytest.mark.parametrize(
    ("method", "ignored"),
    [
        ("q_learning", {"n": 2}),
        ("model_based", {"step_decay": 0.5}),
        ("prioritized_sweeping", {"step_decay": 0.5}),
        ("sr_td", {"step_decay": 0.5}),
        ("actor_critic", {"step_decay": 0.5, "initial_value": 2}),
    ],
)
def test_format_2_goes_on_ignoring_what_it_ignored(task, method, ignored):
    def chances(settings):
        (group,) = make_groups(design_of([{"method": method, "set": {"tabular": settings}}], format=2), print)
        return Learner(task, method, settings=group.settings).simulate(40)["chance"]

    np.testing.assert_allclose(chances({"beta": 2} | ignored), chances({"beta": 2}))
