"""The bound on the threads and the memory of open requests."""

import threading
from collections.abc import Callable

from crwd.errors import Refusal
from crwd.model.base import Model

# A request takes one unit, and another for each `UNIT_BYTES` of its frame.
MAX_UNITS = 512
UNIT_BYTES = 2**16
BUSY_POLL_TIMEOUT_SECONDS = 1


class RequestLimiter:
    def __init__(self) -> None:
        self._used_units = 0
        self._lock = threading.Lock()

    def start_request(self, frame_bytes: int, handle_request: Callable[[], None]) -> None:
        """Run `handle_request` on a new thread, or refuse it."""
        units = 1 + frame_bytes // UNIT_BYTES

        def run_request() -> None:
            try:
                handle_request()
            finally:
                with self._lock:
                    self._used_units -= units

        with self._lock:
            if self._used_units + units > MAX_UNITS:
                raise Refusal(
                    "busy", f"The daemon has too many requests open (the limit is {MAX_UNITS}). Try again."
                )
            threading.Thread(target=run_request, daemon=True).start()
            self._used_units += units

    def cap_poll_timeout(self, request: Model) -> Model:
        """Shorten a long poll if half the units are in use. The clients of long polls may have exited."""
        if self._used_units > MAX_UNITS // 2 and getattr(request, "seconds", 0) > BUSY_POLL_TIMEOUT_SECONDS:
            return request.model_copy(update={"seconds": BUSY_POLL_TIMEOUT_SECONDS})
        return request
