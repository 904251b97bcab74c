"""The `RunCommand`s that actors send, and the parts that those of the API share with them."""

from collections.abc import Callable
from typing import ClassVar, override

from crwd.actors.messages import RunCommand
from crwd.errors import Refusal
from crwd.journal import events
from crwd.journal.rows import PendingRow
from crwd.journal.state import RunState
from crwd.model.base import EMPTY
from crwd.model.records import ClearedBy, HoldClearance
from crwd.model.roles import Settings
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Escalation, StatusReason
from crwd.model.warnings import RunWarning, WarningReason
from crwd.protocol.paths import Paths


class FinishRun(RunCommand):
    """The run's workflow has returned or, with `escalation`, failed."""

    escalation: Escalation | None

    waits_for_ref_move: ClassVar[bool] = True

    @override
    def build_rows(self, state: RunState) -> list[PendingRow]:
        if state.end:
            return []
        if self.escalation:
            return [events.RunEscalated.create_row(self.run, self.escalation)]
        # A plan update may have added nodes since the last lane ended. It also wakes the run again.
        return [events.RunSucceeded.create_row(self.run, EMPTY)] if state.nodes.are_all_landed else []


class PauseForDiskSpace(RunCommand):
    waits_for_ref_move: ClassVar[bool] = True

    @override
    def build_rows(self, state: RunState) -> list[PendingRow]:
        detail = "The disk that holds crwd's state is full. Free some space."
        cause = StatusReason(reason=StopReason.DISK_FULL, detail=detail)
        return [events.RunPaused.create_row(self.run, cause)] if state.is_active else []


def require_live(state: RunState) -> None:
    if state.end:
        raise Refusal("run_ended", f"Run {state.id} has ended ({state.status}). See: crwctl show {state.id}")


def find_missing_files(paths: Paths, run: str) -> StatusReason | None:
    """Return why the live `run` cannot continue, if its directory or its environment file was deleted."""
    if (file := paths.get_environment_file(run)).exists():
        return None
    detail = (
        f"{file} or its directory was deleted, so the run cannot continue. "
        f"Save the work that is left: crwctl cancel {run}"
    )
    return StatusReason(reason=StopReason.RUN_FILES_MISSING, detail=detail)


def build_settings_rows(run: str, settings: Settings) -> list[PendingRow]:
    warnings = [
        RunWarning(
            reason=WarningReason.UNIT_CHECK_OVERRIDE, detail=f"{name}={value} overrides the unit-check role."
        )
        for name, value in settings.roster.unit_check_overrides.items()
    ]
    return [
        events.SettingsLoaded.create_row(run, settings),
        *(events.WarningRaised.create_row(run, warning) for warning in warnings),
    ]


def build_clearance_rows(
    state: RunState, cleared_by: ClearedBy, is_cleared: Callable[[events.HoldRaised], bool]
) -> list[PendingRow]:
    return [
        events.HoldCleared.create_row(
            state.id,
            HoldClearance(hold=raised.seq, by=cleared_by),
            node=raised.node,
            path=raised.path,
            step=raised.step,
        )
        for raised in filter(is_cleared, state.holds.open.values())
    ]
