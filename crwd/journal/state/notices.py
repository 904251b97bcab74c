"""The events that a run's owner is notified of: each hold, each ask, a costly design, and the end."""

from crwd.journal import events
from crwd.model.stop_reasons import StopReason
from crwd.model.warnings import WarningReason


class Notices(list[events.AnyEvent]):
    def __init__(self) -> None:
        self._retried_steps: set[tuple[str | None, str | None, StopReason]] = set()

    def apply_event(self, event: events.AnyEvent) -> None:
        match event:
            case events.HoldRaised(hold) if hold.until:
                # A step's automatic retries make one notice.
                if (key := (event.path, event.step, hold.reason)) not in self._retried_steps:
                    self._retried_steps.add(key)
                    self.append(event)
            case events.HoldRaised() | events.RunPaused() if event.payload.reason is not StopReason.PAUSED:
                self.append(event)
            case events.AskOpened() | events.RunEnded():
                self.append(event)
            case events.WarningRaised(warning) if warning.reason is WarningReason.DESIGN_LOOP_TOKENS:
                self.append(event)
