"""Factories for milestones and design revisions."""

from crwd.model.design_revisions import Revision
from crwd.model.plan import Issue, Milestone
from tests.support.fake_agent import make_design


def make_milestone(nodes, edited=()):
    issues = [Issue(id=node, title="Edited" if node in edited else "Title") for node in nodes]
    return Milestone(id="plan", title="Plan", issues=issues)


def make_revision(milestone, number=1):
    """Return a design of `milestone` in which each node edits NODE.txt."""
    return Revision(
        number=number,
        design=make_design(*milestone.by_id),
        head="head",
        milestone_digest=milestone.design_digest,
        slices={issue.id: issue.slice_digest for issue in milestone.issues},
        architect=None,
        source_run="run",
        audit=None,
    )
