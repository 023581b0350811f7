"""Inputs that nothing was tuned to, and the costs behind the sizing table."""

import resource
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, call, command, judge

# One network for all sizes, and a policy that stays uniform, so that rollouts visit about as much.
_UNTAUGHT = {"input.place_cells": 256, "optimiser.rate": 1e-12, "learning.environments": 128, "learning.t_max": 20}


def write_maze(chambers: int, seed: int) -> Path:
    """A square with a fifth of its cells missing at random, three textures, and a port near the start."""
    random, side = np.random.default_rng(seed), round((chambers / 0.8) ** 0.5)
    cells = np.full(side * side, ".")
    cells[random.permutation(cells.size)[:chambers]] = "+"
    cells = cells.reshape(side, side)
    middle = side // 2
    cells[middle, :] = "+"
    drawing = "\n".join(map(" ".join, cells))
    path = Path(f"maze{chambers}.toml")
    path.write_text(
        f'map = """\n{drawing}"""\ntextures = ["A", "B", "C"]\nsteps = 200\n'
        f'start = {{ chamber = "r{middle + 1}c{middle}" }}\n'
        f'[[rule]]\nwhen = {{ action = "nosepoke", chamber = "r{middle + 1}c{middle + 4}" }}\n'
        f'then = {{ reward = 1, chamber = "r{middle + 1}c{middle}", texture = ["A", "B", "C"] }}\n'
    )
    return path


def _peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def maze(seed: int, chambers: int) -> dict[str, float]:
    import distmaze

    path = write_maze(chambers, seed)
    figures = {}
    distmaze.train(serial=True, steps=1)
    task, figures["load"] = _timed(distmaze.load_task, path)
    figures["load_gib"] = _peak_gib()
    figures["solve"] = _timed(lambda: (task.optimum, task.chance, task.best_memoryless))[1]
    for method in ("sarsa_lambda", "watkins_q_lambda", "td_lambda_true_online"):
        learner = distmaze.Learner(task, method).learn(1)
        figures[f"{method}_ns"] = _timed(learner.learn, 4e6)[1] / 4e-3
    run, whole = _timed(distmaze.train, task, serial=True, steps=5e6, seed=seed, settings=_UNTAUGHT)
    figures["push_us"] = 1e6 * run.summary["train_seconds"] / run.summary["pushes"]
    figures["outside_training"] = whole - run.summary["train_seconds"]
    figures["resume"] = _timed(distmaze.train, resume=run.folder)[1]
    figures["report"] = _timed(distmaze.make_report, run)[1]
    return figures | {"peak_gib": _peak_gib()}


def recording(seed: int, chambers: int, steps: float) -> dict[str, float]:
    """The share of a serial run's training time that goes to logging, scoring and checkpoints."""
    import distmaze
    from distmaze.runs.recorder import Recorder

    spent = []
    record = Recorder.record
    Recorder.record = lambda *arguments: spent.append(_timed(record, *arguments)[1])
    run = distmaze.train(write_maze(chambers, seed) if chambers else "cued", serial=True, steps=steps, seed=seed)
    return {"share": sum(spent[:-1]) / run.summary["train_seconds"], "train_seconds": run.summary["train_seconds"]}


def mazes(bench: Bench) -> None:
    found = bench.measure(**{f"{n:,} chambers": call("at_scale.maze", chambers=n) for n in (100, 10_000, 100_000)})
    _, middle, large = found.values()
    judge("seconds to load 100,000 chambers", large["load"], at_most=5)
    judge("GiB to load them", large["load_gib"], at_most=1)
    judge("a push at 100,000 chambers over one at 10,000", large["push_us"] / middle["push_us"], at_most=1.5)
    small = found["100 chambers"]
    judge(
        "a trace step at 100,000 chambers over one at 100",
        max(large[key] / small[key] for key in large if key.endswith("_ns")),
        at_most=2,
    )


def logging(bench: Bench) -> None:
    sizes = {
        "cued, default length": (0, 1e6),
        "cued": (0, 3e8),
        "10,000 chambers": (10_000, 2e8),
        "100,000 chambers": (100_000, 2e8),
    }
    found = bench.measure(
        **{name: call("at_scale.recording", chambers=n, steps=steps) for name, (n, steps) in sizes.items()}
    )
    for name, figures in found.items():
        judge(f"logging's share of training, {name}", figures["share"], at_most=0.1)


def every_method(seed: int) -> dict[str, float]:
    import distmaze
    from distmaze.agents.methods import shipped

    task = distmaze.load_task(write_maze(100, seed))
    return {
        method: 4 / _timed(distmaze.Learner(task, method, seed).learn(1).learn, 4e6)[1]
        for method in shipped()
        if shipped()[method].baseline
    }


def methods(bench: Bench) -> None:
    bench.measure(**{"M steps/s on 100 chambers": call("at_scale.every_method")})


def many_members(seed: int) -> dict[str, float]:
    import distmaze

    design = {"agent": [{"method": "q_learning"}, {}], "steps": 20_000, "seeds": 5000, "seed": 5000 * seed}
    study, seconds = _timed(distmaze.run_study, design, address="local")
    return {"study": seconds, "report": _timed(distmaze.make_report, study.folder)[1], "driver_gib": _peak_gib()}


def studies(bench: Bench) -> None:
    found = bench.measure(many=call("at_scale.many_members"), headline=command("launch.study --address local"))
    judge("driver's GiB for 10,000 members", found["many"]["driver_gib"], at_most=1)
    judge("seconds for their report", found["many"]["report"], at_most=30)
    judge("seconds for the headline study", found["headline"]["whole"], at_most=60)


def push_costs(seed: int, workers: int, settings: dict, steps: float) -> dict[str, float]:
    """CPU time per push, in the server's process and in the workers', over the run's last half."""
    import psutil

    import distmaze

    samples = []

    class Sampler(distmaze.Listener):
        def progress(self, share, detail):
            titled = [("".join(child.cmdline()), child) for child in psutil.Process().children(recursive=True)]
            used = [
                sum(sum(child.cpu_times()[:2]) for title, child in titled if role in title)
                for role in ("ServerHost", "WorkerHost")
            ]
            if 0.5 < share < 1:
                samples.append([share, *used])

    summary = distmaze.train(
        settings=settings, workers=workers, steps=steps, seed=seed, address="local", listener=Sampler()
    ).summary
    share, server, worker = np.subtract(samples[-1], samples[0])
    pushes = share * summary["pushes"]
    return {
        "server_us": 1e6 * server / pushes,
        "worker_us": 1e6 * worker / pushes,
        "pushes_per_second": summary["pushes"] / summary["train_seconds"],
    }


def server(bench: Bench) -> None:
    sides = {f"{n} workers": call("at_scale.push_costs", workers=n, settings={}, steps=1.5e7) for n in (1, 2, 4, 16)}
    sides["256-unit layers"] = call(
        "at_scale.push_costs", workers=2, settings={"network.hidden": [256, 256], "optimiser.rate": 0.002}, steps=6e6
    )
    sides["32,768 environments"] = call(
        "at_scale.push_costs", workers=2, settings={"learning.environments": 32768}, steps=1e9
    )
    sides["memory"] = call(
        "at_scale.push_costs",
        workers=2,
        settings={"network.memory": 32, "network.hidden": [64], "learning.environments": 256},
        steps=2e7,
    )
    bench.measure(**sides)
