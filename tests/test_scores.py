"""Floors, ceilings, and what is said about a result."""

import sys
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import distmaze
from distmaze import DistmazeError, load_task, task_from_arrays, train
from distmaze.studies.wording import ranking_in_words, verdicts

TRACK = """map = "S + + + + + + + + + + G"
start = { chamber = "S" }
steps = 40
actions = ["east", "west", "nosepoke"]
rule = [{ when = { into = "G" }, then = { reward = 1, end = true } }]
"""


def written(text):
    Path("t.toml").write_text(text)
    return "t.toml"


class Hearing(distmaze.Listener):
    def __init__(self):
        self.notices = []

    def notice(self, message):
        self.notices.append(message)


def ideal_observer(moves, rewards, shown, steps):
    """Every history, with no pruning. A belief is unnormalised, and splits by observation and reward."""

    @cache
    def worth(belief, left):
        best = -np.inf
        for action in range(moves.shape[1]):
            flow = np.array(belief)[:, None] * moves[:, action]
            total = (flow * rewards[:, action]).sum()
            for seen in set(shown) if left > 1 else ():
                for paid in (0, 1):
                    total += worth(tuple((flow * (rewards[:, action] == paid)).sum(axis=0) * (shown == seen)), left - 1)
            best = max(best, total)
        return best

    return sum(worth(tuple((shown == seen) / len(shown)), steps) for seen in set(shown))


@pytest.mark.parametrize("seed", range(6))
def test_the_ceiling_is_the_ideal_observer_s_value(seed):
    random, shown = np.random.default_rng(seed), np.array([0, 0, 0, 1, 1])
    moves, rewards = random.dirichlet(np.full(5, 0.3), (5, 2)), random.integers(2, size=(5, 2, 5))
    task = task_from_arrays(moves, rewards, np.full(5, 0.2), 5, observations=shown)
    exact = ideal_observer(moves, rewards, shown, 5)
    assert task.references.ceiling_low - 1e-9 <= exact <= task.ceiling + 1e-9 < 1.001 * exact


@pytest.mark.parametrize(
    ("name", "floor", "ceiling"),
    [("cued", 1.055393, 27.223715), ("reversal", 8.270833, 34.8588), ("gym:CliffWalking-v1", -200, -13)],
)
def test_reference_values(name, floor, ceiling):
    task = load_task(name)
    assert (task.floor, task.ceiling) == pytest.approx((floor, ceiling), rel=1e-4)


def test_doing_nothing_scores_nothing():
    shocks = TRACK.replace("rule = [", 'rule = [{ when = { action = "nosepoke" }, then = { reward = -5 } }, ')
    task = load_task(written(shocks))
    assert task.chance < -50 and task.score(task.evaluate(np.tile([0, 1, 0], (task.observations, 1)))) == 0
    avoidance = load_task(written(shocks.replace("reward = 1,", "reward = -1,")))
    assert (avoidance.floor, avoidance.ceiling) == (avoidance.chance, 0)


def test_episode_length_stands_beside_the_optimum_s():
    summary = train(written(TRACK), serial=True, steps=1).summary
    assert summary["optimal_length"] == 11 and 38 < summary["episode_length"] < 40


@pytest.mark.parametrize(
    ("task", "settings", "cause"),
    [
        (TRACK.replace("+ G", "+ " * 20 + "G"), {"run.steps": 5000}, "never met a reward"),
        ("cued", {"run.steps": 20_000}, "still rising"),
        ("delayed_cue", {"run.steps": 3e6}, "needs memory"),
        (
            TRACK.replace(
                "rule = [", 'rule = [{ when = { action = "nosepoke" }, then = { reward = 0.3, end = true } }, '
            ),
            {"learning.discount": 0.5, "run.steps": 1e6},
            "a smaller reward is worth more",
        ),
    ],
)
def test_a_run_that_ends_short_says_why(task, settings, cause):
    hearing = Hearing()
    run = train(written(task) if "map" in task else task, settings=settings, serial=True, listener=hearing)
    assert cause in run.summary["notes"][-1]
    assert any("--config memory" in notice for notice in hearing.notices) == (task == "delayed_cue")


def test_where_the_task_changes_under_the_agent_the_verdict_counts_learning():
    agents = [{"method": "q_learning", "set": {"tabular": {"step_size": 0.6, "epsilon": 0.02, "discount": 0.0}}}, {}]
    bandit = (
        (Path(__file__).with_name("spelt_out") / "reversal.toml")
        .read_text()
        .replace("left centre right", "centre")
        .replace(', "nosepoke"]', "]")
    )
    for side, action in (("left", "west"), ("right", "east")):
        bandit = bandit.replace(f'"nosepoke", chamber = "{side}"', f'"{action}"')
    study = distmaze.run_study({"tasks": written(bandit), "agent": agents, "seeds": 4}, steps=2e6, serial=True)
    assert study.ranking["reward_while_learning"][0] > study.groups[0].references.best_memoryless + 2
    assert "a tabular method wins" in verdicts(study)[0] and "for q_learning while learning" in verdicts(study)[0]


def test_the_table_shows_seeds_that_end_badly():
    study = distmaze.run_baselines(methods="sarsa", seeds=12, steps=1500, serial=True)
    scores = study.results["score"]
    assert ranking_in_words(study)["cued"][0]["Worst seed"] == f"{scores.min():.3f} ({(scores < 0.9).sum()} under 0.9)"


class Gusty(FrozenLakeEnv):
    def __init__(self, gusts):
        super().__init__(is_slippery=True)
        self.gusts = gusts

    def step(self, action):
        return super().step(0 if self.np_random.random() < self.gusts else action)


class Session(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return 0, {}

    def step(self, action):
        self.clock += 1
        return 0, 1.0, self.clock == 700, False, {}


gym.register("Gusty-v0", Gusty)
gym.register("Session-v0", Session)


def test_a_table_is_trusted_only_if_the_steps_obey_it():
    assert load_task(written('gym = "Gusty-v0"\noptions = { gusts = 0 }'), steps=100).optimum == pytest.approx(0.74419)
    with pytest.raises(DistmazeError, match="no transition table that its steps obey"):
        load_task(written('gym = "Gusty-v0"\noptions = { gusts = 0.02 }'))


def test_an_environment_that_ends_by_itself_is_not_cut_short():
    run = train("gym:Session-v0", settings={"run.episodes": 2}, serial=True, steps=100)
    assert run.summary["reward_per_episode"] == 700


def test_opening_a_run_imports_nothing_that_it_names(monkeypatch):
    entry = "gymnasium.envs.classic_control:CartPoleEnv"
    Path("lab_envs.py").write_text(f"import gymnasium\ngymnasium.register('Lab-v0', '{entry}')")
    monkeypatch.syspath_prepend(".")
    train("gym:lab_envs:Lab-v0", settings={"run.episodes": 2}, serial=True, steps=100, out="run")
    del sys.modules["lab_envs"], gym.registry["Lab-v0"]
    assert distmaze.make_report("run").exists() and distmaze.load_run("run").summary["finished"]
    with pytest.raises(DistmazeError, match="`import lab_envs` first"):
        distmaze.load_run("run").agent.evaluate()
    assert "lab_envs" not in sys.modules
