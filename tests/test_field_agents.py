"""Model-based, successor and replay agents, their shared options, and the published results."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import fisher_exact
from test_agents import MAZE, task_of
from test_task_files import grid, load

import distmaze
from distmaze import DistmazeError, Learner, load_task
from distmaze.documents import SHIPPED
from distmaze.studies.design import read_design
from distmaze.studies.groups import make_groups
from distmaze.world.exact import solver

pytestmark = pytest.mark.slow
STEADY = {"step_size": 0.2, "epsilon": 0.3, "discount": 0.9}


def test_dyna_with_no_planning_is_q_learning(cued):
    dyna, plain = Learner(cued, "dyna_q", planning=0, **STEADY), Learner(cued, "q_learning", **STEADY)
    np.testing.assert_allclose(dyna.learn(5000).values, plain.learn(5000).values, atol=1e-12)


@pytest.mark.parametrize(("weight", "pure"), [(0, "model_free"), (1, "model_based")])
def test_the_hybrid_at_either_end_is_its_pure_agent(weight, pure):
    options = {"forgetting": 0.01, "forgetting_unchosen": 0.1, "step_size_bad": 0.1, "perseveration": 0.5}
    steps = Learner("two_step", pure, **options).simulate(2000)
    np.testing.assert_allclose(Learner("two_step", "hybrid", weight=weight, **options).replay(steps), steps["chance"])


def test_the_model_based_agent_is_daw_s():
    steps = pd.DataFrame(
        Learner("two_step", "model_based", known_model=1, discount=1, step_size=0.4, beta=3).simulate(400)
    )
    ports, chances = {"left": 0.5, "right": 0.5}, []
    for choice, port, reward in zip(steps.action[::2], steps.chamber[1::2], steps.reward[1::2], strict=True):
        chances.append(softmax(3 * np.array([[0.8, 0.2], [0.2, 0.8]]) @ list(ports.values()))[int(choice == "right")])
        ports[port] += 0.4 * (reward - ports[port])
    np.testing.assert_allclose(steps.chance[::2], chances)


@pytest.mark.parametrize("method", ["sr_td", "sr_mb", "sr_dyna"])
def test_successors_converge_to_the_inverse(method):
    task, quiet = task_of(MAZE), {"planning": 0} if method == "sr_dyna" else {}
    moves = np.zeros((task.states + 1, task.states))
    np.add.at(moves, (task.model.rows // 4, task.model.state), task.model.chance * ~task.model.ends / 4)
    learner = Learner(task, method, epsilon=1, discount=0.9, successor_rate=2e-4, **quiet).learn(3e6)
    matrix = learner.rule.successors_by_state() if method == "sr_dyna" else learner.rule.successors
    np.testing.assert_allclose(matrix, np.linalg.inv(np.eye(task.states) - 0.9 * moves[:-1]), atol=0.1)
    assert learner.maps()["Eigenvectors"].shape == (task.states, task.states)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("dyna_q", {"step_size": 1}),
        ("prioritized_sweeping", {"step_size": 1, "threshold": 0}),
        ("model_based", {"by_trial": 0}),
        ("sr_dyna", {"step_size": 0.5, "successor_rate": 1}),
    ],
)
def test_planning_converges_to_the_solver_s_values(method, settings):
    task = task_of(MAZE)
    exact = solver.optimum(task.model._replace(steps=400), 0.9)[1]
    learner = Learner(task, method, epsilon=0.05 if method == "sr_dyna" else 1, discount=0.9, **settings).learn(100_000)
    values = learner.values
    assert learner.evaluate().length == 2 and {"chamber", "action", "step"} <= learner.replays().keys()
    np.testing.assert_allclose(values, exact, atol=0.15 if method == "sr_dyna" else 1e-9)


def test_a_known_model_is_planned_before_any_step():
    lake = load_task("gym:FrozenLake-v1")
    learner = Learner(lake, "model_based", known_model=1, discount=0.95)
    np.testing.assert_allclose(learner.values, solver.optimum(lake.model._replace(steps=2000), 0.95)[1], atol=1e-9)


def test_the_options_against_a_plain_loop():
    given = {"step_size": 0.4, "step_size_bad": 0.1, "beta": 2, "discount": 0.6, "epsilon": 0.1, "perseveration": 0.7}
    given |= {"kernel_rate": 0.3, "bias_4": -1, "forgetting": 0.01, "forgetting_unchosen": 0.05, "history": 2}
    learner = Learner("six_arm", "q_learning", **given)
    steps, q, kernel = pd.DataFrame(learner.simulate(1000)), {}, {}
    for step in steps.itertuples():
        recent = () if step.step == 0 else recent  # noqa: F821
        arm, row, habit = (
            int(step.action),
            q.setdefault(recent, np.zeros(6)),
            kernel.setdefault(step.chamber, np.zeros(6)),
        )
        offered = np.arange(6).astype(str) != step.chamber
        liking = softmax(np.where(offered, 2 * row + 0.7 * habit - (np.arange(6) == 4), -np.inf))
        recent = (*recent[-1:], arm)
        error = step.reward + 0.6 * np.delete(q.get(recent, np.zeros(6)), arm).max() - row[arm]
        assert (step.chance, step.value, step.td_error) == pytest.approx(
            (0.9 * liking[arm] + 0.1 / offered.sum(), row[arm], error)
        )
        row[arm] += (0.4 if error > 0 else 0.1) * error
        row[np.arange(6) != arm] *= 0.95
        habit += 0.3 * (np.eye(6)[arm] - habit)
        for one in q.values():
            one *= 0.99
    assert learner.evaluate().interval


def test_win_stay_lose_shift():
    steps = pd.DataFrame(Learner("block_reversal", "win_stay_lose_shift", epsilon=0.2).simulate(500))
    obeys = (steps.action == steps.action.shift()) == (steps.reward.shift() == 1)
    np.testing.assert_allclose(steps.chance[1:], np.where(obeys, 0.9, 0.1)[1:])


def test_the_actor_critic_against_a_plain_loop():
    steps = pd.DataFrame(Learner("block_reversal", "actor_critic", beta=2, discount=0.5).simulate(300))
    value, liking = 0, np.zeros(2)
    for step in steps.itertuples():
        chances, chosen, error = softmax(2 * liking), np.eye(2)[int(step.action == "right")], step.reward - 0.5 * value
        assert (step.chance, step.td_error) == pytest.approx((chances @ chosen, error))
        value, liking = value + 0.3 * error, liking + 0.1 * error * (chosen - chances)


def test_what_would_not_fit_is_refused():
    with pytest.raises(DistmazeError, match=r"sr_dyna would need 26\.8 GiB"):
        Learner(load(grid(100)), "sr_dyna")
    with pytest.raises(DistmazeError, match="no such action; did you mean 'bias_left'"):
        Learner("two_step", "model_free", bias_lft=1)


def means(study, measure, seeds, **where):
    rows = pd.DataFrame(distmaze.run_study(study, seeds=seeds, serial=True).measures.groups).query(
        "measure == @measure"
    )
    return rows[(rows[list(where)] == pd.Series(where, dtype=object)).all(axis=1)]


def test_the_dyna_maze():
    assert load_task(SHIPPED / "studies" / "mazes" / "dyna.toml").references.optimal_length == 14
    curves = means("dyna", "latency by session", 40)
    first = curves[curves["mean"] < 26].groupby("group", sort=False)["level"].first().astype(int).tolist()
    assert 21 <= first[0] <= 30 and first[1:] in ([5, 3], [6, 3])


def test_dyna_q_plus_recovers_sooner_and_alone_finds_the_shortcut():
    plain, curious = means("blocking", "latency by session", 30, phase="left gap", level="1").itertuples()
    assert curious.high < plain.low
    plain, curious = means("shortcut", "percent by choice", 10, phase="both gaps", level="R")["mean"]
    assert plain < 10 and curious > 60


def test_prioritized_sweeping_needs_fewer_updates():
    dyna, sweeping = means("sweeping", "total updates", 50)["mean"]
    assert dyna > 5 * sweeping


def russek_s_test(study, agent, animals, changes=None):
    """The reward of each animal's greedy test run; and, as the authors judge, that of their median values' policy."""
    design = read_design(study, changes or {}, None, None, {})
    design = replace(design, groups=[one for one in design.groups if one.agent.entry.label == agent])
    (group,) = make_groups(design, print)
    *training, test = group.phases
    values = []
    for seed in range(animals):
        learner = group.kind.new_animal(training[0], seed).agent
        for phase in training:
            learner = learner.placed_in(phase.task, phase.settings)
            learner.learn(phase.entry.steps, episodes=phase.entry.episodes)
        values.append(learner.placed_in(test.task).values)
    rewards = [test.task.evaluate(solver.greedy(one)) for one in values]
    return np.array(rewards), test.task.evaluate(solver.greedy(np.median(values, axis=0)))


def agrees_with_the_manual(passed, published_percent):
    """Whether these animals, and the 200 of docs/published.md, could have one pass rate (Fisher's exact test).

    Of 7 animals, two exceptions to a published 0 or 100 are too many. Of 60, a published 66 allows 26 to 52 passes.
    """
    published = 2 * published_percent
    counts = [[passed.sum(), (~passed).sum()], [published, 200 - published]]
    return fisher_exact(counts).pvalue > 0.001


SR_AGENTS = ["sr_td", "sr_mb", "sr_dyna, little replay", "sr_dyna"]
PERCENT_THAT_PASS = {  # as in docs/published.md, in the order of SR_AGENTS
    "sr_latent": [96, 100, 90, 100],
    "sr_detour": [0, 66, 0, 100],
    "sr_revaluation": [0, 0, 0, 100],
}


@pytest.mark.parametrize(("study", "best_reward"), [("sr_latent", 10), ("sr_detour", 10), ("sr_revaluation", 20)])
@pytest.mark.parametrize("agent", SR_AGENTS)
def test_russek_s_three_tasks(study, best_reward, agent):
    percent = PERCENT_THAT_PASS[study][SR_AGENTS.index(agent)]
    should_pass = percent > 50
    animals = 60 if (study, agent) == ("sr_detour", "sr_mb") else 7  # the one case in which animals differ much
    rewards, of_the_median = russek_s_test(study, agent, animals)
    passed = np.isclose(rewards, best_reward)
    assert np.isclose(of_the_median, best_reward) == should_pass
    # For the detour, a half lies 2.6 standard errors below sr_mb's 66%, and 4 above its 27% without `drop_blocked`.
    assert (passed.mean() > 0.5) == should_pass
    assert agrees_with_the_manual(passed, percent), f"{passed.sum()} of {animals} passed"


def test_sr_mb_needs_to_drop_blocked_moves_for_the_detour():
    rewards, of_the_median = russek_s_test("sr_detour", "sr_mb", 30, {"tabular.drop_blocked": 0})
    assert of_the_median < 5 and rewards.mean() < 5
    passed = np.isclose(rewards, 10)
    assert agrees_with_the_manual(passed, 27), f"{passed.sum()} of 30 passed"


def test_dropping_blocked_moves_against_a_plain_inverse():
    task = task_of(MAZE)
    learner = Learner(task, "sr_mb", epsilon=1, discount=0.9, successor_rate=0.1, drop_blocked=1)
    policy, leads_to = np.full((task.observations, 4), 0.25), {}
    for step in pd.DataFrame(learner.simulate(300)).itertuples():
        action = task.actions.index(step.action)
        policy[step.observation] += 0.1 * (np.eye(4)[action] - policy[step.observation])
        if not step.ended:
            leads_to[step.observation, action] = step.next_observation
    for (seen, action), following in leads_to.items():
        policy[seen, action] *= following != seen
    moves = np.zeros((task.observations, task.observations))
    for (seen, action), following in leads_to.items():
        moves[seen, following] += policy[seen, action] / policy[seen].sum()
    inverse = np.linalg.inv(np.eye(task.observations) - 0.9 * moves)
    np.testing.assert_allclose(learner.rule.successors, inverse, atol=1e-9)  # updated step by step
    np.testing.assert_allclose(learner.placed_in(task).rule.successors, inverse, atol=1e-9)  # and worked out afresh


def test_staying_on_the_two_step_task():
    study = distmaze.run_study("two_step", task="daw_two_step", seeds=10, serial=True)
    rows = pd.DataFrame(study.measures.groups).set_index(["measure", "group"])["mean"]
    assert rows["reward effect"].tolist() == pytest.approx([0.33, 0], abs=0.04)
    assert rows["reward x transition"].tolist() == pytest.approx([0, 0.2], abs=0.04)


def test_a_frozen_recurrent_network_shows_the_model_based_pattern():
    study = distmaze.run_study("meta_learning", seeds=1, serial=True)
    rows = pd.DataFrame(study.measures.groups).query("phase == 'frozen'").set_index("measure")["mean"]
    assert rows["reward x transition"] > 0.15 > 1.5 * abs(rows["reward effect"])
