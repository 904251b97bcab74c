"""An executor's questions about the repository, answered from a snapshot of its pending work."""

from dataclasses import replace
from functools import partial

from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_results import PinnedCommit, SpawnDecision
from crwd.journal.step_types import PinPendingStep, ResearchStep
from crwd.model.agent_outputs import BuildReport
from crwd.model.base import compute_digest
from crwd.model.design_revisions import NodeAssignment
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.policy.questions import ExplorationResult
from crwd.workflows.context import WorkflowContext
from crwd.workflows.lane.executor import TurnInput
from crwd.workflows.steps.decisions import record_decision
from crwd.workflows.steps.exploration import Question, explore_question
from crwd.workflows.steps.pins import pin_object
from crwd.workflows.steps.workspace import WorkingState


class Researcher:
    def __init__(self, context: WorkflowContext, assignment: NodeAssignment) -> None:
        self._context, self._assignment = context, assignment
        self._results: dict[str, ExplorationResult] = {}

    def answer_question(
        self, steps: StepScope, turn: TurnInput, report: BuildReport, state: WorkingState
    ) -> TurnInput:
        """Return `turn` with the answer to the question in `report`. Each is asked once for each tree."""
        text = report.research_question or report.gap or report.summary
        key = compute_digest(text, state, [finding.id for finding in turn.findings])
        is_cached = key in self._results
        record_decision(
            steps, SpawnDecision(rule="research", decision="reuse" if is_cached else "spawn", subject=text)
        )
        if not is_cached:
            question = Question(
                key, text, list(map(str, self._assignment.regions)), steps.log.node, turn.findings
            )
            commit = steps.run_step(PinPendingStep, state, partial(self._pin_pending_work, state)).commit
            self._results[key] = steps.run_step(
                ResearchStep, key, partial(self._explore_commit, question, commit)
            )
        return replace(turn, research=self._results[key])

    def _pin_pending_work(self, state: WorkingState, attempt: StepAttempt) -> PinnedCommit:
        commit = self._context.repository.create_commit(
            state.tree, [state.head], "Pending work", signed=False
        )
        pin_object(self._context, attempt.node, "pending", commit)
        return PinnedCommit(commit=commit)

    def _explore_commit(self, question: Question, commit: str, attempt: StepAttempt) -> ExplorationResult:
        attempt.record_start()
        result = explore_question(self._context, attempt.steps, question, commit)
        if not result.answer:
            detail = f"The explorer gave no valid answer in two calls: {', '.join(result.calls)}."
            raise StopError(Failure(StopReason.NULL_MODEL, detail, source="explorer"))
        return result
