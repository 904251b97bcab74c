"""Parsing a client's frame as a request."""

from typing import Annotated, Any, Self

import pydantic

from crwd import __version__
from crwd.api.registry import ENDPOINTS
from crwd.errors import Refusal
from crwd.model.base import Model, format_validation_errors
from crwd.protocol import framing

MAX_VALIDATION_ERRORS = 5
# A daemon of any version answers these.
_VERSION_INDEPENDENT_TYPES = ("Status", "Stop")

ShortText = Annotated[str, pydantic.Field(max_length=100)]


class Frame(pydantic.BaseModel):
    protocol: int
    version: ShortText = __version__
    id: pydantic.StrictInt | ShortText | None = None
    type: ShortText = ""
    body: dict[str, Any] = {}

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            return cls.model_validate(framing.unpack_request(data))
        except ValueError:
            expected = f"a msgpack map with a protocol, and at most {framing.MAX_REQUEST_VALUES:,} values"
            raise Refusal(
                "bad_request", f"Invalid request frame ({len(data):,} bytes). Expected {expected}."
            ) from None

    def parse_request(self) -> Model:
        if self.protocol != framing.PROTOCOL and self.type not in _VERSION_INDEPENDENT_TYPES:
            raise self._build_mismatch_error()
        if self.type not in ENDPOINTS:
            raise self._build_request_error(f"There is no request {self.type!r}.")
        try:
            return ENDPOINTS[self.type].request_type.model_validate(self.body)
        except pydantic.ValidationError as error:
            raise self._build_request_error(format_validation_errors(error, MAX_VALIDATION_ERRORS)) from None

    def _build_request_error(self, message: str) -> Refusal:
        return (
            Refusal("bad_request", message) if self.version == __version__ else self._build_mismatch_error()
        )

    def _build_mismatch_error(self) -> Refusal:
        client_version = self.version if self.version != __version__ else "another version"
        return Refusal("protocol_mismatch", framing.format_version_mismatch(__version__, client_version))
