"""Deadlines for the Unix times in a run's events, which a change of the wall clock does not move."""

import sys
import time

from crwd.journal.events import AnyEvent

# On Linux, the clock of `time.monotonic` stands still while the machine is suspended.
_ELAPSED_CLOCK = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


class Timers:
    """A timer starts when its event is first seen, by this daemon."""

    def __init__(self) -> None:
        self._deadlines_by_seq: dict[int, float] = {}

    def get_remaining_seconds(self, event: AnyEvent, until: float) -> float:
        """Return the seconds, or 0, that remain until the Unix time `until`, which `event` specified."""
        now = time.clock_gettime(_ELAPSED_CLOCK)
        # If the clock was set back while no daemon ran, the event's whole delay starts again.
        deadline = self._deadlines_by_seq.setdefault(event.seq, now + until - max(time.time(), event.at))
        return max(0, deadline - now)
