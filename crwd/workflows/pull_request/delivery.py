"""After the close: push its tip, open the pull request, and ask the owner to merge it. crwd never merges."""

import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

from crwd.journal.events import AskOpened, PullRequestOpened
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.state import RunState
from crwd.journal.step_results import PinnedCommit
from crwd.journal.step_types import OpenPullRequestStep, PushStep, ReportStep, RequestMergeStep
from crwd.model.records import Ask
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import PAUSE, Failure, Hold, StopError
from crwd.model.warnings import WarningReason
from crwd.policy.bot_review import RoundLimitError, find_review_blocker
from crwd.policy.final_gate import CloseResult
from crwd.policy.merge_readiness import (
    MergeRequest,
    PullRequest,
    PullRequestState,
    find_checks_blocker,
    find_close_blocker,
    find_pull_request_blocker,
)
from crwd.tools.forges.errors import ForgeError
from crwd.workflows.context import WorkflowContext
from crwd.workflows.pull_request.publisher import BranchPublisher
from crwd.workflows.pull_request.rendering import PullRequestRenderer
from crwd.workflows.pull_request.review_record import get_record_file, refresh_review_record
from crwd.workflows.steps.pins import get_target_tip


def deliver_pull_request(context: WorkflowContext, steps: StepScope, state: RunState, base: str) -> None:
    """Return once the merge into `base` is requested."""
    close = state.load_new_events().close
    if blocker := find_close_blocker(close.result, close.report, get_target_tip(context)):
        raise StopError(blocker)
    assert close.result
    delivery, tip = _Delivery(context, state, close.result, base), close.result.tip
    # Each close has its own delivery, since a target can return to a commit that was pushed before.
    steps = steps.create_scope(f"d{len(context.journal.list_events(context.run_id, ReportStep))}")
    steps.run_step(PushStep, tip, _stop_on_forge_error(context, delivery.push_tip))
    opened = steps.run_step(
        OpenPullRequestStep, tip, _stop_on_forge_error(context, delivery.open_pull_request)
    )
    steps.run_step(
        RequestMergeStep,
        opened,
        _stop_on_forge_error(context, partial(delivery.request_merge, opened.number)),
    )


class _Delivery:
    def __init__(self, context: WorkflowContext, state: RunState, close: CloseResult, base: str) -> None:
        self._context, self._state = context, state
        self._close, self._base, self._tip = close, base, close.tip

    @cached_property
    def _publisher(self) -> BranchPublisher:
        context = self._context
        return BranchPublisher.from_branches(
            context.repository, context.environment, context.project.target, self._base
        )

    def push_tip(self, attempt: StepAttempt) -> PinnedCommit:
        attempt.record_start()
        self._publisher.push_tip(self._tip)
        return PinnedCommit(commit=self._tip)

    def open_pull_request(self, attempt: StepAttempt) -> PullRequest:
        context = self._context
        renderer = PullRequestRenderer(
            context.paths, context.journal, context.repository, context.environment, context.run_id
        )
        content = renderer.render_run(self._state, self._close)
        attempt.record_start()
        pull, _ = self._publisher.ensure_pull_request(self._tip, content)
        attempt.buffer_event(PullRequestOpened, pull.record)
        return pull.record

    def request_merge(self, number: int, attempt: StepAttempt) -> MergeRequest:
        pull = self._publisher.client.get_pull_request(number)
        blocker = self._check_head(pull) or self._check_ci(pull, attempt) or self._check_bot_review(pull)
        if blocker:
            raise StopError(replace(blocker, detail=self._context.environment.redact_text(blocker.detail)))
        request = MergeRequest(url=pull.url, head=pull.head)
        if self._is_repeated_request(request):
            return request.model_copy(update={"repeated": True})
        command = _format_pr_command("decide", pull, "--release-impact", "TEXT")
        text = f"Merge {pull.url} at {pull.head} into {pull.base}.\nTo check and queue it: {command}"
        attempt.buffer_event(AskOpened, Ask(kind="merge_request", text=text))
        return request

    def _check_head(self, pull: PullRequestState) -> Failure | None:
        blocker, publisher = find_pull_request_blocker(pull, self._tip), self._publisher
        if (
            blocker
            and pull.state == "open"
            and publisher.push_remote.get_branch_tip(publisher.branch) == self._tip
        ):
            return Failure(StopReason.CHECKS_PENDING, f"{pull.url} does not show the push yet.")
        return blocker

    def _check_ci(self, pull: PullRequestState, attempt: StepAttempt) -> Failure | None:
        results = self._publisher.client.list_checks(pull.head)
        if results or not _are_checks_waived(attempt.holds):
            return find_checks_blocker(pull, results)
        detail = f"No check has reported on {pull.url}. The run continues without checks."
        attempt.buffer_warning(WarningReason.CHECKS_NONE, detail)
        return None

    def _check_bot_review(self, pull: PullRequestState) -> Failure | None:
        file = get_record_file(self._context.paths, pull)
        try:
            record = refresh_review_record(self._publisher.client, pull, file)
        except RoundLimitError as error:
            return Failure(StopReason.ROUND_LIMIT, str(error), advice=f"To start again, delete {file}.")
        if not (blocker := find_review_blocker(record)):
            return None
        command = _format_pr_command("comments", pull, "--round", str(record.round))
        return replace(
            blocker,
            advice=f"Read them with `{command}`, decide them by adding --dispositions FILE, and resume.",
        )

    def _is_repeated_request(self, request: MergeRequest) -> bool:
        journal, spec = self._context.journal, self._context.spec
        runs = journal.list_plan_runs(spec.plan, spec.git_dir)
        return any(
            event.payload == request
            for run in runs
            for event in journal.list_events(run.id, RequestMergeStep)
        )


def _stop_on_forge_error[Result](
    context: WorkflowContext, effect: Callable[[StepAttempt], Result]
) -> Callable[[StepAttempt], Result]:
    def run_effect(attempt: StepAttempt) -> Result:
        if context.services.authorize_call(None).halted:
            raise StopError(PAUSE)
        try:
            return effect(attempt)
        except ForgeError as error:
            detail = context.environment.redact_text(str(error))
            raise StopError(
                Failure(error.reason, detail, retry_at=time.time() + error.retry_after)
            ) from error

    return run_effect


def _are_checks_waived(holds: Sequence[Hold]) -> bool:
    """Return whether the owner has said that there is no CI, by resuming after the run stopped waiting."""
    return any(hold.reason is StopReason.CHECKS_NONE and hold.until is None for hold in holds)


def _format_pr_command(name: str, pull: PullRequestState, *options: str) -> str:
    return shlex.join(["crwctl", "pr", name, "--pr", pull.url, "--head", pull.head, *options])
