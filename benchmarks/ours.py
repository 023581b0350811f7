"""distmaze's side of each comparison, through the API that users call."""

import time
from contextlib import contextmanager

import gymnasium as gym
import numpy as np

import distmaze
from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.serial import SerialTeam

_95_PERCENT = 0.95


def _first(curve, column, level):
    """The seconds and the steps at which a column of the curve first reaches `level`; infinite if it never does."""
    reached = np.flatnonzero(curve[column] >= level)
    if not len(reached):
        return np.inf, np.inf
    return curve["seconds"][reached[0]], curve["steps"][reached[0]]


def train(seed, task=None, config=None, settings=None, **flags):
    began = time.perf_counter()
    run = distmaze.train(task, config, settings, seed=seed, **flags)
    summary = run.summary
    seconds = summary["train_seconds"]
    figures = {"steps_per_second": summary["steps"] / seconds, "pushes_per_second": summary["pushes"] / seconds}
    if summary["score"] is not None:
        column = "exact_reward" if run.setup.is_exact else "sampled_reward"
        figures |= {
            "seconds_to_95": _first(run.curve, column, _95_PERCENT * summary["optimum"])[0],
            "score": summary["score"],
        }
    return figures | {"outside_training": time.perf_counter() - began - seconds}


def serial_time_to_95(seed, steps, settings):
    """As for JAX: the median over 15 seeds of the steps needed, at the speed of a run that is not scored."""
    needed = []
    for number in range(15):
        run = distmaze.train(
            settings=settings | {"run.points": 200}, seed=15 * seed + number, steps=steps, workers=1, serial=True
        )
        needed.append(_first(run.curve, "exact_reward", _95_PERCENT * run.task.optimum)[1])
    speed = train(seed, settings=settings | {"run.points": 1}, steps=steps, workers=1, serial=True)["steps_per_second"]
    return {"steps_per_second": speed, "steps_to_95": np.median(needed), "seconds_to_95": np.median(needed) / speed}


def cartpole(seed):
    """Trains in stretches and scores 100 fresh episodes after each, outside the clock, as for the peer."""
    run = distmaze.train(config="cartpole", seed=seed, steps=5120, workers=1, serial=True)
    team = SerialTeam(run.setup, run.setup.server_state(), 1)
    seconds = 0.0
    state = team.server.state
    while state.steps < 4e5:
        began = time.perf_counter()
        team.advance(state.steps + 5120)
        seconds += time.perf_counter() - began
        if NetworkAgent(setup=run.setup, weights=state.weights).evaluate(episodes=100).reward >= 475:
            return {"seconds_to_475": seconds, "steps_per_second": state.steps / seconds}
    return {"seconds_to_475": np.inf, "steps_per_second": state.steps / seconds}


def tabular(seed, method, steps, task="cued", **settings):
    loaded = distmaze.load_task(task)
    learner = distmaze.Learner(loaded, method, seed, **settings).learn(1)
    began = time.perf_counter()
    learner.learn(steps)
    return {"steps_per_second": steps / (time.perf_counter() - began)}


class Stopwatch(distmaze.Listener):
    """From the first member's start to the last one's end."""

    def notice(self, message):
        self.began = time.perf_counter()

    def progress(self, share, detail):
        self.seconds = time.perf_counter() - self.began


@contextmanager
def _warm_ray(design):
    from distmaze.cluster.connect import connect

    began = time.perf_counter()
    with connect("local"):
        distmaze.run_study(design, seeds=200)
        yield time.perf_counter() - began


def short_runs(seed, runs):
    design = {"agent": {"method": "q_learning"}, "steps": 100_000, "seed": seed * runs}
    on_ray, serial = Stopwatch(), Stopwatch()
    with _warm_ray(design) as start_up:
        distmaze.run_study(design, seeds=runs, listener=on_ray)
    distmaze.run_study(design, seeds=runs, serial=True, listener=serial)
    return {"ray_seconds": on_ray.seconds, "serial_seconds": serial.seconds, "start_up": start_up}


def cohort(seed, agents, steps, settings):
    design = {"agent": {"set": settings | {"run.workers": 1, "run.points": 1}}, "steps": steps, "seed": seed * agents}
    watch = Stopwatch()
    with _warm_ray(design) as start_up:
        study = distmaze.run_study(design, seeds=agents, listener=watch)
    reached = int((study.results["reward_per_episode"] >= _95_PERCENT * study.groups[0].references.optimum).sum())
    return {"trained_per_second": reached / watch.seconds, "reached": reached, "start_up": start_up}


class Sleepy(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(4, np.float32), {}

    def step(self, action):
        time.sleep(0.001)
        return np.zeros(4, np.float32), float(action), False, False, {}


def sleepy(seed, workers):
    gym.register("Sleepy-v0", Sleepy, max_episode_steps=100)
    settings = {"learning.environments": 4, "run.episodes": 2}
    return train(seed, "gym:Sleepy-v0", settings=settings, steps=5000 * workers, workers=workers, address="local")


def env_step(seed, env_id):
    env = gym.make(env_id)
    actions = np.random.default_rng(seed).integers(env.action_space.n, size=200_000).tolist()
    env.reset(seed=seed)
    began = time.perf_counter()
    for action in actions:
        _, _, ended, timed_out, _ = env.step(action)
        if ended or timed_out:
            env.reset()
    return {"steps_per_second": len(actions) / (time.perf_counter() - began)}
