"""The daemon's responses. Its handlers return these, `Client` returns them, and `--json` prints them."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, NotRequired, TypedDict

lazy from crwd.protocol.actions import Action

FINAL_STATES = frozenset({"succeeded", "escalated", "refused", "cancelled", "stopped"})


class NextStep(TypedDict):
    what: str
    command: str
    # `command` as data.
    action: NotRequired[Action]


class Finding(TypedDict):
    id: str
    severity: str
    impact: str
    file: str
    line: int | None
    text: str


class NodeView(TypedDict):
    state: str
    reason: str | None
    detail: str | None
    head: str | None
    title: str
    doing: str | None
    since: float | None
    until: float | None
    saved: list[str]
    reused: bool
    carried: list[str]
    findings: list[Finding]
    out_of_scope: list[str]


class Ask(TypedDict):
    id: str
    kind: str
    node: str | None
    text: str
    questions: dict[str, str]


class WarningDetail(TypedDict):
    reason: str
    node: str | None
    detail: str


class FixPacket(TypedDict):
    findings: list[Finding]
    diff: str
    criteria: list[str]
    fix_round: int | None
    land: str | None


class PullRequest(TypedDict):
    number: int
    url: str
    head: str


class RunHeader(TypedDict):
    run: str
    plan: str
    milestone: str
    repo: str
    target: str
    # Set if the run only drafts a plan. Then it has no nodes, and its target is empty.
    goal: str | None
    state: str
    reason: str | None
    landed: int
    tokens: int
    started_by: str
    started_at: float


class RunDetails(RunHeader):
    detail: str | None
    token_budget: int
    tokens_by_role: dict[str, int]
    unmeasured_calls: int
    warnings: list[str]
    warning_details: list[WarningDetail]
    doing: str | None
    saved: list[str]
    pull_request: PullRequest | None
    changed_at: float
    seq: int
    settled: bool
    next: list[NextStep]
    fix: NotRequired[FixPacket]


class RunView(RunDetails):
    nodes: dict[str, NodeView]
    asks: list[Ask]
    attached: NotRequired[bool]


class RunSummary(RunHeader):
    nodes: int


class Runs(TypedDict):
    runs: list[RunSummary]


class Waited(TypedDict):
    done: bool
    runs: list[RunView]


class Notice(TypedDict):
    kind: Literal["hold", "ask", "warning", "ending"]
    seq: int
    at: float
    run: str
    plan: str
    repo: str
    target: str
    state: str
    node: str | None
    reason: str | None
    text: str
    ask: str | None
    questions: dict[str, str]
    until: float | None
    next: list[NextStep]


class Notices(TypedDict):
    notices: list[Notice]
    since: dict[str, int]
    live: list[str]


class Row(TypedDict):
    seq: int
    at: float
    run: str
    node: str | None
    op: str
    status: str
    step: str | None
    data: dict[str, Any]
    text: str
    notable: bool


class LogPage(TypedDict):
    run: str
    rows: list[Row]
    seq: int
    more: bool
    state: str
    settled: bool
    ended: bool


class Activity(TypedDict):
    call: str
    backend: str
    text: str


class Story(TypedDict):
    run: str
    node: str
    state: str
    reason: str | None
    story: list[str]
    next: list[NextStep]


class ActivityPage(TypedDict):
    run: str
    entries: list[Activity]
    cursor: dict[str, Any]
    more: bool
    ended: bool


class Vertex(TypedDict):
    id: str
    title: str
    state: str
    reason: str | None
    # What the node waits for, is doing, or was stopped by.
    why: str
    after: list[str]
    changed_at: float


SpanOutcome = Literal["done", "failed", "held", "stopped"]
Span = TypedDict(  # noqa: UP013
    "Span",
    {
        "op": str,
        # Empty for the run's own work. A batch's verification has several.
        "nodes": list[str],
        "start": float,
        "end": float | None,
        "outcome": SpanOutcome | None,
        # Whether it is concurrent with its lane's steps: a background verification, or a hold.
        "beside": bool,
        "reason": str | None,
    },
)


class OpenAsk(Ask):
    next: list[NextStep]


class Board(RunDetails):
    # A list, since JavaScript would sort the keys that look like numbers.
    nodes: list[Vertex]
    spans: list[Span]
    asks: list[OpenAsk]
    now: float


class Review(TypedDict):
    at: float
    role: str
    verdict: str
    summary: str
    findings: list[Finding]


class Diff(TypedDict):
    patch: str
    cut: bool
    # The command that prints all of it.
    command: str
    problem: str | None


class NodeWork(Story):
    reviews: list[Review]
    diff: Diff | None


class Document(TypedDict):
    run: str
    markdown: str


class Role(TypedDict):
    backend: str
    model: str | None
    effort: str | None
    command: list[str]


class Roles(TypedDict):
    config: str
    roles: dict[str, Role]
    problem: str | None


Overlap = TypedDict("Overlap", {"node": str, "with": list[str], "more": bool})


class MilestoneCheck(TypedDict):
    id: str
    order: list[str]
    critical_path: list[str]
    overlaps: list[Overlap]


class GraphIssue(TypedDict):
    id: str
    title: str
    after: list[str]


class MilestoneGraph(TypedDict):
    id: str
    title: str
    issues: list[GraphIssue]
    critical_path: list[str]


class PlanGraph(TypedDict):
    plan: str
    milestones: list[MilestoneGraph]


class PlanOptions(TypedDict, total=False):
    """The output file of a new plan, and the source of its commands."""

    # Default: plan.yaml at the repository's root. With "-", no file is written.
    output: str | PathLike[str] | None
    force: bool
    verify: Sequence[str]
    # A plan whose commands and other settings to take.
    like: str | PathLike[str] | None


class NewPlan(TypedDict):
    file: str | None
    text: str
    # Each title by its id.
    issues: dict[str, str]
    verify: list[str]
    setup: list[str]
    # If it is set, a run pushes.
    pr_base: str | None
    origin: str
    warnings: list[str]
    run: NotRequired[str]
    assumptions: NotRequired[list[str]]


class PlanCheck(TypedDict):
    plan: str
    file: str
    repo: str
    base: str | None
    target: str
    cap: int
    design: bool
    milestones: list[MilestoneCheck]
    roles: dict[str, Role]
    warnings: list[str]


class Status(TypedDict):
    running: bool
    pid: int
    version: str
    state: str
    live_runs: int


class Installed(TypedDict):
    unit: str
    pid: int


class Collected(TypedDict):
    run: str
    plan: str
    freed_bytes: int
    freed: list[str]
    kept: list[str]
    problem: str | None


class Collection(TypedDict):
    dry_run: bool
    runs: list[Collected]


class Stopped(TypedDict):
    pid: int | None


class BundleBranch(TypedDict):
    branch: str
    base: str
    tip: str
    created: bool


class OpenedPull(TypedDict):
    number: int
    url: str
    head: str
    branch: str
    base: str
    reused: bool


class Disposition(TypedDict):
    key: str
    disposition: str
    reason: str


class ReviewItem(TypedDict):
    key: str
    text: str
    path: str | None
    comments: list[dict[str, Any]]
    disposition: str | None
    reason: str | None


class ReviewRecord(TypedDict):
    schema: str
    pr: str
    head: str
    round: int
    bots: str
    state: str
    items: list[ReviewItem]
    unresolved: list[str]
    record: str


class Decision(TypedDict):
    pr: str
    head: str
    base: str
    base_tip: str
    release_impact: str
    decision: str
    detail: str
    reason: str | None
    new_head: str | None
    waits_for: list[int]
    record: str
