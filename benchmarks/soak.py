"""Kills workers, the server and the driver at random, then watches memory.

python -m benchmarks.soak [--kills 100] [--minutes 10]
"""

import argparse
import os
import random
import tempfile
import time
from collections import Counter

import numpy as np

import distmaze
from tests.hosts import Machine, curve, latest, summary, wait_for

START = "a3c --workers 2 --steps 1e12 --out run"


def kill_at_random(machine: Machine, kills: int, seed: int) -> None:
    chooser = random.Random(seed)
    killed = Counter()
    job = machine.launch(START)
    job.until(lambda: latest("run", "exact_reward") > 26.5, "learning")
    saved = 0
    while killed.total() < kills:
        # Half the kills land while the run is still recovering from the one before.
        if chooser.random() < 0.5:
            before = latest("run", "steps")
            job.until(lambda before=before: latest("run", "steps") > before, "progress")
        time.sleep(chooser.random())
        assert job.process.poll() is None, job.output
        victim = chooser.choices(["Worker", "Server", "driver"], [5, 3, 2])[0]
        if victim == "driver":
            job.process.kill()
            wait_for(lambda: not machine.processes(), "every process to end", 30)
            job = machine.launch("a3c --resume run")
        else:
            chooser.choice(job.until(lambda victim=victim: machine.titled(f"ray::{victim}Host"), victim)).kill()
        killed[victim] += 1
        steps = distmaze.load_run("run").read_checkpoint().state.steps
        assert steps >= saved, "the checkpoint went back"
        saved = steps
    before = latest("run", "steps")
    job.until(lambda: latest("run", "steps") > before, "progress")
    job.interrupt()
    wait_for(lambda: not machine.processes(), "every process to end", 30)
    assert (np.diff([row["steps"] for row in curve("run")]) > 0).all()
    assert summary("run")["reward_per_episode"] >= 26.5
    print(f"{dict(killed)} kills; {summary('run')['steps']:,} steps; reward {summary('run')['reward_per_episode']:.3f}")


def watch_memory(machine: Machine, minutes: float) -> None:
    job = machine.launch(START.replace("run", "long"))
    job.until(lambda: latest("long", "seconds") > 20, "warming up")
    watched = [process for process in machine.processes() if process.pid == job.process.pid]
    watched += machine.titled("ray::ServerHost") + machine.titled("ray::WorkerHost")
    sizes = []
    for _ in range(11):
        if sizes:
            time.sleep(60 * minutes / 10)
        sizes.append([process.memory_info().rss / 2**20 for process in watched])
    job.interrupt()
    for name, series in zip(("driver", "server", "worker", "worker"), np.transpose(sizes), strict=True):
        print(f"{name} MiB: {series.round().astype(int).tolist()}")
    rewards = [row["exact_reward"] for row in curve("long")[1:]]
    print(f"{summary('long')['pushes']:,} pushes; least reward on the curve {min(rewards):.2f}")
    assert (np.array(sizes[-1]) < 1.05 * np.array(sizes[0])).all(), "memory grew"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Machine() as machine:
        os.chdir(folder)
        if arguments.kills:
            kill_at_random(machine, arguments.kills, arguments.seed)
        if arguments.minutes:
            watch_memory(machine, arguments.minutes)
