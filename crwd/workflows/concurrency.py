"""The threads that a workflow starts."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

MAX_BACKGROUND_THREADS = 1024  # Verify slots bound them long before this does.

log = logging.getLogger(__name__)


class BackgroundTasks:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MAX_BACKGROUND_THREADS)

    def submit_task[Result](self, task: Callable[[], Result]) -> Future[Result]:
        """Start `task`. An exception is logged, since its future may never be read."""

        def run_task() -> Result:
            try:
                return task()
            except Exception:
                log.exception("A background task failed")
                raise

        return self._threads.submit(run_task)

    def wait_for_tasks(self) -> None:
        """Accept no more tasks, and return once all have ended."""
        self._threads.shutdown()


def run_concurrently[Result](tasks: Sequence[Callable[[], Result]], max_threads: int) -> list[Result]:
    """Run all of `tasks` to their end, and only then raise the first one's exception."""
    with ThreadPoolExecutor(max_threads) as threads:
        futures = [threads.submit(task) for task in tasks]
    return [future.result() for future in futures]


def run_in_parallel[First, Second](
    first: Callable[[], First], second: Callable[[], Second]
) -> tuple[First, Second]:
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(second)
        return first(), future.result()
