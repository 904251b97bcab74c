"""Token authentication and security headers.

The token is the first segment of every URL path. It is not a cookie, because browsers send a cookie to every
port of the host, and another user may listen on one of them.
"""

import secrets
from typing import override

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp

# Any port is accepted, because `ssh -L` may forward a different one.
ALLOWED_HOSTS = ("127.0.0.1", "localhost", "[::1]")
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
SECURITY_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class AuthMiddleware(BaseHTTPMiddleware):
    """Admits only GET requests whose path starts with `token`, and adds SECURITY_HEADERS to all responses."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        super().__init__(app)
        self._token = token.encode()

    @override
    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._check_request(request) or await call_next(request)
        response.headers.update(SECURITY_HEADERS)
        return response

    def _check_request(self, request: Request) -> Response | None:
        """Return the error response for `request`, or None if it is allowed."""
        request_token = request.scope["raw_path"].removeprefix(b"/").partition(b"/")[0]
        if not secrets.compare_digest(request_token, self._token):
            message = "The URL's token is missing or invalid. Open the full URL that `crwctl web` printed.\n"
            return PlainTextResponse(message, 403)
        if request.method != "GET":
            message = f"Method {request.method} is not allowed. The page is read-only and accepts only GET.\n"
            return PlainTextResponse(message, 405, {"Allow": "GET"})
        return None
