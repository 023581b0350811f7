"""Which of a resumed study's members are finished already. Resuming adds members, and never loses one."""

from pathlib import Path

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.storage.journal import Entry, read_entries
from distmaze.studies.groups import Group
from distmaze.studies.manifest import JOURNAL, read_journal
from distmaze.studies.member import run_batch


def finished_members(folder: Path, groups: list[Group], seeds: range) -> tuple[set[tuple[str, int]], list[Entry]]:
    """The key and seed of each finished member, and the entries that the journal needs in order to say so.

    Those entries are copies, under a group's present key, of members that the journal holds under its former key.
    Refuses a study that has no place for some finished member.
    """
    journal = {name: entry for name, entry in read_journal(folder).items() if "error" not in entry}
    # From every entry, not only each member's last: several former keys may have become one.
    already_renamed = {(entry.get("former_key"), entry.get("seed")) for entry in read_entries(folder / JOURNAL)}
    members = {name: entry for name, entry in journal.items() if name not in already_renamed}

    by_key = {group.former_key: group for group in groups} | {group.key: group for group in groups}
    dropped = [seed for key, seed in members if key not in by_key or seed not in seeds]
    if dropped:
        raise DistmazeError(
            f"{folder}: --resume would drop {len(dropped):,} finished members from its results; it can only add "
            "seeds, agents, tasks or grid values. Repeat the old settings, and undo any edit to a task or a rule, "
            "or choose a new --out"
        )

    renamed, checked = [], set()
    for (key, _), entry in members.items():
        group = by_key[key]
        if key != group.key:
            if key not in checked:
                _check_modules(group, entry, folder)
                checked.add(key)
            renamed.append(entry | {"key": group.key, "former_key": key})
    return {(by_key[key].key, seed) for key, seed in members}, renamed


def _check_modules(group: Group, entry: Entry, folder: Path) -> None:
    """A former key does not cover a rule's modules, so a finished member is run again to show them unedited."""
    if not (group.method and group.method.modules):
        return
    (again,) = run_batch(group, [entry["seed"]], example_seed=-1)
    if not _same_curve(entry["curve"], again.get("curve", {})):
        files = " or ".join(str(module.path) for module in group.method.modules)
        raise DistmazeError(
            f"{files}: was edited after the results in {folder} were made with it; undo the edit, or run the edited "
            "rule into a new --out"
        )


def _same_curve(stored: dict[str, list[float]], again: dict[str, list[float]]) -> bool:
    for column, values in stored.items():
        if len(again.get(column, ())) != len(values) or not np.allclose(again[column], values, equal_nan=True):
            return False
    return True
