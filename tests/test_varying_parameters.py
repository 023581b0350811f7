"""A rule's parameters can change from one trial to the next."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from test_agent_settings import NEEDS, TASK, two_values

from distmaze import DistmazeError, Learner, Parameter, Rule, load_task
from distmaze.agents.methods import shipped


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    path = tmp_path_factory.mktemp("task") / "task.toml"
    path.write_text(TASK)
    return load_task(path)


@pytest.fixture
def in_plain_python(monkeypatch):
    monkeypatch.setattr("distmaze.agents.running.runner.Record", lambda rule: None)


class Biased(Rule):
    left = Parameter(0.5, 0, 1)
    prior = Parameter(0, -1, 1)

    def start(self):
        self.shift = 0.1 * self.prior

    def chances(self, seen):
        return np.array([self.left + self.shift, 1 - self.left - self.shift])


def test_each_trial_has_its_own_values_and_learning_carries_on():
    random = np.random.default_rng(0)
    step_size, beta, discount = random.uniform(0.05, 0.9, (3, 60))
    perseveration = np.where(random.random(60) < 0.3, 2.0, 0.0)  # the kernel must be kept up while this is 0
    schedule = {"step_size": step_size, "beta": 5 * beta, "perseveration": perseveration, "discount": discount}

    def new_learner():
        return Learner("block_reversal", "q_learning", beta=1, initial_value=0, step_size=0.5).vary(**schedule)

    learner = new_learner()
    steps = pd.DataFrame(learner.simulate(80))
    q, last = np.zeros(2), np.zeros(2)
    for step in steps.itertuples():
        trial = min(step.Index, 59)
        action = int(step.action == "right")
        error = step.reward + discount[trial] * q.max() - q[action]
        chance = softmax(5 * beta[trial] * q + perseveration[trial] * last)[action]
        assert (step.chance, step.td_error) == pytest.approx((chance, error))
        q[action] += step_size[trial] * error
        last = np.eye(2)[action]
    assert learner.parameters["step_size"] == step_size[-1]
    np.testing.assert_allclose(new_learner().replay(steps), steps.chance)


def test_the_values_change_by_trial_and_go_on_in_another_task():
    learner = Learner("two_step", "q_learning", beta=0, step_size=0.5).vary(bias_left=[50, -50, -50, 50])
    first = learner.simulate(4)["action"]
    later = learner.placed_in("two_step").simulate(6)["action"]
    assert [*first[::2], *later[::2]] == ["left", "right", "right", "left", "left"]


@pytest.mark.parametrize("method", shipped())
def test_a_value_that_is_passed_in_acts_like_one_given_at_the_start(task, method, in_plain_python):
    """A fit relies on this. If it fails, the rule reads the parameter in `start`: declare that `constant`."""
    family = shipped()[method]
    steps = Learner(task, "td0", seed=1).simulate(25)
    usual = {"beta": 2} if family.uses("beta") else {}
    if family.uses("planning"):
        usual["planning"] = 3
    for key, parameter in family.parameters_in(task.actions).items():
        if parameter.constant or not family.uses(key):
            continue
        first, second = two_values(key)
        settings = Learner(task, method, **usual | NEEDS.get(key, {}) | {key: first}).settings
        given = Learner(task, method, settings=settings.changed({f"tabular.{key}": second}))
        decay = {"step_decay": given.parameters["step_decay"]} if key == "step_size" else {}
        passed_in = Learner(task, method, settings=settings).vary(**{key: second}, **decay)
        expected, found = given.replay_with_signals(steps), passed_in.replay_with_signals(steps)
        for column in expected:
            np.testing.assert_allclose(found[column], expected[column], err_msg=key)


def test_a_user_s_parameter_changes_too():
    learner = Learner("block_reversal", Biased).vary(left=[1, 0, 0, 1])
    assert learner.is_compiled
    assert learner.simulate(5)["action"].tolist() == ["left", "right", "right", "left", "left"]
    with pytest.raises(DistmazeError, match="prior is read when the rule starts"):
        learner.vary(prior=[0, 1])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "name a parameter"),
        ({"betta": 1}, "did you mean 'beta'"),
        ({"initial_value": [0, 1]}, "cannot change between trials"),
        ({"epsilon": [0.1, 2]}, "must be from 0 to 1, not 2"),
        ({"step_size": [0.1, 0]}, "above 0"),
        ({"beta": [1, np.nan]}, "finite number"),
        ({"beta": []}, "finite number"),
        ({"beta": "high"}, "finite number"),
        ({"beta": [1, 5]}, "give epsilon too"),
        ({"epsilon": [0.1, 0.5]}, "give epsilon_decay too"),
        ({"planning": [1, 2.5, 4]}, "whole number"),
        ({"kernel_rate": [0.1, 0.2]}, "changes nothing with no perseveration"),
    ],
)
def test_values_that_cannot_take_effect_are_refused(task, values, message):
    with pytest.raises(DistmazeError, match=message):
        Learner(task, "dyna_q").vary(**values)
