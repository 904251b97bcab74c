"""Remembers which commands failed on which tree, so that a later pass of that tree is reported as flaky.

The record is a file in the run's directory, because a speculative verification journals no failure.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from crwd.journal.events import WarningRaised
from crwd.journal.replay import StepAttempt
from crwd.model.base import compute_digest
from crwd.model.warnings import WarningReason
from crwd.tools.state_files import read_state_file, write_private_file
from crwd.workflows.context import WorkflowContext


def record_failure(context: WorkflowContext, tree: str, commands: Iterable[str], description: str) -> None:
    for command in commands:
        file = _get_failure_file(context, tree, command)
        with contextlib.suppress(OSError):  # On a full disk the failure itself still counts.
            file.parent.mkdir(exist_ok=True)
            write_private_file(file, description.encode(), durable=False)


def warn_if_flaky(context: WorkflowContext, attempt: StepAttempt, tree: str, commands: Iterable[str]) -> None:
    """Warn, once in the run, of each earlier failure of `commands`, which have passed on `tree`."""
    failures = {read_state_file(_get_failure_file(context, tree, command)) for command in commands} - {""}
    for failure in sorted(failures):
        detail = f"{failure}, and then passed on the same tree ({tree[:12]})."
        warnings = context.journal.list_events(context.run_id, WarningRaised)
        if all(warning.payload.detail != detail for warning in warnings):
            attempt.buffer_warning(WarningReason.FLAKY, detail)


def _get_failure_file(context: WorkflowContext, tree: str, command: str) -> Path:
    return context.paths.get_run_directory(context.run_id) / "failures" / compute_digest(tree, command)
