"""A run's plan revisions, its design, and the triggers of a re-plan."""

import functools

from crwd.dag.regions import compute_lock_keys
from crwd.journal import events
from crwd.model.design_revisions import Revision, build_assignment
from crwd.model.plan import Milestone
from crwd.model.records import Signal
from crwd.model.regions import RegionKey
from crwd.model.stops import Escalation
from crwd.policy.questions import ExplorationResult
from crwd.policy.replanning import Mismatch

# What admission depends on: the scheduled plan's seq, the revision's number, and whether the design halted.
type ScheduleVersion = tuple[int, int, bool]


@functools.lru_cache(maxsize=4)
def decode_milestone(data: str) -> Milestone:
    """Decode a plan revision. A large one is slow to decode, so the states of one run share it."""
    return events.PlanRevised.decode_payload(data).milestone


class DesignState:
    def __init__(self, *, has_architect: bool) -> None:
        self._has_architect = has_architect
        # Plan revisions by seq. With an architect, a new one is scheduled only once a signal has read it.
        self.plans: dict[int, Milestone] = {}
        self.scheduled_plan_seq = 0
        # The seq of the last event that may have changed which nodes depend on which.
        self.rescheduled_seq = 0
        self.revision: Revision | None = None
        self.explorations: dict[str, ExplorationResult] = {}
        self.explorer_count = 0
        self.mismatches: list[Mismatch] = []
        self.last_trigger_seq = 0
        self.signals: list[Signal] = []
        self._lock_keys: dict[str, tuple[RegionKey, ...]] = {}

    @property
    def newest_plan_seq(self) -> int:
        return next(reversed(self.plans))

    @property
    def scheduled_milestone(self) -> Milestone:
        return self.plans[self.scheduled_plan_seq]

    @property
    def halt(self) -> Escalation | None:
        return self.signals[-1].halt if self.signals else None

    @property
    def has_pending_trigger(self) -> bool:
        """Whether a trigger awaits its signal. No node is assigned until then."""
        return not self.halt and self.last_trigger_seq > (self.signals[-1].upto if self.signals else 0)

    @property
    def schedule_version(self) -> ScheduleVersion:
        return self.scheduled_plan_seq, self.revision.number if self.revision else -1, self.halt is not None

    def get_lock_keys(self, node: str, shared: tuple[str, ...]) -> tuple[RegionKey, ...]:
        """Return what `node` would lock under the newest plan and design. It is cached until they change."""
        if node not in self._lock_keys:
            assignment = build_assignment(self.plans[self.newest_plan_seq].by_id[node], self.revision)
            self._lock_keys[node] = compute_lock_keys(assignment.regions, shared)
        return self._lock_keys[node]

    def apply_event(self, event: events.AnyEvent) -> None:
        match event:
            case events.PlanRevised():
                if self.plans and self._has_architect:
                    self.last_trigger_seq = event.seq
                else:
                    self.scheduled_plan_seq = self.rescheduled_seq = event.seq
                self.plans[event.seq] = decode_milestone(event.data)
                self._lock_keys.clear()
            case events.DesignRevised(revision):
                self.revision, self.rescheduled_seq = revision, event.seq
                self._lock_keys.clear()
            case events.SignalDecided(signal):
                self.signals.append(signal)
                if not signal.halt and signal.plan != self.scheduled_plan_seq:
                    self.scheduled_plan_seq, self.rescheduled_seq = signal.plan, event.seq
            case events.ExplorerSpawned():
                self.explorer_count += 1
            case events.ExplorationRecorded(exploration):
                self.explorations[exploration.digest] = exploration
            case events.BuildReported() if self._has_architect:
                self.last_trigger_seq = event.seq
            case events.MismatchReported(mismatch) if self._has_architect:
                self.last_trigger_seq = event.seq
                self.mismatches.append(mismatch)
