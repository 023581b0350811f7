"""A connection to Ray, and what the driver knows of the cluster."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import ray
import ray.cloudpickle

from distmaze.cluster import remote
from distmaze.errors import DistmazeError

PACKAGE = Path(__file__).parent.parent
# Ray passes anything over 100 KiB through its object store, which makes a push several times slower.
INLINE_MESSAGES = {"RAY_max_direct_call_object_size": str(8 * 2**20)}
_HEAD_SILENCE_SECONDS = 20.0


class Node(NamedTuple):
    """One machine of the cluster."""

    address: str
    cpus: int


class PackagedCall(NamedTuple):
    """The first arguments of `remote.call`."""

    digest: str  # of the driver's distmaze
    code: list[Any]  # a reference to its source files
    pickled: Any  # the function's bytes, or a reference to them


class HeadLostError(DistmazeError):
    """The cluster's head has stopped answering."""


class Session:
    """An open connection to Ray, from `connect`. It keeps an up-to-date list of the cluster's nodes."""

    def __init__(self, description: str, say: Callable[[str], None], is_embedded: bool) -> None:
        self.description = description
        self.is_embedded = is_embedded
        self.actor_options = {} if is_embedded else {"runtime_env": {"env_vars": INLINE_MESSAGES}}
        self.own_node = ray.get_runtime_context().get_node_id()
        self._say = say

        sources = remote.sources(PACKAGE)
        self._digest = remote.digest_of(sources)
        self._code = [ray.put(sources)]  # in a list, so that a node fetches it only if it needs it

        self._list_nodes()
        # A question to a dead head blocks. It is asked in another thread, so that the run can still save itself.
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _list_nodes(self) -> None:
        self._nodes = {
            node["NodeID"]: Node(node["NodeManagerAddress"], int(node["Resources"].get("CPU", 0)))
            for node in ray.nodes()
            if node["Alive"]
        }
        self._last_heard = time.monotonic()

    def _watch(self) -> None:
        while not self._closed.wait(0.5):
            try:
                self._list_nodes()
            except ray.exceptions.RayError, ConnectionError:
                continue

    @property
    def head_answers(self) -> bool:
        """Whether the head has answered lately. If not, a call that needs it may block."""
        return time.monotonic() - self._last_heard < 2

    def warn_if_waiting(self, cpus: float, purpose: str) -> None:
        """Tell the user if a shared cluster has fewer than `cpus` free."""
        free = ray.available_resources().get("CPU", 0)
        if free < cpus - 1e-6 and not self.is_embedded:
            self._say(
                f"Waiting for CPUs: the cluster has {free:g} free of {self.cpus()}, and {cpus:g} are needed for "
                f"{purpose}. Work starts on the free CPUs, and takes more as they become free."
            )

    def nodes(self) -> dict[str, Node]:
        """The live nodes, by id. Raises `HeadLostError` if the head has long been silent."""
        if time.monotonic() - self._last_heard > _HEAD_SILENCE_SECONDS:
            raise HeadLostError("the Ray head stopped answering; start it again")
        return self._nodes

    def cpus(self) -> int:
        """The number of CPUs of the live nodes, free or not."""
        return sum(node.cpus for node in self.nodes().values())

    def package(self, function: Callable[..., Any]) -> PackagedCall:
        """Make a function ready to send to a node. Ray's own pickling would hand out read-only arrays."""
        with _local_modules_by_value():
            return PackagedCall(self._digest, self._code, ray.cloudpickle.dumps(function))

    def close(self) -> None:
        """Stop watching the cluster."""
        self._closed.set()
        self._watcher.join(1)


@contextmanager
def _local_modules_by_value() -> Iterator[None]:
    """A module in the current folder, such as a user's environment, is on no other node."""
    names = _local_module_names(Path.cwd(), len(sys.modules))
    modules = [sys.modules[name] for name in names if name in sys.modules]
    for module in modules:
        ray.cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            ray.cloudpickle.unregister_pickle_by_value(module)


@lru_cache(1)
def _local_module_names(folder: Path, modules_loaded: int) -> list[str]:
    """The modules that were imported from `folder`. `modules_loaded` only renews the cache after an import."""
    names = []
    for name, module in list(sys.modules.items()):
        if "." in name or name in ("distmaze", "launch", "__main__"):
            continue
        file = getattr(module, "__dict__", {}).get("__file__")  # a lazy module's attributes could import more
        if isinstance(file, str) and Path(file) in (folder / f"{name}.py", folder / name / "__init__.py"):
            names.append(name)
    return names


def fetch(reference: Any) -> Any:
    """The result of `remote.call`, or an error that names the node that cannot run it."""
    result = ray.get(reference)
    if type(result).__name__ == remote.NodeProblem.__name__:  # the class travels by value, so isinstance could fail
        raise DistmazeError(f"node {result.node} cannot run distmaze: {result.reason}")
    return result
