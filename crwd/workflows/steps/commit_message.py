"""The messages of crwd's commits, with what they need from the repository and the run."""

import re

from crwd.model.plan import Issue
from crwd.policy.commit_messages import (
    ISSUE_TRAILER,
    MAX_BODY_CHARACTERS,
    PLAN_TRAILER,
    CommitConvention,
    build_commit_message,
)
from crwd.policy.publishing import PrivateDataScanner
from crwd.workflows.context import WorkflowContext


def build_issue_message(
    context: WorkflowContext, issue: Issue, description: str, base: str, tree: str
) -> str:
    """Return the message for the change of `issue` from `base` to `tree`."""
    repository = context.repository
    convention = CommitConvention.from_subjects(repository.list_recent_subjects(context.spec.start))
    paths = repository.list_changed_paths(base, tree) if convention.prefix in ("area", "bracket") else ()
    title, description = (_scrub_text(context, text) for text in (issue.title, description))
    return build_commit_message(title, description, convention, paths, _list_trailers(context, issue.id))


def build_merge_message(context: WorkflowContext, node: str, title: str) -> str:
    subject = _scrub_text(context, f"Merge {node}: {title}")
    return build_commit_message(subject, "", CommitConvention(), (), _list_trailers(context, None))


def _list_trailers(context: WorkflowContext, node: str | None) -> list[str]:
    trailers = [f"{PLAN_TRAILER}: {context.spec.plan}", f"{ISSUE_TRAILER}: {node}"] if node else []
    signer = context.repository.find_sign_off()
    return [*trailers, f"Signed-off-by: {signer}"] if signer else trailers


def _scrub_text(context: WorkflowContext, text: str) -> str:
    """Make paths in a checkout or the repository relative. Remove other paths, the run id and secrets."""
    paths, project = context.paths, context.project
    checkouts = re.escape(str(paths.get_run_directory(context.run_id) / "checkouts"))
    text = context.environment.redact_text(text[: 4 * MAX_BODY_CHARACTERS])
    text = re.sub(rf"(?:{checkouts}/[^/\s]+/[^/\s]+|(?<![\w.]){re.escape(project.repo)})/", "", text)
    home = context.environment.variables.get("HOME", "")
    private_paths = {str(paths.state), str(paths.config.parent), context.spec.git_dir, project.repo, home}
    return PrivateDataScanner(private_paths, (), {context.run_id}).scrub_text(text)
