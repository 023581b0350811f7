"""Each measurement runs in a process of its own, so that no library's threads or caches touch another's."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parent.parent
Figures = dict[str, float]


@contextmanager
def scratch() -> Iterator[tuple[Path, dict[str, str]]]:
    """A folder, and an environment in which a peer's stock Ray head asks no cloud metadata address."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/"}
        yield Path(folder), os.environ | quiet | {"HOME": folder, "XDG_CACHE_HOME": cache, "PYTHONPATH": str(ROOT)}


def _run(arguments: list[str], expected_code: int = 0, **environment: str) -> tuple[float, str]:
    with scratch() as (folder, base):
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=base | environment, capture_output=True, text=True
        )
        seconds = time.perf_counter() - began
    if done.returncode != expected_code:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr[-3000:]}")
    return seconds, done.stdout


def call(function: str, **arguments: object) -> Callable[[int], Figures]:
    """A measurement by `module.function(seed, **arguments)`; `whole` is added, the process's wall time."""

    def measure(seed: int) -> Figures:
        seconds, printed = _run(["-m", "benchmarks.harness", function, json.dumps({"seed": seed} | arguments)])
        marked = next(line for line in printed.splitlines() if line.startswith(_MARK))
        return json.loads(marked.removeprefix(_MARK)) | {"whole": seconds}

    return measure


def command(line: str, expected_code: int = 0, cold: bool = False) -> Callable[[int], Figures]:
    """The wall time of `python -m LINE`; a cold one starts with nothing compiled."""

    def measure(_: int) -> Figures:
        with tempfile.TemporaryDirectory() as empty:
            environment = {"NUMBA_CACHE_DIR": empty} if cold else {}
            return {"whole": _run(["-m", *line.split()], expected_code, **environment)[0]}

    return measure


@dataclass
class Bench:
    """Runs measurements `repeats` times each."""

    repeats: int

    def measure(self, **sides: Callable[[int], Figures]) -> dict[str, Figures]:
        """Run the sides in turn, a new seed each round. Prints median [least, most], and returns the medians."""
        rounds = [{name: side(seed) for name, side in sides.items()} for seed in range(self.repeats)]
        medians: dict[str, Figures] = {}
        for name in sides:
            values = {key: [one[name][key] for one in rounds] for key in rounds[0][name]}
            medians[name] = {key: statistics.median(all_) for key, all_ in values.items()}
            cells = (
                f"{key} {medians[name][key]:.3g} [{min(all_):.3g}, {max(all_):.3g}]" for key, all_ in values.items()
            )
            print(f"  {name}: {'; '.join(cells)}", flush=True)
        return medians


def judge(what: str, figure: float, at_least: float | None = None, at_most: float | None = None) -> None:
    """Print whether a figure meets its target."""
    met = figure >= at_least if at_least is not None else figure <= at_most
    target = f"at least {at_least}" if at_least is not None else f"at most {at_most}"
    print(f"{'met   ' if met else 'MISSED'} {what}: {figure:.3g} (target: {target})", flush=True)


_MARK = "figures: "

if __name__ == "__main__":
    module, _, name = sys.argv[1].rpartition(".")
    measurement = getattr(import_module(f"benchmarks.{module}"), name)
    figures = measurement(**json.loads(sys.argv[2]))
    print(_MARK + json.dumps(figures))
