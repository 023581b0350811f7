"""How long work talks to its caller, and is stopped."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


class Listener:
    """Override what you want to hear. The commands draw their progress bar with one."""

    def notice(self, message: str) -> None:
        """Something that a user would want to know."""

    def progress(self, share: float, detail: str) -> None:
        """How much of the work is done, from 0 to 1, and in words."""


class TimeLeft:
    """Estimates how long work has to go, from its pace over the later half of its time so far.

    The clock starts at the first progress, as starting Ray and compiling say nothing of the pace.
    """

    _LEAST_SECONDS = 3.0
    _LEAST_SHARE = 0.01  # a study's quickest members may be all that has finished, and they mislead

    def __init__(self) -> None:
        self._began = 0.0
        self._marks: deque[tuple[float, float]] = deque()  # the time and the share, at each step forward

    def note(self, share: float, now: float) -> None:
        """Record the share of the work that is done at a time in seconds."""
        if share <= (self._marks[-1][1] if self._marks else 0):
            return
        if not self._marks:
            self._began = now
        self._marks.append((now, share))
        halfway = (self._began + now) / 2
        while len(self._marks) > 1 and self._marks[1][0] <= halfway:
            self._marks.popleft()

    def seconds(self, now: float) -> float | None:
        """None until enough has been seen to tell."""
        if not self._marks:
            return None
        (since, share_then), (_, share) = self._marks[0], self._marks[-1]
        if now - since < self._LEAST_SECONDS or share - share_then < self._LEAST_SHARE:
            return None
        return (1 - share) * (now - since) / (share - share_then)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the work, and it has been saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class Ration:
    """Lets a costly chore take at most a share of the time."""

    def __init__(self, share: float, least_gap: float, first_gap: float) -> None:
        self._share, self._least_gap, self._due = share, least_gap, time.monotonic() + first_gap

    @property
    def allows(self) -> bool:
        return time.monotonic() >= self._due

    @contextmanager
    def spending(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._due = time.monotonic() + max(self._least_gap, (time.monotonic() - began) / self._share)


@contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Gives a function that returns the stop signal received, or 0. A second signal stops at once."""
    received = 0

    def note(number: int, _: FrameType | None) -> None:
        nonlocal received
        if received:
            raise KeyboardInterrupt
        received = number

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield lambda: received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
