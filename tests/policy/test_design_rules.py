import pytest

from crwd.model.agent_outputs import Audit, Design
from crwd.model.design_revisions import NodeDesign
from crwd.model.plan import Issue, Milestone
from crwd.policy.design_rules import RuleViolation, find_violations, override_audit
from tests.support.fake_agent import make_decision, make_design, make_design_entry

MILESTONE = Milestone(id="m", title="M", issues=(Issue(id="a", title="A", after=("earlier-issue",)),))


def make_sub_task(task_id, regions=("a.txt",), after=()):
    return {"id": task_id, "summary": "Do it.", "edit_regions": regions, "done_condition": "", "after": after}


def make_split_design(*tasks):
    return make_design(make_design_entry("a", size_fit="split", sub_tasks=tasks))


@pytest.mark.parametrize(
    ("design", "expected_rules"),
    [
        (make_design(make_design_entry("a", order_after=["earlier-issue"])), []),
        (make_split_design(make_sub_task("s1"), make_sub_task("s2", ["a.txt#name"], after=["s1"])), []),
        (make_split_design(*map(make_sub_task, "1234")), []),
        (make_design(), ["planned_once"]),
        (make_design("a", "unknown"), ["planned_once"]),
        (make_design("a", decisions=[make_decision("d1"), make_decision("d1")]), ["decision_ids"]),
        (make_design(make_design_entry("a", decision_refs=["d1"])), ["decision_ids"]),
        (make_design(make_design_entry("a", order_after=["unknown"])), ["known_order"]),
        (make_design(make_design_entry("a", order_after=["a"])), ["no_cycle"]),
        (
            make_design(make_design_entry("a", edit_regions=["/a.txt", "src/../../a", "src/*.py"])),
            3 * ["regions_inside"],
        ),
        (
            make_design(make_design_entry("a", sub_tasks=[make_sub_task("s1"), make_sub_task("s2")])),
            ["sub_task_count"],
        ),
        (make_split_design(make_sub_task("s1")), ["sub_task_count"]),
        (make_split_design(*map(make_sub_task, "12345")), ["sub_task_count"]),
        (make_split_design(make_sub_task("s1"), make_sub_task("s1")), ["sub_task_ids"]),
        (make_split_design(make_sub_task("s1"), make_sub_task("s2", ["b.txt"])), ["sub_task_regions"]),
        (make_split_design(make_sub_task("s1", after=["s2"]), make_sub_task("s2")), ["sub_task_order"]),
    ],
)
def test_find_violations_reports_exactly_the_violated_rules(design, expected_rules):
    violations = find_violations(Design.model_validate(design), MILESTONE, (), ())
    assert [violation.rule for violation in violations] == expected_rules


def test_landed_node_needs_no_entry_and_started_node_is_checked_only_for_drift():
    assert not list(find_violations(Design.model_validate(make_design()), MILESTONE, {"a"}, ()))
    design = Design.model_validate(make_design(make_design_entry("a", order_after=["dropped"])))
    for entry, expected_rules in [(design.issues[0], []), (make_design_entry("a"), ["ledger_drift"])]:
        violations = find_violations(design, MILESTONE, (), [NodeDesign(issue=entry, decisions=())])
        assert [violation.rule for violation in violations] == expected_rules


def test_violation_overrides_approval_of_critic():
    approval = Audit(verdict="approved", findings=(), summary="")
    assert override_audit(approval, ()) == approval
    audit = override_audit(approval, [RuleViolation(rule="no_cycle", ref="a", text="")])
    assert audit.verdict == "needs_changes"
    assert [(finding.ref, finding.severity) for finding in audit.findings] == [("a", "P1")]
