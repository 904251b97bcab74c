from crwd.journal import events, step_types
from crwd.model.records import SavedWork
from crwd.policy.final_gate import CloseReport
from crwd.policy.merge_readiness import PullRequest
from tests.journal.state.payloads import COMMIT
from tests.policy.close_results import make_close_result


def test_correction_is_unlanded_work_until_close_at_its_commit(journal, state):
    result, other_work = make_close_result(), SavedWork(why="cancelled", ref="refs/other", commit="other")
    journal.add_event(step_types.CommitStep, COMMIT, node="a")
    journal.add_event(step_types.CommitStep, COMMIT.model_copy(update={"commit": result.tip}))
    journal.add_event(events.WorkSaved, other_work)
    assert [work.ref for work in state.close.saved] == [COMMIT.ref, other_work.ref]
    journal.add_event(step_types.CloseStep, result)
    assert (state.close.result, state.close.saved) == (result, [other_work])


def test_report_and_pull_request_are_recorded(journal, state):
    report, pull = CloseReport(tip="h", reflection=None, audited=1), PullRequest(number=1, url="", head="h")
    journal.add_event(step_types.ReportStep, report)
    journal.add_event(events.PullRequestOpened, pull)
    assert (state.close.report, state.close.pull_request) == (report, pull)
