"""How does an agent learn a rodent chamber task? See docs/python.md for the API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from distmaze.errors import DistmazeError
from distmaze.progress import Interrupted, Listener
from distmaze.settings import VERSION

__version__ = VERSION

# These load on first use: with numba and matplotlib they take longer to import than a small job does.
_HOMES = {
    "agents.agent": ["Agent"],
    "agents.learner": ["Learner"],
    "agents.prediction": ["exact_values"],
    "agents.parameters": ["Parameter"],
    "agents.rule": ["Rule", "softmax"],
    "trials.api": ["measure"],
    "fitting.api": ["fit"],
    "fitting.choice_model": ["ChoiceModel"],
    "fitting.choices": ["Choices"],
    "fitting.simulation": ["Simulation"],
    "fitting.results": ["Fit", "load_fit"],
    "report.page": ["make_report", "plot"],
    "runs.api": ["train"],
    "runs.run": ["Run", "load_run"],
    "runs.saved_agents": ["load_agent"],
    "studies.api": ["run_baselines", "run_study"],
    "studies.results": ["Study", "load_study"],
    "world.arrays": ["task_from_arrays"],
    "world.environment": ["MazeEnv"],
    "world.loading": ["load_task"],
    "world.task": ["Task"],
}
if TYPE_CHECKING:
    from distmaze.agents.agent import Agent
    from distmaze.agents.learner import Learner
    from distmaze.agents.parameters import Parameter
    from distmaze.agents.prediction import exact_values
    from distmaze.agents.rule import Rule, softmax
    from distmaze.fitting.api import fit
    from distmaze.fitting.choice_model import ChoiceModel
    from distmaze.fitting.choices import Choices
    from distmaze.fitting.results import Fit, load_fit
    from distmaze.fitting.simulation import Simulation
    from distmaze.report.page import make_report, plot
    from distmaze.runs.api import train
    from distmaze.runs.run import Run, load_run
    from distmaze.runs.saved_agents import load_agent
    from distmaze.studies.api import run_baselines, run_study
    from distmaze.studies.results import Study, load_study
    from distmaze.trials.api import measure
    from distmaze.world.arrays import task_from_arrays
    from distmaze.world.environment import MazeEnv
    from distmaze.world.loading import load_task
    from distmaze.world.task import Task

__all__ = [
    "Agent", "ChoiceModel", "Choices", "DistmazeError", "Fit", "Interrupted", "Learner", "Listener", "MazeEnv",
    "Parameter", "Rule", "Run", "Simulation", "Study", "Task", "exact_values", "fit", "load_agent", "load_fit",
    "load_run", "load_study", "load_task", "make_report", "measure", "plot", "run_baselines", "run_study", "softmax",
    "task_from_arrays", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"distmaze.{home}"), name)
    raise AttributeError(f"module 'distmaze' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__


_MAZE_ENV = "distmaze.world.environment:MazeEnv"
gymnasium.register("distmaze/Cued-v0", _MAZE_ENV, kwargs={"task": "cued"})
gymnasium.register("distmaze/Kirth-v0", _MAZE_ENV, kwargs={"task": "kirth"})
gymnasium.register("distmaze/Task-v0", _MAZE_ENV)
