"""How long work talks to its caller, and is stopped."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple


class Listener:
    """Receives the notices and the progress of long work. This base class ignores both.

    Subclass it, override either method, and pass an instance as `listener` to `train`, `run_study`,
    `run_baselines` or `fit`. The commands draw their progress bar with one.
    """

    def notice(self, message: str) -> None:
        """Called with a `message` for the user, such as a warning or the settings that were derived."""

    def progress(self, share: float, detail: str) -> None:
        """Called as the work advances.

        Args:
            share: How much of the work is done, from 0 to 1.
            detail: The same in words, such as "120,000 steps, reward 26.8".
        """


class _Mark(NamedTuple):
    time: float
    share: float


class TimeLeft:
    """Estimates how long work has to go, from its pace over the later half of its time so far.

    The clock starts at the first progress, as starting Ray and compiling say nothing of the pace.
    """

    _LEAST_SECONDS = 3.0
    _LEAST_SHARE = 0.01  # a study's quickest members may be all that has finished, and they mislead

    def __init__(self) -> None:
        self._began = 0.0
        self._marks: deque[_Mark] = deque()  # one for each step forward

    def note(self, share: float, now: float) -> None:
        """Record the share of the work that is done at a time in seconds."""
        latest_share = self._marks[-1].share if self._marks else 0
        if share <= latest_share:
            return
        if not self._marks:
            self._began = now
        self._marks.append(_Mark(now, share))
        halfway = (self._began + now) / 2
        while len(self._marks) > 1 and self._marks[1].time <= halfway:
            self._marks.popleft()

    def seconds(self, now: float) -> float | None:
        """The estimated seconds to go; None until enough has been seen to tell."""
        if not self._marks:
            return None
        first, last = self._marks[0], self._marks[-1]
        elapsed = now - first.time
        gained = last.share - first.share
        if elapsed < self._LEAST_SECONDS or gained < self._LEAST_SHARE:
            return None
        return (1 - last.share) * elapsed / gained


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the work, and it has been saved.

    The message says how to resume, and `signal_number` is the signal that was received.
    """

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class Throttle:
    """Keeps a costly side job, such as drawing, to at most `time_share` of the running time.

    The job is first due after `first_delay` seconds, and then at least `min_interval` seconds after it last ran.
    """

    def __init__(self, time_share: float, min_interval: float, first_delay: float) -> None:
        self._time_share = time_share
        self._min_interval = min_interval
        self._due_at = time.monotonic() + first_delay

    @property
    def is_due(self) -> bool:
        """Whether the job may run now."""
        return time.monotonic() >= self._due_at

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Run the job within this. The longer it takes, the later it is next due."""
        began = time.monotonic()
        yield
        ended = time.monotonic()
        self._due_at = ended + max(self._min_interval, (ended - began) / self._time_share)


@contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Put off Ctrl-C and SIGTERM, so that the work can save itself. A second signal stops it at once.

    Yields a function that returns the number of the signal received, or 0.
    """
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
