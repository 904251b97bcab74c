"""The JSON Schema of a plan file, for editors. It checks structure, but not paths or dependencies."""

from typing import Any

from crwd.policy.publishing import ISSUE_REFERENCE_PATTERN
from crwd.tools.plan_file.field_specs import (
    ISSUE_FIELDS,
    MAX_ID_LENGTH,
    MILESTONE_CONTENT_FIELDS,
    MILESTONE_FIELDS,
    PLAN_FIELDS,
    REGION_FIELDS,
    SANDBOX_FIELDS,
    FieldSpec,
    FieldSpecs,
)
from crwd.tools.plan_file.fields import BOOLEAN_LITERALS

type Schema = dict[str, Any]


def build_plan_schema() -> Schema:
    # An editor's YAML parser converts 1.10 to a number and true to a boolean. crwd reads both as text.
    text_schema = {"type": ["string", "number", "boolean"], "pattern": r"\S"}
    boolean_pattern = "|".join(map(_to_case_insensitive_pattern, BOOLEAN_LITERALS))
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "crwd plan",
        "description": "The issues to deliver, and the commands that judge them.",
        **_build_object_schema(PLAN_FIELDS),
        "if": _build_required_schema("milestones"),
        "then": {"properties": {name: _build_reference("unset") for name in MILESTONE_CONTENT_FIELDS}},
        "else": _build_required_schema("issues"),
        "definitions": {
            "unset": {"type": ["null", "string", "array"], "pattern": r"^\s*$", "maxItems": 0},
            "text": text_schema,
            "id": {**text_schema, "maxLength": MAX_ID_LENGTH},
            "flag": {"type": ["boolean", "string"], "pattern": f"^({boolean_pattern})$"},
            "reference": {
                "type": ["integer", "string"],
                "minimum": 1,
                "pattern": f"^{ISSUE_REFERENCE_PATTERN}$",
            },
            "region": {"anyOf": [_build_reference("text"), _build_object_schema(REGION_FIELDS)]},
            "issue": _build_object_schema(ISSUE_FIELDS),
            "milestone": _build_object_schema(MILESTONE_FIELDS),
            "sandbox": _build_object_schema(SANDBOX_FIELDS),
        },
    }


def _to_case_insensitive_pattern(literal: str) -> str:
    """Expand `no` to `[nN][oO]`, since JSON Schema patterns take no flags."""
    return "".join(f"[{letter}{letter.upper()}]" for letter in literal)


def _build_reference(definition_name: str) -> Schema:
    return {"$ref": f"#/definitions/{definition_name}"}


def _build_required_schema(field_name: str) -> Schema:
    """Build a schema that requires `field_name` to be present and set."""
    return {"required": [field_name], "properties": {field_name: {"not": _build_reference("unset")}}}


def _build_object_schema(specs: FieldSpecs) -> Schema:
    return {
        "type": "object",
        "properties": {name: _build_field_schema(spec) for name, spec in specs.items()},
        "required": [name for name, spec in specs.items() if spec.is_required],
        "additionalProperties": False,
    }


def _build_field_schema(spec: FieldSpec) -> Schema:
    alternatives = [value_schema := _build_value_schema(spec)]
    if spec.is_list:
        limit = {"maxItems": spec.max_items} if spec.max_items else {}
        alternatives.insert(0, {"type": "array", "items": value_schema, "minItems": 1, **limit})
    if not spec.is_required:
        alternatives.append(_build_reference("unset"))
    return {"description": spec.description, "anyOf": alternatives}


def _build_value_schema(spec: FieldSpec) -> Schema:
    if spec.ignores_case:
        pattern = "|".join(map(_to_case_insensitive_pattern, spec.choices))
        # An editor offers the values of `enum` as completions.
        return {"anyOf": [{"enum": list(spec.choices)}, {"type": "string", "pattern": f"^({pattern})$"}]}
    if spec.choices:
        return {"enum": list(spec.choices)}
    if spec.value_type == "number":
        digits = "0*[1-9][0-9]*" if spec.minimum else "[0-9]+"
        return {"type": ["integer", "string"], "minimum": spec.minimum, "pattern": rf"^\+?{digits}$"}
    return _build_reference(spec.value_type)
