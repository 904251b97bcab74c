"""QA: an executor captures the product in a disposable checkout, and the captures are judged."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from crwd.errors import CrwdError
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_results import PinnedCommit
from crwd.journal.step_types import (
    CaptureStep,
    CheckJudgesStep,
    JudgmentStep,
    PinCapturesStep,
    QaStep,
    Step,
    StoreCapturesStep,
)
from crwd.model.agent_outputs import Captures, QaJudgment
from crwd.model.base import compute_digest
from crwd.model.call_results import CallResult
from crwd.model.plan import Milestone
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.policy.final_gate import SELF_JUDGED_GRADES, QaResult, select_worst_state
from crwd.tools.git.checkout import Checkout
from crwd.workflows.concurrency import run_concurrently
from crwd.workflows.context import WorkflowContext
from crwd.workflows.prompts import render_prompt
from crwd.workflows.steps.agent import call_agent, save_unexpected_changes
from crwd.workflows.steps.agent_call import CallRequest
from crwd.workflows.steps.paths import open_path
from crwd.workflows.steps.pins import pin_object
from crwd.workflows.steps.reuse import find_earlier_pass
from crwd.workflows.steps.workspace import WorkingState, Workspace, snapshot_work

MAX_QA_ROUNDS = 3
ASPECTS = ("function", "appearance")
WORKSPACE_OWNER = "close:qa"
MAX_NAME_CHARACTERS = 60  # With an index in front, the name still fits in 255 bytes.
MAX_PATHS_SHOWN = 10


class InvalidOutputError(CrwdError):
    """A QA call gave no valid output, so its round made no evidence."""


def run_qa(context: WorkflowContext, milestone: Milestone, head: str, attempt: StepAttempt) -> QaResult:
    if earlier := find_earlier_pass(context, attempt, QaStep, lambda result: result.state == "PASS"):
        return earlier
    attempt.record_start()
    for round_index in range(MAX_QA_ROUNDS):
        try:
            result = QaRound(
                context, attempt.steps.create_scope(f"r{round_index}"), milestone, head
            ).run_round()
        except InvalidOutputError:
            continue
        Workspace(context, WORKSPACE_OWNER).release_checkout()
        return result
    detail = f"QA gave no valid answer in {MAX_QA_ROUNDS} rounds, so the gate has no evidence of the surface."
    raise StopError(Failure(StopReason.FINAL_GATE_UNSETTLED, detail))


class QaRound:
    def __init__(self, context: WorkflowContext, steps: StepScope, milestone: Milestone, head: str) -> None:
        self._context, self._steps, self._milestone = context, steps, milestone
        self._state = WorkingState(head, context.repository.get_tree(head))
        self._round_id = compute_digest(steps.prefix)[:8]

    def run_round(self) -> QaResult:
        brief = render_prompt("qa_capture", milestone=self._milestone)
        request = CallRequest("qa", "executor", Captures, brief, may_write=True)
        call = self._call_agent(self._steps, CaptureStep, request)
        captures = call.parse_output(Captures)
        stored = self._steps.run_step(StoreCapturesStep, call.name, partial(self._store_captures, captures))
        if stored.state == "INCONCLUSIVE":
            return stored
        if self._milestone.grade in SELF_JUDGED_GRADES:
            instruction = render_prompt("qa_judge", milestone=self._milestone, captures=captures, aspect=None)
            request = replace(
                request, output_type=QaJudgment, brief="", instruction=instruction, thread=call.thread
            )
            judgments = [self._call_agent(self._steps, JudgmentStep, request).parse_output(QaJudgment)]
        else:
            judgments = self._collect_judgments(captures)
        summary = " ".join(text for judgment in judgments for text in (judgment.summary, *judgment.findings))
        state = select_worst_state([judgment.verdict for judgment in judgments])
        return QaResult(state=state, summary=summary, captures=stored.captures)

    def _collect_judgments(self, captures: Captures) -> list[QaJudgment]:
        """Have one explorer judge each aspect. They share the checkout, so it is compared only once."""
        captured = self._steps.run_step(PinCapturesStep, self._state, self._pin_checkout).commit
        tasks = [partial(self._request_judgment, captures, aspect) for aspect in ASPECTS]
        judgments = run_concurrently(tasks, len(tasks))

        def check_checkout(attempt: StepAttempt) -> None:
            save_unexpected_changes(
                self._context, attempt, self._prepare_checkout(attempt), "explorer", captured
            )

        self._steps.run_step_once(CheckJudgesStep, check_checkout)
        return judgments

    def _pin_checkout(self, attempt: StepAttempt) -> PinnedCommit:
        tree = snapshot_work(self._prepare_checkout(attempt))
        commit = self._context.repository.create_commit(
            tree, [self._state.head], "QA's captures", signed=False
        )
        pin_object(self._context, None, "captured", commit)
        return PinnedCommit(commit=commit)

    def _request_judgment(self, captures: Captures, aspect: str) -> QaJudgment:
        brief = render_prompt("qa_judge", milestone=self._milestone, captures=captures, aspect=aspect)
        request = CallRequest("qa", "explorer", QaJudgment, brief)
        with open_path(self._context, f"{self._steps.prefix}/{aspect}") as steps:
            return self._call_agent(steps, JudgmentStep, request).parse_output(QaJudgment)

    def _prepare_checkout(self, attempt: StepAttempt) -> Checkout:
        workspace = Workspace(self._context, WORKSPACE_OWNER)
        return workspace.prepare_checkout(attempt, self._round_id, self._state, is_unmodified=True)

    def _call_agent(
        self, steps: StepScope, step_type: type[Step[CallResult]], request: CallRequest
    ) -> CallResult:
        def run_call(attempt: StepAttempt) -> CallResult:
            return call_agent(self._context, attempt, request, self._prepare_checkout(attempt))

        call = steps.run_step(step_type, self._state, run_call)
        if call.status != "completed":
            raise InvalidOutputError(call.detail)
        return call

    def _store_captures(self, captures: Captures, attempt: StepAttempt) -> QaResult:
        """Copy the captures out of the checkout, unless they are invalid as evidence."""
        checkout = self._prepare_checkout(attempt)
        root = checkout.path.resolve()
        files = [
            Path(os.path.realpath(root / capture.path.replace("\0", ""))) for capture in captures.captures
        ]
        if error := self._find_capture_error(checkout, root, files):
            return QaResult(state="INCONCLUSIVE", summary=f"{error} {captures.summary}".strip())
        directory = self._context.paths.get_run_directory(self._context.run_id) / "captures" / self._round_id
        directory.mkdir(parents=True, exist_ok=True)
        copies = [
            file.copy(directory / f"{index}-{file.name[-MAX_NAME_CHARACTERS:]}")
            for index, file in enumerate(files)
        ]
        return QaResult(state="PASS", summary=captures.summary, captures=tuple(map(str, copies)))

    def _find_capture_error(self, checkout: Checkout, root: Path, files: Sequence[Path]) -> str | None:
        repository, tree = self._context.repository, self._state.tree
        if not files:
            return "Nothing was captured."
        for file in files:
            if not file.is_relative_to(root):
                return f"The capture {file} is outside the checkout."
            if not file.is_file():
                return f"The capture {file.relative_to(root)} does not exist."
        source_files = repository.list_tree(tree).files
        changed_paths = repository.list_changed_paths(tree, snapshot_work(checkout))
        if edited := [path for path in changed_paths if path in source_files]:
            return f"The source was changed while it was captured: {', '.join(edited[:MAX_PATHS_SHOWN])}."
        return None
