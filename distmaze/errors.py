"""Failures that a user can act on."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice
from numbers import Real
from os import PathLike
from pathlib import Path


class DistmazeError(Exception):
    """A failure that the user can fix. Its message names the cause and the remedy, so commands show no traceback."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not among `known`."""
    names = list(islice(known, 2000))
    if close := get_close_matches(wrong[:100], names, n=1, cutoff=0.7):
        return f"did you mean '{close[0]}'?"
    return f"choose from {some_of(names, 16)}"


def some_of(names: Sequence[str], most: int) -> str:
    """The first few names, with dots if there are more."""
    shown = [*names[:most], "..."] if len(names) > most else names
    return ", ".join(shown)


def whole_number(given: object, what: str, least: int) -> int:
    """`given` as an int of at least `least`; a float such as 2e6 will do. `what` names it in the error."""
    if isinstance(given, Real) and not isinstance(given, bool):
        number = float(given)
        if number.is_integer() and number >= least:
            return int(given)  # type: ignore[call-overload]
    raise DistmazeError(f"{what} must be a whole number, at least {least}, not {given!r:.60}")


def as_path(given: object) -> Path:
    """An argument that names a folder, as a path with `~` expanded."""
    if not isinstance(given, str | PathLike):
        raise DistmazeError(f"give a folder's path, not {given!r:.60}")
    return Path(given).expanduser()


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` before the message of any `DistmazeError` that is raised within."""
    try:
        yield
    except DistmazeError as error:
        raise DistmazeError(f"{place}: {error}") from None
