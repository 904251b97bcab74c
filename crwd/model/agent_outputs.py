"""The outputs of agents. Field descriptions and class docstrings reach the model, in each JSON Schema."""

from typing import Literal, Self

from pydantic import Field, model_validator

from crwd.model.base import Model, compute_digest

CallKind = Literal["design", "audit", "explore", "build", "review", "crosscheck", "reflect", "qa", "draft"]
Severity = Literal["P0", "P1", "P2", "P3"]
BuildOutcome = Literal["ready_for_review", "needs_research", "blocked_scope", "failed", "budget_exhausted"]
Texts = tuple[str, ...]


class Decision(Model):
    id: str
    change: str = Field(description="What is decided, in terms that an executor can act on.")
    evidence: Texts = Field(description="Facts from the repository, each with its path.")
    alternatives: Texts
    assumptions: Texts


class SubTask(Model):
    id: str
    summary: str
    edit_regions: Texts
    done_condition: str
    after: Texts = Field(description="Ids of earlier sub-tasks of the same node.")


class IssueDesign(Model):
    node: str = Field(description="The issue's id.")
    size_fit: Literal["executor", "split", "bundle_split"]
    size_reason: str
    edit_regions: Texts = Field(description="Each a file, a directory ending in /, or file#symbol.")
    approach: str
    tests_first: Texts
    done_condition: str
    decision_refs: Texts = Field(description="Ids of the decisions that this node must follow.")
    order_after: Texts = Field(description="Nodes that must land first, beyond those the plan names.")
    sub_tasks: tuple[SubTask, ...] | None = Field(description="2 to 4 for a split node; otherwise null.")


class OpenQuestion(Model):
    id: str
    question: str
    scope: str = Field(description="What it concerns. Start with `authority:` if only the owner can say.")
    files_needed: Texts


class Disposition(Model):
    finding: str = Field(description="The finding's id, such as r1.2.")
    disposition: Literal["folded", "rebutted"]
    reason: str


class Design(Model):
    decisions: tuple[Decision, ...]
    issues: tuple[IssueDesign, ...]
    open_questions: tuple[OpenQuestion, ...]
    risks: Texts
    dispositions: tuple[Disposition, ...] | None = Field(description="Null unless findings were given.")


def _require_consistent_verdict(is_approval: bool, severities: list[Severity]) -> None:
    if is_approval and {"P0", "P1"}.intersection(severities):
        raise ValueError("an approval cannot have a P0 or P1 finding")
    if not is_approval and not severities:
        raise ValueError("needs_changes must have at least one finding")


class AuditFinding(Model):
    ref: str = Field(description="The decision, node or question that it concerns.")
    severity: Severity
    finding: str
    evidence: Texts


class Audit(Model):
    verdict: Literal["approved", "needs_changes"]
    findings: tuple[AuditFinding, ...]
    summary: str

    @model_validator(mode="after")
    def _validate_verdict(self) -> Self:
        _require_consistent_verdict(
            self.verdict == "approved", [finding.severity for finding in self.findings]
        )
        return self


class Exploration(Model):
    answer: str
    evidence: Texts = Field(description="Each with its path and line.")
    verified: Texts = Field(description="What you saw for yourself.")
    inferred: Texts
    unknown: Texts


class CommandRun(Model):
    cmd: str
    exit: int
    summary: str


class BuildReport(Model):
    outcome: BuildOutcome
    files: Texts
    verification: tuple[CommandRun, ...] = Field(description="Only commands that you ran.")
    summary: str = Field(description="What changed and why. It becomes the body of the commit message.")
    gap: str | None = Field(description="What is missing. For blocked_scope, the files and the reasons.")
    research_question: str | None = Field(description="Only for needs_research.")
    plan_mismatch: str | None = Field(description="Where the design contradicts the repository, or null.")


class Finding(Model):
    severity: Severity
    impact: Literal[
        "core_function",
        "safety_or_data",
        "permission_boundary",
        "criterion_unmet",
        "regression_introduced",
        "minor_separable",
    ]
    file: str = Field(description="Relative to the repository's root.")
    line: int | None
    text: str

    @property
    def id(self) -> str:
        """A digest of the file and the text. The line is left out, since it shifts with every fix."""
        return compute_digest(self.file, self.text.split())[:12]

    @property
    def blocks(self) -> bool:
        return self.severity != "P3" or self.impact != "minor_separable"


class Review(Model):
    verdict: Literal["verified", "needs_changes"]
    findings: tuple[Finding, ...]
    summary: str

    @model_validator(mode="after")
    def _validate_verdict(self) -> Self:
        _require_consistent_verdict(
            self.verdict == "verified", [finding.severity for finding in self.findings]
        )
        return self

    @property
    def passes(self) -> bool:
        return self.verdict == "verified" and not any(finding.blocks for finding in self.findings)


class Misalignment(Model):
    decision_id: str
    observed: str
    affected_nodes: Texts
    evidence: Texts


class Reflection(Model):
    verdict: Literal["ALIGNED", "MISALIGNED"]
    misaligned: tuple[Misalignment, ...]


class Capture(Model):
    path: str = Field(description="Relative to the working directory.")
    kind: str = Field(description="Such as screenshot, terminal or log.")
    shows: str


class Captures(Model):
    captures: tuple[Capture, ...]
    summary: str


class QaJudgment(Model):
    verdict: Literal["PASS", "REVISE", "FAIL"]
    findings: Texts
    summary: str


class DraftIssue(Model):
    id: str = Field(description="One to three lowercase words, joined by hyphens. Unique in the plan.")
    title: str = Field(description="One line in the imperative. It becomes the subject of the commit.")
    description: str = Field(description="What to build and where, for someone who sees no other issue.")
    criteria: Texts = Field(description="What a reviewer can see to hold afterwards.")
    regions: Texts = Field(description="Each a file, a directory ending in /, or file#symbol.")
    after: Texts = Field(description="Ids of the issues whose code it needs.")


class Draft(Model):
    name: str = Field(description="One to four lowercase words, joined by hyphens. It names the branch.")
    title: str = Field(description="One line. It becomes the title of the pull request.")
    criteria: Texts = Field(description="What holds once all the issues have landed.")
    issues: tuple[DraftIssue, ...]
    assumptions: Texts = Field(description="What the goal left open and how you settled it, for its owner.")
