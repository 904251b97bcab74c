import json
import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from crwd.errors import PlanError
from crwd.tools.plan_file.field_specs import (
    ISSUE_FIELDS,
    MILESTONE_FIELDS,
    PLAN_FIELDS,
    REGION_FIELDS,
    SANDBOX_FIELDS,
)
from crwd.tools.plan_file.reader import parse_plan
from crwd.tools.plan_file.schema import build_plan_schema
from tests.tools.plan_file.helpers import DOCUMENTED_PLAN, MANUAL

PLAN_PATH = Path("/project/plan.yaml")
VALIDATOR = jsonschema.Draft7Validator(build_plan_schema())
ISSUE, REGION = {"id": "b", "title": "B"}, {"path": "a.py"}
MILESTONE = {"id": "m", "issues": [ISSUE]}
ABSENT = object()
VALUES = [
    *(ABSENT, None, "", " ", [], "a", ["a"], [["a"]], [""], {"a": "b"}, 0, 2, -1, 1.5, "2", [2], True, "No"),
    *("web", ["TUI", "logic"], ["web", "tv"]),
    *("C3", "tree", "delete", "#12", "acme/widget#12", REGION, [REGION, "a"], {"network": "on"}),
    *(ISSUE, [ISSUE], MILESTONE, [MILESTONE]),
]
OTHER_ISSUE = {"id": "a", "title": "A"}
# By mapping type: its fields, a valid instance, and a function that embeds an instance in a plan.
MAPPING_TYPES = {
    "plan": (PLAN_FIELDS, {"verify": "true", "issues": [OTHER_ISSUE]}, lambda plan: plan),
    "sandbox": (
        SANDBOX_FIELDS,
        {},
        lambda sandbox: {"verify": "true", "issues": OTHER_ISSUE, "sandbox": sandbox},
    ),
    "milestone": (
        MILESTONE_FIELDS,
        MILESTONE,
        lambda milestone: {"verify": "true", "milestones": [milestone]},
    ),
    "issue": (ISSUE_FIELDS, ISSUE, lambda issue: {"verify": "true", "issues": [issue, OTHER_ISSUE]}),
    "region": (
        REGION_FIELDS,
        REGION,
        lambda region: {"verify": "true", "issues": OTHER_ISSUE | {"regions": region}},
    ),
}
# Errors that a schema cannot detect from the type of one value.
SEMANTIC_ERROR_PATTERN = "names the unknown issue|duplicate id|is empty$"


def list_structural_errors(plan):
    try:
        parse_plan(json.dumps(plan), PLAN_PATH)
    except PlanError as error:
        return [line for line in str(error).splitlines() if not re.search(SEMANTIC_ERROR_PATTERN, line)]
    return []


@pytest.mark.parametrize(
    ("field_specs", "valid_mapping", "embed_in_plan"), MAPPING_TYPES.values(), ids=MAPPING_TYPES
)
def test_schema_and_reader_agree_on_every_field(field_specs, valid_mapping, embed_in_plan):
    outcomes = set()
    for name in (*field_specs, "unknown_field"):
        for value in VALUES:
            mapping = valid_mapping | {name: value}
            plan = embed_in_plan({key: item for key, item in mapping.items() if item is not ABSENT})
            errors = list_structural_errors(plan)
            assert VALIDATOR.is_valid(plan) == (not errors), (plan, errors)
            outcomes.add(not errors)
    assert outcomes == {True, False}


def test_printed_schema_is_valid_and_accepts_init_output_and_documented_example(harness):
    schema = json.loads(harness.run_crwctl("plan", "schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    assert schema["definitions"]["issue"]["properties"]["after"]["description"]
    for text in (harness.client.init(output="-")["text"], DOCUMENTED_PLAN):
        jsonschema.validate(YAML(typ="safe").load(text), schema)


def test_manual_documents_every_plan_and_issue_field():
    for name in {*PLAN_FIELDS, *ISSUE_FIELDS}:
        assert f"`{name}`" in MANUAL
