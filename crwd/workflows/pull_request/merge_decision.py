"""`pr decide`: the owner's decision on a merge request. It reads commits, checks and paths, never a diff."""

from dataclasses import dataclass
from functools import partial

from crwd.errors import Refusal
from crwd.policy.merge_readiness import (
    MergeDecision,
    PullRequestState,
    find_checks_blocker,
    format_names,
    has_file_overlap,
    has_merge_priority,
)
from crwd.tools.forges.github import GitHubClient, parse_repository_id
from crwd.tools.git.merging import merge_commits
from crwd.tools.git.remote import Remote, list_remotes
from crwd.workflows.pull_request.rendering import PullRequestRenderer


@dataclass(frozen=True)
class MergeContext:
    """An open pull request at the head that its owner expects, and the remote of its base."""

    client: GitHubClient
    remote: Remote
    pull: PullRequestState


def decide_merge(
    context: MergeContext,
    renderer: PullRequestRenderer,
    release_impact: str,
    *,
    update_base: bool,
    allow_no_checks: bool,
) -> MergeDecision:
    client, remote, pull = context.client, context.remote, context.pull
    base_tip = remote.require_base_tip(pull.base)  # From git, since the pull request's own record of it lags.
    remote.fetch_commit(base_tip)
    remote.fetch_commit(pull.head)
    build_decision = partial(
        MergeDecision,
        pr=pull.url,
        head=pull.head,
        base=pull.base,
        base_tip=base_tip,
        release_impact=release_impact,
    )
    if not remote.repository.is_ancestor(base_tip, pull.head):
        if not update_base:
            return build_decision(
                decision="needs_base", detail=f"{pull.base} has new commits. Add --update-base."
            )
        new_head = _merge_base_branch(context, base_tip)
        detail = f"{pull.base} is merged in. Decide again with --head {new_head} once its checks have passed."
        return build_decision(decision="needs_ci", reason="base_updated", new_head=new_head, detail=detail)
    results = client.list_checks(pull.head)
    if (results or not allow_no_checks) and (blocker := find_checks_blocker(pull, results)):
        return build_decision(decision="needs_ci", reason=blocker.reason, detail=blocker.detail)
    if earlier := _find_earlier_overlaps(client, pull):
        numbers = format_names([f"#{number}" for number in earlier])
        detail = f"Earlier pull requests change the same files: {numbers}."
        return build_decision(decision="hold_order", waits_for=earlier, detail=detail)
    client.ensure_comment(pull, renderer.render_ready_comment(pull.head, base_tip, release_impact))
    if client.enqueue_merge(pull):
        return build_decision(decision="enqueued", detail=f"{pull.url} is in the merge queue of {pull.base}.")
    command = f"gh pr merge {pull.url} --match-head-commit {pull.head}"
    return build_decision(
        decision="ready", detail=f"{pull.base} has no merge queue. Merge it yourself: {command}"
    )


def _merge_base_branch(context: MergeContext, base_tip: str) -> str:
    pull, repository, source = context.pull, context.remote.repository, _find_source_remote(context)
    tree, conflicts = merge_commits(repository, pull.head, base_tip)
    if conflicts:
        message = f"{pull.base} conflicts with {pull.branch} in {format_names(conflicts)}. Merge it by hand."
        raise Refusal("base_conflict", message)
    commit = repository.create_commit(tree, [pull.head, base_tip], f"Merge {pull.base} into {pull.branch}")
    # A plain push would also succeed on a branch that was rewound or deleted meanwhile.
    if source.get_branch_tip(pull.branch) != pull.head:
        raise Refusal("head_moved", f"{pull.branch} is no longer at {pull.head[:12]} on {source.name}.")
    source.push_commit(commit, pull.branch)
    return commit


def _find_source_remote(context: MergeContext) -> Remote:
    pull, host = context.pull, context.client.repository_id.host
    for remote in list_remotes(context.remote.repository):
        repository_id = parse_repository_id(remote.list_urls(push=True))
        if repository_id and pull.source and repository_id.matches_name(host, pull.source):
            return remote
    raise Refusal("remote_missing", f"No remote points to {pull.source}, which has {pull.branch}.")


def _find_earlier_overlaps(client: GitHubClient, pull: PullRequestState) -> tuple[int, ...]:
    earlier = [
        other for other in client.list_open_pull_requests(pull.base) if has_merge_priority(other, pull)
    ]
    own_files = client.list_changed_files(pull) if earlier else set()
    return tuple(
        sorted(
            other.number for other in earlier if has_file_overlap(own_files, client.list_changed_files(other))
        )
    )
