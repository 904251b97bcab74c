"""The results of steps that are not values of another module."""

from typing import Literal

from crwd.model.agent_outputs import Audit, Design, Review
from crwd.model.base import Model
from crwd.model.design_revisions import NodeDesign, Revision
from crwd.model.merges import Landing
from crwd.model.stops import Escalation
from crwd.policy.design_rules import RuleViolation
from crwd.policy.questions import QuestionRouting
from crwd.policy.replanning import Mismatch


class PinnedCommit(Model):
    """A commit that later steps read, and that a ref protects from git's gc."""

    commit: str


class SpawnDecision(Model):
    """Whether to pay for a call, and under which rule."""

    rule: str
    decision: Literal["spawn", "reuse", "skip", "refuse", "owner"]
    subject: str


class Snapshot(Model):
    tree: str
    out_of_scope: tuple[str, ...] = ()


class Commit(Model):
    commit: str
    parent: str
    tree: str
    ref: str
    out_of_scope: tuple[str, ...] = ()


class RefUpdateResult(Model):
    moved: bool


class MergedNode(Model):
    node: str
    landing: Landing
    # The design that it was built from, if it had one.
    entry: NodeDesign | None


class ReusableWork(Model):
    """What earlier runs of the plan landed."""

    integrated: tuple[MergedNode, ...] = ()
    # Nodes that are journaled as landed, but that git does not show on the target.
    unproven: tuple[str, ...] = ()
    # Nodes under whose ids other issues landed.
    reused_ids: tuple[str, ...] = ()

    @property
    def nodes(self) -> set[str]:
        return {merged.node for merged in self.integrated}

    @property
    def unreverted_nodes(self) -> set[str]:
        return {merged.node for merged in self.integrated if not merged.landing.reverted_by}

    @property
    def entries(self) -> list[NodeDesign]:
        return [merged.entry for merged in self.integrated if merged.entry]


class CachedDesign(Model):
    revision: Revision | None


class ConditionResult(Model):
    node: str
    command: str
    result: str
    output: str


class ConditionResults(Model):
    """The `done_when` commands, run before any work."""

    tried: tuple[ConditionResult, ...]


class Routing(Model):
    routes: tuple[QuestionRouting, ...]


class AuditResult(Model):
    step: str
    round: int
    design: Design
    audit: Audit
    design_rules: tuple[RuleViolation, ...] = ()
    architect_thread: str | None = None
    critic_thread: str | None = None


class ReplanInput(Model):
    """What a signal decides on. The fields after `reasons` are set only for a re-plan."""

    upto: int
    plan: int
    reasons: tuple[str, ...]
    tip: str = ""
    mismatches: tuple[Mismatch, ...] = ()
    integrated: tuple[MergedNode, ...] = ()
    started: tuple[NodeDesign, ...] = ()


class CrosscheckPart(Model):
    """One of a crosscheck's two reviews, or why it has none."""

    review: Review | None = None
    stop: Escalation | None = None


class HeadAuthor(Model):
    thread: str
    model: str | None = None
    effort: str | None = None


class Provenance(Model):
    """Where a head that was made outside a run comes from."""

    base: str
    tree: str
    out_of_scope: tuple[str, ...]
    authors: tuple[HeadAuthor, ...]
    # The model and effort of the authors, if all are known and equal.
    pair: tuple[str, str | None] | None
