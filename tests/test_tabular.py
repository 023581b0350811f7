from pathlib import Path

import numpy as np
import pytest
from sutton_barto import random_walk

from distmaze import DistmazeError, Learner, exact_values, load_task, task_from_arrays
from distmaze.agents.methods import shipped

CONTROL, PREDICTION = (
    [name for name, one in shipped().items() if one.baseline and one.predicts == predicts] for predicts in (False, True)
)


@pytest.fixture(scope="module")
def tangle():
    """Random dynamics in which episodes both end and time out."""
    random = np.random.default_rng(0)
    return task_from_arrays(random.dirichlet(np.ones(7), (7, 3)), random.normal(size=(7, 3, 7)), 0, 8, terminal=[6])


def learned(task, method, **settings):
    usual = {"step_size": 0.1, "epsilon": 0.3, "discount": 0.9}
    used = {key: value for key, value in usual.items() if shipped()[method].uses(key)}
    return Learner(task, method, 3, **used | settings).learn(episodes=60).values


@pytest.mark.parametrize(
    ("method", "settings", "twin", "twin_settings"),
    [
        ("n_step_td", {"n": 1}, "td0", {}),
        ("td_lambda_accumulating", {"trace_decay": 0}, "td0", {}),
        ("td_lambda_replacing", {"trace_decay": 0}, "td0", {}),
        ("td_lambda_true_online", {"trace_decay": 0}, "td0", {}),
        ("td_lambda_forward", {"trace_decay": 0, "offline": True}, "td0", {"offline": True}),
        ("td_lambda_forward", {"trace_decay": 1}, "mc_every_visit", {}),
        ("td_lambda_accumulating", {"trace_decay": 1, "offline": True}, "mc_every_visit", {"offline": True}),
        ("n_step_td", {"n": 8}, "mc_every_visit", {}),
        ("td_lambda_accumulating", {"offline": True}, "td_lambda_forward", {"offline": True}),
        ("n_step_sarsa", {"n": 1}, "sarsa", {}),
        ("sarsa_lambda", {"trace_decay": 0}, "sarsa", {}),
        ("general_q", {"target_epsilon": 0}, "q_learning", {}),
        ("expected_sarsa", {"epsilon": 0}, "q_learning", {"epsilon": 0}),
        ("watkins_q_lambda", {"trace_decay": 0, "epsilon": 1}, "q_learning", {"epsilon": 1}),
    ],
)
def test_identities(tangle, method, settings, twin, twin_settings):
    values = learned(tangle, method, **settings)
    assert np.abs(values).max() > 0.1
    np.testing.assert_allclose(values, learned(tangle, twin, **twin_settings), atol=1e-8)


def episodes_of(task, count, method="mc_every_visit", **settings):
    """Prediction methods of one seed all meet the same episodes, as do control methods that act at random."""
    learner = Learner(task, method, 3, **settings)
    for _ in range(count):
        steps = learner.simulate(episodes=1)
        seen = [*steps["observation"], steps["next_observation"][-1]]
        yield seen, steps["action"].astype(int).tolist(), steps["reward"].tolist(), steps["ended"][-1]


def test_true_online_td_equals_the_online_lambda_return(tangle):
    values = np.zeros(7)
    for seen, _, rewards, ended in episodes_of(tangle, 60):
        history = [values]
        for horizon in range(1, len(seen)):
            values = history[0].copy()
            for t in range(horizon):

                def n_step(stop):
                    tail = 0 if ended and stop == len(rewards) else history[stop - 1][seen[stop]]  # noqa: B023
                    return sum(0.9**k * r for k, r in enumerate(rewards[t:stop])) + 0.9 ** (stop - t) * tail  # noqa: B023

                target = sum(0.3 * 0.7 ** (stop - t - 1) * n_step(stop) for stop in range(t + 1, horizon))
                target += 0.7 ** (horizon - t - 1) * n_step(horizon)
                values[seen[t]] += 0.1 * (target - values[seen[t]])
            history.append(values)
    np.testing.assert_allclose(learned(tangle, "td_lambda_true_online"), values, atol=1e-8)


@pytest.mark.parametrize("method", ["sarsa_lambda", "watkins_q_lambda", "n_step_sarsa", "expected_sarsa", "q_learning"])
def test_control_matches_the_textbook_s_boxes(tangle, method):
    """With epsilon 1 the actions do not depend on Q. Only episodes that end are used, so each step is known."""
    task = task_from_arrays(*arrays_of(tangle), 0, 10_000, terminal=[6])
    q = np.zeros((7, 3))
    for seen, actions, rewards, _ in episodes_of(task, 60, "n_step_sarsa", epsilon=1):
        traces, actions, last = np.zeros((7, 3)), [*actions, 0], len(rewards)
        for t in range(last):
            stop = min(t + 4, last) if method == "n_step_sarsa" else t + 1
            row, follows = q[seen[stop]], actions[stop]
            future = row[follows] if "sarsa" in method else row.max()
            future = row.mean() if method == "expected_sarsa" else future
            keeps = "lambda" in method and (method == "sarsa_lambda" or row[follows] == row.max())
            error = (
                sum(0.9**k * r for k, r in enumerate(rewards[t:stop]))
                + 0.9 ** (stop - t) * future
                - q[seen[t], actions[t]]
            )
            traces[seen[t], actions[t]] = 1
            q += 0.1 * error * traces
            traces *= 0.9 * 0.7 * keeps
    np.testing.assert_allclose(learned(task, method, epsilon=1), q, atol=1e-7)


def arrays_of(task):
    model, rows = task.model, np.repeat(np.arange(21), np.diff(task.model.first[:-1]))
    moves, rewards = np.zeros((2, 21, 7))
    moves[rows, model.state[:-1]], rewards[rows, model.state[:-1]] = model.chance[:-1], model.reward[:-1]
    return moves.reshape(7, 3, 7), rewards.reshape(7, 3, 7)


@pytest.mark.parametrize("method", ["q_learning", "double_q", "watkins_q_lambda", "mc_off_policy"])
def test_off_policy_control_finds_the_optimal_values(tangle, method):
    moves, rewards = arrays_of(tangle)
    q = np.zeros((7, 3))
    for _ in range(300):
        q = (moves * (rewards + 0.9 * q.max(axis=1))).sum(axis=2)
    steps = {"step_size": 1, "step_decay": 0.1} if method == "mc_off_policy" else {"step_size": 0.1, "step_decay": 0.01}
    np.testing.assert_allclose(
        Learner(tangle, method, epsilon=0.5, discount=0.9, **steps).learn(4e6).values, q, atol=0.06
    )


def test_batch_td_gives_the_values_of_the_maximum_likelihood_model(tangle):
    counts, paid = np.zeros((7, 7)), np.zeros(7)
    for seen, _, rewards, _ in episodes_of(tangle, 60):
        np.add.at(counts, (seen[:-1], seen[1:]), 1)
        np.add.at(paid, seen[:-1], rewards)
    visits = counts.sum(axis=1).clip(1)
    values = np.linalg.solve(np.eye(7) - 0.9 * counts / visits[:, None], paid / visits)
    np.testing.assert_allclose(learned(tangle, "batch_td"), values, atol=1e-8)


def test_batch_monte_carlo_minimises_squared_error_and_first_visits_count_once():
    task, states, returns, firsts = random_walk(5, -1), [], [], []
    for seen, _, rewards, _ in episodes_of(task, 60):
        states += seen[:-1]
        returns += [rewards[-1] * 0.9**left for left in reversed(range(len(rewards)))]
        firsts += [seen.index(state) == t for t, state in enumerate(seen[:-1])]
    for method, used in (
        ("batch_mc", slice(None)),
        ("mc_every_visit", slice(None)),
        ("mc_first_visit", np.array(firsts)),
    ):
        best = np.linalg.lstsq(np.eye(7)[states][used], np.array(returns)[used])[0]
        step = {} if method == "batch_mc" else {"step_size": "1/k"}
        np.testing.assert_allclose(learned(task, method, **step), best, atol=1e-9)


@pytest.mark.parametrize("method", PREDICTION)
@pytest.mark.parametrize("optimal", [False, True])
def test_prediction_converges_through_time_limits(cued, method, optimal):
    policy = cued.best_memoryless.policy if optimal else cued.model.uniform_policy()
    exact, learner = exact_values(cued, policy, 0.9), Learner(cued, method, policy=policy)
    early, late = (exact.error(learner.learn(steps).values) for steps in (2e4, 4e6))
    assert late < early / 3
    assert late < (0.01 if optimal else 0.04) * exact.error(0)


def test_exact_values():
    walk = random_walk(5, 0)
    np.testing.assert_allclose(exact_values(walk, np.ones((7, 1)), 1).values[1:-1], np.arange(1, 6) / 6)
    # Two states look alike; the first is visited once and is worth 1 + 0.5 * 4, the second thrice and 4.
    aliased = task_from_arrays([[[0, 1]], [[0, 1]]], [[1], [2]], 0, 4, observations=[0, 0])
    assert exact_values(aliased, np.ones((1, 1)), 0.5).values == pytest.approx([(3 + 3 * 4) / 4])
    with pytest.raises(DistmazeError, match="discount below 1"):
        exact_values(load_task("cued"), np.full((21, 6), 1 / 6), 1)


@pytest.mark.parametrize("method", CONTROL)
def test_ties_are_broken_at_random_and_scored_as_shared(method):
    Path("t.toml").write_text('map = "a"\nstart = { chamber = "a" }\nsteps = 1')
    learner = Learner(load_task("t.toml"), method, epsilon=0).learn(6000)
    assert (learner.greedy_policy() == 1 / 6).all()
    visits = learner.rule.visits[0]
    assert visits / visits.sum() == pytest.approx(1 / 6, abs=0.02)


def test_double_q_updates_both_tables_on_even_episodes():
    task = task_from_arrays(np.eye(3, k=1)[:, None], np.ones((3, 1)), 0, 5, terminal=[2])
    halves = Learner(task, "double_q", discount=1, step_size=0.5).learn(episodes=200).rule.tables
    np.testing.assert_allclose(halves[:, :2, 0], [[2, 1], [2, 1]])


def test_the_budget_is_exact_and_epsilon_decays(cued):
    learner = Learner(cued, "sarsa", epsilon=0.6, epsilon_decay=0.5).learn(950)
    assert (learner.steps, learner.episodes) == (950, 10)
    np.testing.assert_allclose(learner.behaviour_policy(), 0.9 * learner.greedy_policy() + 0.1 / 6)


def test_divergence_is_named(cued):
    with pytest.raises(DistmazeError, match="sarsa diverged"):
        Learner(cued, "sarsa", step_size=5).learn(1e5)
