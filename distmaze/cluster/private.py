"""The embedded Ray, and all that touches Ray's private parts. Joining a cluster needs none of it."""

import os
import secrets
import shutil
import sys
from contextlib import ExitStack
from importlib import import_module
from typing import Any
from unittest.mock import Mock, patch

import ray

from distmaze.errors import DistmazeError


def _refuse(*_: Any, **__: Any) -> None:
    raise RuntimeError("it tried to start its API server")


def embed(stack: ExitStack, **options: Any) -> None:
    """Start a Ray on this machine that ends when `stack` closes. `options` go to `ray.init`.

    It listens on loopback, has a token of its own, and lacks the API server, which calls cloud metadata addresses.
    Ray has no public switch for that server, nor for the monitors, which only slow the start.
    """
    with ExitStack() as while_starting:
        try:
            _isolate(stack)
            start_api_server = _skip_services(while_starting)
        except (AttributeError, ImportError) as error:
            raise _unsafe(error) from error
        stack.callback(ray.shutdown, wait_for_processes=True)
        try:
            ray.init("local", include_dashboard=False, _system_config={"enable_metrics_collection": False}, **options)
        except Exception as error:  # Ray raises plain Exception for a node that does not come up
            raise DistmazeError(f"Ray could not start here ({error}); fix that, or use --serial") from error
        if not start_api_server.called:
            raise _unsafe("it starts its API server in another way")


def _isolate(stack: ExitStack) -> None:
    """Keep Ray on loopback, with a new token and no usage statistics, until `stack` closes."""
    tokens = import_module("ray._raylet").AuthenticationTokenLoader.instance()
    stack.callback(tokens.reset_cache)
    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray's own would stay in the home folder
    }
    stack.enter_context(patch.dict(os.environ, environment))
    stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    stack.enter_context(patch("ray._private.worker.print_to_stdstream"))  # our own notices are shorter
    tokens.reset_cache()


def _skip_services(stack: ExitStack) -> Mock:
    """Keep `ray.init` from starting the API server and the monitors. Returns the stand-in for the first."""
    stack.enter_context(patch("ray._private.ray_constants.NUM_REDIS_GET_RETRIES", 20))
    stack.enter_context(patch("ray._private.services.start_api_server", _refuse))
    start_api_server = stack.enter_context(patch("ray._private.node.Node.start_api_server"))
    stack.enter_context(patch("ray._private.node.Node.start_monitor"))
    stack.enter_context(patch("ray._private.node.Node.start_log_monitor"))
    # After a kill -9 of the driver, Ray's two agents would linger for a minute, trying to report it.
    if setpriv := shutil.which("setpriv"):
        python = [setpriv, "--pdeathsig", "KILL", sys.executable, "-u"]
        command = "ray._private.services._build_python_executable_command_memory_profileable"
        stack.enter_context(patch(command, lambda *_: list(python), create=True))
    return start_api_server


def _unsafe(cause: object) -> DistmazeError:
    return DistmazeError(
        f"an embedded Ray {ray.__version__} cannot be kept from making outbound requests ({cause}); "
        "use --serial, `ray start --head`, or a Ray that docs/clusters.md lists"
    )
