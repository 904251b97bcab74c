"""The results of the two gates that every change passes."""

from typing import Literal

from crwd.model.agent_outputs import Review
from crwd.model.base import Model
from crwd.model.call_results import CallResult


class Verification(Model):
    step: str
    commit: str
    tree: str
    ok: bool
    # For a failure: the command with its exit status, and the end of its output.
    failure: str | None = None
    output: str | None = None
    # For a cached pass: RUN/STEP of the verification that ran.
    remembered_from: str | None = None


class ReviewResult(Model):
    step: str
    tree: str
    mode: Literal["uncommitted", "committed"]
    review: Review
    # The reviewer's call, and then the fallback's if there was one.
    calls: tuple[CallResult, ...]
