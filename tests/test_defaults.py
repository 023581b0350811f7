"""With no settings, on tasks that nothing was tuned to. `python -m benchmarks defaults` runs many more."""

from pathlib import Path

import numpy as np
import pytest
from test_exploration import TASKS
from test_scores import TRACK, written

import distmaze
from benchmarks.generated import generate

TD = ["sarsa", "expected_sarsa", "q_learning", "double_q", "sarsa_lambda"]


@pytest.mark.slow
@pytest.mark.parametrize("task", [*range(5000, 5005), "gym:CliffWalking-v1"])
def test_a3c_and_the_td_methods_solve_it(task):
    source = task if isinstance(task, str) else written(generate(task))
    design = {"tasks": source, "agent": [{}, *({"method": name} for name in TD)], "seeds": 1}
    study = distmaze.run_study(design, {"run.points": 1}, serial=True)
    found = study.groups[0].references  # the optimum may use the clock, which no agent sees
    assert study.results["score"].min() >= 0.95 * found.score(found.best_memoryless)


def test_the_units_of_reward_change_nothing():
    scores = []
    for unit in (1, 1e-3, 777):
        Path(f"{unit}.toml").write_text(TRACK.replace("reward = 1", f"reward = {unit}"))
        design = {"tasks": f"{unit}.toml", "agent": [{}, {"method": "sarsa"}], "seeds": 1}
        scores.append(distmaze.run_study(design, steps=300_000, serial=True).curves["score"])
    assert scores[0] == pytest.approx(scores[1]) and scores[0] == pytest.approx(scores[2]) and scores[0].max() > 0.9


def test_what_is_given_wins_and_what_is_derived_is_stored():
    derived = distmaze.train(written(TRACK), serial=True, steps=1).settings
    run = distmaze.train("t.toml", settings={"learning.discount": 0.9, "exploration.bonus": 0}, serial=True, steps=1)
    stored = distmaze.load_run(run.folder).settings
    assert derived.learning.discount > 0.9 == stored.learning.discount
    assert derived.exploration.bonus > 0 == stored.exploration.bonus
    assert stored.as_table()["learning"] == run.settings.as_table()["learning"]


def test_the_paper_s_config_derives_nothing():
    tables = [distmaze.train(task, "paper", serial=True, steps=1).settings.as_table() for task in ("cued", "wtrack")]
    assert all(tables[0][section] == tables[1][section] for section in ("learning", "exploration", "optimiser"))


GAMBLE = """map = "sure + S + + risky"
start = { chamber = "S" }
steps = 60
[[rule]]
when = { chamber = "sure", action = "nosepoke" }
then = { reward = 1, end = true }
[[rule]]
when = { chamber = "risky", action = "nosepoke" }
then = [{ chance = 0.2, reward = 12, end = true }, { chance = 0.8, end = true }]
"""
COSTLY_POOL = '''map = """
a + + + + + b
+ + + + P + +
+ + + + + + +
c + + + + + d
"""
actions = ["north", "east", "south", "west"]
start = { chamber = ["a", "b", "c", "d"] }
steps = 80
rule = [{ when = { into = "P" }, then = { end = true } }, { when = {}, then = { reward = -1 } }]
'''
CLIFF = '''map = """
+ + + + + + + +
+ + + + + + + +
S a b c d e f G
"""
actions = ["north", "east", "south", "west"]
start = { chamber = "S" }
steps = 100
[[rule]]
when = { into = ["a", "b", "c", "d", "e", "f"] }
then = { reward = -10, chamber = "S" }
[[rule]]
when = { into = "G" }
then = { reward = 1, chamber = "S" }
'''
SEARCHERS = "mc_on_policy,mc_off_policy,actor_critic"


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [GAMBLE, COSTLY_POOL, *((TASKS / f"{name}.toml").read_text() for name in ("patience", "pitfalls", "shocks"))],
    ids=["gamble", "costly pool", "patience", "pitfalls", "shocks"],
)
def test_monte_carlo_control_and_the_actor_critic_solve_it(text):
    study = distmaze.run_baselines(written(text), SEARCHERS, {"run.points": 1}, seeds=2, serial=True)
    assert study.results["score"].min() >= 0.9


@pytest.mark.slow
def test_beside_a_cliff_on_policy_monte_carlo_reaches_its_own_fixed_point():
    """The best epsilon-greedy policy keeps a row away from the edge."""
    task = distmaze.load_task(written(CLIFF))
    model, values = task.model, np.zeros(task.states)
    for _ in range(300):
        q = (model.reward + 0.9 * values[model.state])[:-1].reshape(task.states, 4)  # each move has one outcome
        values = 0.98 * q.max(axis=1) + 0.02 * q.mean(axis=1)
    safe_path = task.score(task.evaluate(np.eye(4)[q.argmax(axis=1)]))
    on_policy, *others = distmaze.run_baselines(task, SEARCHERS, {"run.points": 1}, seeds=3, serial=True).groups
    assert safe_path < 0.9 and on_policy.outcome.values == pytest.approx(safe_path)
    assert min(group.outcome.values.min() for group in others) > 0.99


def test_the_tabular_bonus_against_a_plain_loop():
    given = {"beta": 2, "discount": 0.5, "bonus": 0.7, "bonus_steps": 200}
    steps = distmaze.Learner("block_reversal", "actor_critic", **given).simulate(300)
    value, tries, mean = 0, {"left": 0, "right": 0}, 0
    for number, (action, reward) in enumerate(zip(steps["action"], steps["reward"], strict=True), 1):
        assert steps["value"][number - 1] == pytest.approx(value)
        tries[action] += 1
        rarity = (tries[action] / (number / 2)) ** -0.5
        mean += 0.001 * (rarity - mean)
        value += 0.3 * (reward + max(0, 1 - number / 200) ** 2 * 0.7 * (rarity - mean) - 0.5 * value)


@pytest.mark.parametrize("method", SEARCHERS.split(","))
def test_an_animal_gets_no_tabular_bonus(method):
    design = {"tasks": written(GAMBLE), "agent": {"method": method}, "seeds": 1, "steps": 10}
    assert "tabular.bonus" in distmaze.run_study(design, serial=True).groups[0].settings
    design |= {"steps": None, "phase": {"name": "a", "steps": 10}}
    assert "tabular.bonus" not in distmaze.run_study(design, serial=True).groups[0].settings


@pytest.mark.parametrize("idle", [{"step_size": 0.1, "recency": 8}, {"epsilon": 0.1, "bonus_steps": 1000}])
def test_a_tabular_setting_that_would_change_nothing_is_refused(idle):
    with pytest.raises(distmaze.DistmazeError, match="changes nothing"):
        distmaze.Learner("cued", "mc_on_policy", **idle)
