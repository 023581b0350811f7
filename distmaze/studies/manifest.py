"""The records in a study's folder: the manifest, which describes its groups, and the journal of its members."""

import json
from pathlib import Path
from typing import Any

from distmaze.storage import upgrade
from distmaze.storage.journal import read_entries
from distmaze.storage.records import DamagedError
from distmaze.studies.member import Member
from distmaze.studies.stored_tasks import read_tasks

MANIFEST = "study.json"
JOURNAL = "members.jsonl"
EXAMPLES = "examples"  # what the first seed of each group learned
STEPS = "steps.bin"  # every step of an experiment's animals

GROUP_KEYS = ("key", "task", "task_file", "agent", "method", "predicts", "point", "settings", "budget")
_STUDY_KEYS = {"name", "description", "seeds", "criterion", "versions", "groups"}

Journal = dict[tuple[str, int], Member]  # by the group's key and the seed


def read_journal(folder: Path) -> Journal:
    """The last entry of each member."""
    return {(entry["key"], entry["seed"]): entry for entry in read_entries(folder / JOURNAL) if "seed" in entry}


def finished_keys(journal: Journal) -> set[str]:
    """The keys of the groups that have a finished member."""
    return {key for (key, _), member in journal.items() if "error" not in member}


def read_manifest(path: Path) -> dict[str, Any]:
    """The manifest of the study in this folder. Raises `DamagedError` if it is missing or incomplete."""
    try:
        manifest = upgrade.study_manifest(json.loads((path / MANIFEST).read_bytes()), path)
        manifest["seeds"] = range(*manifest["seeds"])
        groups_are_complete = all(group.keys() >= set(GROUP_KEYS) for group in manifest["groups"])
        if not groups_are_complete or manifest.keys() - {"phases"} != _STUDY_KEYS:
            raise ValueError("a key is missing")
        return manifest
    except FileNotFoundError, NotADirectoryError:
        raise DamagedError(f"{path}: has no {MANIFEST}; give the folder of a study or of baselines") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{path / MANIFEST}: damaged; --resume {path} writes it again") from error


def checked_tasks(path: Path, manifest: dict[str, Any], journal: Journal) -> dict[str, str]:
    """The text of the task files that finished members ran on. Refuses one that has been edited since."""
    finished = finished_keys(journal)
    groups = [group for group in manifest["groups"] if group["key"] in finished]
    return read_tasks(path, groups, manifest.get("phases", []))
