"""What blocks the merge of a closed milestone's pull request."""

from collections.abc import Collection, Sequence
from typing import Literal

from crwd.model.base import Model
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure
from crwd.policy.final_gate import CloseReport, CloseResult

MAX_NAMES_SHOWN = 5
# GitHub lists at most this many files of a pull request.
MAX_LISTED_FILES = 3000


class PullRequest(Model):
    number: int
    url: str
    head: str


class PullRequestState(Model):
    """A pull request as the forge has it now."""

    number: int
    url: str
    node_id: str
    state: Literal["open", "closed", "merged"]
    draft: bool
    body: str
    base: str
    branch: str
    head: str
    # OWNER/NAME of the repository that has `branch`. None if that was a fork, since deleted.
    source: str | None

    @property
    def record(self) -> PullRequest:
        return PullRequest(number=self.number, url=self.url, head=self.head)


class CiResult(Model):
    """A check run or a commit status."""

    name: str
    state: Literal["passed", "pending", "failed"]


class MergeRequest(Model):
    url: str
    head: str
    # An earlier run requested the merge of the same head, so this run opened no ask.
    repeated: bool = False


class MergeDecision(Model):
    """The result of `pr decide`."""

    pr: str
    head: str
    base: str
    base_tip: str
    release_impact: str
    decision: Literal["enqueued", "ready", "needs_base", "needs_ci", "hold_order"]
    detail: str
    # For needs_ci: the cause, and the head that merged the base, if one was pushed.
    reason: str | None = None
    new_head: str | None = None
    # For hold_order: the pull requests that merge first.
    waits_for: tuple[int, ...] = ()


def find_close_blocker(close: CloseResult | None, report: CloseReport | None, tip: str) -> Failure | None:
    """Return None if the milestone was accepted at exactly `tip`."""
    if not close or not report or report.tip != close.tip:
        return Failure(StopReason.MILESTONE_NOT_CLOSED, "The milestone has not been closed.")
    if not close.verified:
        detail = f"The close at {close.tip[:12]} lacks a passed gate or a verified crosscheck."
        return Failure(StopReason.FINAL_GATE_NOT_ACCEPTED, detail)
    if tip != close.tip:
        detail = f"The milestone closed at {close.tip[:12]}, but its branch is now at {tip[:12]}."
        return Failure(StopReason.HEAD_MOVED, detail, advice=_format_head_advice("the target"))
    return None


def find_pull_request_blocker(pull: PullRequestState, head: str) -> Failure | None:
    if pull.state != "open":
        return Failure(StopReason.PR_NOT_OPEN, f"{pull.url} is {pull.state}.")
    if pull.head != head:
        detail = f"{pull.url} is at {pull.head[:12]}, not {head[:12]}."
        return Failure(StopReason.HEAD_MOVED, detail, advice=_format_head_advice(pull.branch))
    return None


def find_checks_blocker(pull: PullRequestState, results: Sequence[CiResult]) -> Failure | None:
    if not results:
        advice = "If this repository has no CI, resume: the merge is then requested without checks."
        return Failure(StopReason.CHECKS_NONE, f"No check has reported on {pull.url}.", advice=advice)
    if failed := [result.name for result in results if result.state == "failed"]:
        detail = f"Checks failed on {pull.url}: {format_names(failed)}."
        advice = f"Run them again, or commit a fix to {pull.branch}. Then resume."
        return Failure(StopReason.CHECKS_FAILED, detail, advice=advice)
    if pending := [result.name for result in results if result.state == "pending"]:
        detail = f"Checks are still running on {pull.url}: {format_names(pending)}."
        return Failure(StopReason.CHECKS_PENDING, detail)
    return None


def has_merge_priority(other: PullRequestState, pull: PullRequestState) -> bool:
    """Return whether `other` merges before `pull`. A draft is not waiting to be merged, so it never does."""
    return other.number < pull.number and other.base == pull.base and not other.draft


def has_file_overlap(ours: Collection[str], theirs: Collection[str]) -> bool:
    """Return whether the lists share a path. One that may be truncated could contain any path."""
    return max(len(ours), len(theirs)) >= MAX_LISTED_FILES or not set(ours).isdisjoint(theirs)


def format_names(names: Sequence[str]) -> str:
    hidden_count = len(names) - MAX_NAMES_SHOWN
    return ", ".join(names[:MAX_NAMES_SHOWN]) + (f" and {hidden_count} more" if hidden_count > 0 else "")


def _format_head_advice(branch: str) -> str:
    return f"Move {branch} to the commit that should be merged, and resume: the milestone is closed again."
