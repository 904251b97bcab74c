"""The lane of an issue: build, review, commit, verify, land.

Each round is one turn of the executor and the gates that follow it. A gate that fails gives the input of the
next turn. The lane ends when the node lands or escalates.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, NoReturn

from crwd.journal.replay import StepScope
from crwd.journal.step_results import SpawnDecision
from crwd.journal.step_types import BaseStep, MergeStep, RaiseTierStep
from crwd.model.agent_outputs import BuildReport, Finding, SubTask
from crwd.model.design_revisions import NodeAssignment
from crwd.model.evidence import ReviewResult, Verification
from crwd.model.merges import Landed, MergeCandidate, Submission
from crwd.model.regions import extend_regions
from crwd.model.run_spec import NodeRetry
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.policy.calls import classify_turn
from crwd.policy.tiers import EVIDENCE_DESCRIPTIONS, MAX_RESEARCH_TURNS, TierPromotion, TierState
from crwd.tools.git.merging import find_conflict_markers
from crwd.workflows.context import WorkflowContext
from crwd.workflows.lane.executor import Executor, TurnInput
from crwd.workflows.lane.landing import accept_head, land_submission, repair_merge
from crwd.workflows.lane.research import Researcher
from crwd.workflows.lane.scope import list_verify_edits
from crwd.workflows.steps.decisions import record_decision
from crwd.workflows.steps.merge import rebase_work
from crwd.workflows.steps.pins import get_target_tip, pin_target_tip
from crwd.workflows.steps.review import review_change
from crwd.workflows.steps.speculation import SpeculativeVerification
from crwd.workflows.steps.verification import fail_verification, verify_commit

MARKER_HINT = (
    "If a file is meant to contain such lines, give it another `conflict-marker-size` in .gitattributes."
)


class Lane:
    """A returned `TurnInput` is that of the next round. None means that a gate passed."""

    def __init__(self, context: WorkflowContext, steps: StepScope, assignment: NodeAssignment) -> None:
        self._context, self._assignment, self._issue = context, assignment, assignment.issue
        self._lane_steps = self._steps = steps
        self._tier = TierState()
        self._researcher = Researcher(context, assignment)
        self._sub_tasks = (assignment.entry.issue.sub_tasks if assignment.entry else None) or ()
        self._sub_tasks_done = 0
        self._failed_sub_task_reports: list[BuildReport] = []
        # The reviews of the commits that would land.
        self._reviews: list[ReviewResult] = []
        self._last_findings: tuple[Finding, ...] = ()
        self._merge_repair_count = 0

    def deliver_issue(self, retry: NodeRetry | None) -> None:
        turn: TurnInput | None = self._start_executor(retry)
        round_index = 0
        while turn:
            self._steps = self._lane_steps.create_scope(f"t{self._tier.level}/r{round_index}")
            turn = self._run_round(turn)
            round_index += 1

    def _start_executor(self, retry: NodeRetry | None) -> TurnInput:
        design = self._assignment.entry.issue if self._assignment.entry else None
        if design and design.size_fit != "executor" and not self._sub_tasks:
            self._record_decision("size", "refuse", design.size_fit)
            self._stop_lane(
                StopReason.SIZE_SPLIT, f"The issue is too large for one executor: {design.size_reason}"
            )
        self._record_decision("executor", "spawn", self._issue.id)
        start = self._choose_start(retry)
        self._executor = Executor(
            self._context,
            self._assignment,
            start,
            retry.description if retry and retry.commit else "",
        )
        if not retry:
            return TurnInput()
        # The saved work may have the markers of a conflict that the earlier run left unresolved.
        conflicts = sorted(
            {*start.conflicts, *find_conflict_markers(self._context.repository, start.tip, start.tree)}
        )
        turn = TurnInput(is_rebased=retry.commit is not None, conflicts=tuple(conflicts))
        if not (previous := retry.escalation):
            return turn
        self._sub_tasks_done = previous.sub_tasks_done if retry.commit else 0
        return replace(
            turn, previous_stop=previous.detail, findings=previous.findings, output=previous.output
        )

    def _choose_start(self, retry: NodeRetry | None) -> MergeCandidate:
        """Return the target's tip, with the saved work of `retry` merged onto it."""
        context = self._context
        if retry and retry.commit:
            rebase = partial(rebase_work, context, self._issue.id, retry.base, retry.commit)
            return self._steps.run_step(MergeStep, retry.commit, lambda _: rebase(get_target_tip(context)))
        tip = self._steps.run_step(BaseStep, (), partial(pin_target_tip, context)).commit
        return MergeCandidate(tip=tip, tree=context.repository.get_tree(tip))

    def _run_round(self, turn: TurnInput) -> TurnInput | None:
        call = self._executor.run_turn(self._steps, self._tier.role, turn, self._sub_tasks_done)
        outcome = classify_turn(call)
        if outcome == "null_model":
            return self._replace_thread(turn, call.name)
        self._tier.record_valid_output()
        report = call.parse_output(BuildReport)
        if outcome == "scope":
            detail = f"The executor needs files outside its regions: {report.gap or report.summary}"
            self._stop_lane(StopReason.BLOCKED_SCOPE, detail, turn)
        if outcome == "research":
            return self._run_research(turn, report)
        sub_task = self._current_sub_task
        if not (turn.is_rebased and self._executor.description):  # Such a turn may only repair a merge.
            self._executor.describe_change(report.summary, is_addition=sub_task is not None)
        if sub_task and sub_task is not self._sub_tasks[-1]:
            return self._commit_checkpoint(sub_task, report if outcome == "self_failed" else None)
        return self._run_gates()

    def _run_gates(self) -> TurnInput | None:
        """Review before each commit; or, for a split node, once over its committed range."""
        context, executor = self._context, self._executor
        if precheck := self._run_prechecks():
            verification = fail_verification(
                context, self._steps, executor.state.head, precheck.failure or ""
            )
            return self._handle_verification(verification.model_copy(update={"output": precheck.output}))
        commands, done_when = context.project.verify_node or context.project.verify, self._issue.done_when
        with SpeculativeVerification(context, self._issue.id, commands, done_when) as speculation:
            speculate = partial(
                speculation.start_verification, partial(executor.create_commit, executor.state.tree)
            )
            if not self._sub_tasks and executor.has_pending_work and (fix := self._review_change(speculate)):
                return fix
            executor.commit_work(self._steps)
            self._sub_tasks_done = len(self._sub_tasks)
            head = executor.state.head
            verification = verify_commit(
                context, self._steps, head, commands, done_when, speculation.get_result
            )
        if fix := self._handle_verification(verification):
            return fix
        if self._sub_tasks and (fix := self._review_change()):
            return fix
        return self._land_head(verification)

    def _run_prechecks(self) -> TurnInput | None:
        """Return what fails verification without a command, and is worth neither a review nor a commit."""
        executor = self._executor
        if executor.is_change_empty:
            return TurnInput(failure="The node's whole change is empty")
        if paths := find_conflict_markers(self._context.repository, executor.base, executor.state.tree):
            return TurnInput(failure=f"Conflict markers are left in {', '.join(paths)}", output=MARKER_HINT)
        return None

    def _list_verify_edits(self) -> tuple[str, ...]:
        return list_verify_edits(self._context, self._issue, self._executor.base, self._executor.state.tree)

    def _review_change(self, on_start: Callable[[], object] = lambda: None) -> TurnInput | None:
        executor = self._executor
        result = review_change(
            self._context,
            self._steps,
            self._assignment,
            executor.state,
            prepare_author_checkout=executor.prepare_checkout,
            verify_edits=self._list_verify_edits(),
            base=executor.base,
            is_committed=bool(self._sub_tasks),
            is_snapshot_fresh=executor.is_snapshot_fresh and not self._sub_tasks,
            on_start=on_start,
            out_of_scope=executor.out_of_scope,
            reports=(*self._failed_sub_task_reports, executor.last_report),
            last_findings=self._last_findings,
        )
        review = result.review
        self._last_findings = review.findings
        self._tier.record_review(result.step, review)
        if review.findings and not self._tier.is_final_review:
            self._tier.record_fix_round(review)
            return self._request_fix(TurnInput(findings=review.findings))
        if review.verdict != "verified":
            detail = "Findings still block the change after the last fix round."
            self._stop_lane(StopReason.UNIT_CHECK_CARRIED, detail, TurnInput(findings=review.findings))
        self._reviews.append(result)
        return None

    def _handle_verification(self, verification: Verification) -> TurnInput | None:
        self._tier.record_verification(verification.step, ok=verification.ok)
        if verification.ok:
            return None
        return self._request_fix(TurnInput(failure=verification.failure, output=verification.output))

    def _land_head(self, verification: Verification) -> TurnInput | None:
        executor = self._executor
        accept_head(
            self._steps,
            verification,
            self._reviews,
            executor.out_of_scope,
            self._list_verify_edits(),
            self._sub_tasks_done,
        )
        submission = Submission.from_issue(self._issue, verification.commit, executor.base)
        outcome = land_submission(
            self._context,
            self._steps,
            submission.model_copy(update={"message": executor.build_message(verification.tree)}),
        )
        if isinstance(outcome, Landed):
            return None
        turn = repair_merge(executor, outcome, self._merge_repair_count, self._sub_tasks_done)
        self._merge_repair_count += 1
        self._tier, self._reviews = TierState(self._tier.level), []
        return turn

    def _request_fix(self, turn: TurnInput) -> TurnInput:
        """Continue in the same thread, unless there is evidence that this tier cannot deliver."""
        return self._raise_tier(turn) if self._tier.evidence else turn

    def _replace_thread(self, turn: TurnInput, call_name: str) -> TurnInput:
        self._tier.record_invalid_output(call_name)
        if self._tier.evidence:
            return self._raise_tier(turn)
        self._record_decision("executor", "spawn", "null_model")
        return self._restart_executor(turn)

    def _raise_tier(self, turn: TurnInput) -> TurnInput:
        evidence = self._tier.evidence
        assert evidence
        if self._tier.is_last:
            self._record_decision("tier", "owner", evidence.letter)
            cause = EVIDENCE_DESCRIPTIONS[evidence.letter]
            detail = f"Neither executor tier delivered the issue. On the last, {cause}."
            self._stop_lane(
                StopReason.TIERS_EXHAUSTED, f"{detail} {turn.failure}." if turn.failure else detail, turn
            )
        head = self._executor.state.head
        record = TierPromotion(evidence=evidence, head=head, tree=self._context.repository.get_tree(head))
        self._steps.record_result(RaiseTierStep, record)
        self._record_decision("tier", "spawn", evidence.letter)
        self._tier = TierState(self._tier.level + 1)
        return self._restart_executor(turn)

    def _restart_executor(self, turn: TurnInput) -> TurnInput:
        self._executor.abandon_work(self._steps)
        # Work that is still pending now is a merge with the target, as it was before any resolution.
        is_rebased = self._executor.has_pending_work
        return replace(
            turn, is_rebased=is_rebased, conflicts=self._executor.base_conflicts if is_rebased else ()
        )

    @property
    def _current_sub_task(self) -> SubTask | None:
        return next(iter(self._sub_tasks[self._sub_tasks_done :]), None)

    def _commit_checkpoint(self, sub_task: SubTask, failure_report: BuildReport | None) -> TurnInput:
        self._executor.commit_work(self._steps, extend_regions((), sub_task.edit_regions))
        self._sub_tasks_done += 1
        if failure_report:
            self._failed_sub_task_reports.append(failure_report)
        return TurnInput(failure_report=failure_report)

    def _run_research(self, turn: TurnInput, report: BuildReport) -> TurnInput:
        self._tier.research_turns += 1
        if self._tier.research_turns > MAX_RESEARCH_TURNS:
            question = report.research_question or report.summary
            detail = f"The executor requested research more than {MAX_RESEARCH_TURNS} times: {question}"
            self._stop_lane(StopReason.RESEARCH_LIMIT, detail, turn)
        return self._researcher.answer_question(self._steps, turn, report, self._executor.state)

    def _record_decision(
        self, rule: str, decision: Literal["spawn", "refuse", "owner"], subject: str
    ) -> None:
        record_decision(self._steps, SpawnDecision(rule=rule, decision=decision, subject=subject))

    def _stop_lane(self, reason: StopReason, detail: str, turn: TurnInput | None = None) -> NoReturn:
        """Raise a failure with what `turn` had to fix."""
        turn = turn or TurnInput()
        raise StopError(
            Failure(
                reason,
                detail,
                findings=turn.findings,
                output=turn.output,
                sub_tasks_done=self._sub_tasks_done,
            )
        )
