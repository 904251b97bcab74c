"""The evidence on which a head may land."""

from collections.abc import Sequence

from crwd.model.agent_outputs import Finding
from crwd.model.base import Model
from crwd.model.evidence import ReviewResult, Verification
from crwd.model.stop_reasons import StopReason


class DeferredFinding(Model):
    id: str
    # The review step that reported it.
    check: str
    finding: Finding


class AcceptanceRecord(Model):
    head: str
    tree: str
    # The steps whose results it rests on.
    verification: str
    check: str
    defects: tuple[DeferredFinding, ...]
    out_of_scope: tuple[str, ...]
    refusal: StopReason | None
    # The changed files that `setup`, `verify` or `done_when` run, or that configure what they run.
    verify_edits: tuple[str, ...] = ()


def build_acceptance_record(
    verification: Verification,
    reviews: Sequence[ReviewResult],
    out_of_scope: Sequence[str],
    verify_edits: Sequence[str],
) -> AcceptanceRecord:
    """Judge a head. `reviews` are those of its commits, and the last must be of the verified tree."""
    deferred = {
        finding.id: DeferredFinding(id=finding.id, check=result.step, finding=finding)
        for result in reviews
        for finding in result.review.findings
    }
    last_review = reviews[-1]
    refusal = None
    if not verification.ok:
        refusal = StopReason.VERIFICATION_MISSING
    elif last_review.tree != verification.tree or last_review.review.verdict != "verified":
        refusal = StopReason.JUDGMENT_MISSING
    elif any(item.finding.blocks for item in deferred.values()):
        refusal = StopReason.PREMERGE_BLOCKED
    return AcceptanceRecord(
        head=verification.commit,
        tree=verification.tree,
        verification=verification.step,
        check=last_review.step,
        defects=tuple(deferred.values()),
        out_of_scope=tuple(out_of_scope),
        refusal=refusal,
        verify_edits=tuple(verify_edits),
    )
