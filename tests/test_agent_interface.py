"""The contract of `distmaze.Agent`, to which every kind of agent is held."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import distmaze
from distmaze import DistmazeError, Learner
from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.setup import Setup
from distmaze.agents.methods import shipped
from distmaze.settings import Settings
from distmaze.world.loading import as_task

# The reward is at the end that `good` names. Episodes end there, or at a time limit that is a parameter too.
TRACK = """
map = "L a S b R"
actions = ["west", "east"]
steps = "limit"
start = { chamber = "S" }

[params]
good = "R"
pay = 1
limit = 6

[[rule]]
when = { into = "good" }
then = { reward = "pay", end = true }
"""
OWN_RULE = """
import numpy as np
from distmaze import Parameter, Rule, softmax

class Mine(Rule):
    rate = Parameter(0.3, 0, 1)

    def start(self):
        self.q = np.zeros((self.observations, self.actions))
        self.discount = 0.9

    def chances(self, seen):
        return softmax(3 * self.q[seen])

    def worth(self, seen, action):
        return self.q[seen, action]

    def learn(self, seen, action, reward, following, ended):
        future = 0.0 if ended else self.q[following].max()
        self.q[seen, action] += self.rate * self.random() * (reward + 0.9 * future - self.q[seen, action])
"""
NETWORKS = {
    "network": {},
    "one_hot_network": {"input.code": "one_hot"},
    "noisy_network": {"input.noise": "gaussian"},
    "recurrent_network": {"network.memory": 6},
}
RULES = ["q_learning", "sarsa", "dyna_q"]


def network(task, changes=None):
    """With random weights throughout, since an untrained network's policy is uniform."""
    settings = Settings().changed({"network.hidden": [8], "learning.reward_scale": 0.5} | (changes or {}))
    setup = Setup.of(as_task(task), settings)
    weights = np.random.default_rng(0).normal(0, 0.5, setup.architecture.size).astype(np.float32)
    return NetworkAgent(setup=setup, weights=weights)


@pytest.fixture
def track():
    Path("track.toml").write_text(TRACK)
    return distmaze.load_task("track.toml")


@pytest.fixture(params=[*NETWORKS, *RULES])
def new_agent(request, track):
    """Makes twins: agents of one kind that are alike in every way."""

    def make(task=track):
        if request.param in NETWORKS:
            return network(task, NETWORKS[request.param])
        return Learner(task, request.param, seed=3, epsilon=0.4)

    return make


def assert_same(table, other):
    assert table.keys() == other.keys()
    for name in table:
        np.testing.assert_array_equal(table[name], other[name], err_msg=name)


def test_replay_gives_the_probabilities_and_signals_of_a_simulation(new_agent):
    agent, twin = new_agent(), new_agent()
    assert isinstance(agent, distmaze.Agent)
    endings = 0
    for _ in range(2):  # the second round goes on from the first
        steps = agent.simulate(episodes=30)
        assert len(set(steps["chance"])) > 1
        endings += steps["ended"].sum()
        signals = twin.signals(steps)
        assert_same(signals, {name: steps[name] for name in ("value", "td_error")})
        np.testing.assert_array_equal(twin.replay(pd.DataFrame(steps)), steps["chance"])
    assert 0 < endings < 60  # both true endings and time limits were met


def test_actions_are_drawn_with_the_stated_probabilities(new_agent):
    """If action a has probability p, then [a was taken] / p has a mean of 1."""
    steps = new_agent().simulate(20_000)
    for action in ("west", "east"):
        assert np.mean((steps["action"] == action) / steps["chance"]) == pytest.approx(1, abs=0.07)


def test_a_simulation_goes_on_where_the_last_one_stopped(new_agent):
    whole = pd.DataFrame(new_agent().simulate(episodes=9))
    agent = new_agent()
    parts = [pd.DataFrame(agent.simulate(episodes=count)) for count in (4, 5)]
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), whole)
    assert whole["episode"].unique().tolist() == list(range(9))
    assert len(agent.simulate(7)["step"]) == len(agent.simulate(7, episodes=100)["step"]) == 7
    assert pd.DataFrame(agent.simulate(episodes=0)).empty


def test_only_simulate_and_replay_change_an_agent(new_agent):
    agent, twin = new_agent(), new_agent()
    steps = agent.simulate(episodes=5)
    twin.simulate(episodes=5)
    agent.signals(steps)
    agent.evaluate(episodes=20)
    agent.placed_in(agent.task).simulate(episodes=5)
    agent.save("agent.npz")
    assert_same(agent.roll_out(3, seed=1), agent.roll_out(3, seed=1))
    assert_same(agent.simulate(episodes=20), twin.simulate(episodes=20))


def test_an_agent_placed_in_the_same_task_with_its_actions_reordered_responds_alike(new_agent):
    Path("mirrored.toml").write_text(TRACK.replace('["west", "east"]', '["east", "west"]'))
    agent = new_agent()
    agent.simulate(episodes=20)
    placed = agent.placed_in("mirrored.toml")
    assert placed.task.actions == ("east", "west")
    steps = agent.simulate(episodes=10)
    np.testing.assert_allclose(placed.replay(steps), steps["chance"], rtol=1e-5)


@pytest.mark.parametrize("moved", [False, True])
def test_a_loaded_agent_goes_on_identically(new_agent, moved):
    agent = new_agent()
    agent.simulate(episodes=15)
    if moved:
        Path("longer.toml").write_text(TRACK.replace("L a S", "L c a S").replace('"west", "east"', '"east", "west"'))
        agent = agent.placed_in(distmaze.load_task("longer.toml", params={"good": "L"}, steps=9))
        agent.simulate(episodes=15)
    agent.save("agent.npz")
    for file in Path().glob("*.toml"):
        file.unlink()
    loaded = distmaze.load_agent("agent.npz")
    assert type(loaded) is type(agent) and loaded.task.name == agent.task.name
    assert_same(loaded.simulate(episodes=30), agent.simulate(episodes=30))
    assert loaded.evaluate(episodes=20).reward == agent.evaluate(episodes=20).reward


@pytest.mark.parametrize("method", shipped())
def test_every_shipped_rule_is_saved_whole(track, method):
    learner = Learner(track, method, seed=1).learn(episodes=15)
    if not learner.rule.predicts:
        learner.simulate(params={"good": ["a", "L", "b"]})
    loaded = distmaze.load_agent(learner.save("agent.npz"))
    assert_same(loaded.simulate(episodes=30), learner.simulate(episodes=30))


def test_a_rules_parameters_and_the_tasks_change_together(track):
    """With epsilon = 1 in the second session only, both actions then have a probability of one half."""
    learner = Learner(track, "q_learning", epsilon=0.2, epsilon_decay=0).learn(episodes=200)
    loaded = distmaze.load_agent(learner.vary(epsilon=[0, 1, 0]).save("agent.npz"))
    steps = loaded.simulate(params={"pay": [1, 2, 3]})
    np.testing.assert_array_equal(steps["chance"], np.where(steps["params.pay"] == 2, 0.5, 1))


def test_the_task_changes_from_one_session_to_the_next(new_agent):
    good = ["a", "a", "b"] * 20
    limit = [1, 3] * 30
    agent, twin = new_agent(), new_agent()
    steps = pd.DataFrame(agent.simulate(params={"good": good, "pay": 2, "limit": limit}))

    assert steps["params.good"].tolist() == [good[episode] for episode in steps["episode"]]
    at_goal = steps["next_chamber"] == steps["params.good"]
    assert steps["reward"].tolist() == (2 * at_goal).tolist() and steps["params.good"][at_goal].nunique() == 2
    for episode, rows in steps.groupby("episode"):
        assert len(rows) == limit[episode] or (len(rows) < limit[episode] and rows["ended"].iloc[-1])

    np.testing.assert_array_equal(twin.signals(steps)["td_error"], steps["td_error"])
    np.testing.assert_array_equal(twin.replay(pl.DataFrame(steps.to_dict("list"))), steps["chance"])
    afterwards = agent.simulate(episodes=30)
    assert afterwards["episode"][0] == 60 and agent.task.params == {}
    np.testing.assert_array_equal(afterwards["reward"], afterwards["next_chamber"] == "R")


def test_a_schedule_is_the_same_as_placing_the_agent_by_hand(new_agent):
    scheduled = new_agent().simulate(episodes=6, params={"pay": np.array([1, 1, 5, 5, 5, -1])})
    agent, parts = new_agent(), []
    for pay, episodes in [(1, 2), (5, 3), (-1, 1)]:
        agent = agent.placed_in(distmaze.load_task("track.toml", params={"pay": pay}))
        parts.append(agent.simulate(episodes=episodes))
    for name in parts[0]:
        np.testing.assert_array_equal(scheduled[name], np.concatenate([part[name] for part in parts]))
    assert len(new_agent().simulate(8, params={"pay": [1, 2] * 10})["step"]) == 8


def test_a_schedule_keeps_the_tasks_other_options(track):
    task = distmaze.load_task("track.toml", steps=2, params={"good": "b"})
    steps = network(task).simulate(episodes=40, params={"pay": 3})
    assert steps["step"].max() == 1 and set(steps["next_chamber"][steps["reward"] == 3]) == {"b"}


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda agent: agent.simulate(), "give steps or episodes"),
        (lambda agent: agent.simulate(params={"pay": 2}), "give steps or episodes"),
        (lambda agent: agent.simulate(episodes=3, params={"pay": [1, 2]}), "each of 3 episodes, but has 2"),
        (lambda agent: agent.simulate(params={"pay": []}), "no values"),
        (lambda agent: agent.simulate(params={"god": ["L"]}), "did you mean 'good'"),
        (lambda agent: agent.simulate(params={"pay": [1, np.nan]}), "finite number"),
        (lambda agent: agent.simulate(episodes=1, params=[1]), "params is a dict"),
        (lambda agent: agent.replay({"action": []}), "needs the columns"),
        (lambda agent: agent.replay(agent.roll_out(9) | {"params.pay": [1]}), "differ in length"),
        (lambda agent: agent.save(None), "path of a file"),
    ],
)
def test_misuse_gets_a_message_and_changes_nothing(track, misuse, message):
    for agent in (network(track), Learner(track, "q_learning")):
        with pytest.raises(DistmazeError, match=message):
            misuse(agent)
        assert agent.episodes == 0


@pytest.mark.parametrize("changes", [{}, {"network.memory": 6}])
@pytest.mark.parametrize("task", ["track.toml", "daw_two_step"])
def test_a_networks_replay_agrees_with_the_loop_that_trains_it(track, task, changes):
    """`roll_out` runs the training loop, with many episodes side by side."""
    agent = network(task, changes).silenced(hidden1=[0])
    steps = agent.roll_out(20, activity=False)
    np.testing.assert_allclose(agent.replay(steps), steps["chance"], rtol=1e-4)
    for name, column in agent.signals(steps).items():
        np.testing.assert_allclose(column, steps[name], atol=1e-4)


def test_a_recurrent_network_replays_what_came_before_in_the_episode(track):
    agent = network(track, {"network.memory": 6})
    steps = agent.simulate(episodes=20)
    rewarded_at_first = steps | {"reward": steps["reward"] + (steps["step"] == 0)}
    differs = agent.replay(rewarded_at_first) != steps["chance"]
    np.testing.assert_array_equal(differs, steps["step"] > 0)


def test_a_networks_simulation_earns_what_the_solver_says(track):
    agent = network(track)
    steps = agent.simulate(episodes=30_000)  # more steps than one call of the loop holds
    assert steps["reward"].sum() / 30_000 == pytest.approx(agent.evaluate().reward, abs=0.01)
    assert steps["episode"][-1] == 29_999


def test_a_network_in_an_environment_with_no_table_simulates_and_is_saved():
    agent = network("gym:CartPole-v1", {"input.normalise": True})
    first = agent.simulate(episodes=3)
    assert set(first["episode"]) == {0, 1, 2} and first["ended"].sum() == 3
    loaded = distmaze.load_agent(agent.save("pole.npz"))
    later = agent.simulate(50)
    assert_same(loaded.simulate(50), later)
    assert len(later["step"]) == 50 and later["episode"][0] == 3 and later["value"][0] != first["value"][0]
    with pytest.raises(DistmazeError, match="cannot be replayed"):
        agent.replay(first)


def test_saving_replaces_only_a_saved_agent(track):
    agent = network(track)
    Path("notes.txt").write_text("mine")
    np.savez("spikes.npz", counts=np.arange(3))
    Path("folder").mkdir()
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    for name in ("notes.txt", "spikes.npz", "folder"):
        with pytest.raises(DistmazeError, match="is not a saved agent"):
            agent.save(name)
        with pytest.raises(DistmazeError, match=name):
            distmaze.load_agent(name)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before

    agent.save("agent.npz")
    Learner(track, "sarsa").save("agent.npz")
    assert isinstance(distmaze.load_agent("agent.npz"), Learner)


def test_a_damaged_or_newer_file_is_refused(new_agent):
    new_agent().save("agent.npz")
    arrays = dict(np.load("agent.npz", allow_pickle=False))
    description = json.loads(arrays["distmaze_agent"].tobytes())
    newer = np.frombuffer(json.dumps(description | {"version": 2}).encode(), np.uint8)
    np.savez("newer.npz", **arrays | {"distmaze_agent": newer})
    with pytest.raises(DistmazeError, match="newer distmaze"):
        distmaze.load_agent("newer.npz")

    largest = max(arrays.keys() - {"distmaze_agent"}, key=lambda name: (arrays[name].size, name))
    np.savez("short.npz", **arrays | {largest: arrays[largest][..., :-1]})
    Path("cut.npz").write_bytes(Path("agent.npz").read_bytes()[:-40])
    assert not zipfile.is_zipfile("cut.npz")
    for name in ("short.npz", "cut.npz"):
        with pytest.raises(DistmazeError, match=name):
            distmaze.load_agent(name)


def test_a_users_rule_runs_only_if_it_is_named(track):
    Path("mine.py").write_text(OWN_RULE)
    agent = Learner(track, "mine.py:Mine", rate=0.7)
    agent.simulate(episodes=20)
    agent.save("agent.npz")

    Path("mine.py").write_text(OWN_RULE + "\nopen('ran', 'w').close()\n")
    with pytest.raises(DistmazeError, match="method="):
        distmaze.load_agent("agent.npz")
    assert not Path("ran").exists()

    Path("moved.py").write_text(OWN_RULE)
    loaded = distmaze.load_agent("agent.npz", method="moved.py:Mine")
    assert_same(loaded.simulate(episodes=20), agent.simulate(episodes=20))
    with pytest.raises(DistmazeError, match="Mine"):
        distmaze.load_agent("agent.npz", method="sarsa")

    arrays = dict(np.load("agent.npz"))  # nor is a file run that the saved agent itself names
    description = json.loads(arrays["distmaze_agent"].tobytes())
    description["details"]["method"] = "mine.py:Mine"
    np.savez("edited.npz", **arrays | {"distmaze_agent": np.frombuffer(json.dumps(description).encode(), np.uint8)})
    with pytest.raises(DistmazeError, match="damaged"):
        distmaze.load_agent("edited.npz")
    assert not Path("ran").exists()
