"""Payloads that the tests of several reducers journal."""

from crwd.journal.step_results import Commit
from crwd.model.merges import Landing, RefMove
from crwd.model.stops import Escalation, Hold, StatusReason

OWNER_HOLD = Hold(reason="time_limit", detail="")
TIMED_HOLD = Hold(reason="unavailable", detail="", until=1)
PAUSE_HOLD = Hold(reason="paused", detail="")
PAUSE_CAUSE = StatusReason(reason="paused", detail="")
ESCALATION = Escalation(reason="land_conflict", detail="")
LANDING = Landing(head="head", commit="commit", text_digest="")
REF_MOVE = RefMove(tip="tip", commit="commit", landings={})
COMMIT = Commit(commit="head", parent="base", tree="tree", ref="refs/commit")
