"""Runs each `done_when` command before any work, so that the critic knows what it proves."""

from collections.abc import Sequence

from crwd.journal.replay import StepAttempt
from crwd.journal.step_results import ConditionResult, ConditionResults
from crwd.journal.step_types import ConditionsStep
from crwd.model.base import compute_digest
from crwd.model.plan import Issue
from crwd.model.warnings import WarningReason
from crwd.tools.execution.runner import CommandResult
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.jobs import run_job
from crwd.workflows.steps.paths import open_path

MAX_OUTPUT_CHARACTERS = 600


def run_done_conditions(context: WorkflowContext, head: str, issues: Sequence[Issue]) -> ConditionResults:
    conditions = [(issue.id, command) for issue in issues for command in issue.done_when]

    def run_conditions(attempt: StepAttempt) -> ConditionResults:
        if not conditions:
            return ConditionResults(tried=())
        commands = {_get_label(command): command for _, command in conditions}
        job = run_job(context, attempt, head, commands, stops_on_failure=False)
        results = []
        for node, command in conditions:
            result = job.setup_failure or job.results[_get_label(command)]
            if (
                warning := WarningReason.END_CONDITION_NOT_RUN
                if job.setup_failure
                else _classify_result(result)
            ):
                attempt.buffer_warning(
                    warning, f"The done condition of {node}, `{command}`, before any work: {result}."
                )
            output = result.output[-MAX_OUTPUT_CHARACTERS:]
            results.append(ConditionResult(node=node, command=command, result=str(result), output=output))
        return ConditionResults(tried=tuple(results))

    with open_path(context, "design/conditions") as steps:
        return steps.run_step(ConditionsStep, (head, conditions), run_conditions)


def _get_label(command: str) -> str:
    return f"done-{compute_digest(command)}"


def _classify_result(result: CommandResult) -> WarningReason | None:
    if result.was_interrupted or result.was_not_found:
        return WarningReason.END_CONDITION_NOT_RUN
    if result.ran_no_tests:
        return WarningReason.END_CONDITION_NO_TESTS
    return None if result.ok else WarningReason.END_CONDITION_FAILED
