"""The constraints on a design that its schema cannot express. A violation overrides the critic's approval."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from crwd.dag.dependencies import build_edges
from crwd.dag.graph import find_cycle
from crwd.model.agent_outputs import Audit, AuditFinding, Design, IssueDesign, OpenQuestion
from crwd.model.base import Model
from crwd.model.design_revisions import NodeDesign, find_drift
from crwd.model.plan import Milestone
from crwd.model.regions import contains_key, extend_regions, find_path_error, parse_region

MIN_SUB_TASKS = 2
MAX_SUB_TASKS = 4


class RuleViolation(Model):
    rule: str
    ref: str
    text: str


def find_violations(
    design: Design, milestone: Milestone, landed: Collection[str], started: Collection[NodeDesign]
) -> Iterator[RuleViolation]:
    """Yield every rule violation in `design`.

    `landed` nodes were on the target before the run: they need no entry and are not checked. The entries of
    `started` nodes are checked only for drift.
    """
    entry_counts = Counter(issue.node for issue in design.issues)
    for node in milestone.by_id:
        if node not in landed and entry_counts[node] != 1:
            text = f"{node} needs exactly one entry, and has {entry_counts[node]}."
            yield RuleViolation(rule="planned_once", ref=node, text=text)
    decision_ids = [decision.id for decision in design.decisions]
    for decision_id in _find_duplicates(decision_ids):
        text = f"Two decisions have the id {decision_id}."
        yield RuleViolation(rule="decision_ids", ref=decision_id, text=text)
    known_decision_ids = set(decision_ids)
    frozen_nodes = {*landed, *(entry.issue.node for entry in started)}
    for issue in design.issues:
        if issue.node not in frozen_nodes:
            for rule, text in _find_node_violations(issue, milestone, known_decision_ids):
                yield RuleViolation(rule=rule, ref=issue.node, text=f"{issue.node}: {text}")
    if cycle := find_cycle(build_edges(milestone, design, landed)):
        text = f"order_after makes a cycle: {' -> '.join(cycle)}."
        yield RuleViolation(rule="no_cycle", ref=cycle[0], text=text)
    for ref, text in find_drift(design, started):
        yield RuleViolation(rule="ledger_drift", ref=ref, text=text)


def find_late_question_violations(questions: Iterable[OpenQuestion]) -> Iterator[RuleViolation]:
    for question in questions:
        text = (
            f"Question {question.id} was raised after this round's answers. "
            "Resolve it yourself, or keep it open to have it answered next."
        )
        yield RuleViolation(rule="question_answered", ref=question.id, text=text)


def override_audit(audit: Audit, violations: Collection[RuleViolation]) -> Audit:
    """Return `audit` as "needs_changes" with a P1 finding per violation, or unchanged if there is none."""
    if not violations:
        return audit
    findings = (*audit.findings, *map(_to_finding, violations))
    return Audit(verdict="needs_changes", findings=findings, summary=audit.summary)


def _to_finding(violation: RuleViolation) -> AuditFinding:
    text = f"Design rule {violation.rule}: {violation.text}"
    return AuditFinding(ref=violation.ref, severity="P1", finding=text, evidence=())


def _find_duplicates(ids: Iterable[str]) -> list[str]:
    return [value for value, count in Counter(ids).items() if count > 1]


def _find_node_violations(
    issue: IssueDesign, milestone: Milestone, decision_ids: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield a (rule, text) pair for each violation in the design entry `issue`."""
    if issue.node not in milestone.by_id:
        yield "planned_once", "the milestone has no such issue."
        return
    for region in issue.edit_regions:
        if error := find_path_error(parse_region(region).path):
            yield "regions_inside", f"the region {region!r} {error}."
    for ref in issue.decision_refs:
        if ref not in decision_ids:
            yield "decision_ids", f"there is no decision {ref}."
    for predecessor in issue.order_after:
        if predecessor not in milestone.by_id and predecessor not in milestone.by_id[issue.node].after:
            yield "known_order", f"order_after names {predecessor}, which is not an issue of the milestone."
    yield from _find_sub_task_violations(issue, milestone)


def _find_sub_task_violations(issue: IssueDesign, milestone: Milestone) -> Iterator[tuple[str, str]]:
    tasks = issue.sub_tasks or ()
    if issue.size_fit == "split" and not MIN_SUB_TASKS <= len(tasks) <= MAX_SUB_TASKS:
        text = f"a split node has {MIN_SUB_TASKS} to {MAX_SUB_TASKS} sub-tasks, not {len(tasks)}."
        yield "sub_task_count", text
    if issue.size_fit != "split" and tasks:
        yield "sub_task_count", "only a split node has sub-tasks."
    for task_id in _find_duplicates(task.id for task in tasks):
        yield "sub_task_ids", f"two sub-tasks have the id {task_id}."
    regions = extend_regions(milestone.by_id[issue.node].regions, issue.edit_regions)
    for index, task in enumerate(tasks):
        for added in extend_regions(regions, task.edit_regions)[len(regions) :]:
            if regions and not any(contains_key(region.key, added.key) for region in regions):
                yield "sub_task_regions", f"sub-task {task.id} edits {added}, outside the node's regions."
        for predecessor in set(task.after).difference(earlier.id for earlier in tasks[:index]):
            text = f"sub-task {task.id} is after {predecessor}, which is not an earlier sub-task."
            yield "sub_task_order", text
