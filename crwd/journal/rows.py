"""The journal's unit, one fact about one run: as it is written, and as the typed event that is read back."""

from dataclasses import dataclass
from functools import cached_property
from types import get_original_bases
from typing import Any, ClassVar, TypedDict, TypeVar, Unpack, get_args

from crwd.journal.errors import UnknownEventError
from crwd.model.base import Model, get_adapter


class Columns(TypedDict, total=False):
    node: str | None
    # The sequence of steps that the row belongs to, its step, and the digest of that step's inputs.
    path: str | None
    step: str | None
    digest: str | None


class PendingRow(Model):
    """A row that is not written yet. `Event.create_row` makes one."""

    run: str
    node: str | None = None
    op: str
    status: str
    path: str | None = None
    step: str | None = None
    digest: str | None = None
    data: str = "{}"

    @property
    def event_type(self) -> type[Event[Any]]:
        return get_event_type(self.op, self.status)


@dataclass(match_args=False)
class Event[Payload]:
    """A stored row. Each subclass declares its payload's type, and the op and statuses that store it.

    `case SomeEvent(payload)` decodes the payload only if the class matches.
    """

    seq: int
    at: float
    run: str
    node: str | None
    op: str
    status: str
    path: str | None
    step: str | None
    digest: str | None
    data: str

    __match_args__ = ("payload",)
    stored_op: ClassVar[str]
    stored_statuses: ClassVar[tuple[str, ...]]
    payload_type: ClassVar[Any]
    # Whether the fence lets a run write it after the run has ended.
    is_allowed_after_end: ClassVar[bool] = False

    def __init_subclass__(cls, op: str = "", status: str | tuple[str, ...] = ()) -> None:
        """Register the class. Without `status`, it only groups other events."""
        super().__init_subclass__()
        for argument in get_args(get_original_bases(cls)[0]):
            if not isinstance(argument, TypeVar):
                cls.payload_type = argument
        if op:
            cls.stored_op = op
        if status:
            cls.stored_statuses = (status,) if isinstance(status, str) else status
            for name in cls.stored_statuses:
                register_event_type(cls.stored_op, name, cls)

    @cached_property
    def payload(self) -> Payload:
        return self.decode_payload(self.data)

    @classmethod
    def decode_payload(cls, data: str) -> Payload:
        payload: Payload = get_adapter(cls.payload_type).validate_json(data)
        return payload

    @classmethod
    def create_row(cls, run: str, payload: Payload, **columns: Unpack[Columns]) -> PendingRow:
        """Serialize every field of `payload`, so that a later change of a default leaves the row as it is."""
        data = get_adapter(cls.payload_type).dump_json(payload).decode()
        return PendingRow(run=run, op=cls.stored_op, status=cls.choose_status(payload), data=data, **columns)

    @classmethod
    def choose_status(cls, payload: Payload) -> str:
        """Return the status to store. A class with several overrides this."""
        [status] = cls.stored_statuses
        return status


EVENT_TYPES: dict[tuple[str, str], type[Event[Any]]] = {}


def register_event_type(op: str, status: str, event_type: type[Event[Any]]) -> None:
    if (owner := EVENT_TYPES.setdefault((op, status), event_type)) is not event_type:
        raise TypeError(f"{event_type.__name__} and {owner.__name__} are both stored as {op!r}, {status!r}.")


def get_event_type(op: str, status: str) -> type[Event[Any]]:
    try:
        return EVENT_TYPES[op, status]
    except KeyError:
        raise UnknownEventError(op, status) from None
