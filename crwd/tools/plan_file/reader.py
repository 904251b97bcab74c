"""Converts a plan file into a validated `Plan`."""

import os
import re
import stat
from pathlib import Path
from typing import Any

from crwd.errors import PlanError
from crwd.model.plan import MAX_BYTES, Issue, Milestone, Plan, Project, Sandbox
from crwd.model.regions import Region
from crwd.policy.publishing import parse_issue_reference
from crwd.tools.diagnostics import Diagnostics, format_unknown_name, quote_text
from crwd.tools.plan_file.composer import SIZE_LIMIT_TEXT
from crwd.tools.plan_file.dependencies import IssueDeclaration, check_dependencies, format_duplicate_id
from crwd.tools.plan_file.field_specs import (
    GRADES,
    ISSUE_FIELDS,
    MAX_ID_LENGTH,
    MILESTONE_CONTENT_FIELDS,
    MILESTONE_FIELDS,
    PLAN_FIELDS,
    SANDBOX_FIELDS,
    SURFACES,
)
from crwd.tools.plan_file.fields import FieldReader
from crwd.tools.plan_file.nodes import MappingNode, Node, ScalarNode
from crwd.tools.plan_file.parser import parse_yaml
from crwd.tools.plan_file.paths import read_paths, read_region

_CONTROL_CHARACTER_PATTERN = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")
# Python decodes the non-UTF-8 bytes of a file name as surrogates.
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")
_VARIABLE_NAME_PATTERN = re.compile(r"[^\s=$,*]+")


def read_plan(path: Path) -> Plan:
    """Read the plan file at `path`. Raise a `PlanError` that lists every error in it."""
    return parse_plan(_read_plan_text(path), path)


def parse_plan(text: str, path: Path) -> Plan:
    """Parse `text` as the content of `path`, which supplies the default id and repository."""
    diagnostics = Diagnostics(PlanError, path)
    plan = _PlanBuilder(path, diagnostics).build_plan(_parse_root(text, diagnostics))
    diagnostics.raise_if_errors()
    return plan


def read_plan_settings(path: Path) -> dict[str, Any]:
    """Return the project settings that the file at `path` sets, by field name. Its issues are not checked."""
    diagnostics = Diagnostics(PlanError, path)
    root = _parse_root(_read_plan_text(path), diagnostics)
    project = _PlanBuilder(path, diagnostics).build_project(root, path.stem).model_dump(exclude={"repo"})
    settings = {**project, "copy": project.pop("copied"), **_read_run_options(root)}
    diagnostics.raise_if_errors()
    return {name: value for name, value in settings.items() if root.has_value(name)}


def _read_plan_text(path: Path) -> str:
    diagnostics = Diagnostics(PlanError, path)
    try:
        # Opening a FIFO could block indefinitely.
        if not stat.S_ISREG(path.stat().st_mode):
            message = "the path is not a regular file; name the plan's YAML or JSON file"
            diagnostics.raise_fatal_error(None, message)
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        diagnostics.raise_fatal_error(None, f"cannot read the plan: {error.strerror}")
    if len(data) > MAX_BYTES:
        diagnostics.raise_fatal_error(None, f"the plan is larger than {SIZE_LIMIT_TEXT}; split it")
    return diagnostics.decode_text(data)


def _parse_root(text: str, diagnostics: Diagnostics) -> FieldReader:
    root = parse_yaml(text, diagnostics)
    if not isinstance(root, MappingNode):
        message = "a plan must be a mapping, with the fields `verify:` and `issues:`"
        diagnostics.raise_fatal_error(root.line, message)
    return FieldReader(root, "the plan", PLAN_FIELDS, diagnostics)


def _read_run_options(root: FieldReader) -> dict[str, Any]:
    return _drop_unset(cap=root.read_integer("cap", minimum=1), design=root.read_boolean("design"))


def _drop_unset(**values: object) -> dict[str, Any]:
    """Return the `values` that are not None, so that a model's defaults apply to the others."""
    return {name: value for name, value in values.items() if value is not None}


def _check_id(fields: FieldReader, field_name: str, value: str) -> None:
    if len(value) > MAX_ID_LENGTH:
        error = f"has {len(value)} characters, over the limit of {MAX_ID_LENGTH}; shorten it"
        fields.add_error(field_name, f"the id {quote_text(value)} {error}")
    elif _CONTROL_CHARACTER_PATTERN.search(value):
        fields.add_error(field_name, f"the id {quote_text(value)} contains a control character; remove it")
    elif _SURROGATE_PATTERN.search(value):
        fields.add_error(field_name, "the file's name is not UTF-8; name the plan with `plan:`")


def _read_id(fields: FieldReader) -> str:
    value = fields.read_required_string("id")
    _check_id(fields, "id", value)
    return value


def _read_sandbox(root: FieldReader) -> Sandbox:
    fields = root.read_mapping("sandbox", SANDBOX_FIELDS)
    if fields is None:
        return Sandbox()
    return Sandbox(network=bool(fields.read_boolean("network")), writable=fields.read_strings("writable"))


class _PlanBuilder:
    def __init__(self, path: Path, diagnostics: Diagnostics) -> None:
        self._path = path
        self._diagnostics = diagnostics
        self._declarations: list[IssueDeclaration] = []
        self._last_issue_by_group: dict[str, str] = {}
        # Aliases can repeat a region's node a million times, so each node is read once.
        self._region_cache: dict[Node, Region | None] = {}

    def build_plan(self, root: FieldReader) -> Plan:
        plan_id = root.read_string("plan") or self._path.stem
        _check_id(root, "plan", plan_id)
        if root.has_value("milestones"):
            milestones = self._build_milestones(root)
        else:
            milestones = (self._build_milestone(root, plan_id, milestone_index=0),)
        check_dependencies(self._declarations, self._diagnostics)
        project = self.build_project(root, plan_id)
        return Plan(id=plan_id, project=project, milestones=milestones, **_read_run_options(root))

    def build_project(self, root: FieldReader, plan_id: str) -> Project:
        root.require_value("verify")
        target = root.read_string("target") or f"bundle/{plan_id}"
        pr_base = root.read_string("pr_base")
        if pr_base == target:
            message = f"`pr_base` is the target, {quote_text(target)}; name the branch to merge into"
            root.add_error("pr_base", message)
        return Project(
            repo=self._resolve_repo(root),
            target=target,
            base=root.read_string("base"),
            pr_base=pr_base,
            verify=root.read_strings("verify"),
            verify_node=root.read_strings("verify_node"),
            verify_jobs=root.read_integer("verify_jobs", minimum=1),
            verify_retries=root.read_integer("verify_retries", minimum=0) or 0,
            setup=root.read_strings("setup"),
            teardown=root.read_strings("teardown"),
            copied=read_paths(root, "copy", self._diagnostics),
            keep=read_paths(root, "keep", self._diagnostics),
            shared=read_paths(root, "shared", self._diagnostics),
            pass_env=self._read_pass_env(root),
            sandbox=_read_sandbox(root),
        )

    def _resolve_repo(self, root: FieldReader) -> str:
        repo = os.path.realpath(self._path.parent / os.path.expanduser(root.read_string("repo") or "."))
        if _SURROGATE_PATTERN.search(repo):
            root.add_error("repo", f"the path {quote_text(repo)} is not UTF-8; rename the directory")
        return repo

    def _read_pass_env(self, root: FieldReader) -> tuple[str, ...]:
        scalars = root.read_scalars("pass_env")
        for scalar in scalars:
            if not _VARIABLE_NAME_PATTERN.fullmatch(scalar.text):
                # The message omits the value, which may contain a secret.
                message = "`pass_env` takes a list of bare names, such as [NPM_TOKEN]"
                self._diagnostics.add_error(scalar.line, message)
        return tuple(scalar.text for scalar in scalars)

    def _build_milestones(self, root: FieldReader) -> tuple[Milestone, ...]:
        for name in filter(root.has_value, MILESTONE_CONTENT_FIELDS):
            message = f"a plan cannot have both `{name}` and `milestones`; move it into a milestone"
            root.add_error(name, message)
        milestones = []
        first_line_by_id: dict[str, int] = {}
        for index, node in enumerate(root.list_items("milestones")):
            if fields := root.open_mapping(node, "the milestone", MILESTONE_FIELDS):
                milestone_id = _read_id(fields)
                if milestone_id and milestone_id in first_line_by_id:
                    fields.add_error("id", format_duplicate_id(milestone_id, first_line_by_id[milestone_id]))
                first_line_by_id.setdefault(milestone_id, fields.get_line("id"))
                milestones.append(self._build_milestone(fields, milestone_id, index))
        return tuple(milestones)

    def _build_milestone(self, fields: FieldReader, milestone_id: str, milestone_index: int) -> Milestone:
        fields.require_value("issues")
        issues = (
            fields.open_mapping(node, "the issue", ISSUE_FIELDS) for node in fields.list_items("issues")
        )
        return Milestone(
            id=milestone_id,
            title=fields.read_string("title") or milestone_id,
            criteria=fields.read_strings("criteria"),
            surfaces=self._read_surfaces(fields),
            required_commands=fields.read_strings("required_commands"),
            issues=tuple(self._build_issue(issue, milestone_index) for issue in issues if issue),
            **_drop_unset(grade=fields.read_choice("grade", GRADES)),
        )

    def _read_surfaces(self, fields: FieldReader) -> tuple[str, ...]:
        scalars = fields.read_scalars("surfaces")
        for scalar in scalars:
            if scalar.text.lower() not in SURFACES:
                self._diagnostics.add_error(
                    scalar.line, format_unknown_name("surface", scalar.text, SURFACES)
                )
        return tuple(scalar.text for scalar in scalars)

    def _build_issue(self, fields: FieldReader, milestone_index: int) -> Issue:
        issue_id = _read_id(fields)
        predecessor = self._append_to_group(fields, issue_id)
        declaration = IssueDeclaration(
            issue_id, fields.get_line("id"), milestone_index, fields.read_scalars("after"), predecessor
        )
        self._declarations.append(declaration)
        return Issue(
            id=issue_id,
            title=fields.read_required_string("title"),
            description=fields.read_string("description") or "",
            criteria=fields.read_strings("criteria"),
            done_when=fields.read_strings("done_when"),
            regions=self._read_regions(fields),
            after=tuple(declaration.dependencies),
            closes=self._read_closes(fields),
        )

    def _append_to_group(self, fields: FieldReader, issue_id: str) -> ScalarNode | None:
        """Append `issue_id` to its group, if it has one, and return a reference to the previous member."""
        group = fields.read_string("group")
        if not group or not issue_id:
            return None
        previous_id = self._last_issue_by_group.get(group)
        self._last_issue_by_group[group] = issue_id
        return ScalarNode(fields.get_line("group"), previous_id) if previous_id else None

    def _read_regions(self, fields: FieldReader) -> tuple[Region, ...]:
        nodes = fields.list_items("regions")
        for node in nodes:
            if node not in self._region_cache:
                self._region_cache[node] = read_region(fields, node, self._diagnostics)
        return tuple(region for node in nodes if (region := self._region_cache[node]))

    def _read_closes(self, fields: FieldReader) -> tuple[str, ...]:
        references = []
        for scalar in fields.read_scalars("closes"):
            if reference := parse_issue_reference(scalar.text):
                references.append(reference)
            else:
                message = f"`closes` takes an issue's number, or OWNER/NAME#12, not {quote_text(scalar.text)}"
                self._diagnostics.add_error(scalar.line, message)
        return tuple(references)
