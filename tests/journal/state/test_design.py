import pytest

from crwd.dag.regions import compute_lock_keys
from crwd.journal import events
from crwd.model.records import ReportedOutcome, Signal
from crwd.model.regions import parse_region
from crwd.policy.questions import ExplorationResult
from crwd.policy.replanning import Mismatch
from tests.journal.memory_journal import MemoryJournal
from tests.journal.state.payloads import ESCALATION, OWNER_HOLD, PAUSE_CAUSE
from tests.policy.designs import make_revision

MISMATCH = Mismatch(node="a", revision=1, text="")


@pytest.fixture
def journal():
    return MemoryJournal(design=True)


def test_plan_is_scheduled_at_once_without_architect():
    journal = MemoryJournal()
    journal.revise_plan("abc")
    design = journal.state.design
    assert (list(design.scheduled_milestone.by_id), design.has_pending_trigger) == (list("abc"), False)


def test_plan_is_scheduled_once_signal_has_read_it(journal, state):
    journal.add_event(events.NodeBlocked, PAUSE_CAUSE, node="b")
    design, version = state.design, state.design.schedule_version
    seq = journal.revise_plan("abc")
    assert (design.schedule_version, design.has_pending_trigger) == (version, True)
    assert state.nodes["b"].status == "blocked"
    journal.add_event(events.DesignKept, Signal(upto=seq, plan=seq))
    assert (list(design.scheduled_milestone.by_id), design.has_pending_trigger) == (list("abc"), False)
    assert state.nodes["b"].status == "pending"


def test_halt_schedules_no_plan_and_ends_triggers(journal, state):
    design, version = state.design, state.design.schedule_version
    seq = journal.revise_plan("abc")
    journal.add_event(events.DesignHalted, Signal(upto=seq, plan=seq, halt=ESCALATION))
    journal.add_event(events.MismatchReported, MISMATCH, node="a")
    assert (design.halt, design.mismatches, design.has_pending_trigger) == (ESCALATION, [MISMATCH], False)
    assert list(design.scheduled_milestone.by_id) == list("ab")
    assert design.schedule_version != version


@pytest.mark.parametrize(
    ("event_type", "payload"),
    [(events.MismatchReported, MISMATCH), (events.BuildReported, ReportedOutcome(outcome="failed"))],
)
@pytest.mark.parametrize("has_architect", [True, False])
def test_report_of_executor_is_trigger_only_with_architect(event_type, payload, has_architect):
    journal = MemoryJournal(design=has_architect)
    journal.add_event(event_type, payload, node="a")
    assert journal.state.design.has_pending_trigger == has_architect


def test_revision_changes_schedule_and_lock_keys(journal, state):
    design, version = state.design, state.design.schedule_version
    assert design.get_lock_keys("a", ("b.txt",)) == compute_lock_keys(())
    journal.add_event(events.DesignRevised, make_revision(state.milestone))
    assert design.get_lock_keys("a", ("b.txt",)) == compute_lock_keys([parse_region("a.txt")])
    assert design.get_lock_keys("b", ("b.txt",)) == ()
    assert design.schedule_version != version


def test_explorers_are_counted_and_their_results_kept(journal, state):
    result = ExplorationResult(digest="digest", question="", answer=None, calls=(), tokens=0)
    journal.add_event(events.ExplorerSpawned)
    journal.add_event(events.ExplorerSpawned)
    journal.add_event(events.ExplorationRecorded, result)
    assert (state.design.explorer_count, state.design.explorations) == (2, {"digest": result})


def test_held_replan_holds_run(journal, state):
    journal.add_event(events.HoldRaised, OWNER_HOLD)
    journal.revise_plan("abc")
    assert state.status == "running"
    journal.add_event(events.RunPrepared)
    assert state.status == "held"
