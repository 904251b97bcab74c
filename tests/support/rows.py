"""Journal rows for tests that write them directly."""

from crwd.journal import events, step_types
from crwd.model.call_results import CallResult
from crwd.model.plan import Project
from crwd.model.records import Ask
from crwd.model.roles import Role
from crwd.model.run_spec import MilestoneSpec
from crwd.model.stops import Escalation

CALL_RESULT = CallResult(
    name="call", role_name="executor", role=Role(backend="command", command=["agent"]), status="completed"
)


def make_start_row(run, plan="plan"):
    spec = MilestoneSpec(
        plan=plan,
        milestone=plan,
        plan_file="/plan.yaml",
        git_dir="/repo/.git",
        project=Project(repo="/repo", base="main", target="bundle/plan", verify=("true",)),
        start="a" * 40,
        cap=1,
        design=False,
        token_budget=1,
        started_by="test",
    )
    return events.RunStarted.create_row(run, spec)


def make_cancel_row(run):
    return events.RunCancelled.create_row(run, Escalation(reason="cancelled", detail=""))


def make_text_row(run, text=""):
    """Return a row that only a live run may write, and whose `payload.text` is `text`."""
    return events.AskOpened.create_row(run, Ask(kind="test", text=text))


def make_step_start_row(run):
    columns = {"node": None, "path": "a", "step": "a/build", "digest": None}
    return step_types.StepStarted.create_step_row(run, step_types.BuildStep, **columns)


def list_texts(events):
    return [event.payload.text for event in events]
