"""The checks of a plan that come before any paid call."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from crwd.errors import PlanError, Refusal
from crwd.journal.store import JournalReader
from crwd.model.plan import PLACEHOLDER_VERIFY, Milestone, Plan, Project
from crwd.model.roles import RoleName, Settings
from crwd.protocol.paths import Paths
from crwd.tools.config import read_config, resolve_roles
from crwd.tools.execution.environment import Environment
from crwd.tools.execution.host_imports import find_working_tree_leaks
from crwd.tools.git.repository import Repository
from crwd.workflows.pull_request.publisher import BranchPublisher
from crwd.workflows.steps.reuse import find_landed_nodes, list_related_runs


def read_settings(paths: Paths, environment: Environment, required_roles: Collection[RoleName]) -> Settings:
    config = read_config(paths.config)
    return Settings(roster=resolve_roles(config, environment.variables, required_roles), limits=config.limits)


def open_repository(directory: Path, variables: dict[str, str]) -> tuple[Repository, Environment]:
    """Return the repository of `directory`, and `variables` without those that point into its worktrees."""
    discovered = Repository.from_directory(directory, Environment.from_shell(variables, []).variables)
    environment = Environment.from_shell(variables, discovered.list_worktrees())
    return Repository(discovered.git_dir, environment.variables), environment


@dataclass(frozen=True)
class ResolvedProject:
    """A plan's project, with its repository's root and its default base filled in."""

    project: Project
    repository: Repository
    environment: Environment
    # The target's tip or, if the target does not exist yet, the commit at which it will start.
    tip: str
    target_exists: bool

    @classmethod
    def from_project(cls, project: Project, variables: dict[str, str]) -> Self:
        directory = Path(project.repo)
        repository, environment = open_repository(directory, variables)
        repository.check_usable()
        root = repository.find_top_level(directory) or repository.git_dir
        if error := repository.find_branch_name_error(project.target):
            raise PlanError(f"{project.target!r} cannot be the target: {error}. Set `target` in the plan.")
        for path in project.copied:
            if not (root / path).exists():
                raise PlanError(f"`copy` names {path}, which is not in {root}.")
        base = project.base or repository.get_current_branch(directory)
        target_tip = repository.get_branch_tip(project.target)
        base_tip = repository.resolve_commit(base, directory) if base else None
        if project.base and not base_tip:
            raise PlanError(f"The base {base!r} is not a branch or commit of {root}.")
        if not (tip := target_tip or base_tip):
            raise PlanError(f"{root} is on no branch with a commit. Set `base` in the plan.")
        resolved = project.model_copy(update={"repo": str(root), "base": base})
        return cls(resolved, repository, environment, tip, target_tip is not None)

    def find_fork_point(self) -> str | None:
        """Return the newest commit that the target shares with its base."""
        base = self.project.base
        base_tip = self.repository.resolve_commit(base) if base and self.target_exists else base and self.tip
        return self.repository.find_merge_base(base_tip, self.tip) if base_tip else None

    def require_verify(self) -> None:
        if PLACEHOLDER_VERIFY in self.project.verify:
            raise PlanError("`verify` is a placeholder. Replace it with the project's test command.")

    def require_isolation(self, milestone: Milestone) -> None:
        """Refuse a plan whose commands would test the user's working tree in place of a checkout."""
        project, worktrees = self.project, self.repository.list_worktrees()
        done_when = (command for issue in milestone.issues for command in issue.done_when)
        commands = [*project.setup, *project.verify, *project.verify_node, *done_when]
        commands += milestone.required_commands
        variables = self.environment.get_command_variables(project.pass_env)
        if leak := next(find_working_tree_leaks(project, commands, variables, worktrees), None):
            raise PlanError(f"Verification could pass on the code in your working tree: {leak}")

    def require_unused_target(self) -> None:
        if usage := self.repository.find_branch_usage(self.project.target):
            message = f"{self.project.target} is {usage}, and crwd never moves a branch that is in use."
            raise Refusal("target_checked_out", f"{message} Switch away from it, or set another `target`.")

    def require_forge_access(self) -> None:
        if base := self.project.pr_base:
            BranchPublisher.from_branches(
                self.repository, self.environment, self.project.target, base
            ).check_access(self.tip)

    def create_target(self) -> None:
        if not self.target_exists:
            self.repository.move_branch(self.project.target, self.tip, None, "crwd: create the target")


def choose_milestone(
    journal: JournalReader, plan: Plan, resolved: ResolvedProject, requested: str | None
) -> Milestone:
    """Return the `requested` milestone, or else the first that is not closed, or else the last."""
    by_id = {milestone.id: milestone for milestone in plan.milestones}
    if requested is not None and requested not in by_id:
        raise Refusal(
            "unknown_milestone", f"The plan has no milestone {requested!r}, only {', '.join(by_id)}."
        )
    if len(by_id) == 1:
        return plan.milestones[0]
    reuse = find_landed_nodes(journal, resolved.repository, plan.id, resolved.tip, plan.issues_by_id)
    landed = reuse.nodes
    runs = list_related_runs(journal, resolved.repository, plan.id)
    closed = {run.milestone for run in runs if run.final_state == "succeeded" and not run.lands_head}
    unclosed = (
        milestone
        for milestone in plan.milestones
        if milestone.id not in closed or milestone.by_id.keys() - landed
    )
    chosen = by_id[requested] if requested else next(unclosed, plan.milestones[-1])
    require_predecessors(chosen, reuse.unreverted_nodes)
    return chosen


def require_predecessors(milestone: Milestone, landed: Collection[str]) -> None:
    for issue in milestone.issues:
        for other in issue.after:
            if other not in milestone.by_id and other not in landed:
                message = f"{issue.id} comes after {other} of an earlier milestone, which is not landed."
                raise Refusal("predecessor_not_landed", message)
