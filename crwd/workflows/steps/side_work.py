"""Saves the work in a checkout that no snapshot contains: stashes, the agent's commits and ignored files."""

from crwd.journal.events import WorkSaved
from crwd.model.records import SavedWork
from crwd.tools.git.checkout import Checkout
from crwd.tools.git.paths import format_path
from crwd.workflows.context import WorkflowContext
from crwd.workflows.steps.pins import pin_object

_IGNORED = "ignored"
_MAX_PATHS_SHOWN = 10


def save_agent_commits(
    context: WorkflowContext, owner: str, checkout: Checkout, head: str
) -> list[SavedWork]:
    """Pin the agent's commits and stashes that the journal does not name yet. `head` is crwd's commit."""
    if not (tips := checkout.agent_commits.find_tips()):
        return []
    saved_commits = {work.commit for work in _list_saved_work(context)}
    if new_tips := {commit: kind for commit, kind in tips.items() if commit not in saved_commits}:
        checkout.agent_commits.import_commits(new_tips, head)
    return [
        SavedWork(why=kind, commit=commit, ref=pin_object(context, owner, kind, commit))
        for commit, kind in new_tips.items()
    ]


def save_ignored_work(context: WorkflowContext, owner: str, checkout: Checkout) -> SavedWork | None:
    """Pin a root commit of the files that .gitignore hid from the last snapshot, unless one is journaled."""
    if not (tree := checkout.snapshot_ignored_work()):
        return None
    repository = context.repository
    commits = (work.commit for work in _list_saved_work(context) if work.why == _IGNORED)
    if any(commit and repository.get_tree(commit) == tree for commit in commits):
        return None
    commit = repository.create_commit(tree, [], f"Ignored files of {owner}", signed=False)
    return SavedWork(why=_IGNORED, commit=commit, ref=pin_object(context, owner, _IGNORED, commit))


def describe_ignored_work(context: WorkflowContext, work: SavedWork) -> str:
    assert work.commit
    paths = list(context.repository.list_tree(work.commit).files)
    names = ", ".join(map(format_path, paths[:_MAX_PATHS_SHOWN]))
    remainder = f" and {len(paths) - _MAX_PATHS_SHOWN} more" if len(paths) > _MAX_PATHS_SHOWN else ""
    return f"A .gitignore file excludes {names}{remainder} from the change. See {work.ref}."


def _list_saved_work(context: WorkflowContext) -> list[SavedWork]:
    return [event.payload for event in context.journal.list_events(context.run_id, WorkSaved)]
