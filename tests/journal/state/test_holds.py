import pytest

from crwd.journal import events
from crwd.model.records import HoldClearance, Stall
from tests.journal.state.payloads import ESCALATION, OWNER_HOLD, TIMED_HOLD


def test_hold_is_open_until_cleared_or_run_ends(journal, state):
    timed_seq, owner_seq = (journal.add_event(events.HoldRaised, hold) for hold in (TIMED_HOLD, OWNER_HOLD))
    assert state.holds.needs_owner
    journal.add_event(events.HoldCleared, HoldClearance(hold=owner_seq, by="resume"))
    assert (list(state.holds.open), state.holds.needs_owner) == ([timed_seq], False)
    journal.add_event(events.RunCancelled, ESCALATION)
    assert not state.holds.open


@pytest.mark.parametrize("wake", ["clearance", "resume"])
def test_wake_ends_stall_and_invalidates_earlier_observation(journal, state, wake):
    hold_seq = journal.add_event(events.HoldRaised, OWNER_HOLD, node="a")
    assert not state.holds.is_stalled
    stall = Stall(as_of=state.holds.last_wake_seq)
    journal.add_event(events.RunStalled, stall)
    assert state.holds.is_stalled
    if wake == "clearance":
        journal.add_event(events.HoldCleared, HoldClearance(hold=hold_seq, by="timer"), node="a")
    else:
        journal.add_event(events.RunResumed)
    assert not state.holds.is_stalled
    journal.add_event(events.RunStalled, stall)
    assert not state.holds.is_stalled


def test_assignment_ends_stall(journal, state):
    journal.add_event(events.RunStalled, Stall(as_of=state.seq))
    journal.assign_node("a")
    assert not state.holds.is_stalled
