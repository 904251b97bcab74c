"""What a run was started to do. It never changes during the run."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from crwd.errors import CrwdError
from crwd.model.base import Model
from crwd.model.plan import Issue, Milestone, Project
from crwd.model.roles import RoleName
from crwd.model.stops import Escalation

_REVIEWERS: tuple[RoleName, ...] = ("unit-check", "unit-check-fallback")

# A repository's git directory, and a branch in it.
type Target = tuple[str, str]


class NodeRetry(Model):
    """How a node continues from an earlier run."""

    commit: str | None
    # The target's tip that `commit` was built on.
    base: str | None = None
    escalation: Escalation | None
    note: str | None = None
    allow: tuple[str, ...] = ()
    # What its executors have said that `commit` does.
    description: str = ""


class LandRequest(Model):
    head: str
    authors: tuple[str, ...] = ()
    fix_round: int = 0


class _Spec(Model):
    plan: str
    git_dir: str
    # The target's tip when the run started, or the commit that a draft reads.
    start: str
    token_budget: int
    started_by: str


class DraftSpec(_Spec):
    """Draft a plan from a goal. The run has no nodes, and changes no branch."""

    kind: Literal["draft"] = "draft"
    repo: str
    goal: str

    design: ClassVar[bool] = False
    required_roles: ClassVar[tuple[RoleName, ...]] = ("architect",)

    @property
    def milestone(self) -> str:
        return self.plan


class _DeliverySpec(_Spec):
    plan_file: str
    milestone: str
    project: Project
    # The newest commit that the target shared with its base when the run started.
    fork_point: str | None = None

    @property
    def repo(self) -> str:
        return self.project.repo

    @property
    def target(self) -> Target:
        return self.git_dir, self.project.target


class MilestoneSpec(_DeliverySpec):
    """Design, build, land and close a milestone."""

    kind: Literal["milestone"] = "milestone"
    cap: int
    design: bool
    retries: dict[str, NodeRetry] = Field(default_factory=dict)

    @property
    def required_roles(self) -> tuple[RoleName, ...]:
        return list_milestone_roles(design=self.design)


class _SingleHeadSpec(_DeliverySpec):
    cap: ClassVar[int] = 1
    design: ClassVar[bool] = False
    retries: ClassVar[Mapping[str, NodeRetry]] = frozendict()


class LandSpec(_SingleHeadSpec):
    """Verify, review and land a head that was made outside a run."""

    kind: Literal["land"] = "land"
    land: LandRequest

    required_roles: ClassVar[tuple[RoleName, ...]] = _REVIEWERS


class SyncSpec(_SingleHeadSpec):
    """Merge `head`, the base's tip, into the target. The merge is verified, but not reviewed."""

    kind: Literal["sync"] = "sync"
    head: str

    required_roles: ClassVar[tuple[RoleName, ...]] = ()

    @staticmethod
    def build_milestone(project: Project) -> Milestone:
        """Return the single node under which the merge waits in the landing queue."""
        title = f"Bring {project.base} into {project.target}"
        return Milestone(id="sync", title=title, issues=(Issue(id="sync", title=title),))


DeliverySpec = MilestoneSpec | LandSpec | SyncSpec
RunSpec = Annotated[DeliverySpec | DraftSpec, Field(discriminator="kind")]


def require_delivery(spec: RunSpec) -> DeliverySpec:
    """Narrow `spec` in code that only a run with nodes reaches."""
    if isinstance(spec, DraftSpec):
        raise CrwdError(f"Expected a run with a project, but {spec.plan} is a draft.")
    return spec


def list_milestone_roles(*, design: bool) -> tuple[RoleName, ...]:
    designers: tuple[RoleName, ...] = ("architect", "critic") if design else ()
    return (*designers, "explorer", "executor", "executor-t1", *_REVIEWERS, "crosscheck")


def get_sync_plan_id(plan_id: str) -> str:
    """Return the plan id of the syncs of `plan_id`. It differs, so that a sync can run beside the plan."""
    return f"{plan_id}:sync"
