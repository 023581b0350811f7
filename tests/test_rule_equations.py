"""Rules against plain programs that are written from the equations at the top of their files."""

import pickle

import numba
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from distmaze import Learner, Rule, load_task
from distmaze.agents.control import ControlRule
from distmaze.agents.methods import shipped
from distmaze.agents.prediction import PredictionRule
from distmaze.agents.running.record import Record


def test_a_shipped_rule_has_one_base_and_its_own_update():
    for name, family in shipped().items():
        assert family.__bases__ in ((ControlRule,), (PredictionRule,), (Rule,)), name
        assert "learn" in vars(family) or name == "choice_kernel"


def test_a_learner_with_options_can_be_pickled():
    learner = Learner("two_step", "hybrid", forgetting=0.1, perseveration=0.5).learn(200)
    copy = pickle.loads(pickle.dumps(learner))
    assert type(copy.rule) is shipped()["hybrid"]
    np.testing.assert_array_equal(copy.simulate(100)["chance"], learner.simulate(100)["chance"])


def test_a_rule_is_compiled_once_for_all_tasks():
    learners = [Learner(task, "hybrid") for task in ("two_step", "six_arm")]
    learners.append(Learner("cued", "hybrid", bias_nosepoke=1, history=1).learn(50).placed_in("cued"))
    assert len({numba.typeof(Record(learner.rule).handle) for learner in learners}) == 1


def test_arm_habits_against_a_plain_loop():
    given = {"step_size": 0.4, "beta": 2, "discount": 0.6, "forgetting": 0.01, "perseveration": 0.7, "kernel_rate": 0.3}
    given |= {"distance": -0.4, "onward": 0.8, "familiarity": -1.5, "familiarity_rate": 0.2}
    given |= {"payoff": 1.2, "payoff_rate": 0.35}
    steps = pd.DataFrame(Learner("six_arm", "arm_habits", **given).simulate(600))
    assert steps.episode.nunique() > 1 and steps.reward.any()

    arms = np.arange(6)
    q, kernel, recent = {}, {}, ()
    visited, paid = np.zeros(6), np.zeros(6)
    for step in steps.itertuples():
        if step.step == 0:
            recent = ()
        values = q.setdefault(recent, np.zeros(6))
        habit = kernel.setdefault(step.chamber, np.zeros(6))
        preferences = 2 * values + 0.7 * habit - 1.5 * visited + 1.2 * paid
        if recent:
            preferences -= 0.4 * np.abs(arms - recent[-1])
        if len(recent) == 2:
            preferences += 0.8 * (np.sign(arms - recent[1]) == np.sign(recent[1] - recent[0]))
        preferences[arms.astype(str) == step.chamber] = -np.inf
        arm = int(step.action)
        assert step.chance == pytest.approx(softmax(preferences)[arm])

        recent = (*recent[-1:], arm)
        future = np.delete(q.get(recent, np.zeros(6)), arm).max()
        values[arm] += 0.4 * (step.reward + 0.6 * future - values[arm])
        paid[arm] += 0.35 * (step.reward - paid[arm])
        visited += 0.2 * ((arms == arm) - visited)
        habit += 0.3 * ((arms == arm) - habit)
        for row in q.values():
            row *= 0.99


def test_hybrid_against_a_plain_loop():
    task = load_task("two_step")
    given = {"step_size": 0.4, "beta": 3, "discount": 0.9, "trace_decay": 0.6, "weight": 0.3, "model_rate": 0.05}
    steps = pd.DataFrame(Learner(task, "hybrid", **given).simulate(400))
    offered = task.model.offered
    free, based, rewards, tries, traces = np.zeros((5, *offered.shape))
    transitions = np.zeros((*offered.shape, task.observations))
    for step, next_step in zip(steps.itertuples(), steps[1:].itertuples(), strict=False):
        pair = step.observation, task.actions.index(step.action)
        mixture = 0.3 * based[step.observation] + 0.7 * free[step.observation]
        assert step.chance == pytest.approx(softmax(np.where(offered[step.observation], 3 * mixture, -np.inf))[pair[1]])

        future = 0 if step.ends_trial else free[next_step.observation, task.actions.index(next_step.action)]
        traces[pair] = 0.4
        free += (step.reward + 0.9 * future - free[pair]) * traces
        traces *= 0 if step.ends_trial else 0.9 * 0.6

        tries[pair] += 1
        arrived = np.eye(task.observations)[step.next_observation] * (not step.ends_trial)
        transitions[pair] += max(1 / tries[pair], 0.05) * (arrived - transitions[pair])
        rewards[pair] += 0.4 * (step.reward - rewards[pair])
        for _ in range(3):  # a trial has two steps
            based = rewards + 0.9 * transitions @ np.where(offered, based, -np.inf).max(axis=1)
