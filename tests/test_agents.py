"""What holds for every kind of agent."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import distmaze
from distmaze import DistmazeError, Learner, load_task
from distmaze.agents.methods import shipped

MAZE = """map = '''
a b c
d e G
'''
start = { chamber = "d" }
steps = 12
actions = ["north", "east", "south", "west"]
rule = [{ when = { into = "G" }, then = { reward = 1, end = true } }]
"""
WALLED = MAZE.replace("steps", 'walls = [["a", "b"], ["a", "d"]]\nsteps')
REORDERED = MAZE.replace('"north", "east"', '"east", "north"')


def task_of(text):
    Path("t.toml").write_text(text)
    return load_task("t.toml")


@pytest.mark.slow
@pytest.mark.parametrize("method", shipped())
def test_replay_gives_back_the_chances_that_were_acted_on(method):
    task = task_of(MAZE)
    acting, replaying = Learner(task, method, 2), Learner(task, method, 2)
    steps = acting.simulate(20_000)
    np.testing.assert_array_equal(replaying.replay(pd.DataFrame(steps)), steps["chance"])
    unlogged, after = Learner(task, method, 2).learn(20_000), acting.simulate(100)
    np.testing.assert_array_equal(replaying.replay(after), after["chance"])
    np.testing.assert_array_equal(unlogged.simulate(100)["chance"], after["chance"])
    assert steps["chance"].min() > 0


def test_quick_choices_follow_the_chances():
    steps = Learner(task_of(MAZE), "q_learning", epsilon=0.3).simulate(40_000)
    assert stats.binomtest(int(np.isclose(steps["chance"][5000:], 0.3 / 4).sum()), 35_000, 0.3 * 3 / 4).pvalue > 1e-3


def test_the_table_of_steps_is_one_for_all_agents(cued_run):
    task = task_of(MAZE)
    network = distmaze.train(task, serial=True, steps=1).agent.roll_out(20, activity=False)
    learner = Learner(task, "sarsa")
    for steps in map(pd.DataFrame, (network, learner.simulate(300), learner.roll_out(5))):
        assert set(steps) - {"updates"} == set(network)
        goes_on = steps.episode.diff(-1) == 0
        assert (steps.next_chamber == steps.chamber.shift(-1))[goes_on].all()
        assert ((steps.next_chamber == "G") == steps.ended).all()


@pytest.mark.parametrize("kind", ["q_learning", "a3c"])
def test_agents_are_placed_by_name(kind):
    walled, plain, reordered = map(task_of, (WALLED, MAZE, REORDERED))
    assert walled.observations < plain.observations
    agent = distmaze.train(walled, serial=True).agent if kind == "a3c" else Learner(walled, kind).learn(20_000)
    here = agent.evaluate()
    assert here.reward > 0.99 and here.length < 2.3
    for probe in (plain, reordered):
        assert agent.evaluate(probe).length == pytest.approx(here.length, abs=0.02)
    moved = task_of(MAZE.replace('into = "G"', 'into = "a"'))
    assert agent.evaluate(moved).reward < 0.2
    with pytest.raises(DistmazeError, match="does not fit cued: the task's actions"):
        agent.evaluate("cued")


def test_a_placed_learner_learns_on_and_leaves_the_first_alone():
    first = Learner(task_of(WALLED), "sarsa_lambda", epsilon=0.3).learn(5000)
    before, moved = first.values, task_of(REORDERED.replace('into = "G"', 'into = "a"'))
    placed = first.placed_in(moved)
    twin = copy.deepcopy(placed)
    assert placed.learn(50_000).evaluate().reward == moved.evaluate(placed.greedy_policy()) == 1
    np.testing.assert_array_equal(twin.learn(50_000).values, placed.values)
    np.testing.assert_array_equal(first.values, before)


def test_a_policy_is_matched_by_name():
    plain, walled = task_of(REORDERED), task_of(WALLED)
    assert walled.evaluate(Learner(plain, "q_learning").learn(20_000).greedy_policy()) == 1
    with pytest.raises(DistmazeError, match="has no row for a plain"):
        plain.evaluate(walled.best_memoryless.policy)


def test_a_lesioned_agent_trains_on_and_stays_lesioned(cued_run):
    lesioned = cued_run.agent.silenced(hidden1=range(48))
    run = distmaze.train(start_from=lesioned, serial=True)
    assert run.curve["exact_reward"][0] == pytest.approx(lesioned.evaluate().reward)
    assert run.summary["reward_per_episode"] > max(26, lesioned.evaluate().reward)
    agent = distmaze.load_run(run.folder).agent
    assert not agent.setup.architecture.layers(agent.weights)[1][0][:48].any()


@pytest.mark.parametrize(
    "misuse",
    [
        lambda agent: distmaze.Agent(agent.task, agent.setup, agent.weights),
        lambda agent: agent.evaluate(2.5),
        lambda agent: agent.roll_out("ten"),
        lambda agent: agent.silenced(hiden1=[0]),
        lambda agent: agent.task.evaluate(agent),
        lambda agent: distmaze.train(start_from=Learner("cued", "sarsa")),
        lambda agent: distmaze.train(agent),
        lambda agent: distmaze.load_run(None),
        lambda agent: distmaze.plot(agent),
        lambda agent: Learner("cued", agent),
        lambda agent: Learner("cued", "sarsa").learn(-1),
        lambda agent: Learner("cued", "sarsa").replay({"action": []}),
        lambda agent: Learner("wtrack", "sarsa").replay(agent.roll_out(1)),
    ],
)
def test_misuse_gets_a_message(cued_run, misuse):
    with pytest.raises(DistmazeError):
        misuse(cued_run.agent)
