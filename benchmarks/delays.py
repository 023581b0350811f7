"""Whether `--config memory` learns across a delay, with no other settings."""

from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from benchmarks.defaults import SEEDS, cells, count_solved
from benchmarks.generated_memory import generate, matching
from benchmarks.harness import Bench, call, judge

DELAYS = (5, 30, 100)
FRESH = range(1000, 1050)  # the defaults were tuned on tasks 0 to 59


def delays(_: Bench) -> None:
    """A three-way match. Every action is on offer during the delay, and a wrong choice costs a reward."""
    with TemporaryDirectory() as folder:
        tasks = []
        for delay in DELAYS:
            for trials in (1, 5):
                path = Path(folder, f"delay {delay}, {trials} a session.toml")
                path.write_text(tomli_w.dumps(matching(delay, 3, trials, wrong=-1, free_delay=True)))
                tasks.append(str(path))
        serial = call("defaults.studied", tasks=tasks, agents=[{"config": "memory"}], seeds=SEEDS)(0)
        ray = call("defaults.on_ray", tasks=tasks, seeds=1, config="memory")(0)
    print("  task | serial median, least, steps to 0.95, time | the same on Ray")
    for task in tasks:
        print(f"  {Path(task).stem} | {cells(serial, f'a3c memory {task}')} | {cells(ray, task)}")
    judge("least seed", min(value for key, value in [*serial.items(), *ray.items()] if key.startswith("least")), 0.95)


def generated_delays(_: Bench) -> None:
    texts = {seed: generate(seed) for seed in FRESH}
    solved = count_solved(texts, {"memory": {"config": "memory"}}, {"memory": 0.95})["memory"]
    print(f"  solved: {solved} of {len(texts)}")
