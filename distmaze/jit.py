"""How inner loops are compiled, and where the machine code is kept."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
import scipy.linalg.cython_blas  # noqa: F401 - numba's BLAS must be loaded before its threads can be limited
from filelock import FileLock
from numba.core import caching, config, event
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from distmaze.linking import PieceCompiler

Index = int | np.integer  # kernels index with unsigned integers, which need no check for wrapping

# Kernels only fill arrays that they are given, so they need no reference counting (_nrt), which
# would cost more than a small batch's arithmetic. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}

if numba.config.DISABLE_JIT:  # the random streams wrap around on purpose
    warnings.filterwarnings("ignore", "overflow encountered in scalar", module=r"distmaze\.")


@cache
def _cache_folder(home: Path) -> Path:
    """A kernel calls only those of its own package and of `world`; one of `fitting`, those of the learners too."""
    parts = map(home.with_name, ("world", home.name, *(("a3c", "agents") if home.name == "fitting" else ())))
    sources = [
        Path(__file__),
        Path(__file__).with_name("linking.py"),
        *(path for part in parts for path in sorted(part.rglob("*.py"))),
    ]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("distmaze")
    return Path(root, f"numba-{numba.__version__}-{digest.hexdigest()[:16]}")


class SourceDigestLocator(caching.InTreeCacheLocator):
    """Keys the cache on all kernel sources.

    numba's own key misses an edit to a callee in another file, and changes whenever Ray unpacks
    the same code into a new folder.
    """

    def get_cache_path(self) -> str:
        root = Path(__file__).parent
        package = Path(self._py_file).relative_to(root).parts[0]
        return str(_cache_folder(root / package))


def _save_alone(folder: str, save: Callable[..., None], *entry: Any) -> None:
    """Two processes that save different variants of a kernel at once could give them one file name."""
    with suppress(OSError), FileLock(Path(folder, "lock")):
        save(*entry)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that Python calls, and keep it on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    if numba.config.DISABLE_JIT:
        return function
    others, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}.SourceDigestLocator"
    with suppress(RuntimeError):  # with no writable cache folder, each process compiles for itself
        compiled.enable_caching()
        compiled._cache.save_overload = partial(_save_alone, compiled._cache.cache_path, compiled._cache.save_overload)
    config.CACHE_LOCATOR_CLASSES = others
    return cast(Function, compiled)


def shared[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    """Compile a piece that only kernels call."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, pipeline_class=PieceCompiler, **(_OPTIONS | options))(function)
    )


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a piece into the body of each kernel that calls it."""
    return shared(function, forceinline=True)


def portable[Function: Callable[..., Any]](function: Function) -> Function:
    """The same for a piece that Python can run too, as it must for a user's rule that cannot be compiled."""
    return cast(Function, register_jitable(forceinline=True, pipeline_class=PieceCompiler, **_OPTIONS)(function))


def compiled_method(function: Callable[..., Any], checked: bool) -> Any:
    """A rule's method. A user's may make arrays, and has its indices checked and its arithmetic kept in order."""
    return shared(
        function, forceinline=True, _nrt=True, **({"boundscheck": True, "fastmath": False} if checked else {})
    )


@cache
def uncached_kernel(compiled: Any) -> Any:
    """A kernel's twin for users' code, which no digest of ours covers."""
    return numba.njit(**_OPTIONS)(getattr(compiled, "py_func", compiled))


def inlined_view[Function: Callable[..., Any]](function: Function) -> Function:
    """The same for a piece that returns part of an array, which numba allows only with reference counting."""
    return shared(function, forceinline=True, _nrt=True)


def bind(function: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    """Fix a kernel's first arguments. The others must keep the types that they have in the first call.

    Working out the types of a few dozen arrays takes numba longer than a small rollout does.
    """
    compiled = partial(function, *fixed) if numba.config.DISABLE_JIT else None

    def call(*varying: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            result = function(*fixed, *varying)
            compiled = partial(cast(Any, function).get_overload(tuple(map(numba.typeof, fixed + varying))), *fixed)
            return result
        return compiled(*varying)

    return call


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Keep BLAS on one thread: the matrices are small, and sums must not depend on the core count."""
    return cast(AbstractContextManager[Any], _thread_pools().limit(limits=1, user_api="blas"))


@contextmanager
def announcing(say: Callable[[str], None]) -> Iterator[None]:
    """Say so, once, if anything has to be compiled. Loading from the cache is silent."""

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                say("Compiling the inner loops; later runs reuse them.")
            self.said = True

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:run_pass", Announcer()):
        yield
