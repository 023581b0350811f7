"""A group's key, which is equal for groups whose members would give equal results."""

from collections.abc import Sequence

import numpy as np

from distmaze.agents.methods import Method
from distmaze.settings import Settings, concerns, flatten
from distmaze.storage.journal import job_key
from distmaze.studies.phases import PhaseEntry
from distmaze.world.loading import wording_of

# A key covers the task's text in place of its source, and each member has a seed of its own.
_NO_EFFECT = ("task.source", "task.name", "run.seed", "run.serial", "run.start_from")


def key_of(task_text: str, settings: Settings, method: Method | None, policy: np.ndarray | None = None) -> str:
    """The key for one task and one set of settings, in which nothing is left to derive.

    `method` is None for A3C. `policy` is the one whose values a prediction method estimates.

    Settings at their fixed defaults are left out, so that adding a setting in a later release changes no key.
    """
    fixed = flatten(Settings().as_table())
    covered = {}
    for key, value in settings.given.items():
        if concerns(key, tabular=method is not None) and key not in _NO_EFFECT and value != fixed.get(key):
            covered[key] = value
    method_facts = None if method is None else method.facts
    rounded_policy = None if policy is None else policy.round(6)  # a solver's last digits vary between machines
    return job_key(wording_of(task_text), covered, method_facts, rounded_policy)


def key_of_phases(keys: Sequence[str], entries: Sequence[PhaseEntry]) -> str:
    """The key for animals, from the key and the entry of each phase that they go through."""
    lengths = [
        entry.model_dump(include={"episodes", "steps", "until", "learn"}, exclude_none=True) for entry in entries
    ]
    return job_key(list(keys), lengths)


def task_digest(text: str) -> str:
    """A short digest of a task file, which ignores its spacing."""
    return job_key(wording_of(text))
