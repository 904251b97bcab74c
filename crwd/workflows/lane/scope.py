"""What a change touches besides its own work: paths outside its regions, and what `verify` runs."""

from collections.abc import Sequence

from crwd.dag.regions import find_out_of_scope_paths
from crwd.model.plan import Issue
from crwd.model.regions import Region
from crwd.policy.scope import find_verify_edits, fold_paths
from crwd.tools.git.merging import read_blobs
from crwd.workflows.context import WorkflowContext


def list_out_of_scope_paths(
    context: WorkflowContext, start: str, end: str, regions: Sequence[Region]
) -> tuple[str, ...]:
    """Return the paths outside `regions` in which `start` and `end` differ, or their directories."""
    changed = context.repository.list_changed_paths(start, end) if regions else ()
    return fold_paths(find_out_of_scope_paths(changed, regions, context.project.shared))


def list_verify_edits(context: WorkflowContext, issue: Issue, base: str, tree: str) -> tuple[str, ...]:
    repository, project = context.repository, context.project
    files = repository.list_tree(repository.get_tree(base)).files

    def read_files(paths: Sequence[str]) -> list[str]:
        return [
            blob.decode(errors="replace") for blob in read_blobs(repository, [files[path] for path in paths])
        ]

    commands = *project.setup, *project.verify, *project.verify_node, *issue.done_when
    return find_verify_edits(repository.list_changed_paths(base, tree), commands, files, read_files)
