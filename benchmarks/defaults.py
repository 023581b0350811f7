"""Scores with no settings. DISTMAZE_TASKS names another folder of task files to use."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.generated import generate
from benchmarks.harness import Bench, call, judge

SEEDS = 10
FRESH = range(2000, 2100)  # the defaults were tuned on tasks 0 to 599
TD = ["sarsa", "n_step_sarsa", "sarsa_lambda", "q_learning", "general_q", "expected_sarsa", "double_q"]
TD += ["watkins_q_lambda"]
WITH_BONUS = ["mc_on_policy", "mc_off_policy", "actor_critic"]
OTHERS = ["cued", "labyrinth", *(f"gym:{name}" for name in ("FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1"))]
OTHERS += ["gym:Taxi-v4", "water_maze", "plus_maze", "detour"]
PARADIGMS = ["radial8", "two_step", "six_arm", "non_match", "block_reversal", "foraging"]


def _files(hidden: bool) -> list[str]:
    import distmaze

    folder = Path(os.environ.get("DISTMAZE_TASKS", Path(__file__).with_name("tasks")))
    paths = sorted(folder.resolve().glob("*.toml"))
    return [str(path) for path in paths if distmaze.load_task(path).hides_state == hidden]


def steps_to_95(steps: np.ndarray, scores: np.ndarray) -> float:
    """At the first of three points in a row that score 0.95, as one sampled point may do so by luck."""
    for point in range(len(steps)):
        if (scores[point : point + 3] >= 0.95).all():
            return float(steps[point])
    return np.inf


def in_millions(steps: float) -> str:
    return f"{steps / 1e6:.2g} M" if np.isfinite(steps) else "never"


def studied(seed: int, tasks: list[str], agents: list[dict], seeds: int) -> dict[str, float]:
    import distmaze

    entries = [{"source": source, "name": source} for source in tasks]
    design = {"tasks": entries, "agent": agents, "seeds": seeds}
    figures = {}
    for group in distmaze.run_study(design, address="local").groups:
        scores, name = group.outcome.values, f"{group.agent} {group.task}"
        figures |= {f"median {name}": np.median(scores), f"least {name}": scores.min()}
        figures[f"steps {name}"] = np.median(
            list(map(steps_to_95, group.curves["steps"], group.curves["score"], strict=True))
        )
        figures[f"budget {name}"] = group.budget
        figures[f"seconds {name}"] = np.median(group.final("seconds"))
        figures[f"memoryless {name}"] = np.median(group.final("reward_per_episode")) / group.references.best_memoryless
    return figures


def on_ray(seed: int, tasks: list[str], seeds: int, config: str = "default") -> dict[str, float]:
    import distmaze
    from distmaze.cluster.connect import connect

    figures = {}
    with connect("local"):
        for task in tasks:
            runs = [distmaze.train(task, config, seed=number) for number in range(seeds)]
            scores = [run.summary["score"] for run in runs]
            figures |= {f"median {task}": np.median(scores), f"least {task}": min(scores)}
            figures[f"steps {task}"] = np.median([steps_to_95(run.curve["steps"], run.curve["score"]) for run in runs])
            figures[f"seconds {task}"] = np.median([run.summary["train_seconds"] for run in runs])
    return figures


def cells(figures: dict[str, float], name: str) -> str:
    """The median and least score, the steps to 0.95 and the seconds."""
    scores = f"{figures[f'median {name}']:.3f} | {figures[f'least {name}']:.3f}"
    return f"{scores} | {in_millions(figures[f'steps {name}'])} | {figures[f'seconds {name}']:.2g} s"


def defaults(bench: Bench) -> None:
    tasks = _files(hidden=False) + OTHERS
    ours = call("defaults.studied", tasks=tasks, agents=[{}], seeds=SEEDS)(0)
    ray = call("defaults.on_ray", tasks=tasks, seeds=bench.repeats)(0)
    td = call("defaults.studied", tasks=tasks, agents=[{"method": name} for name in TD], seeds=3)(0)
    seconds = {task: max(ours[f"seconds a3c {task}"], ray[f"seconds {task}"]) for task in tasks}
    peers = call("peers.stable_baselines.default_scores", seconds=seconds)(0)
    print("  task | budget | serial median, least, steps to 0.95, time | the same on Ray | A2C | PPO | least TD method")
    for task in tasks:
        others = [peers[f"A2C {task}"], peers[f"PPO {task}"], min(td[f"median {name} {task}"] for name in TD)]
        row = [Path(task).stem, in_millions(ours[f"budget a3c {task}"]), cells(ours, f"a3c {task}"), cells(ray, task)]
        print(" ", " | ".join(row + [f"{score:.3f}" for score in others]))
    both = [*ours.items(), *ray.items()]
    judge("least median", min(value for key, value in both if key.startswith("median")), 0.95)
    judge("least seed", min(value for key, value in both if key.startswith("least")), 0.8)
    judge("most seconds", max(seconds.values()), at_most=30)
    judge("least median of a TD method", min(value for key, value in td.items() if key.startswith("median")), 0.95)


def hidden_state(_: Bench) -> None:
    tasks = [*_files(hidden=True), "kirth", "wtrack", "delayed_cue", "reversal", *PARADIGMS]
    found = call("defaults.studied", tasks=tasks, agents=[{}, {"config": "memory"}], seeds=SEEDS)(0)
    for task in tasks:
        print(f"  {Path(task).stem} with memory | {cells(found, f'a3c memory {task}')}")
        judge("median score with memory", found[f"median a3c memory {task}"], 0.95)
        judge("median share of the best memoryless reward, with none", found[f"memoryless a3c {task}"], 0.9)


def count_solved(texts: dict[int, str], agents: dict[str, dict], levels: dict[str, float]) -> dict[str, int]:
    """Run each agent once on each generated task, and count those on which it reaches its level."""
    with TemporaryDirectory() as folder:
        tasks = {seed: str(Path(folder, f"{seed}.toml")) for seed in texts}
        for seed, text in texts.items():
            Path(tasks[seed]).write_text(text)
        entries = [agent | {"name": name} for name, agent in agents.items()]
        found = call("defaults.studied", tasks=list(tasks.values()), agents=entries, seeds=1)(0)
    solved = {}
    for name in agents:
        scores = {seed: found[f"least {name} {task}"] for seed, task in tasks.items()}
        missed = {seed: round(score, 2) for seed, score in scores.items() if not score >= levels[name]}
        steps = np.median([found[f"steps {name} {task}"] for task in tasks.values()])
        print(f"  {name}: median steps to 0.95: {in_millions(steps)}; missed: {missed}")
        solved[name] = len(tasks) - len(missed)
    return solved


def generated(_: Bench) -> None:
    agents = {"a3c": {}} | {name: {"method": name} for name in TD + WITH_BONUS}
    levels = {name: 0.9 if name in WITH_BONUS else 0.95 for name in agents}
    for name, solved in count_solved({seed: generate(seed) for seed in FRESH}, agents, levels).items():
        judge(f"tasks of 100 on which {name} scores {levels[name]}", solved, 98 if name == "a3c" else 95)


def baselines(_: Bench) -> None:
    tasks = _files(hidden=False) + OTHERS
    found = call("defaults.studied", tasks=tasks, agents=[{"method": name} for name in WITH_BONUS], seeds=SEEDS)(0)
    for name in WITH_BONUS:
        for task in tasks:
            print(f"  {name} | {Path(task).stem} | {cells(found, f'{name} {task}')}")
        judge(f"least median of {name}", min(found[f"median {name} {task}"] for task in tasks), 0.9)
