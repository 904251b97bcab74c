"""The HTTP server, which runs until SIGINT or SIGTERM."""

import asyncio
import signal
import socket
from collections.abc import Callable
from typing import override

import uvicorn

from crwctl.web.app import create_app

SHUTDOWN_TIMEOUT_SECONDS = 2


class _Server(uvicorn.Server):
    def __init__(self, token: str) -> None:
        self._shutdown_event = asyncio.Event()
        config = uvicorn.Config(
            create_app(token, self._shutdown_event),
            log_level="error",  # An access log would contain the token.
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._shutdown_event.set()
        await super().shutdown(sockets)


def run_server(listener: socket.socket, token: str, on_ready: Callable[[], None]) -> None:
    """Serve on `listener` until a signal arrives. Call `on_ready` once the signal handlers are installed."""
    server = _Server(token)
    # uvicorn re-raises the signal after it has shut down. These handlers turn that into a normal exit.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, server.handle_exit)
    on_ready()
    server.run([listener])
