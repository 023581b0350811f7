"""A folder that one process writes, in which only what distmaze wrote is ever changed or removed."""

import errno
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

import filelock

from distmaze.errors import DistmazeError

LIST = ".distmaze-files"  # the names of the files that distmaze wrote
_LOCK = ".distmaze-lock"
_PARTIAL = ".distmaze-partial"  # a file that is still being written


class Folder:
    """Each file's name goes on a list before the file is made. A name that is not there is the user's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.own: set[str] = set()
        if (path / LIST).exists():
            self.own = set((path / LIST).read_text(errors="replace").split("\n")) - {""}

    def adopt(self, names: Iterable[str]) -> None:
        """Put names on the list of the files that distmaze may change or remove."""
        if new := set(names) - self.own:
            with (self.path / LIST).open("a") as listed:
                listed.write("".join(f"\n{name}" for name in sorted(new)))
            self.own |= new

    def reserve(self, name: str) -> Path:
        """The path of a file that is about to be written."""
        path = self.path / name
        if name not in self.own and os.path.lexists(path):
            raise DistmazeError(f"{path}: distmaze did not write this file, and needs its name; move it away")
        self.adopt([name])
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    @contextmanager
    def _replacing(self, path: Path, durable: bool) -> Iterator[IO[bytes]]:
        partial = self.path / _PARTIAL
        try:
            with partial.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        except OSError as error:
            if error.strerror:
                raise
            raise OSError(errno.EIO, str(error)) from error  # polars gives only a message
        finally:
            partial.unlink(missing_ok=True)

    @contextmanager
    def replacing(self, name: str, durable: bool = False) -> Iterator[IO[bytes]]:
        """A file that takes its name only once it is whole. A durable one survives a power cut too."""
        with self._replacing(self.reserve(name), durable) as file:
            yield file

    def write(self, name: str, content: str | bytes) -> None:
        """Write a whole file, or leave the earlier one as it was."""
        with self.replacing(name) as file:
            file.write(_as_bytes(content))

    def append(self, name: str, content: bytes) -> int:
        """Add to the end of a file, and give the place at which the content starts."""
        with self.reserve(name).open("ab") as file:
            start = file.tell()
            file.write(content)
        return start

    def write_all(self, files: Mapping[str, str | bytes]) -> None:
        """Write files that belong together. If a name is taken or the disk fills, none of them is changed."""
        contents = {self.reserve(name): _as_bytes(content) for name, content in files.items()}
        changed = [path for path, content in contents.items() if not path.is_file() or path.read_bytes() != content]
        partials = {path: self.path / f"{_PARTIAL}-{number}" for number, path in enumerate(changed)}
        try:
            for path, partial in partials.items():
                partial.write_bytes(contents[path])
            for path, partial in partials.items():
                partial.replace(path)
        finally:
            for partial in partials.values():
                partial.unlink(missing_ok=True)

    def remove(self, *patterns: str) -> None:
        """Remove the files that match, if distmaze wrote them. Their names are then free for the user."""
        found = {path for pattern in patterns for path in self.path.glob(pattern) if path.is_file()}
        if gone := {path.relative_to(self.path).as_posix() for path in found} & self.own:
            for name in gone:
                (self.path / name).unlink()
                with suppress(OSError):
                    for parent in Path(name).parents[:-1]:
                        (self.path / parent).rmdir()
            self.own -= gone
            with self._replacing(self.path / LIST, durable=False) as listed:
                listed.write("\n".join(sorted(self.own)).encode())


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _new_folder(label: str) -> Path:
    """Make a folder under runs/, named by the time and the label."""
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{re.sub(r'[^0-9A-Za-z_]+', '-', label)[:60]}"
    Path("runs").mkdir(exist_ok=True)
    for attempt in count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


@contextmanager
def claim(out: str | Path | None, label: str, seal: str, earlier: Iterable[str] | None = None) -> Iterator[Folder]:
    """Hold a folder for writing. New work that fails before it has written the file `seal` leaves nothing.

    `earlier` says that the caller has recognised the folder as its own work. It names that work's files, for
    a folder with no list of them.
    """
    try:
        path = Path(out).expanduser() if out else _new_folder(label)
        made = not (out and path.exists())
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / _LOCK, blocking=False)
        lock.acquire()
    except filelock.Timeout:
        raise DistmazeError(f"{path}: another process is writing this folder; stop it, or choose another") from None
    except OSError as error:
        raise DistmazeError(f"{out or 'runs'}: cannot write there ({error.strerror}); choose another --out") from error
    fresh = False
    try:
        folder = Folder(path)
        if earlier is not None:
            if not folder.own:
                folder.adopt(name for name in earlier if (path / name).exists())
        elif {entry.name for entry in path.iterdir()} - {LIST, _LOCK}:
            remedy = "choose a new or empty folder for --out"
            if seal in folder.own and (path / seal).exists():
                remedy += f", or go on with --resume {path}"
            raise DistmazeError(f"{path}: holds files already; {remedy}")
        fresh = earlier is None
        yield folder
    except OSError as error:
        if error.strerror is None or isinstance(error, ConnectionError):
            raise
        is_resumable = seal.endswith(".toml") and (path / seal).exists()
        then = f"go on with --resume {path}" if is_resumable else "run the command again"
        raise DistmazeError(f"{path}: cannot be written ({error.strerror}); when that is fixed, {then}") from error
    finally:
        if fresh and not (path / seal).exists():
            with suppress(OSError):
                folder.remove("**/*")
            (path / LIST).unlink(missing_ok=True)
        with suppress(OSError):
            (path / _LOCK).unlink()
            if made:
                path.rmdir()
        lock.release()
