"""A run's open holds."""

from crwd.journal import events


class Holds:
    def __init__(self) -> None:
        self.open: dict[int, events.HoldRaised] = {}
        # The seq of the last event after which held work may continue.
        self.last_wake_seq = 0
        # Whether all the work that could run has been seen to be held since then.
        self.is_stalled = False

    @property
    def needs_owner(self) -> bool:
        return any(raised.payload.needs_owner for raised in self.open.values())

    def apply_event(self, event: events.AnyEvent) -> None:
        match event:
            case events.HoldRaised():
                self.open[event.seq] = event
            case events.HoldCleared(clearance):
                del self.open[clearance.hold]
                self.last_wake_seq, self.is_stalled = event.seq, False
            case events.RunResumed() | events.PlanRevised():
                self.last_wake_seq, self.is_stalled = event.seq, False
            case events.NodeAssigned() | events.NodeResumed():
                self.is_stalled = False
            case events.RunStalled(stall):
                self.is_stalled = stall.as_of >= self.last_wake_seq
            case events.RunEnded():
                self.open.clear()
