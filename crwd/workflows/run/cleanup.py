"""What follows the end of every run: its processes end, its work is saved, and its checkouts are removed."""

import contextlib
import logging
from collections.abc import Iterator

from crwd.errors import CrwdError
from crwd.journal.events import CleanupCompleted, CleanupFailed, WorkSaved
from crwd.journal.state import RunState
from crwd.model.records import SavedWork
from crwd.model.run_spec import DraftSpec
from crwd.tools.git.checkout import Checkout
from crwd.tools.state_files import write_private_file
from crwd.workflows.context import WorkflowContext
from crwd.workflows.run.notify import send_notices
from crwd.workflows.steps.jobs import build_lifecycle
from crwd.workflows.steps.snapshots import find_last_snapshot
from crwd.workflows.steps.workspace import HOLDER_PREFIX, REVIEWER_PREFIX, Workspace

SAVE_REASON = "cancelled"

log = logging.getLogger(__name__)


def clean_run(halted_context: WorkflowContext, state: RunState) -> None:
    """Clean up a run whose processes have been halted. It can be repeated after a failure or a restart."""
    halted_context.background.wait_for_tasks()
    halted_context.processes.wait_for_processes()
    context = halted_context.create_cleanup_context()
    if not isinstance(context.spec, DraftSpec):
        for job_id in context.runner.list_unfinished_jobs():
            with _log_failure(context, f"cancel the job {job_id}"):
                context.runner.cancel_job(job_id, build_lifecycle(context, state.settings.limits))
    _save_snapshots(context, state)
    unsaved = _save_workspaces(context, state)
    context.processes.stop_services("job", "workspace")
    context.checkouts.remove_checkouts(unsaved)
    _notify_and_delete_environment(context)
    context.services.write_rows([CleanupCompleted.create_row(context.run_id, state.load_new_events().totals)])


def abandon_cleanup(context: WorkflowContext, state: RunState, cause: str) -> None:
    """End a cleanup that keeps failing. The checkouts remain, with whatever work they contain."""
    with _log_failure(context, "stop its services"):
        context.processes.stop_services("job", "workspace")
    _notify_and_delete_environment(context)
    directory = context.paths.get_run_directory(context.run_id)
    work = SavedWork(why=context.environment.redact_text(cause), checkout=str(directory))
    context.services.write_rows(
        [WorkSaved.create_row(context.run_id, work), CleanupFailed.create_row(context.run_id, state.totals)]
    )


def _save_snapshots(context: WorkflowContext, state: RunState) -> None:
    """Save the last journaled snapshot of each cancelled node whose checkout is missing or empty."""
    for name, node in state.nodes.items():
        is_saved = any(work.why == SAVE_REASON for work in node.saved)
        if node.status != "cancelled" or not node.assignment or is_saved:
            continue
        if checkout := context.checkouts.find_checkout(HOLDER_PREFIX + name):
            if checkout.holder_state and checkout.path.exists():
                continue
            context.checkouts.release_checkout(checkout)
        with _log_failure(context, f"save the last snapshot of {name}"):
            snapshot = find_last_snapshot(context, name)
            if snapshot and (saved := Workspace(context, name).save_work(SAVE_REASON, snapshot)):
                context.services.write_rows([WorkSaved.create_row(context.run_id, saved, node=name)])


def _save_workspaces(context: WorkflowContext, state: RunState) -> list[Checkout]:
    """Save and release each workspace. Return the checkouts whose work could not be saved."""
    unsaved = []
    for holder, checkout in context.checkouts.list_leases().items():
        if (owner := holder.removeprefix(HOLDER_PREFIX)) == holder:
            continue
        node, workspace = state.nodes.get(owner), Workspace(context, owner)  # The close's belong to no node.
        # A reviewer, or a node that landed or escalated, has nothing to save, but may need its teardown.
        has_work = node.status == "cancelled" if node else not owner.startswith(REVIEWER_PREFIX)
        try:
            saved = workspace.save_work(SAVE_REASON) if has_work else None
        except (CrwdError, OSError) as error:
            saved = SavedWork(why=context.environment.redact_text(str(error)), checkout=str(checkout.path))
        if saved and saved.checkout:
            unsaved.append(checkout)
        if saved:
            context.services.write_rows(
                [WorkSaved.create_row(context.run_id, saved, node=owner if node else None)]
            )
        if checkout not in unsaved:
            with _log_failure(context, f"release the checkout of {owner}"):
                workspace.release_checkout()
    return unsaved


def _notify_and_delete_environment(context: WorkflowContext) -> None:
    with _log_failure(context, "notify its owner"):
        send_notices(context)
    with _log_failure(context, "store the digests of its secrets"):
        _store_secret_digests(context)
    with _log_failure(context, "delete its environment file"):
        context.paths.get_environment_file(context.run_id).unlink(missing_ok=True)


def _store_secret_digests(context: WorkflowContext) -> None:
    """Keep what redacts agent output and diffs, which are shown after the run's environment is deleted."""
    secrets, file = context.environment.secrets, context.paths.get_secrets_file(context.run_id)
    if secrets.marks and not file.exists():  # A repeated cleanup may have only the fallback environment.
        file.parent.mkdir(exist_ok=True)
        write_private_file(file, secrets.model_dump_json().encode())


@contextlib.contextmanager
def _log_failure(context: WorkflowContext, action: str) -> Iterator[None]:
    """Continue after any exception, so that the failure of `action` does not skip the later actions."""
    try:
        yield
    except Exception as error:
        log.warning("Run %s could not %s: %r", context.run_id, action, error)
