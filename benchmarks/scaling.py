"""Whether more workers reach a score of 0.95 sooner. Each run stops when it is there and has had five seconds."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.field import write_field
from benchmarks.harness import Bench, call, judge


class SlowCues(gym.Env):
    """Eight cues, each with one right action of four. A step sleeps, or computes, for `seconds`."""

    observation_space, action_space = gym.spaces.Discrete(8), gym.spaces.Discrete(4)

    def __init__(self, seconds, sleeps):
        self.seconds, self.sleeps = seconds, sleeps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(8))
        return self.cue, {}

    def step(self, action):
        until = time.perf_counter() + self.seconds
        while time.perf_counter() < until:
            if self.sleeps:
                time.sleep(self.seconds)
        reward = float(action == self.cue % 4)
        return self.reset()[0], reward, False, False, {}


def to_95(seed: int, job: str, workers: int, settings: dict) -> dict[str, float]:
    import distmaze
    from distmaze.runs.curve_file import read_curve

    task = write_field(100, 1000) if job == "field" else job
    column, level = "score", 0.95
    if job in ("computing", "sleeping"):
        options = {"seconds": 1e-3 if job == "computing" else 0.04, "sleeps": job == "sleeping"}
        gym.register("SlowCues-v0", "benchmarks.scaling:SlowCues", max_episode_steps=10, kwargs=options)
        settings |= {"run.episodes": 2, "learning.discount": 0, "run.steps": 20_000}
        settings |= {"learning.reward_scale": 1, "input.normalise": False}  # so that nothing is probed first
        task = "gym:SlowCues-v0"
        column, level = "sampled_reward", 2.5 + 0.95 * 7.5  # from chance to the optimum

    class Stopper(distmaze.Listener):
        done = False

        def progress(self, share, detail):
            if not self.done and Path("run/curves.csv").exists():
                curve = read_curve(Path("run"))
                self.done = (curve[column] >= level).any() and curve["seconds"][-1] > 5
                if self.done:
                    os.kill(os.getpid(), signal.SIGINT)

    with suppress(distmaze.Interrupted):
        flags = {"workers": workers, "address": "local", "out": "run", "listener": Stopper()}
        distmaze.train(task, "memory" if job == "radial8" else None, settings | {"run.points": 200}, seed=seed, **flags)
    curve = distmaze.load_run("run").curve
    seconds, steps = (np.append(curve[key][curve[column] >= level], np.inf)[0] for key in ("seconds", "steps"))
    return {
        "seconds_to_95": seconds,
        "steps_to_95": steps,
        "steps_per_second": curve["steps"][-1] / curve["seconds"][-1],
    }


def two_workers(bench: Bench) -> None:
    for job in ("field", "radial8", "computing"):
        sides = {f"{job}, {n}": call("scaling.to_95", job=job, workers=n, settings={}) for n in (1, 2)}
        one, two = (figures["seconds_to_95"] for figures in bench.measure(**sides).values())
        judge(f"two workers' time to 0.95 over one's, {job}", two / one, at_most=0.6)


def many_workers(bench: Bench) -> None:
    """A process that wakes costs 0.4 ms, so with much shorter sleeps 64 of them would fill two cores."""
    settings = {"learning.environments": 64, "learning.split": True, "learning.t_max": 4, "optimiser.rate": 0.03}
    sides = {str(n): call("scaling.to_95", job="sleeping", workers=n, settings=settings) for n in (1, 4, 16, 64)}
    found = Bench(1).measure(**sides)
    judge("efficiency of 64 workers", found["64"]["steps_per_second"] / found["1"]["steps_per_second"] / 64, 0.7)
    times = np.array([figures["seconds_to_95"] for figures in found.values()])
    judge("the most that added workers multiply the time to 0.95 by", (times[1:] / times[:-1]).max(), at_most=1)
