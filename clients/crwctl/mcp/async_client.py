"""Runs the blocking `Client` in worker threads, so that tool calls are served concurrently."""

from collections.abc import Callable, Mapping

from anyio import to_thread

from crwctl.client import Client


async def call_daemon[T](
    request: Callable[[Client], T], *, env: Mapping[str, str] | None = None, read_only: bool = False
) -> T:
    """Call `request` in a worker thread, with a new client.

    On cancellation, a `read_only` request is abandoned. Any other is awaited to completion.
    """

    def send_request() -> T:
        with Client(env) as client:
            return request(client)

    return await to_thread.run_sync(send_request, abandon_on_cancel=read_only)
