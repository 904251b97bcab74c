"""Checks every response that a test receives against the type that its handler declares."""

import functools
from typing import get_type_hints

from pydantic import TypeAdapter

from crwctl.connection import Connection
from crwd.api import handlers  # noqa: F401  # Registers the endpoints.
from crwd.api.registry import ENDPOINTS


@functools.cache
def get_response_adapter(request_type):
    return TypeAdapter(get_type_hints(ENDPOINTS[request_type].handler)["return"])


def enable_response_validation(monkeypatch):
    send_request = Connection.send_request

    def send_and_validate(connection, request_type, *arguments):
        response = send_request(connection, request_type, *arguments)
        get_response_adapter(request_type).validate_python(response, strict=True, extra="forbid")
        return response

    monkeypatch.setattr(Connection, "send_request", send_and_validate)
