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
from distmaze.cluster.session import INLINE, Session
from distmaze.errors import DistmazeError

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_embedded: list[str] = []  # not empty while an embedded Ray of ours is open
_ELSE = "or train on this machine with --address local or --serial"


@contextmanager
def connect(address: str | None, say: Callable[[str], None] = print) -> Iterator[Session]:
    """With no address: the open Ray session, else RAY_ADDRESS, else `ray start`'s cluster, else an embedded one."""
    with ExitStack() as stack:
        if ray.is_initialized():
            current = ray.get_runtime_context().gcs_address
            if address not in (None, "auto", current):
                raise DistmazeError(f"Ray is connected to {current} already; leave the address out, or shut Ray down")
            description = f"the open Ray session at {current}"
        else:
            if threading.current_thread() is threading.main_thread():  # ray.init takes this signal over
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            stack.enter_context(patch.dict(os.environ, INLINE))
            target, origin = _find(address)
            if target == "local":
                private.embed(stack, **_QUIET)
                _embedded.append(target)
                stack.callback(_embedded.clear)
            else:
                stack.callback(ray.shutdown)
                _join(target, origin)
            description = "an embedded Ray" if target == "local" else f"the Ray cluster at {target}"
        session = Session(description, say, bool(_embedded))
        stack.callback(session.close)
        yield session


def _find(address: str | None) -> tuple[str, str]:
    """Ray's own "auto" is avoided: it can attach to another run's embedded Ray."""
    named = [(address, "--address"), (os.environ.get("RAY_ADDRESS"), "RAY_ADDRESS")]
    temporary = os.environ.get("RAY_TMPDIR") or (sys.platform == "linux" and os.environ.get("TMPDIR")) or "/tmp"
    record = Path(temporary, "ray", "ray_current_cluster")
    for target, origin in [*named, (record.read_text() if record.is_file() else None, "the last `ray start`")]:
        if target and target.strip().lower() != "auto":
            return target.strip().lower(), origin
    if any(target for target, _ in named):
        raise DistmazeError(
            "no `ray start` cluster is on record here; run `ray get-auth-token --generate` and `ray start --head`, "
            f"{_ELSE}"
        )
    return "local", ""


def _runs_a_node() -> bool:
    """Ray would look for one for a minute."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if name.read_text().strip() == "raylet":
                return True
    return sys.platform != "linux"


def _join(address: str, origin: str) -> None:
    where = f"{address} (from {origin})"
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "://" in host:
        raise DistmazeError(f"{where} is not a head's HOST:PORT; give the address that `ray start --head` printed")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=4).close()
    except (OSError, UnicodeError) as error:
        raise DistmazeError(
            f"no Ray cluster answers at {where}: {error}; run `ray start --head` there, {_ELSE}"
        ) from error
    try:
        if not _runs_a_node():
            raise ConnectionError("no Ray node runs on this machine")
        ray.init(address, **_QUIET)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error.__cause__ or error).split()).partition(" Last connection error")[0]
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
