import pytest

from crwd.journal import events
from crwd.model.base import EMPTY
from tests.journal.state.payloads import ESCALATION, LANDING, OWNER_HOLD, PAUSE_CAUSE, REF_MOVE


@pytest.mark.parametrize(
    ("event_type", "payload", "columns", "expected_released"),
    [
        (events.SlotReleased, EMPTY, {"step": "spare"}, {"spare"}),
        (events.NodeLanded, LANDING, {"node": "a"}, {"verify"}),
        (events.NodeEscalated, ESCALATION, {"node": "b"}, set()),
        (events.HoldRaised, OWNER_HOLD, {"node": "a", "path": "lane/a"}, {"verify"}),
        (events.HoldRaised, OWNER_HOLD, {"path": "close"}, {"move"}),
        (events.RunPaused, PAUSE_CAUSE, {}, {"verify", "spare", "move"}),
        (events.RunCancelled, ESCALATION, {}, {"verify", "spare", "move"}),
    ],
)
def test_event_releases_only_its_own_slots(journal, state, event_type, payload, columns, expected_released):
    journal.add_event(events.VerifySlotAcquired, step="verify", node="a", path="lane/a")
    journal.add_event(events.SpeculativeSlotAcquired, step="spare", node="a")
    journal.add_event(events.RefMoveStarted, REF_MOVE, step="move", path="close")
    journal.add_event(event_type, payload, **columns)
    assert set(state.slots) == {(name, name) for name in {"verify", "spare", "move"} - expected_released}
    assert state.slots.is_moving_ref == ("move" not in expected_released)
