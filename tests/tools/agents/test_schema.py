import pytest

from crwd.model import agent_outputs
from crwd.model.base import Model
from crwd.tools.agents.schema import build_output_schema

OUTPUT_MODELS = [model for model in Model.__subclasses__() if model.__module__ == agent_outputs.__name__]
STRICT_KEYWORDS = {"type", "description", "enum", "anyOf", "items"}
OBJECT_KEYWORDS = {"properties", "required", "additionalProperties"}


def iter_nodes(schema):
    yield schema
    items = [schema["items"]] if "items" in schema else []
    for child in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items):
        yield from iter_nodes(child)


@pytest.mark.parametrize("output_model", OUTPUT_MODELS)
def test_output_schema_satisfies_strict_mode(output_model):
    schema = build_output_schema(output_model)
    assert list(schema["properties"]) == list(output_model.model_fields)
    for node in iter_nodes(schema):
        assert node.keys() <= STRICT_KEYWORDS | OBJECT_KEYWORDS
        assert node.keys() & {"type", "anyOf"}
        if node.get("type") == "object":
            assert (node["additionalProperties"], node["required"]) == (False, list(node["properties"]))


def test_field_descriptions_are_kept():
    finding = build_output_schema(agent_outputs.Review)["properties"]["findings"]["items"]
    assert (
        finding["properties"]["file"]["description"] == agent_outputs.Finding.model_fields["file"].description
    )


def test_field_named_like_keyword_is_kept_without_default():
    class Titled(Model):
        title: str = ""

    schema = build_output_schema(Titled)
    assert (schema["properties"], schema["required"]) == ({"title": {"type": "string"}}, ["title"])
