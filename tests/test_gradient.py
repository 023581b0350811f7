from pathlib import Path

import gymnasium as gym
import numba
import numpy as np
import pytest
from reference import PlainNetwork, algorithm_3
from scipy import stats

from distmaze.a3c import ledger, vector_math
from distmaze.a3c import rollout as kinds
from distmaze.a3c.algorithm import Server, Worker
from distmaze.a3c.ledger import ServerState
from distmaze.a3c.network import level_of
from distmaze.a3c.scoring import measure, sample_episodes
from distmaze.a3c.serial import SerialTeam
from distmaze.a3c.setup import Setup
from distmaze.settings import Settings
from distmaze.world.loading import as_task

# Episodes end both ways, several times a rollout.
CORRIDOR = """
map = "a b c"
textures = ["X", "Y"]
actions = ["east", "west", "nosepoke"]
start = { chamber = ["a", "b"] }
steps = 4
[[rule]]
when = { into = "c", action = "east" }
then = [{ chance = 0.6, reward = 2, end = true }, { chance = 0.4, reward = -1, texture = ["X", "Y"] }]
[[rule]]
when = { action = "nosepoke" }
then = { reward = 0.5 }
"""
SMALL = {
    "input.place_cells": 3,
    "input.texture_units": 2,
    "network.hidden": [5, 4],
    "learning.environments": 5,
    "learning.t_max": 11,
    "learning.entropy": 0.2,
    "learning.value_weight": 0.7,
}


class Coin(gym.Env):
    """Shows its clock, so that a test can tell which observation a slot saw."""

    observation_space, action_space = gym.spaces.Box(0, 9, (2,)), gym.spaces.Discrete(2, start=3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.clock += 1
        return np.array([self.clock, action - 3], np.float32), float(action), self.np_random.random() < 0.2, False, {}


gym.register("Coin-v0", Coin, max_episode_steps=4)


def work(worker, weights):
    worker.weights[:] = weights
    worker.cycle(lambda *_: 0.0)


def worked(changes, source="corridor.toml"):
    """A worker after its second rollout, which starts in the middle of episodes."""
    Path("corridor.toml").write_text(CORRIDOR)
    setup = Setup.of(as_task(source), Settings().changed(SMALL | changes))
    weights = np.random.default_rng(0).normal(0, 0.4, setup.architecture.size).astype(np.float32)
    worker = Worker(setup, 0)
    work(worker, weights)
    work(worker, weights)
    rollout, dense = worker.actor.rollout, worker.actor.network.dense
    assert {kinds.ACTS, kinds.ENDS, kinds.PAUSES} == set(rollout.kind.ravel())
    inputs = level_of(dense.activity, dense.plan, 0, worker.actor.input_rows)[rollout.input_row].astype(float)
    return setup, worker, weights.astype(float), inputs


def plain(setup, weights):
    shape = setup.architecture
    return PlainNetwork(weights, shape.inputs, shape.hidden, shape.memory, shape.actions)


@pytest.mark.parametrize(
    ("changes", "source"),
    [
        ({}, "corridor.toml"),
        ({"network.hidden": []}, "corridor.toml"),
        ({"input.noise": "gaussian"}, "corridor.toml"),
        ({}, "gym:Coin-v0"),
    ],
)
def test_the_gradient_is_that_of_algorithm_3(changes, source):
    setup, worker, weights, inputs = worked(changes, source)
    network, rollout, total, count = plain(setup, weights), worker.actor.rollout, 0, 0
    for copy in range(5):
        steps = []
        for slot in range(11):
            kind = rollout.kind[slot, copy]
            if kind != kinds.PAUSES:
                steps.append((inputs[slot, copy], rollout.action[slot, copy], rollout.reward[slot, copy]))
            if kind != kinds.ACTS or slot == 10:
                last = None if kind == kinds.ENDS else inputs[slot + (kind == kinds.ACTS), copy]
                total, count, steps = total + algorithm_3(network, steps, last, 0.9, 0.7, 0.2), count + len(steps), []
    assert count == worker.totals["steps"]
    np.testing.assert_allclose(worker.gradient, total / count, atol=3e-6, rtol=1e-4)


def outputs_along(network, rollout, inputs, first_fed, scale):
    """Chances and values [slots + 1, copies], with the recurrent state reset at each episode's start."""
    chances, values = np.zeros((12, 5, network.actions)), np.zeros((12, 5))
    for copy in range(5):
        fed = None if first_fed is None else first_fed[copy]
        for slot in range(12):
            chances[slot, copy], values[slot, copy], state, _ = network(inputs[slot, copy], fed)
            if network.memory and slot < 11:
                fed = np.concatenate(
                    [state, np.eye(network.actions)[rollout.action[slot, copy]], [scale * rollout.reward[slot, copy]]]
                )
                fed *= rollout.kind[slot, copy] == kinds.ACTS
    return chances, values


@pytest.mark.parametrize(
    ("changes", "source"),
    [
        ({}, "corridor.toml"),
        ({"learning.gae_lambda": 0.6, "learning.reward_scale": 0.3}, "corridor.toml"),
        ({"network.memory": 3, "learning.reward_scale": 0.5}, "corridor.toml"),
        ({"network.memory": 3, "network.hidden": [], "input.noise": "poisson"}, "corridor.toml"),
        ({"network.memory": 3}, "gym:Coin-v0"),
    ],
)
def test_the_gradient_matches_finite_differences(changes, source):
    setup, worker, weights, inputs = worked(changes, source)
    rollout, learning, memory = worker.actor.rollout, setup.settings.learning, worker.actor.network.memory
    first_fed = memory and level_of(memory.recurrence.activity, memory.recurrence.plan, 0, 5).astype(float)
    acts, scale = rollout.kind != kinds.PAUSES, learning.reward_scale

    # Advantages as the discounted sum of TD errors, which is not how the worker finds them.
    values = outputs_along(plain(setup, weights), rollout, inputs, first_fed, scale)[1]
    goes_on, advantages = rollout.kind == kinds.ACTS, np.zeros((12, 5))
    for slot in reversed(range(11)):
        error = scale * rollout.reward[slot] + 0.9 * goes_on[slot] * values[slot + 1] - values[slot]
        advantages[slot] = acts[slot] * (error + 0.9 * learning.gae_lambda * goes_on[slot] * advantages[slot + 1])
    returns = (advantages + values)[:-1]

    def losses(weights):
        chances, values = (
            part[:-1] for part in outputs_along(plain(setup, weights), rollout, inputs, first_fed, scale)
        )
        taken = np.take_along_axis(chances, rollout.action[..., None].astype(int), axis=2)[..., 0]
        parts = (-advantages[:-1] * np.log(taken), (returns - values) ** 2, -(chances * np.log(chances)).sum(axis=2))
        return np.array([part[acts].sum() for part in parts])

    slopes = [
        (losses(weights + step) - losses(weights - step)) @ [1, 0.7, -0.2] / 2e-6
        for step in 1e-6 * np.eye(len(weights))
    ]
    np.testing.assert_allclose(worker.gradient, np.array(slopes) / acts.sum(), atol=5e-6, rtol=2e-4)
    np.testing.assert_allclose(
        worker.totals[["policy_loss", "value_loss", "entropy"]].item(), losses(weights), rtol=1e-4
    )


@pytest.mark.parametrize("source", ["corridor.toml", "gym:Coin-v0"])
def test_memory_carries_across_rollouts(source):
    """A rollout's last slot and the next one's first see the same, unless an episode starts there."""
    _, worker, weights, _ = worked({"network.memory": 3}, source)
    rollout, linear, carried = worker.actor.rollout, worker.actor.network.outputs.linear, 0
    memory = worker.actor.network.memory
    for _ in range(20):
        before = linear[rollout.output_row[-1]].copy()
        goes_on = rollout.kind[-1] == kinds.ACTS
        goes_on &= worker.actor.state["clock"] > 0 if "clock" in worker.actor.state else True
        work(worker, weights.astype(np.float32))
        np.testing.assert_allclose(linear[rollout.output_row[0]][goes_on], before[goes_on], atol=1e-5)
        assert not level_of(memory.recurrence.activity, memory.recurrence.plan, 0, 5)[~goes_on].any()
        carried += goes_on.sum()
    assert 20 < carried < 100


def test_gymnasium_s_reset_step_is_a_pause_on_the_last_observation():
    _, worker, _, inputs = worked({}, "gym:Coin-v0")
    kind, clock = worker.actor.rollout.kind, inputs[..., 0]
    assert (clock[1:][kind == kinds.PAUSES] == 0).all()
    assert (clock[1:] == clock[:-1] + 1)[kind != kinds.PAUSES].all()
    assert ((kind[1:] == kinds.PAUSES) == ((kind[:-1] == kinds.ENDS) | (clock[1:-1] == 4))).all()


@pytest.mark.parametrize(("end", "steps", "value"), [("false", 3, 5), ("false", 7, 5), ("true", 3, 1)])
def test_a_time_limit_bootstraps_and_an_ending_does_not(end, steps, value):
    """Each step pays 1 at a discount of 0.8."""
    Path("t.toml").write_text(
        f'map = "a"\nstart = {{ chamber = "a" }}\nsteps = {steps}\n'
        f"[[rule]]\nwhen = {{}}\nthen = {{ reward = 1, end = {end} }}"
    )
    setup = Setup.of(
        as_task("t.toml"),
        Settings().changed({"learning.discount": 0.8, "learning.t_max": 7, "optimiser.rate": 0.001}),
    )
    team = SerialTeam(setup, setup.server_state(), 1)
    team.advance(600_000)
    assert team.workers[0].actor.network.outputs.linear[0, -1] == pytest.approx(value, rel=0.03)


@pytest.mark.parametrize("source", ["kirth", "corridor.toml", "gym:FrozenLake-v1"])
def test_sampled_rewards_agree_with_exact_ones(source):
    Path("corridor.toml").write_text(CORRIDOR)
    setup = Setup.of(as_task(source), Settings().changed({"learning.t_max": 13}))
    weights = np.random.default_rng(1).normal(0, 0.15, setup.architecture.size).astype(np.float32)
    exact, episodes = measure(setup, weights).reward, sample_episodes(setup, weights, 20_000)[0]
    assert abs(episodes.mean() - exact) < 4 * stats.sem(episodes)
    worker, totals = Worker(setup, 0), 0
    for _ in range(3000):
        work(worker, weights)
        totals = totals + np.array(worker.totals[["episodes", "episode_reward"]].item())
    assert abs(totals[1] / totals[0] - exact) < 4 * episodes.std() / totals[0] ** 0.5


@pytest.mark.parametrize(
    "changes",
    [
        {"input.noise": "gaussian", "input.noise_sd": 0.3},
        {"input.noise": "poisson"},
        {"input.noise": "poisson", "input.peak_spikes": 200},
    ],
)
def test_noise_has_its_distribution(changes):
    Path("t.toml").write_text('map = "a"\nstart = { chamber = "a" }\nsteps = 1000')
    setup = Setup.of(as_task("t.toml"), Settings().changed(changes | {"learning.environments": 1000}))
    worker = Worker(setup, 0)
    work(worker, setup.initial_weights())
    dense, clean = worker.actor.network.dense, setup.codes.rates()[0]
    noisy, peak = level_of(dense.activity, dense.plan, 0, 21_000).astype(float), setup.settings.input.peak_spikes
    if changes["input.noise"] == "gaussian":
        levels = stats.norm.cdf(noisy, clean, 0.3)
    else:
        counts, random = np.rint(noisy * peak), np.random.default_rng(0)
        levels = stats.poisson.cdf(counts, peak * clean) - random.random(counts.shape) * stats.poisson.pmf(
            counts, peak * clean
        )
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-3
    assert np.abs(np.corrcoef(np.hstack([levels[1:], levels[:-1]]).T) - np.eye(60)).max() < 0.035


@pytest.mark.parametrize(
    ("name", "exact", "points"),
    [
        ("exp", np.exp, np.linspace(-30, 30, 999)),
        ("log", np.log, np.geomspace(1e-30, 9, 999)),
        ("sine", np.sin, np.linspace(-1.57, 1.57, 999)),
    ],
)
def test_vector_math(name, exact, points):
    function, points = getattr(vector_math, name), points.astype(np.float32)
    compiled = numba.njit(lambda x: function(x))
    np.testing.assert_allclose([compiled(x) for x in points], exact(points.astype(float)), rtol=3e-6)


def server_of(weights, **optimiser):
    state = ServerState.fresh(weights.astype(np.float32), np.ones((1, 1), bool))
    return Server(Settings().changed({"optimiser": optimiser}), state)


def push(server, gradient, version):
    return server.push(
        np.array(gradient, np.float32),
        np.ones((), kinds.TOTALS),
        np.zeros((0, 2), np.uint32),
        np.array([version, 0, 0], float),
        np.zeros(0, np.float32),
    )


def test_the_server_is_rmsprop():
    server = server_of(np.ones(4), rate=0.1, decay=0.9, epsilon=0.01, average=False, step_limit=0)
    weights, squares = np.ones(4), np.zeros(4)
    for gradient in np.random.default_rng(0).normal(size=(30, 4)):
        squares = 0.9 * squares + 0.1 * gradient**2
        weights -= 0.1 * gradient / np.sqrt(squares + 0.01)
        push(server, gradient, 0)
    np.testing.assert_allclose(server.state.weights, weights, rtol=1e-4)


def test_steps_and_norms_are_limited():
    server = server_of(np.zeros(2), rate=0.1, clip=5, step_limit=1)
    push(server, [30, -40], 0)
    np.testing.assert_allclose(server.state.weights, [-0.1, 0.1])
    np.testing.assert_allclose(server.state.mean_square, [0.09, 0.16], rtol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_gradient_that_is_not_finite_changes_nothing(bad):
    server = server_of(np.ones(40))
    for _ in range(ledger.DIVERGED_AFTER):
        assert not server.state.diverged
        push(server, [*np.ones(39), bad], 0)
    assert server.state.diverged and server.state.steps == 0
    assert (server.state.weights == 1).all() and not server.state.mean_square.any() and not server.state.pending.any()


@pytest.mark.parametrize(("workers", "group"), [(1, 1), (2, 1), (8, 7)])
def test_serial_staleness_and_averaging(cued, workers, group):
    setup = Setup.of(cued, Settings())
    team = SerialTeam(setup, setup.server_state(), workers)
    team.advance(10**9, 100)
    before = team.server.state.ledger.copy()
    team.advance(10**9, 70)
    gained = [team.server.state.ledger[key] - before[key] for key in ("staleness", "updates")]
    assert gained == [70 * (workers - 1), 70 / group]
