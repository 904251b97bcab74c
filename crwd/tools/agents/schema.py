"""The JSON Schema of an agent's output, restricted to what OpenAI's strict mode accepts."""

from functools import cache
from typing import Any

import pydantic

_OMITTED_KEYWORDS = ("$ref", "$defs", "default", "title")


@cache
def build_output_schema(model: type[pydantic.BaseModel]) -> dict[str, Any]:
    """Return the strict schema of `model`. The result is cached, so callers must not mutate it."""
    schema = model.model_json_schema()
    return _to_strict_schema(schema, schema.get("$defs", {}))


def _to_strict_schema(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    # Strict mode forbids `description` next to `$ref`. No output model is recursive, so all are inlined.
    referenced = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
    strict = {key: value for key, value in (referenced | node).items() if key not in _OMITTED_KEYWORDS}
    if "items" in strict:
        strict["items"] = _to_strict_schema(strict["items"], definitions)
    if "anyOf" in strict:
        strict["anyOf"] = [_to_strict_schema(variant, definitions) for variant in strict["anyOf"]]
    if "properties" in strict:
        fields = {name: _to_strict_schema(field, definitions) for name, field in strict["properties"].items()}
        strict |= {"properties": fields, "required": list(fields), "additionalProperties": False}
    return strict
