"""A plan that has been parsed and validated."""

from functools import cached_property
from typing import Literal

from crwd.model.base import Model, compute_digest
from crwd.model.regions import Region

MAX_BYTES = 16 * 2**20
MAX_ISSUES = 20_000
MAX_REGIONS = 1_000
# The `verify` that crwd writes where it finds no way to test a project.
PLACEHOLDER_VERIFY = "echo Replace this with the command that tests the project; exit 1"


class Issue(Model):
    id: str
    title: str
    description: str = ""
    criteria: tuple[str, ...] = ()
    done_when: tuple[str, ...] = ()
    regions: tuple[Region, ...] = ()
    # Its own `after`, and the member of its group that is listed before it.
    after: tuple[str, ...] = ()
    # The tracker's issues that it closes, each as #12 or OWNER/NAME#12.
    closes: tuple[str, ...] = ()

    @property
    def text_digest(self) -> str:
        return compute_digest(self.title, self.description, self.criteria)

    @property
    def slice_digest(self) -> str:
        return compute_digest(self.text_digest, sorted(self.after))


class Milestone(Model):
    id: str
    title: str
    criteria: tuple[str, ...] = ()
    surfaces: tuple[str, ...] = ()
    grade: Literal["C1", "C2", "C3", "C4", "C5"] = "C2"
    required_commands: tuple[str, ...] = ()
    issues: tuple[Issue, ...]

    def with_issues(self, issues: tuple[Issue, ...]) -> Milestone:
        """Unlike `model_copy`, this does not keep the cached properties."""
        return Milestone(**self.model_dump(exclude={"issues"}), issues=issues)

    @cached_property
    def by_id(self) -> dict[str, Issue]:
        return {issue.id: issue for issue in self.issues}

    @cached_property
    def design_digest(self) -> str:
        """A digest of what a design depends on. `done_when` is left out, since crwd runs that itself."""
        nodes = sorted((issue.id, issue.slice_digest, compute_digest(issue.regions)) for issue in self.issues)
        return compute_digest(self.title, self.criteria, nodes)


class Sandbox(Model):
    network: bool = False
    writable: tuple[str, ...] = ()


class Project(Model):
    """A plan's repository and target, and the commands that prepare and verify a checkout."""

    repo: str
    target: str
    base: str | None = None
    pr_base: str | None = None
    verify: tuple[str, ...]
    verify_node: tuple[str, ...] = ()
    verify_jobs: int | None = None
    verify_retries: int = 0
    setup: tuple[str, ...] = ()
    teardown: tuple[str, ...] = ()
    copied: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    sandbox: Sandbox = Sandbox()


class Plan(Model):
    id: str
    project: Project
    cap: int = 3
    design: bool = True
    milestones: tuple[Milestone, ...]

    @property
    def issues_by_id(self) -> dict[str, Issue]:
        return {issue.id: issue for milestone in self.milestones for issue in milestone.issues}
