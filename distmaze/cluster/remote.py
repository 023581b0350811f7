"""The code that runs first on a node.

It travels by value and needs only Ray, so it still runs where distmaze cannot be
imported, and can say why.
"""

import hashlib
import importlib.util
import os
import pickle
import shutil
import socket
import sys
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import ray.cloudpickle

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


class NodeProblem(NamedTuple):
    """Why a node cannot run distmaze. It is returned, not raised: Ray would wrap an exception in a traceback."""

    node: str
    reason: str


def sources(package: Path) -> dict[str, bytes]:
    """The contents of a package's Python files, by their paths within it."""
    return {path.relative_to(package).as_posix(): path.read_bytes() for path in sorted(package.rglob("*.py"))}


def digest_of(files: dict[str, bytes]) -> str:
    """A hash of what `sources` returns."""
    return hashlib.sha256(b"".join(files.values())).hexdigest()


def _make_importable(digest: str, code: list[Any]) -> None:
    """Unpack the driver's distmaze, unless the same is installed. A runtime environment could clash with a job's."""
    installed = importlib.util.find_spec("distmaze")
    if installed and installed.origin:
        installed_files = sources(Path(installed.origin).parent)
        if digest_of(installed_files) == digest:
            return
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(cache, "distmaze", f"code-{digest[:16]}")
    if not folder.exists():
        _unpack(ray.get(code[0]), folder)
    sys.path.insert(0, str(folder))


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    unfinished = folder.with_name(f"{folder.name}-{uuid.uuid4().hex}")
    for name, content in files.items():
        path = unfinished / "distmaze" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    try:
        unfinished.rename(folder)
    except OSError:  # another process was first
        shutil.rmtree(unfinished)


def call(digest: str, code: list[Any], pickled: bytes, *arguments: Any) -> Any:
    """Call a pickled function, once this node is known to run the driver's code; else return a `NodeProblem`.

    The first three arguments are what `Session.package` returns.
    """
    node = f"{ray.util.get_node_ip_address()} ({socket.gethostname()})"
    try:
        if "distmaze" not in sys.modules:
            _make_importable(digest, code)
        package = importlib.import_module("distmaze")
        folder = Path(package.__path__[0])
        # Noted on the package, since this module is made anew for each task.
        if vars(package).get("_checked_digest") != digest and digest_of(sources(folder)) != digest:
            return NodeProblem(node, f"it has other distmaze code in {folder}; update or remove that copy")
        vars(package)["_checked_digest"] = digest
        function = pickle.loads(pickled)
    except ImportError as error:
        return NodeProblem(node, f"{error}; install the same packages there as where you run the command")
    except OSError as error:
        remedy = "install the same distmaze there, or set XDG_CACHE_HOME to a folder that it can write"
        return NodeProblem(node, f"{error}; {remedy}")
    return function(*arguments)


class Host:
    """A Ray actor that holds a role: one of the objects of roles.py."""

    def create_role(self, *arguments: Any) -> NodeProblem | None:
        """Make the role by `call` with these arguments."""
        self.role = call(*arguments)
        return self.role if isinstance(self.role, NodeProblem) else None

    def call_role(self, method: str, *arguments: Any) -> Any:
        """Call one of the role's methods, and return its result."""
        return getattr(self.role, method)(*arguments)


class ServerHost(Host):
    """The actor that holds the parameter server."""

    def push(self, message: bytes) -> bytes:
        """A shortcut for `call_role("push", message)`, since each further argument adds to a round trip."""
        return self.role.push(message)


class WorkerHost(Host):
    """The actor that holds a worker. It has a name of its own for `ps` and Ray's dashboard."""
