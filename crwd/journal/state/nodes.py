"""The state of each node."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from crwd.journal import events, step_types
from crwd.journal.step_results import Commit
from crwd.model.design_revisions import NodeAssignment
from crwd.model.merges import Landed, Landing
from crwd.model.records import SavedWork
from crwd.model.stops import StatusReason
from crwd.policy.acceptance import DeferredFinding

type NodeStatus = Literal[
    "pending", "running", "held", "landed", "reverted", "escalated", "blocked", "cancelled"
]


@dataclass(slots=True)
class Node:
    status: NodeStatus = "pending"
    # What stopped it, or what it waits for.
    cause: StatusReason | None = None
    assignment: NodeAssignment | None = None
    current_step: step_types.StepType | None = None
    started_at: float | None = None
    changed_at: float = 0
    # The target's tip that its work is based on.
    base: str | None = None
    commit: Commit | None = None
    deferred_findings: tuple[DeferredFinding, ...] = ()
    landing: Landing | None = None
    reverted_landing: Landing | None = None
    saved: list[SavedWork] = field(default_factory=list)
    # The base of each of its commits and saved commits. After a rejected merge, `base` is ahead of these.
    work_bases: dict[str, str | None] = field(default_factory=dict)
    _checkout_base: str | None = None

    @property
    def has_landed(self) -> bool:
        """Whether it has landed, even if its owner has reverted it since."""
        return self.status in ("landed", "reverted")

    @property
    def has_started(self) -> bool:
        return self.assignment is not None or self.status in ("landed", "reverted", "escalated")

    @property
    def can_be_retried(self) -> bool:
        return self.status == "escalated" or (self.status == "cancelled" and self.has_started)

    @property
    def unlanded_work(self) -> list[str]:
        """The refs that hold it, oldest first, and any checkout that holds what could not be saved."""
        commit_refs = [self.commit.ref] if self.commit and not self.has_landed else []
        return [*commit_refs, *(location for work in self.saved for location in work.locations)]

    def apply_work_event(self, event: events.AnyEvent) -> None:
        match event:
            case step_types.StepStarted():
                self.current_step = event.step_type
            case step_types.CommitStep(commit):
                # A verification that ran during the review has no start row.
                self.commit, self.current_step = commit, step_types.VerifyStep
                self.work_bases[commit.commit] = self.base
            case events.CheckoutPrepared():
                self._checkout_base = self.base
            case step_types.BaseStep(base):
                self.base = base.commit
            case step_types.MergeStep(candidate):
                self.base = candidate.tip
            case step_types.LandStep(outcome) if not isinstance(outcome, Landed):
                self.base = outcome.candidate.tip
            case step_types.AcceptStep(acceptance):
                self.deferred_findings = acceptance.defects
            case events.WorkSaved(work):
                self.saved.append(work)
                if work.commit:
                    self.work_bases[work.commit] = self._checkout_base


class Nodes(dict[str, Node]):
    """By id, in the order of the newest plan."""

    def __init__(self) -> None:
        self.running: set[str] = set()
        # The assignments of the nodes that hold their regions.
        self.region_holders: dict[str, NodeAssignment] = {}

    @property
    def landings(self) -> dict[str, Landing]:
        return {name: node.landing for name, node in self.items() if node.landing}

    @property
    def are_all_landed(self) -> bool:
        return all(node.has_landed for node in self.values())

    def set_ids(self, ids: Iterable[str]) -> None:
        nodes = {name: self.get(name) or Node() for name in ids}
        self.clear()
        self.update(nodes)

    def unblock_nodes(self) -> None:
        """Reset blocked nodes, so that admission decides on them again under a new schedule."""
        for name, node in self.items():
            if node.status == "blocked":
                self._set_status(name, "pending")

    def apply_event(self, event: events.AnyEvent) -> None:
        if event.node and event.node in self:
            self._apply_node_event(event.node, self[event.node], event)
        elif isinstance(event, events.RunEnded):
            cancels_all = isinstance(event, events.RunCancelled | events.RunTakenOver)
            for name, node in self.items():
                if node.status in ("pending", "running", "held") and (cancels_all or node.assignment):
                    self._set_status(name, "cancelled")

    def _apply_node_event(self, name: str, node: Node, event: events.AnyEvent) -> None:
        match event:
            case (
                step_types.Step()
                | step_types.StepTransition()
                | events.WorkSaved()
                | events.CheckoutPrepared()
            ):
                node.apply_work_event(event)
            case events.NodeAssigned(assignment):
                node.assignment = self.region_holders[name] = assignment
                node.started_at = event.at
                self._set_status(name, "running")
            case events.NodeResumed():
                self._set_status(name, "running")
            case events.NodeLanded(landing):
                node.landing, node.reverted_landing = landing, None
                self._set_status(name, "landed")
            case events.NodeReverted(landing):
                node.landing, node.reverted_landing = None, landing
                self._set_status(name, "reverted")
            case events.NodeEscalated(escalation):
                self._set_status(name, "escalated", escalation)
            case events.NodeBlocked(cause):
                self._set_status(name, "blocked", cause)
            case events.NodeWaiting(cause):
                node.cause = cause
            case events.HoldRaised(hold) if node.status != "landed":
                self._set_status(name, "held", hold)
            case events.HoldCleared() if node.status == "held":
                self._set_status(name, "pending")
            case _:
                return
        node.changed_at = event.at

    def _set_status(self, name: str, status: NodeStatus, cause: StatusReason | None = None) -> None:
        node = self[name]
        node.status, node.cause, node.current_step = status, cause, None
        if status == "running":
            self.running.add(name)
        else:
            self.running.discard(name)
        if status not in ("pending", "running", "held"):
            self.region_holders.pop(name, None)
