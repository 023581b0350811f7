"""A run's folder, read back. That runs no code which the folder names."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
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


@dataclass(frozen=True, repr=False)
class Run:
    """A finished or running A3C run."""

    folder: Path
    settings: Settings

    @classmethod
    def of(cls, folder: Path, setup: Setup) -> Run:
        run = cls(folder, setup.settings)
        vars(run).update(setup=setup, task=setup.task, references=setup.task.references)
        return run

    def __repr__(self) -> str:
        return f"<Run {self.folder}>"

    @cached_property
    def task(self) -> AnyTask:
        """The task that it was trained on. A copy that has been edited since is refused."""
        with suppress(DamagedError):
            self.read_checkpoint()  # which notes the task that it belongs to
        return self._stored_task

    @cached_property
    def _stored_task(self) -> AnyTask:
        return task_for(self.settings, may_import=False)

    @cached_property
    def setup(self) -> Setup:
        return Setup.of(self._stored_task, self.settings, checkpoint.load_codes(self.folder))

    @cached_property
    def references(self) -> References:
        stored = self._stored_summary() if (self.folder / SUMMARY).exists() else {}
        return upgrade.references(stored, lambda: self.task, self.folder / TASK)

    @cached_property
    def identity(self) -> str:
        return checkpoint.identity(self.setup)

    def read_checkpoint(self) -> Report:
        return checkpoint.load(self.folder, self.identity, self.setup)

    @cached_property
    def agent(self) -> NetworkAgent:
        return NetworkAgent(setup=self.setup, weights=self.read_checkpoint().state.weights, origin=self.folder)

    @property
    def curve(self) -> Table:
        curve = as_table(read_curve(self.folder))
        return curve | {"score": self.references.score(best_known_reward(curve))}

    @property
    def summary(self) -> dict[str, Any]:
        summary = self._stored_summary()
        return summary | scored(summary["reward_per_episode"], self.references)

    def _stored_summary(self) -> dict[str, Any]:
        path = self.folder / SUMMARY
        if not path.exists():
            raise DistmazeError(f"{path}: not written yet; let the run end, or use run.agent.evaluate()")
        try:
            summary = json.loads(read_text(path))
            return summary | {"reward_per_episode": summary["reward_per_episode"]}
        except (ValueError, TypeError, KeyError) as error:
            raise DistmazeError(f"{path}: damaged ({error}); --resume {self.folder} writes it again") from error


def best_known_reward(curve: Table) -> np.ndarray:
    return np.where(np.isnan(curve["exact_reward"]), curve["sampled_reward"], curve["exact_reward"])


def scored(reward: float, references: References) -> dict[str, Any]:
    figures = references._asdict() | {"score": references.score(reward)}
    return {key: None if value != value else value for key, value in figures.items()}


def summary_in_words(summary: Mapping[str, Any]) -> dict[str, str]:
    references, interval = References.read(summary), summary["reward_interval"]
    basis = "(sampled; 95% interval {:.4g} to {:.4g})".format(*interval) if interval else "(exact)"
    figures = {"Reward while learning": summary.get("reward_while_learning")} | references.named()
    rows = {"Reward per episode": f"{summary['reward_per_episode']:.6g} {basis}"}
    rows |= {
        name: f"{value:.6g}" for name, value in (figures | {"Score": summary["score"]}).items() if value is not None
    }
    if "episode_length" in summary and summary["optimal_length"]:
        rows["Steps per episode"] = f"{summary['episode_length']:.1f} (the optimum's: {summary['optimal_length']:.1f})"
    return rows


def write_config(folder: Folder, setup: Setup) -> None:
    """With these two files alone, `--config FOLDER/config.toml` runs it again."""
    folder.write(TASK, setup.task.text)
    resolved = setup.settings.changed({"task.source": TASK, "task.name": setup.task.name})
    folder.write(CONFIG, tomli_w.dumps(resolved.as_table()))


def stored_settings(folder: Path) -> Settings:
    """The settings of the run in a folder."""
    if not (folder.expanduser() / CONFIG).is_file():
        raise DistmazeError(f"{folder}: has no {CONFIG}; give the folder of an A3C run")
    return upgrade.run_settings(load_settings(folder / CONFIG))


def load_run(folder: str | Path) -> Run:
    path = as_path(folder)
    return Run(path, stored_settings(path))
