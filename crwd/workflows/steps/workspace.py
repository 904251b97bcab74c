"""Checkouts that are prepared for agents."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from crwd.journal.events import CheckoutPrepared, WorkSaved
from crwd.journal.replay import StepAttempt
from crwd.journal.state import RunState
from crwd.journal.step_types import CommitStep
from crwd.model.records import SavedWork
from crwd.model.regions import Region
from crwd.model.run_spec import DraftSpec
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import PAUSE, Failure, StopError
from crwd.model.warnings import WarningReason
from crwd.tools.execution.services import CheckoutServices
from crwd.tools.execution.shell import CheckoutShell, populate_checkout
from crwd.tools.git.checkout import Checkout, Scope, SnapshotError
from crwd.tools.git.command import GitError
from crwd.tools.git.pool import Purpose
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.jobs import build_lifecycle
from crwd.workflows.steps.pins import pin_object
from crwd.workflows.steps.side_work import describe_ignored_work, save_agent_commits, save_ignored_work

HOLDER_PREFIX = "node "
# Starts the owner of a reviewer's workspace. No node id contains a control character.
REVIEWER_PREFIX = "review\t"


class WorkingState(NamedTuple):
    """A commit, and the tree that is pending on top of it."""

    head: str
    tree: str


@contextlib.contextmanager
def lease_read_only_checkout(context: WorkflowContext, attempt: StepAttempt, head: str) -> Iterator[Checkout]:
    """Yield a clean checkout of `head`, with `copy` but without `setup`.

    After a host error it stays leased, since the same attempt is entered again.
    """
    checkout = context.checkouts.lease_checkout("read", attempt.name)
    try:
        if checkout.holder_state != head:
            checkout.reset_files(head)
            if not isinstance(context.spec, DraftSpec) and context.project.copied:
                checkout.copy_files(Path(context.project.repo), context.project.copied)
            checkout.holder_state = head
        yield checkout
    except StopError:
        context.checkouts.release_checkout(checkout)
        raise
    context.checkouts.release_checkout(checkout)


def snapshot_work(checkout: Checkout) -> str:
    try:
        return checkout.snapshot_tree()
    except SnapshotError as error:
        detail = f"{error}. crwd cannot save that. Move it into ordinary files, in {checkout.path}."
        raise StopError(Failure(StopReason.WORK_UNSAVEABLE, detail)) from error


class _Preparation(NamedTuple):
    """A workspace's progress, stored as its checkout's `holder_state`."""

    # "filled" once it has its files, and "ready" after setup.
    stage: str
    generation: str
    head: str
    # Names the processes of its setup and teardown.
    files_id: str

    @classmethod
    def from_checkout(cls, checkout: Checkout) -> Self:
        """Raise for a malformed state. Treating it as none would overwrite the checkout's work."""
        return cls._make(checkout.holder_state.split() or [""] * len(cls._fields))


class Workspace:
    """The checkout that one node, or one part of the close, keeps across its steps."""

    def __init__(
        self, context: WorkflowContext, owner: str, regions: Sequence[Region] = (), purpose: Purpose = "agent"
    ) -> None:
        self._context, self._owner, self._regions, self._purpose = context, owner, regions, purpose
        self._holder = HOLDER_PREFIX + owner

    def prepare_checkout(
        self, attempt: StepAttempt, generation: str, state: WorkingState, *, is_unmodified: bool = False
    ) -> Checkout:
        """Return the checkout as `generation` left it or, if there is none, restored from `state`.

        With `is_unmodified`, `state` has none of the owner's changes, so a failed setup is a hold.
        """
        context = self._context
        checkout = context.checkouts.lease_checkout(self._purpose, self._holder)
        progress = _Preparation.from_checkout(checkout)
        if progress.generation != generation or not checkout.path.exists():
            if context.checkouts.is_retained(checkout):
                self.release_checkout()
                checkout = context.checkouts.lease_checkout(self._purpose, self._holder)
            self._run_teardown(checkout)
            files_id = populate_checkout(checkout, context.project, *state)
            progress = _Preparation("filled", generation, state.head, files_id)
            checkout.holder_state = " ".join(progress)
        if progress.stage == "filled":
            self._store_scope(checkout)
            self._run_setup(attempt, checkout, is_unmodified=is_unmodified)
            if attempt.node and self._purpose == "agent":
                location = SavedWork(why="working", checkout=str(checkout.path))
                context.services.write_rows([attempt.log.create_row(CheckoutPrepared, location)])
        elif (services := CheckoutServices(checkout)).need_restart:
            if not services.restart_marker.exists():
                snapshot_work(checkout)
                self._save_side_work(checkout, progress.head)
            attempt.record_start()
            if (failure := self._create_shell(checkout).restart_services()) and failure.was_stopped:
                raise StopError(PAUSE)
        if progress.head != state.head:
            checkout.advance_head(state.head)
        if (ready := progress._replace(stage="ready", head=state.head)) != progress:
            checkout.holder_state = " ".join(ready)
        return checkout

    def snapshot_turn(self, attempt: StepAttempt, checkout: Checkout, base: str | None = None) -> str:
        """Return the tree that would land after an executor's turn, and save the work that it omits.

        `base` is the commit that the node's whole change is based on.
        """
        context = self._context
        self._store_scope(checkout, base)
        tree = snapshot_work(checkout)
        for work in save_agent_commits(
            context, self._owner, checkout, _Preparation.from_checkout(checkout).head
        ):
            attempt.buffer_event(WorkSaved, work)
        if ignored := save_ignored_work(context, self._owner, checkout):
            attempt.buffer_event(WorkSaved, ignored)
            attempt.buffer_warning(WarningReason.IGNORED_WORK, describe_ignored_work(context, ignored))
        return tree

    def save_work(self, why: str, state: WorkingState | None = None) -> SavedWork | None:
        """Pin the checkout's uncommitted changes, if it has any. Without a checkout, pin `state`.

        If the commit omits a change, the result also names the checkout, which is never reset or removed.
        """
        context = self._context
        checkout = context.checkouts.find_checkout(self._holder)
        if checkout and (progress := _Preparation.from_checkout(checkout)).stage == "ready":
            try:
                tree = checkout.snapshot_tree()
            except SnapshotError:
                context.checkouts.retain_checkout(checkout)
                tree = checkout.snapshot_saveable_files()
            self._save_side_work(checkout, progress.head)
            state = WorkingState(state.head if state else progress.head, tree)
        retained_path = str(checkout.path) if checkout and context.checkouts.is_retained(checkout) else None
        if not state or (not retained_path and self._is_committed(state)):
            return None
        message = f"Unlanded work on {self._owner}"
        commit = context.repository.create_commit(state.tree, [state.head], message, signed=False)
        ref = pin_object(context, self._owner, why, commit)
        return SavedWork(why=why, commit=commit, ref=ref, checkout=retained_path)

    def release_checkout(self) -> None:
        """Run teardown, and end the lease. The checkout's work must have been saved."""
        if checkout := self._context.checkouts.find_checkout(self._holder):
            self._run_teardown(checkout)
            self._context.checkouts.release_checkout(checkout)

    def _store_scope(self, checkout: Checkout, base: str | None = None) -> None:
        """Store the scope with the checkout, because cleanup opens a workspace without regions."""
        if self._purpose == "agent":
            base_tree = self._context.repository.get_tree(base) if base else None
            checkout.scope = Scope(frozenset(region.path for region in self._regions), base_tree)

    def _save_side_work(self, checkout: Checkout, head: str) -> None:
        context, owner = self._context, self._owner
        try:
            commits = save_agent_commits(context, owner, checkout, head)
        except GitError, PermissionError:  # The checkout's objects are corrupt or unreadable.
            context.checkouts.retain_checkout(checkout)
            commits = []
        if saved := [work for work in (*commits, save_ignored_work(context, owner, checkout)) if work]:
            node = owner if owner in RunState(context.journal, context.run_id).nodes else None
            context.services.write_rows(
                [WorkSaved.create_row(context.run_id, work, node=node) for work in saved]
            )

    def _is_committed(self, state: WorkingState) -> bool:
        """Read the journal too, since the checkout's HEAD moves to a new commit only at its next use."""
        commits = reversed(self._context.journal.list_events(self._context.run_id, CommitStep))
        newest_tree = next((event.payload.tree for event in commits if event.node == self._owner), None)
        return state.tree in (newest_tree, self._context.repository.get_tree(state.head))

    def _run_setup(self, attempt: StepAttempt, checkout: Checkout, *, is_unmodified: bool) -> None:
        if not self._context.project.setup:
            return
        attempt.record_start()
        failure = self._create_shell(checkout).run_setup()
        # A setup that fails on the node's own changes is for its executor to fix.
        if failure and (is_unmodified or failure.was_interrupted or failure.was_stopped):
            self.release_checkout()
            detail = f"{failure}:\n{failure.output}"
            raise StopError(PAUSE if failure.was_stopped else Failure(StopReason.SETUP_FAILED, detail))
        checkout.mark_setup_artifacts()

    def _run_teardown(self, checkout: Checkout) -> None:
        if checkout.holder_state and self._context.project.teardown and checkout.path.exists():
            self._create_shell(checkout).run_teardown()
        CheckoutServices(checkout).stop_services()

    def _create_shell(self, checkout: Checkout) -> CheckoutShell:
        context = self._context
        name = f"{self._owner}/{_Preparation.from_checkout(checkout).files_id}"
        lifecycle = build_lifecycle(context, context.services.authorize_call(None).limits)
        return CheckoutShell(
            name, checkout, lifecycle, context.project, context.environment, context.processes
        )
