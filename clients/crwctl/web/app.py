"""The ASGI application: the static files and the JSON API, mounted under the token."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from crwctl.client import Client, Refusal, Unreachable
from crwctl.web.auth import ALLOWED_HOSTS, AuthMiddleware
from crwctl.web.handlers import HANDLERS, Handler

STATIC_DIRECTORY = Path(__file__).with_name("page")


def create_app(token: str, shutdown_event: asyncio.Event) -> Starlette:
    """Create the application. Once `shutdown_event` is set, pending long polls return 503 immediately."""
    api_routes = [_create_route(path, handler, shutdown_event) for path, handler in HANDLERS.items()]
    static_files = Mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return Starlette(
        routes=[Mount(f"/{token}", routes=[*api_routes, static_files])],
        middleware=[Middleware(TrustedHostMiddleware, ALLOWED_HOSTS), Middleware(AuthMiddleware, token)],
    )


def _create_route(path: str, handler: Handler, shutdown_event: asyncio.Event) -> Route:
    async def handle_request(request: Request) -> Response:
        response = _run_in_daemon_thread(lambda: _call_handler(handler, request.query_params))
        shutdown = asyncio.create_task(shutdown_event.wait())
        futures: list[asyncio.Future[Any]] = [response, shutdown]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        shutdown.cancel()
        if response.done():
            return response.result()
        response.cancel()
        return _build_error_response(503, "closing", "`crwctl web` has stopped.")

    return Route(path, handle_request)


def _call_handler(handler: Handler, query: QueryParams) -> Response:
    try:
        with Client(start_daemon=False) as client:
            return JSONResponse(handler(client, query))
    except (KeyError, ValueError, OverflowError) as error:
        return _build_error_response(400, "bad_request", f"Missing or invalid query parameter: {error}")
    except Refusal as error:
        status_code = 404 if error.reason in ("unknown_run", "unknown_node") else 400
        return _build_error_response(status_code, error.reason, str(error))
    except Unreachable as error:
        return _build_error_response(503, error.reason, str(error))


def _build_error_response(status_code: int, reason: str, message: str) -> Response:
    return JSONResponse({"reason": reason, "message": message}, status_code)


def _run_in_daemon_thread(function: Callable[[], Response]) -> asyncio.Future[Response]:
    """Call `function` in a new daemon thread.

    A thread pool does not fit: long polls would exhaust it, and Python joins a pool's threads at exit.
    """
    future: Future[Response] = Future()
    future.set_running_or_notify_cancel()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return asyncio.wrap_future(future)
