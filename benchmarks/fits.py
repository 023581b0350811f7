"""Fits beside their peers, on simulated logs.

DISTMAZE_RATS and DISTMAZE_FORAGING name real logs to use: CSV with no header, of animal, session, choice and reward.
"""

import os
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Bench, call, command, judge

HEADER = ["animal", "session", "choice", "reward"]
RATS = {"task": "six_arm", "method": "q_learning", "history": 2, "step_size": 0.4, "beta": 3, "discount": 0.3}
FEW_RATS = 4  # for arm_habits, on which one start takes JAX about ten seconds
MOST_STARTS = 5  # for JAX, which is then reported to have missed some peaks
FORAGER = {"task": "foraging", "method": "model_free", "step_size": 0.4, "beta": 6, "forgetting_unchosen": 0.5}


def simulated(path: Path, animals: int, trials: int, task: str, **agent: object) -> str:
    import distmaze

    loaded = distmaze.load_task(task)
    with path.open("w") as file:
        for animal in range(animals):
            steps = distmaze.Learner(loaded, seed=animal, **agent).simulate(trials)
            choices = [loaded.actions.index(name) for name in steps["action"]]
            session = steps["episode"] * (animals > 1)
            np.savetxt(file, np.c_[np.full(trials, animal), session, choices, steps["reward"]], "%d", ",")
    return str(path)


def _plan(log: str, config: str, model: str):
    from distmaze.fitting.config import read_config
    from distmaze.fitting.inputs import gather_inputs
    from distmaze.fitting.plan import make_plan

    table = read_config(config, {}).model_dump(exclude_none=True) | {"header": HEADER, "columns": {}}
    inputs = gather_inputs([log], table, model, {}, None)
    return make_plan(inputs.log, inputs.tasks, inputs.file, print)


def _costs(plan, seed: int) -> list[float]:
    """The peers' job: each animal's maximum, by the default search, with no folds and no intervals."""
    from distmaze.fitting.estimation import maximum
    from distmaze.fitting.likelihood import Likelihood

    likelihoods = (Likelihood(plan.models[0].rule, list(plan.tasks.values()), one) for one in plan.subjects)
    return [-maximum(likelihood, plan.file.starts, seed).height for likelihood in likelihoods]


def maxima(seed: int, log: str, config: str, model: str) -> dict[str, float]:
    from distmaze.jit import one_thread

    plan = _plan(log, config, model)
    with one_thread():
        _costs(replace(plan, animals=plan.animals[:1]), seed)  # compiling is not timed
        began = time.perf_counter()
        total = sum(_costs(plan, seed))
    return {"seconds": time.perf_counter() - began, "cost": total}


def jax_maxima(seed: int, log: str, model: str) -> dict[str, float]:
    """JAX is given our peaks to reach. It starts from the defaults, and then from points drawn as ours are."""
    from benchmarks.peers.jax_likelihood import fit
    from distmaze.fitting.starts import Ranges

    plan, random = _plan(log, "six_arm", model), np.random.default_rng(seed)
    rule = plan.models[0].rule
    ranges = Ranges(rule.low, rule.high, rule.usual)
    starts = [[ranges.usual, *ranges.draw(MOST_STARTS - 1, random, usual_weights=True)] for _ in plan.subjects]
    return fit(log, model, np.c_[ranges.low, ranges.high], starts, _costs(plan, seed))


def _rats(folder: str) -> str:
    return os.environ.get("DISTMAZE_RATS") or simulated(Path(folder, "rats.csv"), 16, 4000, **RATS)


def fit_search(bench: Bench) -> None:
    """Beside JAX with L-BFGS, given the fewest starts an animal with which it reaches every animal's peak."""
    with TemporaryDirectory() as folder:
        rats = _rats(folder)
        table, few = np.loadtxt(rats, int, delimiter=",", usecols=range(4)), str(Path(folder, "few.csv"))
        np.savetxt(few, table[np.isin(table[:, 0], np.unique(table[:, 0])[:FEW_RATS])], "%d", ",")
        for model, log in (("q_history_2", rats), ("arm_habits", few)):
            ours, theirs = bench.measure(
                ours=call("fits.maxima", log=log, config="six_arm", model=model),
                jax=call("fits.jax_maxima", log=log, model=model),
            ).values()
            speed = theirs["seconds"] / ours["seconds"]
            judge(f"{model}, times faster than JAX from {theirs['starts']:g} starts", speed, 10)
            judge("the most by which JAX beat an animal's peak", theirs["most_gained"], at_most=0.1)


def fits(bench: Bench) -> None:
    with TemporaryDirectory() as folder:
        rats = _rats(folder)
        mouse = os.environ.get("DISTMAZE_FORAGING") or simulated(Path(folder, "mouse.csv"), 1, 426, **FORAGER)
        ours, theirs = bench.measure(
            ours=call("fits.maxima", log=mouse, config="foraging", model="hattori2019"),
            peer=call("peers.aind_foraging.fit", log=mouse),
        ).values()
        judge("hattori2019, times faster than aind_foraging", theirs["seconds"] / ours["seconds"], 500)
        judge(f"its cost, {ours['cost']:.4f}, less the peer's", ours["cost"] - theirs["cost"], at_most=0.001)
        logs = {str(n): simulated(Path(folder, f"{n}.csv"), 4, n, **RATS) for n in (4000, 40_000)}
        sides = {n: call("fits.maxima", log=log, config="six_arm", model="q_history_2") for n, log in logs.items()}
        small, large = bench.measure(**sides).values()
        judge("ten times the trials, times as long", large["seconds"] / small["seconds"], at_most=12)
        whole = Bench(1).measure(ours=command(f"launch.fit {rats} --config six_arm --address local"))["ours"]["whole"]
        judge("seconds for the whole command on 16 rats", whole, at_most=60)
