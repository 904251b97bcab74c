"""The field types and base classes of the public requests. A request's class name is its type on the wire."""

import os
from typing import Annotated

from pydantic import AfterValidator, Field

from crwd.model.base import Model

Count = Annotated[int, Field(ge=1, lt=2**63)]
Seq = Annotated[int, Field(ge=0, lt=2**63)]
# The timeout of a long poll, in seconds. A client that waits longer asks again.
PollTimeout = Annotated[float, Field(ge=0, le=30)]
# Any constraint makes pydantic reject text that is not UTF-8, which the journal cannot store.
Text = Annotated[str, Field(min_length=0)]


def _reject_nul(path: str) -> str:
    if "\0" in path:
        raise ValueError("a path cannot contain a NUL")
    return path


FilePath = Annotated[str, AfterValidator(_reject_nul)]


class CwdRequest(Model):
    """Relative paths, and plan ids, are resolved from `cwd`."""

    cwd: FilePath


class EnvironmentRequest(CwdRequest):
    # Bytes, since a variable need not be UTF-8.
    env: dict[bytes, bytes]

    @property
    def variables(self) -> dict[str, str]:
        return {os.fsdecode(name): os.fsdecode(value) for name, value in self.env.items()}


class RunRequest(CwdRequest):
    run: Text


class StartRequest(EnvironmentRequest):
    started_by: Text
    # The new run's id. The client chooses it, so that sending the request again starts no second run.
    id: Annotated[str, Field(pattern="^[0-9a-f]{8}$")]
    take_over: bool = False
