import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import sparse, stats

from distmaze import DistmazeError, MazeEnv, load_task, task_from_arrays
from distmaze.settings import InputSettings
from distmaze.world.codes import make_codes
from distmaze.world.exact import solver
from distmaze.world.exact.memoryless import reward_and_advantages
from distmaze.world.maze import path_distances, read_maze


def test_alias_tables_hold_the_chances():
    random = np.random.default_rng(0)
    chances = random.dirichlet(np.full(30, 0.3), (30, 4))
    chances[0] = 1 / 30
    model = task_from_arrays(chances, np.zeros((30, 4)), 0, 5).model
    counts = np.repeat(np.diff(model.first), np.diff(model.first))
    kept = model.keep / 2**32
    drawn = (kept + np.bincount(model.alias, 1 - kept, len(kept))) / counts
    np.testing.assert_allclose(drawn, model.chance, atol=1e-9)


def test_the_policy_gradient_matches_finite_differences(kirth):
    random = np.random.default_rng(0)
    policy, direction = random.dirichlet(np.ones(6), 21), random.normal(size=(21, 6))
    direction -= direction.mean(axis=1, keepdims=True)
    visits = np.bincount(kirth.model.observation, solver.follow(kirth.model, policy)[1])
    slope = (visits[:, None] * reward_and_advantages(kirth.model, policy)[1] * direction).sum()
    above, below = (kirth.evaluate(policy + step * direction) for step in (1e-6, -1e-6))
    assert slope == pytest.approx((above - below) / 2e-6, rel=1e-5)


def test_path_distances_agree_with_scipy():
    doors = load_task("labyrinth").layout.maze.doors
    graph = sparse.coo_array((np.ones(doors.size), (np.arange(len(doors)).repeat(4), doors.ravel())))
    distance = np.empty(len(doors), np.float32)
    path_distances(doors, 5, distance, np.empty(len(doors), np.int32))
    np.testing.assert_array_equal(distance, sparse.csgraph.shortest_path(graph.tocsr(), unweighted=True, indices=5))


@pytest.mark.parametrize("name", ["cued", "wtrack", "labyrinth"])
@pytest.mark.parametrize("tuning", ["sigmoid", "gaussian"])
def test_codes_cover_every_chamber_and_part_every_observation(name, tuning):
    task = load_task(name)
    for seed in range(10):
        codes = make_codes(task, InputSettings(tuning=tuning), seed)
        assert codes.place.max(axis=1).min() > 0.5
        assert len(np.unique(codes.rates().round(2), axis=0)) == task.observations
        assert codes.shared() == 0


def test_default_codes(cued):
    codes, again, other = (make_codes(cued, InputSettings(), seed) for seed in (1, 1, 2))
    assert (codes.place.shape, codes.context.shape) == ((7, 20), (3, 10))
    assert np.diff(np.sort(codes.context, axis=0), axis=0).min() > 0.25
    assert (codes.rates() == again.rates()).all() and (codes.rates() != other.rates()).any()


def test_no_field_leaks_through_a_wall():
    Path("u.toml").write_text(
        'map = "a b c d e f\\nl k j i h g"\nstart = { chamber = "a" }\nsteps = 9\n'
        'walls = [["a", "l"], ["b", "k"], ["c", "j"], ["d", "i"], ["e", "h"]]'
    )
    task = load_task("u.toml")
    along = make_codes(task, InputSettings(), 0).place[np.argsort(task.layout.maze.chambers.names)]
    for field in along.T:
        assert (np.diff(field[np.argsort(abs(np.arange(12) - field.argmax()), kind="stable")]) <= 0).all()


def test_shared_codes_are_counted():
    task = load_task("labyrinth")
    codes = make_codes(task, InputSettings(place_cells=12), 0)
    _, sizes = np.unique(np.rint(codes.rates() * 1000), axis=0, return_counts=True)
    assert codes.shared() == sizes[sizes > 1].sum() > 0
    assert codes.place.max(axis=1).min() > 0.5


def test_closed_pockets_do_not_use_up_the_cells():
    Path("p.toml").write_text(f'map = "{"+ " * 12}{". + " * 30}"\nstart = {{ chamber = "r1c1" }}\nsteps = 20')
    codes = make_codes(load_task("p.toml"), InputSettings(place_cells=12), 0)
    assert sorted(codes.place.argmax(axis=0)) == list(range(12))


def test_one_hot_codes(kirth):
    assert (make_codes(kirth, InputSettings(code="one_hot"), 0).rates() == np.eye(21)).all()


def test_walls_close_both_ways():
    assert read_maze("a b", [["a", "b"]]).doors.tolist() == [[0] * 4, [1] * 4]


@pytest.mark.parametrize("env_id", ["distmaze/Cued-v0", "distmaze/Kirth-v0"])
@pytest.mark.parametrize("code", ["place", "one_hot", "index"])
@pytest.mark.filterwarnings("error")
def test_gymnasium_accepts_the_environment(env_id, code):
    env = gym.make(env_id, code=code).unwrapped
    check_env(env)
    assert env.observation_space.contains(copy.deepcopy(env).step(0)[0])


def test_the_environment_holds_the_last_port_and_hides_it():
    env, shown = MazeEnv("kirth"), {}
    seen, _ = env.reset(seed=0)
    for action in np.random.default_rng(0).integers(6, size=20_000):
        assert (shown.setdefault((env.chamber, env.texture), seen) == seen).all()
        chamber, memory = env.chamber, env.memory
        seen, reward, *_ = env.step(action)
        assert (env.memory == chamber != memory) if reward else env.memory == memory
    assert len(shown) == 21


def test_the_environment_earns_the_exact_reward():
    env = gym.make("distmaze/Task-v0", task="reversal", code="index")
    random, earned = np.random.default_rng(0), np.zeros(1000)
    env.reset(seed=0)
    for episode in range(len(earned)):
        env.reset()
        for action in random.integers(3, size=100):
            _, reward, ended, timed_out, _ = env.step(action)
            earned[episode] += reward
        assert timed_out and not ended
    assert abs(earned.mean() - env.unwrapped.task.chance) < 4 * stats.sem(earned)


def test_rendering():
    text, pixels = (gym.make("distmaze/Cued-v0", render_mode=mode) for mode in ("ansi", "rgb_array"))
    text.reset(seed=0), pixels.reset(seed=0)
    assert "[1]" in text.render()
    assert pixels.render()[24, 2 * 48 + 24].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("env_id", "optimum"), [("FrozenLake-v1", 0.744190), ("Taxi-v4", 7.93), ("CliffWalking-v1", -13)]
)
def test_published_tables_compile(env_id, optimum):
    assert load_task(f"gym:{env_id}").optimum == pytest.approx(optimum, abs=5e-7)


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("Pendulum-v1", "action space Box"),
        ("Nope-v0", "cannot make"),
        ("CartPole-v1", "no transition table"),
    ],
)
def test_unsupported_environments_are_refused_by_name(env_id, message):
    with pytest.raises(DistmazeError, match=f"gym:{env_id}.*{message}"):
        load_task(f"gym:{env_id}")


def test_gym_options_come_from_a_task_file():
    Path("dry.toml").write_text('gym = "FrozenLake-v1"\noptions = { is_slippery = false }')
    assert load_task("dry.toml").optimum == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.full((2, 1, 2), 0.4)}, "state 0, action 0 sum to 0.8"),
        ({"transitions": [[[1.5, -0.5]], [[0, 1]]]}, "negative"),
        ({"rewards": np.zeros(3)}, "rewards must have shape"),
        ({"rewards": [[np.nan], [0]]}, "finite"),
        ({"start": 5}, "the start sum to 0"),
        ({"terminal": [2]}, "numbers, 0 to 1"),
        ({"observations": [0, 2]}, "observations must"),
    ],
)
def test_bad_arrays(change, message):
    good = {"transitions": np.full((2, 1, 2), 0.5), "rewards": np.zeros((2, 1)), "start": 0, "steps": 3}
    with pytest.raises(DistmazeError, match=message):
        task_from_arrays(**good | change)
