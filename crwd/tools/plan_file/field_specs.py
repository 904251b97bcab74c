"""A plan file's fields, shared by the reader, the JSON Schema and the comments that the writer generates."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from crwd.model.plan import MAX_ISSUES, MAX_REGIONS, Milestone
from crwd.model.regions import Region
from crwd.policy.final_gate import QA_SURFACES

MAX_ID_LENGTH = 200
SURFACES = (*sorted(QA_SURFACES), "logic")
GRADES = get_args(Milestone.model_fields["grade"].annotation)
REGION_KINDS = get_args(Region.model_fields["kind"].annotation)
REGION_CHANGES = get_args(Region.model_fields["change"].annotation)

type ValueType = Literal[
    "text", "id", "flag", "number", "reference", "region", "issue", "milestone", "sandbox"
]


class FieldSpec(NamedTuple):
    description: str
    value_type: ValueType = "text"
    # A list field also accepts a single value.
    is_list: bool = False
    is_required: bool = False
    choices: tuple[str, ...] = ()
    ignores_case: bool = False
    minimum: int = 1
    max_items: int | None = None


type FieldSpecs = Mapping[str, FieldSpec]

REGION_FIELDS: FieldSpecs = {
    "path": FieldSpec(
        "From the repository's root. It is taken literally, and may hold a #.", is_required=True
    ),
    "kind": FieldSpec("Inferred if left out.", choices=REGION_KINDS),
    "symbol": FieldSpec("A name in the file, such as Parser.read."),
    "change": FieldSpec("What happens to it. Default: edit.", choices=REGION_CHANGES),
    "exclusive": FieldSpec("Whether the issue runs alone.", "flag"),
}
ISSUE_FIELDS: FieldSpecs = {
    "id": FieldSpec("Unique in the whole plan.", "id", is_required=True),
    "title": FieldSpec("What it delivers, in a line.", is_required=True),
    "description": FieldSpec("What to build, for the agents."),
    "criteria": FieldSpec("What must hold afterwards.", is_list=True),
    "done_when": FieldSpec("Commands that pass once the issue is done.", is_list=True),
    "regions": FieldSpec(
        "What it may edit: a file, a directory/ or a file#symbol. Issues that overlap do not run together.",
        "region",
        is_list=True,
        max_items=MAX_REGIONS,
    ),
    "after": FieldSpec("The ids of issues that land first.", is_list=True),
    "group": FieldSpec("Any name. The issue waits for the one listed before it in the same group."),
    "closes": FieldSpec(
        "GitHub issues that the pull request closes: 12, or OWNER/NAME#12.", "reference", is_list=True
    ),
}
# A plan without `milestones` has these at its top level.
MILESTONE_CONTENT_FIELDS: FieldSpecs = {
    "title": FieldSpec("What the milestone delivers."),
    "criteria": FieldSpec("What must hold for the milestone as a whole.", is_list=True),
    "surfaces": FieldSpec(
        "With web, tui or desktop among them, the close includes QA.",
        is_list=True,
        choices=SURFACES,
        ignores_case=True,
    ),
    "grade": FieldSpec("How strictly QA is judged. Default: C2.", choices=GRADES),
    "required_commands": FieldSpec(
        "What must pass before the milestone closes. Default: verify.", is_list=True
    ),
    "issues": FieldSpec("The work.", "issue", is_list=True, max_items=MAX_ISSUES),
}
MILESTONE_FIELDS: FieldSpecs = {
    "id": FieldSpec("Unique among the milestones.", "id", is_required=True),
    **MILESTONE_CONTENT_FIELDS,
    "issues": MILESTONE_CONTENT_FIELDS["issues"]._replace(is_required=True),
}
SANDBOX_FIELDS: FieldSpecs = {
    "network": FieldSpec("Whether it may use the network, localhost included. This opens all of it.", "flag"),
    "writable": FieldSpec(
        "Directories that it may write outside its checkout, such as caches.", is_list=True
    ),
}
PLAN_FIELDS: FieldSpecs = {
    "plan": FieldSpec("The plan's id. Default: the file's name.", "id"),
    "repo": FieldSpec("A path in the repository. Default: this file's directory."),
    "base": FieldSpec("What the target branch starts from. Default: the current branch."),
    "target": FieldSpec("The branch that work lands on. Default: bundle/<plan>."),
    "pr_base": FieldSpec("The branch to open a pull request against. Without it, nothing is pushed."),
    "cap": FieldSpec("How many issues run at a time. Default: 3.", "number"),
    "design": FieldSpec("With false, no architect is called: each issue is built from its own text.", "flag"),
    "verify": FieldSpec(
        "Commands that must all exit 0 before anything lands.", is_list=True, is_required=True
    ),
    "verify_node": FieldSpec("Quicker commands for an issue's own commit. Default: verify.", is_list=True),
    "verify_jobs": FieldSpec("How many of this plan's verifications run at a time.", "number"),
    "verify_retries": FieldSpec("Further tries of a failed verification. Default: 0.", "number", minimum=0),
    "setup": FieldSpec("Commands that prepare a clean checkout, for an agent or for verify.", is_list=True),
    "teardown": FieldSpec("Commands that release what setup or verify started.", is_list=True),
    "copy": FieldSpec("Untracked files that each checkout gets a copy of.", is_list=True),
    "keep": FieldSpec("Ignored paths that stay when a checkout is cleaned for reuse.", is_list=True),
    "shared": FieldSpec("Paths that every issue may edit, such as lockfiles.", is_list=True),
    "sandbox": FieldSpec("What an executor may reach while it runs the tests.", "sandbox"),
    "pass_env": FieldSpec("Names of credential variables to let through to setup and verify.", is_list=True),
    **MILESTONE_CONTENT_FIELDS,
    "milestones": FieldSpec("Several milestones in order, in place of issues.", "milestone", is_list=True),
}
