"""The handler of each public request. A client can send nothing else."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from crwd.api.lookup import RunLookup
from crwd.model.base import Model

type Handler[Request: Model, Response: Mapping[str, Any]] = Callable[[RunLookup, Request], Response]


class Endpoint(NamedTuple):
    request_type: type[Model]
    handler: Handler[Any, Any]


ENDPOINTS: dict[str, Endpoint] = {}


def register_handler[Request: Model, Response: Mapping[str, Any]](
    request_type: type[Request],
) -> Callable[[Handler[Request, Response]], Handler[Request, Response]]:
    def add_endpoint(handler: Handler[Request, Response]) -> Handler[Request, Response]:
        ENDPOINTS[request_type.__name__] = Endpoint(request_type, handler)
        return handler

    return add_endpoint
