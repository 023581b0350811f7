"""An A3C run, read back from its folder. Reading never runs code that the folder names."""

import json
import math
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.reports import Report
from distmaze.a3c.setup import Setup
from distmaze.documents import read_text
from distmaze.errors import DistmazeError, as_path
from distmaze.runs import checkpoint
from distmaze.runs.curve_file import read_curve
from distmaze.settings import CONFIG, Settings, load_settings
from distmaze.storage import upgrade
from distmaze.storage.folder import Folder
from distmaze.storage.records import DamagedError
from distmaze.storage.tables import Table, as_table
from distmaze.world.exact.references import References
from distmaze.world.loading import AnyTask, task_for

TASK = "task.toml"
SUMMARY = "summary.json"


class Run:
    """A finished or running A3C run, as `train` and `load_run` return it.

    Its results are in `summary` and `curve`, and `agent` is the trained network.

    Attributes:
        folder: where it is stored.
        settings: every setting that it ran with, including those that were derived.
    """

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self.settings = settings

    @classmethod
    def of(cls, folder: Path, setup: Setup) -> Run:
        """A run whose task and network are set up already, so that neither is read from the folder."""
        run = cls(folder, setup.settings)
        run.setup = setup
        run.task = setup.task
        run.references = setup.task.references
        return run

    def __repr__(self) -> str:
        return f"<Run {self.folder}>"

    @cached_property
    def task(self) -> AnyTask:
        """The task that it was trained on. A copy that has been edited since is refused."""
        with suppress(DamagedError):
            self.read_checkpoint()  # refuses a checkpoint that belongs to another task
        return self._stored_task

    @cached_property
    def _stored_task(self) -> AnyTask:
        return task_for(self.settings, may_import=False)

    @cached_property
    def setup(self) -> Setup:
        """The task, settings, input codes and architecture that the weights belong to."""
        return Setup.of(self._stored_task, self.settings, checkpoint.load_codes(self.folder))

    @cached_property
    def references(self) -> References:
        """The rewards that its score is measured against, such as the task's floor and ceiling."""
        stored = self._stored_summary() if (self.folder / SUMMARY).exists() else {}
        return upgrade.references(stored, lambda: self.task, self.folder / TASK)

    @cached_property
    def identity(self) -> str:
        """A digest of the setup, by which a checkpoint is recognised as this run's."""
        return checkpoint.identity(self.setup)

    def read_checkpoint(self) -> Report:
        """The latest saved state of training: the weights, the optimiser's statistics and the counters."""
        return checkpoint.load(self.folder, self.identity, self.setup)

    @cached_property
    def agent(self) -> NetworkAgent:
        """The trained network, to evaluate, simulate or lesion. It has the weights of the last checkpoint."""
        return NetworkAgent(setup=self.setup, weights=self.read_checkpoint().state.weights, origin=self.folder)

    @property
    def curve(self) -> Table:
        """The learning curve so far (`curves.csv`), as a dict of numpy columns such as `steps` and `score`."""
        curve = as_table(read_curve(self.folder))
        return curve | {"score": self.references.score(best_known_reward(curve))}

    @property
    def summary(self) -> dict[str, Any]:
        """The result (`summary.json`), such as `score` and `reward_per_episode`. It exists once the run has ended."""
        summary = self._stored_summary()
        return summary | scored(summary["reward_per_episode"], self.references)

    def _stored_summary(self) -> dict[str, Any]:
        path = self.folder / SUMMARY
        if not path.exists():
            raise DistmazeError(f"{path}: not written yet; let the run end, or use run.agent.evaluate()")
        try:
            summary = json.loads(read_text(path))
            if not isinstance(summary, dict) or "reward_per_episode" not in summary:
                raise ValueError("it has no reward_per_episode")
            return summary
        except ValueError as error:
            raise DistmazeError(f"{path}: damaged ({error}); --resume {self.folder} writes it again") from error


def best_known_reward(curve: Table) -> np.ndarray:
    """At each point of a curve, the exact reward if it was computed, and otherwise the sampled one."""
    return np.where(np.isnan(curve["exact_reward"]), curve["sampled_reward"], curve["exact_reward"])


def scored(reward: float, references: References) -> dict[str, Any]:
    """The references and the reward's score, as a summary holds them: with None for NaN, which JSON lacks."""
    values = references._asdict() | {"score": references.score(reward)}
    return {key: None if math.isnan(value) else value for key, value in values.items()}


def write_config(folder: Folder, setup: Setup) -> None:
    """Write the task and the settings. From these two files alone, `--config FOLDER/config.toml` runs it again."""
    folder.write(TASK, setup.task.text)
    resolved = setup.settings.changed({"task.source": TASK, "task.name": setup.task.name})
    folder.write(CONFIG, tomli_w.dumps(resolved.as_table()))


def stored_settings(folder: Path) -> Settings:
    """The settings of the run in a folder."""
    if not (folder.expanduser() / CONFIG).is_file():
        raise DistmazeError(f"{folder}: has no {CONFIG}; give the folder of an A3C run")
    return upgrade.run_settings(load_settings(folder / CONFIG))


def load_run(folder: str | Path) -> Run:
    """Open a stored A3C run, finished or not.

    Args:
        folder: one that `train` or the `a3c` command wrote.

    Returns:
        The run. Its files are read when they are first needed.

    Raises:
        DistmazeError: if the folder is not a run's.
    """
    path = as_path(folder)
    return Run(path, stored_settings(path))
