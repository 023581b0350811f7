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
    pass


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and math.isnan(value) else value


def as_json(table: Mapping[str, Any]) -> str:
    """JSON has no NaN, so a figure that is not defined is null."""
    return json.dumps(_plain(table), indent=2, ensure_ascii=False) + "\n"


def versions() -> dict[str, str]:
    libraries = ("numpy", "numba", "scipy", "ray", "gymnasium")
    return {"distmaze": VERSION, "python": python_version()} | {name: version(name) for name in libraries}


def write_arrays(folder: Folder, name: str, arrays: Mapping[str, Any], durable: bool = False) -> None:
    with folder.replacing(name, durable) as file:
        np.savez(file, **arrays)


@contextmanager
def reading_arrays(path: Path) -> Iterator[dict[str, np.ndarray]]:
    """A missing or unfit array that the block meets is reported as damage too."""
    try:
        with path.open("rb") as file:
            yield dict(np.load(file, allow_pickle=False))
    except FileNotFoundError:
        raise DamagedError(f"{path}: no such file; give the folder of an A3C run") from None
    except (OSError, ValueError, TypeError, KeyError, EOFError, RuntimeError, BadZipFile, zlib.error) as error:
        raise DamagedError(f"{path}: damaged, or not a distmaze {path.stem} file; restore it from a copy") from error
