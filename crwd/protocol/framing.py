"""The frames that a client and the daemon exchange.

A request is one frame: `{"protocol", "version", "id", "type", "body"}`. Its reply is one frame:
`{"version", "id"}` with either `"result"` or `"error": {"reason", "message"}`.
"""

from collections.abc import Sized
from typing import Any

import msgpack

from crwd import __version__
from crwd.errors import CrwdError

PROTOCOL = 1
MAX_REQUEST_BYTES = 4 * 2**20
# One byte can unpack to a dictionary, so the limit on bytes does not bound memory.
MAX_REQUEST_VALUES = 50_000
REQUEST_TOO_LARGE = f"The request is larger than {MAX_REQUEST_BYTES:,} bytes."

type RequestId = int | str | None


def pack_frame(value: object) -> bytes:
    # An integer beyond 64 bits is sent as text. Paths and variables need not be UTF-8.
    packed: bytes = msgpack.packb(value, default=str, unicode_errors="surrogateescape")
    return packed


def unpack_frame(frame: bytes, **limits: Any) -> Any:
    return msgpack.unpackb(frame, unicode_errors="surrogateescape", **limits)


def unpack_request(frame: bytes) -> Any:
    """Raise ValueError if `frame` is malformed, or has more than `MAX_REQUEST_VALUES` values."""
    value_count = 0

    def count_values[Container: Sized](container: Container) -> Container:
        nonlocal value_count
        value_count += 1 + len(container)
        if value_count > MAX_REQUEST_VALUES:
            raise ValueError("too many values")
        return container

    max_lengths = dict.fromkeys(("max_array_len", "max_map_len"), MAX_REQUEST_VALUES)
    return unpack_frame(frame, list_hook=count_values, object_hook=count_values, **max_lengths)


def pack_result(request_id: RequestId, result: object) -> bytes:
    return pack_frame({"version": __version__, "id": request_id, "result": result})


def pack_error(request_id: RequestId, error: CrwdError) -> bytes:
    body = {"reason": error.reason, "message": str(error)}
    return pack_frame({"version": __version__, "id": request_id, "error": body})


def format_version_mismatch(daemon_version: object, client_version: object) -> str:
    return (
        f"The daemon is crwd {daemon_version}, and this client is {client_version}. "
        "After `crwctl daemon stop`, the next command starts the version that is installed."
    )
