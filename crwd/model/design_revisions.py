"""Approved revisions of a design, and the assignment that each node gets from one."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from crwd.model.agent_outputs import Decision, Design, IssueDesign
from crwd.model.base import Model, compute_digest
from crwd.model.call_results import AgentSession
from crwd.model.plan import Issue
from crwd.model.regions import Region, extend_regions


class NodeDesign(Model):
    """One node's entry in a design, with the decisions that it refers to."""

    issue: IssueDesign
    decisions: tuple[Decision, ...]


class Revision(Model):
    number: int
    design: Design
    # The commit that the architect read.
    head: str
    # The milestone's `design_digest`, and each issue's `slice_digest`, when the design was made.
    milestone_digest: str
    slices: dict[str, str]
    architect: AgentSession | None
    # The run that paid for the design, and the audit step that approved it. None if every node had landed.
    source_run: str
    audit: str | None
    signal: int | None = None
    # Nodes that landed in earlier runs. Their entries, if they have any, come from other revisions.
    inherited: tuple[str, ...] = ()

    @cached_property
    def entries(self) -> dict[str, NodeDesign]:
        decisions = {decision.id: decision for decision in self.design.decisions}
        return {
            issue.node: NodeDesign(
                issue=issue, decisions=tuple(map(decisions.__getitem__, issue.decision_refs))
            )
            for issue in self.design.issues
        }

    @cached_property
    def design_digest(self) -> str:
        return compute_digest(self.design)

    def list_decisions(self, nodes: Collection[str]) -> list[Decision]:
        """Return the decisions, except those that only nodes outside `nodes` refer to."""
        referenced = collect_decisions(entry for node, entry in self.entries.items() if node in nodes)
        obsolete = collect_decisions(self.entries.values()).keys() - referenced.keys()
        return [decision for decision in self.design.decisions if decision.id not in obsolete]


class NodeAssignment(Model):
    """All that a lane builds from. Later revisions of the plan or the design do not change it."""

    issue: Issue
    regions: tuple[Region, ...]
    revision: int | None = None
    design_digest: str | None = None
    entry: NodeDesign | None = None

    @cached_property
    def input_digest(self) -> str:
        """Part of the inputs of each of the node's calls."""
        return compute_digest(self.revision, self.design_digest, self.issue.slice_digest)


def build_assignment(issue: Issue, revision: Revision | None, allowed: Iterable[str] = ()) -> NodeAssignment:
    """Combine the regions of `issue`, of its design, and those that the owner `allowed`.

    A node with no region in the plan or the design may edit the whole repository, so `allowed` is ignored.
    """
    entry = revision.entries.get(issue.id) if revision else None
    regions = extend_regions(issue.regions, entry.issue.edit_regions if entry else ())
    return NodeAssignment(
        issue=issue,
        regions=extend_regions(regions, allowed) if regions else (),
        revision=revision.number if revision else None,
        design_digest=revision.design_digest if revision else None,
        entry=entry,
    )


def collect_decisions(entries: Iterable[NodeDesign]) -> dict[str, Decision]:
    return {decision.id: decision for entry in entries for decision in entry.decisions}


def remove_entries(design: Design, nodes: Collection[str], decision_ids: Collection[str]) -> Design:
    remaining = {
        "issues": tuple(issue for issue in design.issues if issue.node not in nodes),
        "decisions": tuple(decision for decision in design.decisions if decision.id not in decision_ids),
    }
    return design.model_copy(update=remaining)


def restore_entries(design: Design, entries: Collection[NodeDesign]) -> Design:
    """Add those of `entries`, and of their decisions, that `design` lacks."""
    nodes = {issue.node for issue in design.issues}
    decision_ids = {decision.id for decision in design.decisions}
    issues = [entry.issue for entry in entries if entry.issue.node not in nodes]
    decisions = [
        decision for name, decision in collect_decisions(entries).items() if name not in decision_ids
    ]
    restored = {"issues": (*issues, *design.issues), "decisions": (*decisions, *design.decisions)}
    return design.model_copy(update=restored)


def find_drift(design: Design, started: Iterable[NodeDesign]) -> Iterator[tuple[str, str]]:
    """Yield an id and a message for each entry or decision of a `started` node that `design` changes."""
    issues = {issue.node: issue for issue in design.issues}
    decisions = {decision.id: decision for decision in design.decisions}
    for entry in started:
        node = entry.issue.node
        if issues.get(node) != entry.issue:
            yield node, f"{node} has started, so its entry cannot change. Leave it out of your answer."
        for decision in entry.decisions:
            if decisions.get(decision.id) != decision:
                yield decision.id, f"{node} has started on {decision.id}. Give the changed decision a new id."
