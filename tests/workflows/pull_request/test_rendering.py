"""The text of a pull request."""

import contextlib
from types import SimpleNamespace

from crwd.journal.events import NodeLanded, PlanRevised
from crwd.journal.state import RunState
from crwd.journal.store import JournalReader, JournalWriter
from crwd.model.merges import Landing
from crwd.model.plan import Issue, Milestone
from crwd.model.records import PlanRevision
from crwd.protocol.paths import resolve_paths
from crwd.tools.execution.environment import Environment
from crwd.workflows.pull_request.rendering import (
    MAX_BODY_CHARACTERS,
    MAX_TITLE_CHARACTERS,
    PullRequestRenderer,
)
from tests.policy.close_results import make_close_result
from tests.support.rows import make_start_row


def test_large_milestone_description_is_truncated_to_github_limits(tmp_path):
    issues = [Issue(id=f"i{number}", title="@" * 1000) for number in range(100)]
    milestone = Milestone(id="m", title="@" * 1000, issues=issues)
    landing = Landing(head="h", commit="h", text_digest="")
    rows = [make_start_row("run"), PlanRevised.create_row("run", PlanRevision(milestone=milestone))]
    rows += [NodeLanded.create_row("run", landing, node=issue.id) for issue in issues]
    paths = resolve_paths({"CRW_HOME": str(tmp_path)})
    paths.state.mkdir()
    with contextlib.closing(JournalWriter(paths.journal)) as writer:
        writer.commit_batches([rows])

    with contextlib.closing(JournalReader(paths.journal)) as journal:
        repository = SimpleNamespace(git_dir="/repo/.git", list_worktrees=list)
        renderer = PullRequestRenderer(paths, journal, repository, Environment({}))
        title, body, _ = renderer.render_run(RunState(journal, "run"), make_close_result())
    assert len(title) <= MAX_TITLE_CHARACTERS
    assert MAX_BODY_CHARACTERS // 2 < len(body) <= MAX_BODY_CHARACTERS
    assert body.endswith("…\n\nThe rest is too long for GitHub.")
