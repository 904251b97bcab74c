"""The base of every value that is journaled or sent between actors."""

import functools
import hashlib
from typing import Any

import pydantic


class Model(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")


class EmptyResult(Model):
    """The payload of an event, a step or a reply that carries no value."""


EMPTY = EmptyResult()


@functools.cache
def get_adapter(value_type: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(value_type)


def format_validation_errors(error: pydantic.ValidationError, max_count: int) -> str:
    problems = ((".".join(map(str, item["loc"])), item["msg"]) for item in error.errors()[:max_count])
    return "; ".join(f"{location or 'the top level':.100}: {message}" for location, message in problems)


def compute_digest(*parts: object) -> str:
    """Hash `parts`, less the fields that have their default, so that a new optional field changes no digest.

    The names, order and defaults of a model's fields are part of its digest. Changing them makes each step
    that has the model among its inputs run again after an upgrade.
    """
    return hashlib.sha256(get_adapter(Any).dump_json(parts, exclude_defaults=True)).hexdigest()[:24]
