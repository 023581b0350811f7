"""JSON and array files, and the versions that they note."""

import json
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any
from zipfile import BadZipFile

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.settings import VERSION
from distmaze.storage.folder import Folder


class DamagedError(DistmazeError):
    """A file that distmaze wrote is missing or cannot be read."""


def _without_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and math.isnan(value) else value


def as_json(table: Mapping[str, Any]) -> str:
    """The text of a JSON file. JSON has no NaN, so an undefined number is written as null."""
    return json.dumps(_without_nan(table), indent=2, ensure_ascii=False) + "\n"


def versions() -> dict[str, str]:
    """The versions of distmaze, Python and the libraries that can affect a result."""
    libraries = ("numpy", "numba", "scipy", "ray", "gymnasium")
    return {"distmaze": VERSION, "python": python_version()} | {name: version(name) for name in libraries}


def write_arrays(folder: Folder, name: str, arrays: Mapping[str, Any], durable: bool = False) -> None:
    """Write named arrays as an .npz file, which takes its name only once it is complete."""
    with folder.replacing(name, durable) as file:
        np.savez(file, **arrays)


@contextmanager
def reading_arrays(path: Path) -> Iterator[dict[str, np.ndarray]]:
    """The arrays of an .npz file. If the `with` block finds one missing or malformed, that is reported as damage."""
    try:
        with path.open("rb") as file:
            yield dict(np.load(file, allow_pickle=False))
    except FileNotFoundError:
        raise DamagedError(f"{path}: no such file; give the folder of an A3C run") from None
    except (OSError, ValueError, TypeError, KeyError, EOFError, RuntimeError, BadZipFile, zlib.error) as error:
        raise DamagedError(f"{path}: damaged, or not a distmaze {path.stem} file; restore it from a copy") from error
