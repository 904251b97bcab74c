"""The owner's answers and the earlier findings that an agent must know, as sections of its prompt."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

from crwd.journal.state.knowledge import Knowledge
from crwd.model.design_revisions import NodeAssignment
from crwd.model.plan import Issue
from crwd.workflows.context import WorkflowContext
from crwd.workflows.prompts import render_prompt
from crwd.workflows.steps.reuse import list_related_runs


def lock_knowledge(context: WorkflowContext) -> AbstractContextManager[Knowledge]:
    return context.knowledge.lock_knowledge(
        lambda: list_related_runs(context.journal, context.repository, context.spec.plan)
    )


def render_guidance(context: WorkflowContext, assignment: NodeAssignment) -> str:
    """Return the sections for the executor and the reviewer of `assignment`, or "" if there are none."""
    issue, entries = assignment.issue, [assignment.entry] if assignment.entry else []
    with lock_knowledge(context) as knowledge:
        if issue.id not in knowledge.issues:  # It is a correction, which may change the work of any issue.
            return render_milestone_guidance(knowledge, knowledge.issues)
        return render_prompt(
            "guidance",
            answers=knowledge.list_answers({issue.id: issue}),
            critic_findings=knowledge.list_critic_findings(entries),
            review_findings=knowledge.list_node_findings(issue),
        )


def render_milestone_guidance(knowledge: Knowledge, issues: Mapping[str, Issue]) -> str:
    """Return the sections that concern any of `issues`, which have landed."""
    entries = knowledge.revision.entries if knowledge.revision else {}
    return render_prompt(
        "guidance",
        answers=knowledge.list_answers(issues),
        critic_findings=knowledge.list_critic_findings([entries[name] for name in issues if name in entries]),
        review_findings=(),
    )
