"""`checkpoint.npz`: plain arrays, written atomically, and twice in case one copy is damaged."""

import hashlib
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from distmaze.a3c.ledger import LEDGER, ServerState
from distmaze.a3c.reports import Report
from distmaze.a3c.setup import Setup
from distmaze.errors import DistmazeError
from distmaze.settings import FORMAT
from distmaze.storage import upgrade
from distmaze.storage.folder import Folder
from distmaze.storage.records import DamagedError, reading_arrays, write_arrays
from distmaze.world.loading import wording_of

NAME = "checkpoint.npz"
COPY = "checkpoint-copy.npz"
CODES = "codes.npz"
_WORKER = "worker."  # starts the names of the arrays that belong to a worker


def identity(setup: Setup) -> str:
    """A digest of what a checkpoint and its folder must agree on. It is stored, so it is part of the format."""
    facts = [wording_of(setup.task.text), setup.settings.task.steps, *_facts_of_run(setup)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _facts_of_run(setup: Setup) -> list[Any]:
    """What gives the weights their meaning, apart from the task's text and time limit."""
    settings = setup.settings
    return [
        settings.run.seed,
        setup.architecture.stacks,
        settings.task.reveal_memory,
        settings.input.code,
        settings.input.tuning,
        settings.input.seed,
        settings.learning.environments,
        settings.learning.reward_scale,
        *(zlib.crc32(table.data) for table in setup.drawn_codes.values()),
        *sorted(settings.task.params.items()),
    ]


def load_codes(folder: Path) -> dict[str, np.ndarray]:
    """The tables of the run's input code. They have a file of their own, as they never change and may be large."""
    with reading_arrays(folder / CODES) as arrays:
        if not arrays:
            return {}
        names = ("centre", "spread") if "centre" in arrays else ("place", "context")
        return {name: arrays[name] for name in names}


def save(folder: Folder, report: Report, owner: str) -> None:
    """Write the checkpoint and its copy. `owner` is the run's `identity`."""
    arrays = {_WORKER + key: array for key, array in report.worker_state.items()} | report.state._asdict()
    arrays["ledger"] = np.array(report.state.ledger.item())
    facts = {"format": FORMAT, "owner": owner, "seconds": report.seconds, "workers_made": report.workers_made}
    write_arrays(folder, NAME, facts | arrays, durable=True)
    folder.write(COPY, (folder.path / NAME).read_bytes())


def load(folder: Path, owner: str, setup: Setup) -> Report:
    """Read the checkpoint, or its copy if it is damaged. Refuses one that a run other than `owner` wrote."""
    try:
        return _load(folder / NAME, owner, setup)
    except DamagedError:
        with suppress(DamagedError):
            report = _load(folder / COPY, owner, setup)
            report.notices.append(f"{folder / NAME} is damaged; using {COPY}, at step {report.state.steps:,}.")
            return report
        raise


def _load(path: Path, owner: str, setup: Setup) -> Report:
    fresh = setup.server_state(np.zeros(setup.architecture.size, np.float32))
    with reading_arrays(path) as stored:
        arrays = upgrade.checkpoint(stored, path, owner, setup.task.text, _facts_of_run(setup), fresh.tries)
        if str(arrays["owner"]) != owner:
            raise DistmazeError(
                f"{path}: belongs to another run, or a file beside it has been edited; put back the originals"
            )
        state = _server_state(arrays, fresh)
        workers = {key.removeprefix(_WORKER): array for key, array in arrays.items() if key.startswith(_WORKER)}
        return Report(state, float(arrays["seconds"]), workers_made=int(arrays["workers_made"]), worker_state=workers)


def _server_state(arrays: dict[str, np.ndarray], fresh: ServerState) -> ServerState:
    """Raises ValueError if the arrays do not have the shapes of a `fresh` state, or are not finite."""
    counts = arrays["ledger"].tolist()
    state = ServerState(
        arrays["weights"], arrays["mean_square"], arrays["pending"], arrays["tries"], np.array(tuple(counts), LEDGER)
    )
    pairs = zip(state, fresh, strict=True)
    fits = all(stored.shape == new.shape and stored.dtype == new.dtype for stored, new in pairs)
    sums = [state.ledger[name] for name in LEDGER.names or () if name != "rewarded_steps"]
    finite = all(np.isfinite(array).all() for array in (state.weights, state.mean_square, state.pending, sums))
    if not (fits and finite and (state.tries >= 0).all()):
        raise ValueError("wrong contents")
    return state
