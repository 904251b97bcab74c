from crwd.journal import events
from tests.journal.state.payloads import ESCALATION, OWNER_HOLD, PAUSE_CAUSE, PAUSE_HOLD, TIMED_HOLD


def test_owner_is_notified_once_per_retried_step_and_not_of_own_pause(journal, state):
    for event_type, payload, step, is_notice in [
        (events.HoldRaised, TIMED_HOLD, "build", True),
        (events.HoldRaised, TIMED_HOLD, "build", False),
        (events.HoldRaised, TIMED_HOLD, "check", True),
        (events.HoldRaised, OWNER_HOLD, "build", True),
        (events.HoldRaised, PAUSE_HOLD, "build", False),
        (events.RunPaused, PAUSE_CAUSE, None, False),
        (events.RunEscalated, ESCALATION, None, True),
    ]:
        seq = journal.add_event(event_type, payload, step=step)
        assert (seq in [notice.seq for notice in state.notices]) == is_notice
