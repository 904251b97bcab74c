"""What one design is made for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from crwd.journal.step_results import ConditionResult, ReplanInput, ReusableWork
from crwd.model.agent_outputs import Decision, Design
from crwd.model.call_results import AgentSession
from crwd.model.design_revisions import (
    NodeDesign,
    Revision,
    collect_decisions,
    remove_entries,
    restore_entries,
)
from crwd.model.plan import Issue, Milestone
from crwd.policy.guidance import OwnerAnswer
from crwd.policy.questions import ExplorationResult
from crwd.policy.replanning import find_changed_nodes


@dataclass(frozen=True)
class Replan:
    previous: Revision
    signal_number: int
    input: ReplanInput


@dataclass(frozen=True)
class DesignRequest:
    milestone: Milestone
    # The commit that every call of this design reads.
    head: str
    reuse: ReusableWork
    replan: Replan | None = None
    # For a first design: what was found out before the architect starts.
    conditions: Sequence[ConditionResult] = ()
    explorations: Sequence[tuple[Issue, ExplorationResult]] = ()
    # What the owner had answered, in this run or an earlier one, when the design loop started.
    owner_answers: Sequence[OwnerAnswer] = ()

    @property
    def started(self) -> Collection[NodeDesign]:
        """The entries of the nodes that this run has started."""
        return self.replan.input.started if self.replan else ()

    @property
    def changed_nodes(self) -> Mapping[str, str]:
        return find_changed_nodes(self.replan.previous, self.milestone) if self.replan else {}

    @property
    def fixed_decisions(self) -> list[Decision]:
        return list(collect_decisions([*self.reuse.entries, *self.started]).values())

    @property
    def issues_to_plan(self) -> list[Issue]:
        fixed_nodes = self.reuse.nodes | {entry.issue.node for entry in self.started}
        return [issue for issue in self.milestone.issues if issue.id not in fixed_nodes]

    def build_revision(
        self, run: str, design: Design, audit_step: str | None, architect: AgentSession | None
    ) -> Revision:
        return Revision(
            number=self.replan.previous.number + 1 if self.replan else 0,
            design=design,
            head=self.head,
            milestone_digest=self.milestone.design_digest,
            slices={issue.id: issue.slice_digest for issue in self.milestone.issues},
            architect=architect,
            source_run=run,
            audit=audit_step,
            signal=self.replan.signal_number if self.replan else None,
            inherited=tuple(sorted(self.reuse.nodes)),
        )

    def add_fixed_entries(self, design: Design) -> Design:
        """Replace the entries of landed nodes. A changed entry of a started node stays, for the audit."""
        own = remove_entries(design, self.reuse.nodes, collect_decisions(self.reuse.entries))
        return restore_entries(own, [*self.reuse.entries, *self.started])
