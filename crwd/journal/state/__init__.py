"""The state of a run, reduced from its events. Each reducer has one subject, and sees every event."""

from crwd.journal.state.run import RunState

__all__ = ["RunState"]
