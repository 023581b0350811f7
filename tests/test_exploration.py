"""Exploration follows experience: the server's count, the shaped reward, and what users see of them."""

from pathlib import Path

import numpy as np
import pytest
from test_gradient import plain, work, worked
from test_runs import board, saved

import distmaze
from distmaze.a3c import rollout as kinds
from distmaze.a3c.algorithm import Server
from distmaze.a3c.ledger import ServerState
from distmaze.a3c.network import level_of
from distmaze.settings import Settings
from distmaze.world.exact import solver

TASKS = Path(__file__).parent.parent / "benchmarks" / "tasks"
SHOCKS, PATIENCE = str(TASKS / "shocks.toml"), str(TASKS / "patience.toml")


def counting_server(offered, tries):
    return Server(Settings().changed({"exploration.tries": tries}), ServerState.fresh(np.zeros(1, np.float32), offered))


def level_after(server, visits):
    """`visits` has rows of the tries of each action, and then the observation."""
    visits, totals, version = np.array(visits, np.uint32), np.zeros((), kinds.TOTALS), np.zeros(3)
    totals["steps"] = visits[:, :-1].sum()
    server.push(np.zeros(1, np.float32), totals, visits, version, np.zeros(0, np.float32))
    return 1 - version[2]


def test_the_level_worked_by_hand():
    server = counting_server(np.array([[1, 1], [1, 0], [1, 1]], bool), tries=10)
    assert level_after(server, [[6, 0, 0]]) == pytest.approx((0.4 + 1) / 2)
    # 12 steps over 2 pairs earn each pair a credit of 1. The second observation offers only one action.
    assert level_after(server, [[9, 0, 0], [3, 0, 1]]) == pytest.approx((0 + 0.9 + 0.6) / 3)
    assert level_after(server, [[0, 9, 0], [9, 0, 1]]) == 0
    # A new place raises it again.
    assert level_after(server, [[17, 0, 0], [1, 0, 2]]) == pytest.approx((0.8 + 0.9) / 5)


def test_an_action_that_is_never_tried_is_given_up():
    server = counting_server(np.ones((1, 2), bool), tries=10)
    levels = [level_after(server, [[12, 0, 0]]) for _ in range(12)]
    assert levels == pytest.approx([(10 - credit) / 20 for credit in range(10)] + [0, 0])


@pytest.mark.parametrize("noise", ["none", "gaussian"])
def test_the_gradient_while_exploring_against_a_plain_loop(noise):
    plan = {"tries": 50, "bonus": 0.3, "entropy": 0.4, "reward_weight": 0.2, "penalty_weight": 0.01}
    setup, worker, weights, _ = worked({"exploration": plan, "learning.gae_lambda": 0.8, "input.noise": noise})
    recent, corrections = worker.state["visits"].copy(), worker.state["corrections"].copy()
    level = 0.6
    worker.version[:] = 2, 110, 1 - level
    work(worker, weights)
    rollout, dense, network = worker.actor.rollout, worker.actor.network.dense, plain(setup, weights)
    inputs = level_of(dense.activity, dense.plan, 0, worker.actor.input_rows)[rollout.input_row].astype(float)
    seen = worker.actor.shown[rollout.input_row]
    values = np.array([[network(x)[1] for x in slot] for slot in inputs])

    acted = rollout.kind != kinds.PAUSES
    np.add.at(recent, (seen[:-1][acted], rollout.action[acted]), (1 + 110 / 55) ** 8)
    with np.errstate(divide="ignore"):
        bonus = level * 0.3 / np.sqrt(recent / recent[recent > 0].mean())[seen[:-1], rollout.action]
    shaped = np.where(rollout.reward > 0, 0.2, 0.01) ** level * rollout.reward + bonus - bonus[acted].mean()

    def advantages(rewards, values):
        found = np.zeros(values.shape)
        for slot in reversed(range(11)):
            onward = 0.9 * (rollout.kind[slot] == kinds.ACTS) * (values[slot + 1] + 0.8 * found[slot + 1])
            found[slot] = np.where(acted[slot], rewards[slot] + onward - values[slot], 0)
        return found[:-1]

    for_policy = advantages(shaped, 0.01**level * values + corrections[seen])
    for_critic = advantages(rollout.reward, values)  # the task's own rewards
    gradient = 0
    for slot, copy in zip(*np.nonzero(acted), strict=True):
        chances = network(inputs[slot, copy])[0]
        entropy_slope = -(np.diag(chances) - np.outer(chances, chances)) @ (np.log(chances) + 1)
        policy_error = (chances - np.eye(3)[rollout.action[slot, copy]]) * for_policy[slot, copy]
        policy_error -= (0.2 + level * 0.4) * entropy_slope
        value_error = -2 * 0.7 * 0.01**level * for_critic[slot, copy]
        gradient += network.gradient(inputs[slot, copy], np.append(policy_error, value_error))
    np.testing.assert_allclose(worker.gradient, gradient / acted.sum(), atol=3e-6, rtol=1e-4)

    errors, counts = (np.bincount(seen[:-1][acted], one, len(corrections)) for one in (for_policy[acted], None))
    assert corrections.any()
    np.testing.assert_allclose(worker.state["corrections"], corrections + errors / (counts + 8), atol=1e-6)


@pytest.mark.parametrize(("task", "config"), [(SHOCKS, "default"), ("kirth", "memory"), ("kirth", "default")])
def test_a_short_run_is_the_start_of_a_longer_one(task, config):
    short = distmaze.train(task, config, {"run.points": 2}, serial=True, steps=60_000)
    longer = distmaze.train(task, config, {"run.points": 6}, serial=True, steps=180_000)
    for column in ("steps", "value_loss", "policy_loss", "entropy"):
        np.testing.assert_array_equal(short.curve[column], longer.curve[column][: len(short.curve[column])])
    assert board(longer.folder).Scalars("exploration/level")[-1].value > 0
    assert saved(distmaze.train(resume=short.folder, steps=180_000)) == saved(longer)


@pytest.mark.parametrize("method", ["sarsa", "mc_on_policy", "mc_off_policy", "actor_critic"])
def test_a_tabular_run_is_the_start_of_a_longer_one(method):
    task, logs = distmaze.load_task(SHOCKS), []
    for budget in (20_000, 1_000_000):
        settings = distmaze.run_baselines(task, method, seeds=1, steps=budget, serial=True).groups[0].settings_of(0)
        logs.append(distmaze.Learner(task, method, settings=settings).simulate(20_000)["chance"])
    np.testing.assert_array_equal(*logs)


def test_the_search_finds_the_far_reward_and_then_ends():
    run = distmaze.train(PATIENCE, serial=True)
    levels = [point.value for point in board(run.folder).Scalars("exploration/level")]
    assert (levels[0], levels[-1]) == (1, 0) and run.summary["score"] > 0.99
    assert run.curve["steps"][run.curve["score"] >= 0.95][0] < 2e6
    without = distmaze.train(PATIENCE, settings={"exploration.steps": 0}, serial=True)
    assert without.summary["score"] < 0.9


def test_a_fixed_schedule_can_still_be_asked_for():
    run = distmaze.train(PATIENCE, settings={"exploration.steps": 50_000}, serial=True, steps=100_000)
    points = board(run.folder).Scalars("exploration/level")
    assert [one.value for one in points] == pytest.approx([max(0, 1 - one.step / 50_000) for one in points], abs=1e-6)


def test_a_run_that_ends_while_exploring_says_so():
    assert "still exploring" in distmaze.train(SHOCKS, serial=True, steps=100_000).summary["notes"][-1]


@pytest.mark.parametrize("settings", [{}, {"exploration.tries": 300}], ids=["derived", "the search held equal"])
def test_a_faster_learner_reaches_the_criterion_sooner(settings):
    heard, listener = [], distmaze.Listener()
    listener.notice = heard.append
    agent = {"set": {"task.reveal_memory": True} | settings}
    design = {"tasks": "kirth", "agent": agent, "grid": {"optimiser.rate": [0.001, 0.016]}, "seeds": 2, "steps": 2e6}
    slow, fast = (group.steps_to(0.9) for group in distmaze.run_study(design, serial=True, listener=listener).groups)
    assert 2 * fast.max() < slow.min() < np.inf
    assert any("The grid changes the derived exploration.tries" in line for line in heard) == (not settings)


def test_a_run_that_starts_from_another_keeps_its_search_or_its_lack_of_one():
    for tries in (0, 77):
        parent = distmaze.train(SHOCKS, settings={"exploration.tries": tries}, serial=True, steps=1)
        assert distmaze.train(start_from=parent, serial=True, steps=1).settings.exploration.tries == tries
    elsewhere = distmaze.train(PATIENCE, start_from=parent, serial=True, steps=1)
    same_batch = {"learning.environments": parent.settings.learning.environments}
    fresh = distmaze.train(PATIENCE, settings=same_batch, serial=True, steps=1)
    assert elsewhere.settings.exploration.tries == fresh.settings.exploration.tries
    easy = distmaze.train(serial=True, steps=1)
    child = distmaze.train(start_from=easy, settings={"exploration.bonus": 0.1}, serial=True, steps=1)
    assert child.settings.exploration.tries > 0


@pytest.mark.parametrize("steps", [4e5, None], ids=["while exploring", "trained"])
def test_values_are_near_the_exact_values_of_the_agent_s_own_policy(steps):
    run = distmaze.train(PATIENCE, serial=True, steps=steps)
    assert (board(run.folder).Scalars("exploration/level")[-1].value > 0.1) == bool(steps)
    policy, values = run.agent.policy()
    exact = solver.discounted_values(run.task.model, np.asarray(policy), run.settings.learning.discount)
    visits = solver.follow(run.task.model, policy)[1]
    assert np.average((values - exact) ** 2, weights=visits) < 0.15**2 * np.average(exact**2, weights=visits)
