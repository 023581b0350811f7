"""How inner loops are compiled with numba, and where the machine code is kept.

A *kernel* is a compiled loop that Python calls. A *piece* is a compiled function that only kernels call.
"""

import hashlib
import inspect
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
import scipy.linalg.cython_blas  # noqa: F401 - numba's BLAS must be loaded before its threads can be limited
from numba.core import event  # documented as numba's event API
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from distmaze.numba_internals import AS_A_PIECE, cache_in, machine_code, reference_counting

Index = int | np.integer  # kernels may index with unsigned integers, which need no check for wrapping

_ROOT = Path(__file__).parent

# NaN and infinity keep their meaning. Kernels only fill arrays that they are given, so they need no reference
# counting, which would cost more than a small batch's arithmetic.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
    **reference_counting(False),
}

if numba.config.DISABLE_JIT:  # the random streams wrap around on purpose
    warnings.filterwarnings("ignore", "overflow encountered in scalar", module=r"distmaze\.")


@cache
def _cache_folder(package: str) -> Path:
    """A folder named after all the source that the kernels of a package can call."""
    packages = ["world", package]
    if package == "fitting":
        packages += ["a3c", "agents"]
    sources = [_ROOT / "jit.py", _ROOT / "numba_internals.py"]
    for name in packages:
        sources += sorted((_ROOT / name).rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("distmaze")
    return Path(root, f"numba-{numba.__version__}-{digest.hexdigest()[:16]}")


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that Python calls, and keep it on disk."""
    if numba.config.DISABLE_JIT:
        return function
    compiled = numba.njit(**_OPTIONS)(function)
    package = Path(inspect.getfile(function)).relative_to(_ROOT).parts[0]
    cache_in(_cache_folder(package), compiled)
    return cast(Function, compiled)


@cache
def uncached_kernel(compiled: Any) -> Any:
    """A copy of a kernel that is not kept on disk. It is for users' code, whose edits the cache would miss."""
    return numba.njit(**_OPTIONS)(getattr(compiled, "py_func", compiled))


def shared[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a piece."""
    return cast(Function, numba.njit(**(_OPTIONS | AS_A_PIECE | options))(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a piece into the body of each kernel that calls it."""
    return shared(function, forceinline=True)


def inlined_view[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inlined`, for a piece that returns an array, which numba allows only with reference counting."""
    return shared(function, forceinline=True, **reference_counting(True))


def checked_method(function: Callable[..., Any]) -> Any:
    """Like `inlined_view`, for a user's method: its indices are checked, and its arithmetic is kept in order."""
    return shared(function, forceinline=True, boundscheck=True, fastmath=False, **reference_counting(True))


def portable[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inlined`, for a piece that Python can run too, as it must when a rule cannot be compiled."""
    return cast(Function, register_jitable(forceinline=True, **(_OPTIONS | AS_A_PIECE))(function))


@portable
def non_negative(index: int) -> int:
    """An index, marked as not counting from the end. That spares compiled code a check each time that it is used."""
    return int(np.uint32(index))


def bind(function: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    """Fix a kernel's first arguments. The others must keep the types that they have in the first call.

    Working out the types of a few dozen arrays takes numba longer than a small rollout does.
    """
    compiled = partial(function, *fixed) if numba.config.DISABLE_JIT else None

    def call(*varying: Any) -> Any:
        nonlocal compiled
        if compiled is not None:
            return compiled(*varying)
        result = function(*fixed, *varying)
        compiled = partial(machine_code(function, fixed + varying), *fixed)
        return result

    return call


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Keep BLAS on one thread: the matrices are small, and sums must not depend on the core count."""
    return cast(AbstractContextManager[Any], _thread_pools().limit(limits=1, user_api="blas"))


class _Announcer(event.Listener):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._has_spoken = False

    def on_start(self, _: Any) -> None:
        if not self._has_spoken:
            self._say("Compiling the inner loops; later runs reuse them.")
        self._has_spoken = True

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announcing(say: Callable[[str], None]) -> Iterator[None]:
    """Say so, once, if anything has to be compiled. Loading from the cache is silent."""
    with event.install_listener("numba:run_pass", _Announcer(say)):
        yield
