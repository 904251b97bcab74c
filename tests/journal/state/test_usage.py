from crwd.journal import events
from crwd.model.call_results import get_quota_key
from crwd.model.records import Budget
from tests.support.rows import CALL_RESULT


def end_call(journal, **fields):
    journal.add_event(events.CallEnded, CALL_RESULT.model_copy(update=fields))


def test_tokens_accumulate_against_budget(journal, state):
    end_call(journal, name="first", tokens=3, unmeasured=True)
    end_call(journal, name="second", tokens=4)
    usage = state.usage
    assert (usage.total_tokens, usage.token_budget, usage.ended_calls) == (7, 1, {"first", "second"})
    assert usage.unmeasured_calls_by_role == {"executor": 1}
    journal.add_event(events.BudgetSet, Budget(tokens=9))
    assert usage.token_budget == 9


def test_quota_reset_is_taken_from_started_call_and_cleared_by_resume(journal, state):
    end_call(journal, role_name="unit-check-fallback", retry_at=5, turns=1)
    end_call(journal, retry_at=6, turns=0)
    assert {key: call.payload.retry_at for key, call in state.usage.quota_calls.items()} == {
        get_quota_key("unit-check-fallback", CALL_RESULT.role): 5
    }
    journal.add_event(events.RunResumed)
    assert not state.usage.quota_calls
