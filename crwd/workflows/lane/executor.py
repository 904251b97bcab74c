"""A node's executor: its thread, its checkout, and the commits of its work."""

from collections.abc import Sequence
from dataclasses import dataclass

from crwd.journal.events import BuildReported, MismatchReported, WorkSaved
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_results import Commit, Snapshot
from crwd.journal.step_types import AbandonStep, BuildStep, CommitStep, DiscardUnknownCallStep, SnapshotStep
from crwd.model.agent_outputs import BuildReport, Finding
from crwd.model.call_results import AgentSession, CallResult
from crwd.model.design_revisions import NodeAssignment
from crwd.model.merges import MergeCandidate
from crwd.model.records import ReportedOutcome
from crwd.model.regions import Region
from crwd.model.roles import RoleName
from crwd.policy.commit_messages import update_description
from crwd.policy.questions import ExplorationResult
from crwd.policy.replanning import Mismatch
from crwd.tools.git.checkout import Checkout
from crwd.workflows.context import WorkflowContext
from crwd.workflows.lane.scope import list_out_of_scope_paths
from crwd.workflows.prompts import render_prompt
from crwd.workflows.steps.agent import call_agent
from crwd.workflows.steps.agent_call import CallRequest
from crwd.workflows.steps.commit_message import build_issue_message
from crwd.workflows.steps.guidance import render_guidance
from crwd.workflows.steps.pins import pin_object
from crwd.workflows.steps.workspace import WorkingState, Workspace

ADOPTED_REPORT = BuildReport(
    outcome="ready_for_review",
    files=(),
    verification=(),
    summary="The work of a call whose outcome was unknown, adopted by its owner.",
    gap=None,
    research_question=None,
    plan_mismatch=None,
)


@dataclass(frozen=True)
class TurnInput:
    """What an executor is told in one turn, besides its brief."""

    findings: tuple[Finding, ...] = ()
    # A failed verification, and the end of its output.
    failure: str | None = None
    output: str | None = None
    # The node's whole change has been applied to the target's tip, as uncommitted files.
    is_rebased: bool = False
    conflicts: tuple[str, ...] = ()
    research: ExplorationResult | None = None
    # The report of the previous sub-task, if that says it failed.
    failure_report: BuildReport | None = None
    # Why an earlier run stopped this node.
    previous_stop: str | None = None


class Executor:
    def __init__(
        self,
        context: WorkflowContext,
        assignment: NodeAssignment,
        start: MergeCandidate,
        description: str = "",
    ) -> None:
        self._context, self._assignment = context, assignment
        self._node = assignment.issue.id
        self._thread: AgentSession | None = None
        # Counts the times that the checkout has had to be restored from `state`.
        self._generation = 0
        self.workspace = Workspace(context, self._node, assignment.regions)
        self.last_report: BuildReport | None = None
        # What the whole change does, as of `state` and as of the restore point.
        self.description = description
        self.out_of_scope: tuple[str, ...] = ()
        # Whether uncommitted work was abandoned since the last report.
        self.has_abandoned_work = False
        # Whether the last snapshot was taken by this replay, and not read from the journal.
        self.is_snapshot_fresh = False
        self.reset_base(start)

    def reset_base(self, candidate: MergeCandidate) -> None:
        """Continue from `candidate.tip`, with the node's whole change pending on it."""
        self.base, self.base_conflicts = candidate.tip, candidate.conflicts
        self.state = self._restore_point = WorkingState(candidate.tip, candidate.tree)
        self._restore_description = self.description
        self._generation += 1

    @property
    def has_pending_work(self) -> bool:
        return self.state.tree != self._context.repository.get_tree(self.state.head)

    @property
    def is_change_empty(self) -> bool:
        return self.state.tree == self._context.repository.get_tree(self.base)

    def prepare_checkout(self, attempt: StepAttempt) -> Checkout:
        generation = str(self._generation)
        return self.workspace.prepare_checkout(
            attempt, generation, self.state, is_unmodified=self.is_change_empty
        )

    def run_turn(self, steps: StepScope, role: RoleName, turn: TurnInput, sub_tasks_done: int) -> CallResult:
        """Call the executor, and take a snapshot of its checkout."""
        variables = {"assignment": self._assignment, "project": self._context.project}

        def run_call(attempt: StepAttempt) -> CallResult:
            if adopted := self._apply_recovery_choice(attempt, role):
                return adopted
            brief = render_prompt("build", executor=self, **variables)
            instruction = render_prompt(
                "turn",
                guidance=render_guidance(self._context, self._assignment),
                turn=turn,
                description=self.description,
                sub_tasks_done=sub_tasks_done,
                **variables,
            )
            request = CallRequest(
                "build", role, BuildReport, brief, instruction, self._thread, attempt.node, may_write=True
            )
            result = call_agent(self._context, attempt, request, self.prepare_checkout(attempt))
            if result.status == "completed" and attempt.node:
                self._buffer_replan_trigger(attempt, result.parse_output(BuildReport))
            return result

        call = steps.run_step(BuildStep, (self._assignment.input_digest, self.state), run_call)
        self.is_snapshot_fresh = False
        snapshot = steps.run_step(SnapshotStep, (call.name, self.base), self._snapshot_checkout)
        self.state, self.out_of_scope = self.state._replace(tree=snapshot.tree), snapshot.out_of_scope
        if call.status == "completed":
            self._thread, self.last_report = call.thread, call.parse_output(BuildReport)
            self.has_abandoned_work = False
        return call

    def describe_change(self, summary: str, *, is_addition: bool) -> None:
        """Take `summary` as describing a further part of the change, or else as revising its description."""
        if is_addition:
            self.description = f"{self.description}\n\n{summary}".strip()
        else:
            self.description = update_description(self.description, summary)

    def build_message(self, tree: str) -> str:
        description = self.description or (self.last_report.summary if self.last_report else "")
        return build_issue_message(self._context, self._assignment.issue, description, self.base, tree)

    def create_commit(self, tree: str, *, signed: bool = False) -> str:
        """Return the whole change as one commit on `base`, so that no earlier attempt is in its history."""
        return self._context.repository.create_commit(
            tree, [self.base], self.build_message(tree), signed=signed
        )

    def commit_work(self, steps: StepScope, regions: Sequence[Region] = ()) -> None:
        """Commit the pending tree, if there is one. A checkpoint's scope is `regions`, not the node's."""
        previous_head, tree = self.state

        def run_commit(_: StepAttempt) -> Commit:
            commit = self.create_commit(tree, signed=True)
            out_of_scope = (
                list_out_of_scope_paths(self._context, previous_head, tree, regions)
                if regions
                else self.out_of_scope
            )
            ref = pin_object(self._context, self._node, "commit", commit)
            return Commit(commit=commit, parent=self.base, tree=tree, ref=ref, out_of_scope=out_of_scope)

        if self.has_pending_work:
            head = steps.run_step(CommitStep, self.state, run_commit).commit
            self.state = self._restore_point = WorkingState(head, tree)
            self._restore_description = self.description

    def abandon_work(self, steps: StepScope) -> None:
        """Save the uncommitted work under a ref, so that a new thread starts from the last commit."""
        abandoned = self.state

        def save_work(attempt: StepAttempt) -> None:
            if saved := self.workspace.save_work("abandoned", abandoned):
                attempt.buffer_event(WorkSaved, saved)

        steps.run_step_once(AbandonStep, save_work)
        self.state, self.description, self._thread = self._restore_point, self._restore_description, None
        self.has_abandoned_work |= abandoned != self._restore_point
        self._generation += 1

    def _apply_recovery_choice(self, attempt: StepAttempt, role: RoleName) -> CallResult | None:
        """Apply the owner's `recover` of a call with an unknown outcome. Return an adopted result."""
        match attempt.last_clearance.by if attempt.last_clearance else None:
            case "adopt":
                configured = self._context.services.authorize_call(role).role
                assert configured
                output = ADOPTED_REPORT.model_dump(mode="json")
                return CallResult(
                    name=attempt.name, role_name=role, role=configured, status="completed", output=output
                )
            case "absent":
                attempt.steps.run_step_once(DiscardUnknownCallStep, self._discard_checkout)
        return None

    def _discard_checkout(self, attempt: StepAttempt) -> None:
        if saved := self.workspace.save_work("unknown", self.state):
            attempt.log.append_rows(attempt.log.create_row(WorkSaved, saved))  # Before the files are gone.
        self.workspace.release_checkout()

    def _buffer_replan_trigger(self, attempt: StepAttempt, report: BuildReport) -> None:
        if text := (report.plan_mismatch or "").strip():
            attempt.buffer_event(
                MismatchReported, Mismatch(node=self._node, revision=self._assignment.revision, text=text)
            )
        else:
            attempt.buffer_event(BuildReported, ReportedOutcome(outcome=report.outcome))

    def _snapshot_checkout(self, attempt: StepAttempt) -> Snapshot:
        tree, self.is_snapshot_fresh = (
            self.workspace.snapshot_turn(attempt, self.prepare_checkout(attempt), self.base),
            True,
        )
        pin_object(self._context, self._node, "snapshot", tree)
        out_of_scope = list_out_of_scope_paths(self._context, self.base, tree, self._assignment.regions)
        return Snapshot(tree=tree, out_of_scope=out_of_scope)
