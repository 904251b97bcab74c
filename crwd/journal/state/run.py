"""A run's lifecycle, and the reducers of its parts. Each actor keeps its own copy."""

from typing import Self

from crwd.dag.admission import exceeds_held_limit
from crwd.journal import events
from crwd.journal.state.asks import Asks, AskState
from crwd.journal.state.close import CloseState
from crwd.journal.state.design import DesignState
from crwd.journal.state.holds import Holds
from crwd.journal.state.nodes import Nodes
from crwd.journal.state.notices import Notices
from crwd.journal.state.slots import Slots
from crwd.journal.state.usage import UsageState
from crwd.journal.step_types import CrosscheckPartStep, StepStarted, StepType
from crwd.journal.store import JournalReader
from crwd.model.plan import Milestone
from crwd.model.records import RunTotals
from crwd.model.roles import Settings
from crwd.model.run_spec import DeliverySpec, require_delivery
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Escalation, StatusReason


class RunState:
    settings_event: events.SettingsLoaded

    def __init__(self, journal: JournalReader, run_id: str) -> None:
        self._journal, self.id = journal, run_id
        start = journal.get_start_event(run_id)
        self.spec, self.started_at = start.payload, start.at
        self.seq, self.changed_at = start.seq, start.at

        self.is_prepared = False
        # The step that the run itself is in, as against its nodes.
        self.current_step: StepType | None = None
        self.pause: StatusReason | None = None
        self.last_resume_seq = 0
        self.end: events.RunSucceeded | events.RunAborted | None = None
        self.is_cleaned_up = False
        self.warnings: list[events.WarningRaised] = []

        self.design = DesignState(has_architect=self.spec.design)
        self.nodes = Nodes()
        self.holds = Holds()
        self.slots = Slots()
        self.usage = UsageState(self.spec.token_budget)
        self.asks = Asks()
        self.notices = Notices()
        self.close = CloseState()
        self.load_new_events()

    def load_new_events(self) -> Self:
        reducers = (
            self.design,
            self.nodes,
            self.holds,
            self.slots,
            self.usage,
            self.asks,
            self.notices,
            self.close,
        )
        for event in self._journal.iter_events(self.id, self.seq):
            for reducer in reducers:
                reducer.apply_event(event)
            self._apply_event(event)
            if self.design.rescheduled_seq == event.seq:
                self.nodes.unblock_nodes()
            self.seq, self.changed_at = event.seq, event.at
        return self

    @property
    def delivery(self) -> DeliverySpec:
        """The spec of a run that is known to have nodes."""
        return require_delivery(self.spec)

    @property
    def settings(self) -> Settings:
        return self.settings_event.payload

    @property
    def milestone(self) -> Milestone:
        return self.design.plans[self.design.newest_plan_seq]

    @property
    def delivered_milestone(self) -> Milestone:
        """The milestone without the issues that its owner has reverted."""
        milestone = self.milestone
        issues = tuple(issue for issue in milestone.issues if self.nodes[issue.id].status != "reverted")
        return milestone if len(issues) == len(milestone.issues) else milestone.with_issues(issues)

    @property
    def escalation(self) -> Escalation | None:
        return self.end.payload if isinstance(self.end, events.RunAborted) else None

    @property
    def is_active(self) -> bool:
        return not (self.pause or self.end)

    @property
    def has_too_many_held(self) -> bool:
        held_count = sum(self.nodes[name].status == "held" for name in self.nodes.region_holders)
        return exceeds_held_limit(held_count, self.delivery.cap)

    @property
    def status(self) -> str:
        if self.end:
            return self.end.status
        if self.pause:
            return self.pause.reason.policy.action.value
        # Neither a failed actor nor the lanes that wait for a held re-plan can journal a stall.
        is_replanning = self.is_prepared and self.design.has_pending_trigger
        is_blocked = any(
            not raised.node
            and raised.payload.needs_owner
            and (is_replanning or raised.payload.reason is StopReason.ACTOR_FAILED)
            for raised in self.holds.open.values()
        )
        return "held" if (is_blocked or self.holds.is_stalled) and not self.nodes.running else "running"

    @property
    def is_idle(self) -> bool:
        """Whether it has ended and been cleaned up, or needs its owner."""
        return self.is_cleaned_up if self.end else self.status != "running"

    @property
    def cause(self) -> StatusReason | None:
        """Why the run stopped. A node's hold counts only if the whole run is held."""
        if self.end:
            return self.escalation
        first = min(self.holds.open.values(), key=lambda raised: raised.node is not None, default=None)
        return self.pause or (first.payload if first and (not first.node or self.status == "held") else None)

    @property
    def totals(self) -> RunTotals:
        return RunTotals(
            state=self.status,
            reason=cause.reason if (cause := self.cause) else None,
            landed=sum(node.status == "landed" for node in self.nodes.values()),
            nodes=len(self.nodes),
            tokens=self.usage.total_tokens,
        )

    def is_awaiting(self, ask: AskState) -> bool:
        """Return whether `ask` needs an answer. After the run's end, new roles would change nothing."""
        return ask.is_open and not (self.end and ask.is_configuration)

    def _apply_event(self, event: events.AnyEvent) -> None:
        match event:
            case events.WarningRaised():
                self.warnings.append(event)
            case _ if event.node in self.nodes:
                pass
            case StepStarted() if event.step_type is not CrosscheckPartStep:
                self.current_step = event.step_type
            case _ if self.current_step and event.op == self.current_step.stored_op:
                self.current_step = None
            case events.PlanRevised():
                self.nodes.set_ids(self.milestone.by_id)
            case events.SettingsLoaded():
                self.settings_event = event
            case events.RunPrepared():
                self.is_prepared, self.current_step = True, None
            case events.RunPaused(cause):
                self.pause = cause
            case events.RunResumed():
                self.pause, self.last_resume_seq = None, event.seq
            case events.RunSucceeded() | events.RunAborted():
                self.end, self.pause, self.current_step = event, None, None
            case events.CleanupEnded():
                self.is_cleaned_up = True
