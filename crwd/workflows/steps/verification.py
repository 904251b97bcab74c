"""Verification: the plan's commands on an exact commit, in a clean checkout."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from crwd.journal.events import PassRecorded
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_types import VerifyStep
from crwd.model.base import EMPTY, compute_digest
from crwd.model.evidence import Verification
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.tools.execution.kept_paths import compute_copy_fingerprint
from crwd.tools.execution.runner import JobResult, label_commands
from crwd.tools.git.paths import format_path
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.flakiness import record_failure, warn_if_flaky
from crwd.workflows.steps.jobs import run_job

CLEAN_CHECKOUT_HINT = (
    "The command ran without your virtualenv and untracked files. The plan's `setup` and `copy` give those."
)
MODIFIED_FILES_REMEDY = (
    "The commands passed on files that differ from the commit. Run them, and keep their edits in the change. "
    "If they edit files every time, make them only check (as with `--check`), or untrack those files."
)
MAX_PATHS_SHOWN = 10


@dataclass(frozen=True)
class Checks:
    """The commands of one verification, in order."""

    commands: Sequence[str]
    # Each must also run a test, if it is a test runner.
    done_when: Sequence[str] = ()
    # Whether only a pass that started from empty `keep` paths counts.
    needs_empty_kept_paths: bool = False


class _Fault(NamedTuple):
    """Why a job is no pass."""

    description: str
    output: str
    commands: Sequence[str]


def verify_commit(
    context: WorkflowContext,
    steps: StepScope,
    commit: str,
    commands: Sequence[str],
    done_when: Sequence[str] = (),
    get_speculative_result: Callable[[], Verification | None] = lambda: None,
) -> Verification:
    """Verify `commit`, or reuse a pass of its tree. If verification cannot run, the step is held."""

    def run_verification(attempt: StepAttempt) -> Verification:
        speculative = get_speculative_result()
        if speculative and speculative.tree == context.repository.get_tree(commit):
            return speculative.model_copy(update={"step": attempt.name, "commit": commit})
        return run_checks(context, attempt, commit, Checks(commands, done_when))

    return steps.run_step(VerifyStep, (commit, commands, done_when), run_verification)


def run_checks(context: WorkflowContext, attempt: StepAttempt, commit: str, checks: Checks) -> Verification:
    """Run `checks` on `commit` as the effect of a `VerifyStep`, or reuse a pass of this run."""
    tree = context.repository.get_tree(commit)
    verification = Verification(step=attempt.name, commit=commit, tree=tree, ok=True)
    inputs_key = _compute_inputs_key(context, tree)
    pass_key = _compute_pass_key(inputs_key, checks)
    if not attempt.is_started and (cached := context.journal.find_cached_pass(context.run_id, pass_key)):
        verification = verification.model_copy(update={"remembered_from": f"{cached.run}/{cached.step}"})
    else:
        result = _run_with_retries(context, attempt, commit, checks)
        if isinstance(result, _Fault):
            return verification.model_copy(
                update={"ok": False, "failure": result.description, "output": result.output}
            )
        proven = (
            Checks(checks.commands, done_when, is_from_empty)
            for done_when in ((), checks.done_when)
            for is_from_empty in (False, bool(context.project.keep) and not result.reused_kept_paths)
        )
        for key in {_compute_pass_key(inputs_key, proven_checks) for proven_checks in proven}:
            attempt.buffer_event(PassRecorded, EMPTY, digest=key, path=attempt.log.path, step=attempt.name)
    warn_if_flaky(context, attempt, tree, (*context.project.setup, *checks.commands, *checks.done_when))
    return verification


def has_cached_pass(context: WorkflowContext, commit: str, checks: Checks) -> bool:
    inputs_key = _compute_inputs_key(context, context.repository.get_tree(commit))
    return context.journal.find_cached_pass(context.run_id, _compute_pass_key(inputs_key, checks)) is not None


def fail_verification(context: WorkflowContext, steps: StepScope, commit: str, failure: str) -> Verification:
    """Record a failed verification without running a command.

    `failure` is an input of the step: rewording it repeats the later calls of a run that is in flight.
    """

    def build_verification(attempt: StepAttempt) -> Verification:
        tree = context.repository.get_tree(commit)
        return Verification(step=attempt.name, commit=commit, tree=tree, ok=False, failure=failure)

    return steps.run_step(VerifyStep, (commit, failure), build_verification)


def _compute_inputs_key(context: WorkflowContext, tree: str) -> str:
    """Return a digest of what can differ between two verifications of a run, besides their commands."""
    return compute_digest(tree, compute_copy_fingerprint(context.project))


def _compute_pass_key(inputs_key: str, checks: Checks) -> str:
    return compute_digest(inputs_key, checks.commands, checks.done_when, checks.needs_empty_kept_paths)


def _run_with_retries(
    context: WorkflowContext, attempt: StepAttempt, commit: str, checks: Checks
) -> JobResult | _Fault:
    """Return the first try that passed, or else the fault of the last."""
    conditions = label_commands("done", checks.done_when)
    commands = label_commands("verify", checks.commands) | conditions
    for retry_index in range(1 + context.project.verify_retries):
        result = run_job(
            context,
            attempt,
            commit,
            commands,
            retry_index=retry_index,
            may_reuse_kept_paths=not checks.needs_empty_kept_paths,
        )
        _require_verdict(result, conditions)
        if not (fault := _find_fault(result, conditions)):
            return result
        record_failure(context, context.repository.get_tree(commit), fault.commands, fault.description)
    assert fault
    return fault


def _require_verdict(result: JobResult, conditions: Mapping[str, str]) -> None:
    """Raise if the job failed for a reason that says nothing about the tree."""
    if not (failure := result.failure):
        return
    # A missing script of the tree, or any program of a done condition, may be the node's to write.
    is_condition = not conditions.keys().isdisjoint(result.results)
    lacks_program = failure.was_not_found and not failure.lacks_script and not is_condition
    if lacks_program or failure.was_interrupted or result.is_disk_full:
        hint = CLEAN_CHECKOUT_HINT if failure.was_not_found else ""
        detail = f"Verification could not run: {failure}.\n{failure.output}\n{hint}".strip()
        raise StopError(Failure(StopReason.VERIFY_UNAVAILABLE, detail, is_transient=failure.was_interrupted))


def _find_fault(result: JobResult, conditions: Mapping[str, str]) -> _Fault | None:
    if failure := result.failure:
        return _Fault(str(failure), failure.output, [failure.command])
    for label, command in conditions.items():
        if (condition := result.results[label]).ran_no_tests:
            return _Fault(f"The done condition `{command}` ran no test", condition.output, [command])
    if paths := result.modified_paths:
        names = ", ".join(map(format_path, paths[:MAX_PATHS_SHOWN]))
        suffix = f" and {len(paths) - MAX_PATHS_SHOWN} more" if len(paths) > MAX_PATHS_SHOWN else ""
        description = f"Verification changed or deleted tracked files: {names}{suffix}"
        last_command = [command.command for command in result.results.values()][-1:]
        return _Fault(description, MODIFIED_FILES_REMEDY, last_command)
    return None
