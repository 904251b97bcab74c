"""A head on its way through the landing queue."""

from typing import Annotated, Literal, Self

from pydantic import Field

from crwd.model.base import Model
from crwd.model.changes import Fingerprint
from crwd.model.evidence import Verification
from crwd.model.plan import Issue


class Submission(Model):
    """An accepted head."""

    node: str
    title: str
    text_digest: str
    head: str
    # The target's tip that `head` was built on, if crwd knows it.
    base: str | None
    # The message of the one commit that it lands as. With None, it lands with its own commits.
    message: str | None = None
    fingerprint: Fingerprint | None = None

    @classmethod
    def from_issue(cls, issue: Issue, head: str, base: str | None = None) -> Self:
        return cls(node=issue.id, title=issue.title, text_digest=issue.text_digest, head=head, base=base)


class MergeCandidate(Model):
    """A head merged onto `tip`. `commit` is None if the result cannot land as it is."""

    tip: str
    tree: str
    commit: str | None = None
    conflicts: tuple[str, ...] = ()


class BatchMerge(Model):
    """A batch's heads merged onto `tip`, except those that do not merge."""

    tip: str
    commit: str
    landings: dict[str, Landing]
    # The nodes that conflict with the target itself.
    conflicts: dict[str, MergeCandidate]
    # The nodes that conflict with a head which is ahead of them in the queue.
    clashes: tuple[str, ...]


class Landing(Model):
    # The commit that was reviewed and verified.
    head: str
    # The commit that brought it onto the target.
    commit: str
    # The issue's `text_digest`, to detect a later edit.
    text_digest: str
    # The run that landed it, if that is an earlier one.
    source_run: str | None = None
    # Whether `commit` has the change of `head` without its history.
    is_squashed: bool = False
    fingerprint: Fingerprint | None = None
    # The owner's commit that undid it.
    reverted_by: str | None = None

    @classmethod
    def from_submission(cls, submission: Submission, commit: str) -> Self:
        return cls(
            head=submission.head,
            commit=commit,
            text_digest=submission.text_digest,
            is_squashed=submission.message is not None,
            fingerprint=submission.fingerprint,
        )

    @property
    def delivered_head(self) -> str:
        """The last commit of the change, on the target."""
        return self.commit if self.is_squashed else self.head

    def describe_revert(self, node: str) -> str:
        return f"{node} landed as {self.commit[:12]}, and {self.reverted_by!s:.12} undid it or left it out."


class RefMove(Model):
    """The intent to move the target from `tip` to `commit`, with the nodes that this lands."""

    tip: str
    commit: str
    landings: dict[str, Landing]


class Landed(Model):
    outcome: Literal["landed"] = "landed"


class MergeConflict(Model):
    outcome: Literal["conflict"] = "conflict"
    candidate: MergeCandidate

    def __str__(self) -> str:
        return f"the merge conflicts in {', '.join(self.candidate.conflicts)}"


class TargetRewritten(Model):
    """The head's base was dropped from the target. `candidate` holds the change, applied to the new tip."""

    outcome: Literal["target_rewritten"] = "target_rewritten"
    candidate: MergeCandidate

    def __str__(self) -> str:
        return "the target was rewritten"


class MergeFailedVerification(Model):
    outcome: Literal["verification_failed"] = "verification_failed"
    candidate: MergeCandidate
    verification: Verification

    def __str__(self) -> str:
        return f"the merge failed verification: {self.verification.failure}"


MergeRejection = MergeConflict | TargetRewritten | MergeFailedVerification
MergeOutcome = Annotated[Landed | MergeRejection, Field(discriminator="outcome")]


def to_rejection(candidate: MergeCandidate) -> MergeRejection:
    """Classify a `candidate` that has no commit."""
    return MergeConflict(candidate=candidate) if candidate.conflicts else TargetRewritten(candidate=candidate)
