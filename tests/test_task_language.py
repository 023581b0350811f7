"""Parameters, variables, graphs, doors, trials and drawings; and the shipped paradigms against their own arithmetic."""

import tomllib
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from test_task_files import load

import distmaze
from distmaze import DistmazeError, Learner, load_task
from distmaze.documents import SHIPPED

PARADIGMS = [
    "radial8",
    "two_step",
    "daw_two_step",
    "six_arm",
    "water_maze",
    "plus_maze",
    "non_match",
    "block_reversal",
    "foraging",
    "detour",
]
BOX = """map = "box"
actions = ["a", "b"]
start = { chamber = "box" }
steps = 3
[params]
size = 2
[variables]
n = { count = 3 }
side = ["a", "b"]
met = { set = ["a", "b"] }
[[rule]]
when = {}
then = { reward = "REWARD", n = "n + 1 if n < 3 else n", met = "met + action", side = "action" }
"""


def planned(step, start, steps, actions, choose=max):
    """`step(state, action)` gives (chance, reward, next state) triples."""

    @cache
    def value(state, left):
        if not left:
            return 0
        return choose([sum(p * (r + value(s, left - 1)) for p, r, s in step(state, a)) for a in actions(state)])

    return np.mean([value(state, steps) for state in start])


def agrees(task, *model):
    assert (task.optimum, task.chance) == pytest.approx((planned(*model), planned(*model, np.mean)))


@pytest.mark.parametrize("name", PARADIGMS)
def test_a_paradigm_is_short_and_names_its_source(name):
    text = (SHIPPED / "tasks" / f"{name}.toml").read_text()
    assert len(text.splitlines()) <= 40 and any(map(str.isdigit, tomllib.loads(text)["description"]))


def test_the_radial_maze():
    task = load_task("radial8")
    assert (task.optimum, task.ceiling, task.chance) == pytest.approx((8, 8, 8 * (1 - (7 / 8) ** 8)))


def test_the_two_step_task():
    """The ideal observer's belief is one number, so a fine grid over it gives the ceiling."""
    belief, value = np.linspace(0, 1, 4001), np.zeros(4001)
    for _ in range(100):
        ports = []
        for good in (0.9, 0.1):
            pays = belief * good + (1 - belief) * (1 - good)
            after = (belief * good / pays, belief * (1 - good) / (1 - pays))
            won, lost = (np.interp(0.025 + 0.95 * one, belief, value) for one in after)
            ports.append(pays * (1 + won) + (1 - pays) * lost)
        value = np.maximum(0.8 * ports[0] + 0.2 * ports[1], 0.2 * ports[0] + 0.8 * ports[1])
    task = load_task("two_step")
    assert (task.optimum, task.ceiling, task.chance) == pytest.approx((74, value[2000], 50), rel=1e-5)
    assert load_task("two_step", params={"common": 1, "Trials": 10}).optimum == pytest.approx(9)


def test_the_six_arm_track():
    def step(state, arm):
        here, outer = state
        return [(1, arm == 3 or (here == 3 and arm in {1, 5} - {outer}), (arm, arm if arm in (1, 5) else outer))]

    task = load_task("six_arm", params={"left": 1, "centre": 3, "right": 5})
    agrees(task, step, [(None, None)], 100, lambda state: set(range(6)) - {state[0]})


def test_the_block_reversal():
    def step(state, lever):
        better, run = state
        after = (better, 0) if lever != better else (1 - better, 0) if run == 7 else (better, run + 1)
        return [(1, 0.8 if lever == better else 0.2, after)]

    agrees(load_task("block_reversal"), step, [(0, 0), (1, 0)], 100, lambda _: (0, 1))


def test_foraging_keeps_a_bait_until_it_is_taken():
    def step(state, side):
        rich, *baits = state
        odds = [1 if bait else 0.4 if place == rich else 0.05 for place, bait in enumerate(baits)]
        for held, chance in ((1, odds[1 - side]), (0, 1 - odds[1 - side])):
            for after, swap in ((rich, 0.98), (1 - rich, 0.02)):
                yield chance * swap, odds[side], (after, *((held, 0) if side else (0, held)))

    agrees(load_task("foraging"), step, [(0, 0, 0), (1, 0, 0)], 100, lambda _: (0, 1))


def test_non_match_needs_memory_at_any_delay():
    task = load_task("non_match", params={"delay": 5, "trials": 7})
    assert (task.steps, task.ceiling, task.best_memoryless.reward) == pytest.approx((49, 7, 3.5))


@pytest.mark.parametrize(
    ("name", "params", "length"),
    [
        ("water_maze", {}, (5 + 5 + 9 + 9) / 4),
        ("plus_maze", {"box": "N"}, 4),
        ("detour", {}, 6),
        ("detour", {"near_block": 1}, 10),
        ("detour", {"far_block": 1}, 12),
    ],
)
def test_shortest_ways_by_counting(name, params, length):
    found = load_task(name, params=params).references
    assert (found.optimum, found.optimal_length) == pytest.approx((1, length))


def test_the_plus_maze_parts_place_from_response():
    for response, arm in ((0, "W"), (1, "E")):
        task = load_task("plus_maze", params={"box": "N", "response": response})
        steps = pd.DataFrame(Learner(task, "td0").simulate(5000))
        assert set(steps.next_chamber[steps.reward > 0]) == {arm} and "s" not in set(steps.chamber)


def test_drifting_chances_are_a_reflected_random_walk():
    random, walk = np.random.default_rng(0), []
    level = random.uniform(0.25, 0.75, 20_000)
    for _ in range(201):
        walk.append(level)
        level = level + random.normal(0, 0.025, len(level))
        level = np.where(level > 0.75, 1.5 - level, np.where(level < 0.25, 0.5 - level, level))
    task = load_task("daw_two_step", params={"common": 1})
    left = np.tile([1, 0], (task.observations, 1))
    totals = np.bincount(
        (steps := Learner(task, "td0", policy=left).simulate(episodes=1500))["episode"], steps["reward"]
    )
    assert stats.ks_2samp(totals, (random.random(np.shape(walk)) < walk).sum(axis=0)).pvalue > 1e-3
    with pytest.raises(DistmazeError, match="it has no exact values"):
        task.evaluate(left)
    summary = distmaze.train(task, serial=True, steps=50_000).summary
    assert summary["score"] is None and summary["reward_interval"]


@pytest.mark.parametrize("config", ["default", "memory"])
def test_no_agent_takes_what_is_not_on_offer(config):
    run = distmaze.train("six_arm", config, serial=True, steps=1)
    steps = pd.DataFrame(run.agent.untrained().roll_out(300, activity=False))
    shares = steps[steps.chamber == "3"].action.value_counts(normalize=True)
    assert dict(shares) == pytest.approx(dict.fromkeys("01245", 0.2), abs=0.03)
    assert gym.make("distmaze/Task-v0", task="two_step").reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("reward", "optimum"),
    [
        ("size * n", 6),
        ("action not in met", 2),
        ("len(met) + (met == [a, b])", 4),
        ("max(n, 1) ** 2 / size", 3),
        ("0 < n <= 1 and side != action", 1),
        ("flip(n / 4) * pick(1, 2, 6)", 2.25),
        ("-1 if not met else ACTION == 'b'", 1),
    ],
)
def test_expressions(reward, optimum):
    assert load(BOX.replace("REWARD", reward)).optimum == pytest.approx(optimum)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("REWARD", "__import__('os').mkdir('ran')", "is not allowed"),
        ("REWARD", "open('ran', 'w')", "no function is named 'open'"),
        ("REWARD", "sise * 2", "rule 1.then.reward: nothing is named 'sise'; did you mean 'size'"),
        ("REWARD", "side + 1", "is a name, where a number is needed"),
        ("REWARD", "n = 1", "compare with =="),
        ("REWARD", "1 / (2 - n)", "reward: should be a finite number.*met in chamber box, n 2"),
        ("REWARD", "9 ** 9 ** 9", "finite"),
        ("REWARD", "flip(n)", "a probability is not between 0 and 1"),
        ('"REWARD", n = "n + 1 if n < 3 else n"', '1, n = "n + 2"', "gives a value that n cannot have"),
        ("when = {}", 'when = { if = "flip(0.5)" }', "only in `then`"),
        (
            "when = {}",
            'when = { action = "side" }\noffered = false\n[[rule]]\nwhen = {}',
            "depends on something hidden",
        ),
        (
            "when = {}",
            "when = { n = 2 }\noffered = false\n[[rule]]\nwhen = {}",
            "no action is on offer in chamber box, n 2",
        ),
        (
            "{ count = 3 }",
            f"{{ set = {list(range(70))} }}",
            r"states \(n 2\^70 x met 2\^2 x side 2\) is past the limit",
        ),
        ("size = 2", "reward = 2", "'reward' already means something"),
        ("size = 2", 'size = "big"', "params.size: 'big' is neither a number"),
    ],
)
def test_faults(old, new, message):
    with pytest.raises(DistmazeError, match=f"^my.toml: .*{message}"):
        load(BOX.replace(old, new).replace("REWARD", "1"))
    assert not Path("ran").exists()


TOKENS = [
    "n",
    "side",
    "met",
    "a",
    "b",
    "size",
    "1",
    "0",
    "2.5",
    "+",
    "-",
    "*",
    "/",
    "==",
    "<",
    "in",
    "not",
    "and",
    "if",
    "else",
    "(",
    ")",
    "[",
    "]",
    ",",
    "flip(",
    "len(",
    "pick(",
    "all",
    "'a'",
    "action",
]


@given(st.lists(st.sampled_from(TOKENS), min_size=1, max_size=6), st.sampled_from(["REWARD", "met + action", "n + 1"]))
def test_any_expression_gives_a_task_or_a_message(tokens, place):
    try:
        assert np.isfinite(load(BOX.replace(place, " ".join(tokens)).replace("REWARD", "1")).optimum)
    except DistmazeError as error:
        assert str(error).startswith("my.toml: ")


def drawn(drawing):
    rules = 'rule = [{ when = { into = "G" }, then = { reward = 1, end = true } }]'
    return load(f'map = """\n{drawing}\n"""\nstart = {{ chamber = "S" }}\nsteps = 30\n{rules}')


@pytest.mark.parametrize(
    ("drawing", "length"),
    [
        ("#####\n#S#G#\n#...#\n#####", 4),
        ("  #####\r\n  #S#G#\r\n  #   #\r\n  #####", 4),
        ("# # # # #\n# S # G #\n# . . . #", 4),
        ("S...G", 4),
        ("S+.G\n.+++", 5),
        ("SFF\nFFG", 3),
        ("G..S.G", 2),
    ],
)
def test_drawings(drawing, length):
    assert drawn(drawing).references.optimal_length == length


@pytest.mark.parametrize(("drawing", "message"), [("#S.+G#", "floor or wall"), ("SxyG", "one per character")])
def test_a_drawing_that_could_be_read_two_ways_is_refused(drawing, message):
    with pytest.raises(DistmazeError, match=message):
        drawn(drawing)


def test_a_task_with_no_reward_in_reach_is_not_trained():
    drawn("S . . G")
    for work in (distmaze.train, distmaze.run_baselines):
        with pytest.raises(DistmazeError, match="no reward can be reached"):
            work("my.toml", serial=True)


def test_parameters_are_stored_with_a_run_and_cannot_change_on_resuming():
    distmaze.train("two_step", settings={"task.params.good": 0.7}, serial=True, steps=1, out="run")
    assert distmaze.load_run("run").task.optimum == pytest.approx(62)
    with pytest.raises(DistmazeError, match=r"cannot change task\.params\.good"):
        distmaze.train(resume="run", settings={"task.params.good": 0.9})
    with pytest.raises(DistmazeError, match="no parameter 'god'; did you mean 'good'"):
        load_task("two_step", params={"god": 1})
