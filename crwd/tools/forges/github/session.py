"""Sends requests to one GitHub API through githubkit, and converts every failure to a `ForgeError`."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit
lazy import ssl
lazy from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

lazy import githubkit  # It is slow to import, and most daemons never use it.
lazy from githubkit.exception import GraphQLFailed, RateLimitExceeded, RequestError, RequestFailed

from crwd import __version__
from crwd.model.stop_reasons import StopReason
from crwd.tools.forges.errors import ForgeError, NotFoundError

REQUEST_TIMEOUT_SECONDS = 30
PAGE_SIZE = 100
MAX_PAGES = 100
# The delay that GitHub documents for a secondary rate limit without a Retry-After header.
DEFAULT_RETRY_AFTER_SECONDS = 60


class Session:
    """Avoids githubkit's typed methods, which pin an API version that an Enterprise Server may lack."""

    def __init__(self, url: str, token: str, env: Mapping[str, str]) -> None:
        self._url = url
        self._github = githubkit.GitHub(
            token,
            base_url=url,
            user_agent=f"crwd/{__version__}",
            timeout=REQUEST_TIMEOUT_SECONDS,
            # A retry would sleep uninterruptibly, and could repeat a POST.
            auto_retry=False,
            http_cache=False,
            # Proxy and TLS settings come from the user's `env`, not from the daemon's environment.
            trust_env=False,
            proxy=_resolve_proxy(url, env),
            ssl_verify=_create_ssl_context(env),
        )

    def get(self, path: str) -> Any:
        return self._send_request("GET", path)

    def post(self, path: str, **body: object) -> Any:
        return self._send_request("POST", path, body)

    def patch(self, path: str, **body: object) -> Any:
        return self._send_request("PATCH", path, body)

    def iter_items(self, path: str, items_key: str | None = None, **query: str) -> Iterator[Any]:
        """Yield the items of every page. `items_key` names the list if a page is a JSON object.

        Pages are requested by number, because following a Link header could send the token to another host.
        """
        for page in range(1, MAX_PAGES + 1):
            params: dict[str, str | int] = {**query, "per_page": PAGE_SIZE, "page": page}
            with self._convert_errors(f"GET {path}"):
                response = self._github.request("GET", path, params=params)
                items = response.json()[items_key] if items_key else response.json()
            yield from items
            if "next" not in response.raw_response.links:
                return
        message = f"GET {path} exceeds the limit of {MAX_PAGES * PAGE_SIZE:,} items."
        raise ForgeError(StopReason.GITHUB_REFUSED, message)

    def execute_graphql(self, document: str, **variables: object) -> Any:
        with self._convert_errors("a GraphQL request"):
            return self._github.graphql(document, variables)

    def _send_request(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Any:
        with self._convert_errors(f"{method} {path}"):
            return self._github.request(method, path, json=body).json()

    @contextlib.contextmanager
    def _convert_errors(self, request_label: str) -> Iterator[None]:
        try:
            yield
        except RateLimitExceeded as error:
            raise _make_rate_limit_error(error.retry_after.total_seconds()) from None
        except RequestFailed as error:
            raise _classify_response(request_label, error.response) from None
        except GraphQLFailed as error:
            detail = "; ".join(graphql_error.message for graphql_error in error.response.errors or ())
            raise ForgeError(
                StopReason.GITHUB_REFUSED, f"GitHub rejected {request_label}: {detail}"
            ) from None
        except RequestError as error:
            message = f"{self._url} cannot be reached for {request_label}: {error.exc!r}"
            raise ForgeError(StopReason.GITHUB_UNAVAILABLE, message) from None
        except ValueError:
            message = f"The response of {self._url} to {request_label} is not valid JSON."
            raise ForgeError(StopReason.GITHUB_UNAVAILABLE, message) from None


def import_libraries() -> None:
    """Import what a request needs, before an upgrade can replace it. No connection is made."""
    with githubkit.GitHub(http_cache=False, trust_env=False, ssl_verify=False):
        pass


def _classify_response(request_label: str, response: githubkit.Response[Any]) -> ForgeError:
    status, detail = response.status_code, _extract_error_message(response)
    if status == 429 or (status == 403 and "rate limit" in detail.lower()):
        return _make_rate_limit_error(DEFAULT_RETRY_AFTER_SECONDS)
    message = f"GitHub responded to {request_label} with status {status}: {detail}."
    if status >= 500:
        return ForgeError(StopReason.GITHUB_UNAVAILABLE, message)
    if status == 401:
        return ForgeError(StopReason.GITHUB_TOKEN_REFUSED, f"{message} The token is invalid or has expired.")
    if status in (403, 404):
        message += " Check that the token has access to the repository."
    error_type = NotFoundError if status in (404, 410) else ForgeError
    return error_type(StopReason.GITHUB_REFUSED, message)


def _extract_error_message(response: githubkit.Response[Any]) -> str:
    try:
        body = response.json()
        details = (
            error if isinstance(error, str) else error.get("message") for error in body.get("errors", ())
        )
        return ": ".join(filter(None, (body["message"], *details))).rstrip(".")
    except ValueError, KeyError, AttributeError:  # For example, a proxy's HTML error page.
        return response.reason_phrase


def _make_rate_limit_error(retry_after: float) -> ForgeError:
    message = f"GitHub's rate limit is exceeded. GitHub allows a retry after {retry_after:.0f} s."
    return ForgeError(StopReason.GITHUB_RATE_LIMITED, message, retry_after)


def _create_ssl_context(env: Mapping[str, str]) -> ssl.SSLContext:
    ca_file, ca_directory = env.get("SSL_CERT_FILE") or None, env.get("SSL_CERT_DIR") or None
    try:
        return ssl.create_default_context(cafile=ca_file, capath=ca_directory)
    except OSError as error:
        message = f"Cannot load certificates from SSL_CERT_FILE={ca_file}: {error}"
        raise ForgeError(StopReason.GITHUB_REFUSED, message) from error


def _resolve_proxy(url: str, env: Mapping[str, str]) -> str | None:
    def get_proxy_variable(prefix: str) -> str:
        return env.get(f"{prefix}_proxy") or env.get(f"{prefix.upper()}_PROXY", "")

    api = urlsplit(url)
    proxy = get_proxy_variable(api.scheme)
    if not proxy or proxy_bypass_environment(api.netloc, {"no": get_proxy_variable("no")}):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.startswith(("http://", "https://")):
        # The value is not quoted, because it may contain credentials.
        message = f"{api.scheme}_proxy has an unsupported scheme. Expected an http:// or https:// proxy."
        raise ForgeError(StopReason.GITHUB_REFUSED, message)
    return proxy
