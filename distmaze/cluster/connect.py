"""Finding a cluster, or starting an embedded one."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray

from distmaze.cluster import private
from distmaze.cluster.session import INLINE_MESSAGES, Session
from distmaze.errors import DistmazeError

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_embedded_is_open = threading.Event()  # a nested `connect` must know that the open Ray is ours
_OR_TRAIN_HERE = "or train on this machine with --address local or --serial"


@contextmanager
def connect(address: str | None, say: Callable[[str], None] = print) -> Iterator[Session]:
    """Open a session on the cluster at `address`, or on an embedded Ray if that is "local".

    With no address, the first of these is used: the Ray that this process is connected to, RAY_ADDRESS, the
    cluster of the last `ray start`, an embedded Ray. `say` is given any notices for the user.
    """
    with ExitStack() as stack:
        description = _use_open_ray(address) if ray.is_initialized() else _start_ray(stack, address)
        session = Session(description, say, is_embedded=_embedded_is_open.is_set())
        stack.callback(session.close)
        yield session


def _use_open_ray(address: str | None) -> str:
    """Check that the open connection is the one wanted, and return its description."""
    current = ray.get_runtime_context().gcs_address
    if address not in (None, "auto", current):
        raise DistmazeError(f"Ray is connected to {current} already; leave the address out, or shut Ray down")
    return f"the open Ray session at {current}"


def _start_ray(stack: ExitStack, address: str | None) -> str:
    """Connect until `stack` closes, and return a description of the connection."""
    if threading.current_thread() is threading.main_thread():  # ray.init takes this signal over
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
    stack.enter_context(patch.dict(os.environ, INLINE_MESSAGES))
    target, origin = _find_address(address)
    if target == "local":
        private.embed(stack, **_QUIET)
        _embedded_is_open.set()
        stack.callback(_embedded_is_open.clear)
        return "an embedded Ray"
    stack.callback(ray.shutdown)
    _join(target, origin)
    return f"the Ray cluster at {target}"


def _find_address(address: str | None) -> tuple[str, str]:
    """The address to use, and where it came from. Ray's own "auto" could attach to another run's embedded Ray."""
    from_environment = os.environ.get("RAY_ADDRESS")
    candidates = {"--address": address, "RAY_ADDRESS": from_environment, "the last `ray start`": _recorded_address()}
    for origin, candidate in candidates.items():
        if candidate and candidate.strip().lower() != "auto":
            return candidate.strip().lower(), origin
    if address or from_environment:  # "auto" asks for a cluster, so an embedded Ray is no answer
        raise DistmazeError(
            "no `ray start` cluster is on record here; run `ray get-auth-token --generate` and `ray start --head`, "
            f"{_OR_TRAIN_HERE}"
        )
    return "local", ""


def _recorded_address() -> str | None:
    """The address that `ray start` left in Ray's temporary folder, if any."""
    temporary = os.environ.get("RAY_TMPDIR")
    if not temporary and sys.platform == "linux":
        temporary = os.environ.get("TMPDIR")
    record = Path(temporary or "/tmp", "ray", "ray_current_cluster")
    return record.read_text() if record.is_file() else None


def _runs_a_node() -> bool:
    """Whether a Ray node may be running on this machine. Ray itself would look for one for a minute."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if name.read_text().strip() == "raylet":
                return True
    return sys.platform != "linux"


def _join(address: str, origin: str) -> None:
    where = f"{address} (from {origin})"
    host, _, port = address.rpartition(":")
    is_port = port.isdecimal() and int(port) < 2**16
    if not host or "://" in host or not is_port:
        raise DistmazeError(f"{where} is not a head's HOST:PORT; give the address that `ray start --head` printed")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=4).close()
    except (OSError, UnicodeError) as error:
        raise DistmazeError(
            f"no Ray cluster answers at {where}: {error}; run `ray start --head` there, {_OR_TRAIN_HERE}"
        ) from error
    try:
        if not _runs_a_node():
            raise ConnectionError("no Ray node runs on this machine")
        ray.init(address, **_QUIET)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        on_one_line = " ".join(str(error.__cause__ or error).split())
        cause = on_one_line.partition(" Last connection error")[0]
        if type(error).__name__ == "AuthenticationError":  # Ray cannot tell these two apart
            raise DistmazeError(
                f"the cluster at {where} and this machine disagree about tokens. If it has tokens off, set "
                "RAY_AUTH_MODE=disabled here. If it has one, copy the head's ~/.ray/auth_token to the same place "
                "here, and set RAY_AUTH_MODE=token"
            ) from error
        if "Version mismatch" in cause:
            raise DistmazeError(f"{where}: {cause}; install the cluster's Ray and Python here") from error
        raise DistmazeError(
            f"cannot join the cluster at {where}: {cause[:300]}; check that this is the head's port, and that "
            f"this machine has joined with `ray start --address {address}`"
        ) from error
