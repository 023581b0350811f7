"""The journal of a study or a fit: a line of JSON for each finished job, so that stopped work can be resumed.

A job's key is made from everything that affects its result. A result is therefore reused only for the same job.
"""

import hashlib
import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from distmaze.progress import deferred_signals
from distmaze.storage.folder import Folder

type Entry = dict[str, Any]  # has the job's "key", beside its result
# Runs jobs, and yields each with its result or its exception. While it waits, it may yield (None, None).
type RunJobs[Job] = Callable[[Iterable[Job]], Generator[tuple[Job | None, Any]]]

_KEY_LENGTH = 20
_KEY = re.compile(f"[0-9a-f]{{{_KEY_LENGTH}}}")


def job_key(*facts: Any) -> str:
    """The key of a job, from everything that affects its result.

    Facts are numbers, strings, None, numpy arrays, and lists, tuples or dicts of those. Equal values give equal keys
    on any machine: 4 and 4.0 are the same, as are a list and a tuple, and the order of a dict does not matter.
    """
    text = json.dumps(_canonical(facts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:_KEY_LENGTH]


def _canonical(fact: Any) -> Any:
    """Anything else is refused, because its `repr` might leave out part of its value."""
    match fact:
        case np.ndarray() if not fact.dtype.hasobject:
            content = hashlib.sha256(fact.tobytes()).hexdigest()
            return {"array": [fact.dtype.str, fact.shape, content]}
        case np.generic():
            return _canonical(fact.item())
        case float() if fact.is_integer():
            return int(fact)
        case None | int() | float() | str():
            return fact
        case list() | tuple():
            return [_canonical(item) for item in fact]
        case Mapping():
            return {"table": {name: _canonical(item) for name, item in fact.items()}}
    raise TypeError(f"a job's key cannot be made from a {type(fact).__name__}")


def read_entries(path: Path) -> Iterator[Entry]:
    """A journal's entries, oldest first. A line that a crash cut short is skipped, so that its job is run again."""
    if not path.is_file():
        return
    with path.open("rb") as lines:
        for line in lines:
            try:
                entry = json.loads(line)
                is_ours = _KEY.fullmatch(entry["key"])
            except ValueError, KeyError, TypeError:
                continue
            if is_ours:
                yield entry


class Journal:
    """The journal file `name`, in a folder that is held for writing."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder = folder
        self._name = name

    def entries(self) -> Iterator[Entry]:
        """All entries so far, oldest first."""
        return read_entries(self._folder.path / self._name)

    def append(self, entries: Iterable[Entry]) -> None:
        """Add entries. Each starts a new line, so that it survives a line that a crash left unfinished."""
        lines = "".join("\n" + json.dumps(entry, separators=(",", ":")) for entry in entries)
        self._folder.append(self._name, lines.encode())

    def run[Job](
        self,
        jobs: Iterable[Job],
        run_jobs: RunJobs[Job],
        entries_of: Callable[[Job, Any], list[Entry]],
        on_saved: Callable[[list[Entry]], None],
    ) -> int:
        """Run jobs and journal each as it finishes, until all are done or Ctrl-C or SIGTERM arrives.

        Args:
            jobs: The jobs that the journal lacks.
            run_jobs: What runs them, in this process or on Ray.
            entries_of: Turns a job and its result, or the exception that it raised, into entries.
            on_saved: Called with each job's entries once they are saved, and with none while no job finishes.

        Returns:
            The number of the signal that stopped the work, or 0.
        """
        with deferred_signals() as stop_signal, closing(run_jobs(jobs)) as finished:
            for job, result in finished:
                entries = []
                if job is not None:
                    entries = entries_of(job, result)
                    self.append(entries)
                on_saved(entries)
                if stop_signal():
                    break
            return stop_signal()
