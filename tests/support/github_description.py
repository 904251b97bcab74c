"""Validates the fake GitHub server's requests and responses against GitHub's published API description.

githubkit's methods and models are generated from the OpenAPI description. The GraphQL schema is published
only on npm, so the subset that crwd uses is copied here. A test compares the two when it has both.
"""

import datetime
import functools
import inspect
import json
import types
import typing

import githubkit
import graphql
import httpx2
import pydantic

GRAPHQL_SCHEMA = graphql.build_schema("""
    scalar GitObjectID
    interface Node { id: ID! }
    type Query { node(id: ID!): Node }
    type Mutation { enqueuePullRequest(input: EnqueuePullRequestInput!): EnqueuePullRequestPayload }
    type PullRequest implements Node { id: ID!, isInMergeQueue: Boolean!, isMergeQueueEnabled: Boolean! }
    type MergeQueueEntry implements Node { id: ID! }
    input EnqueuePullRequestInput { pullRequestId: ID!, expectedHeadOid: GitObjectID }
    type EnqueuePullRequestPayload { mergeQueueEntry: MergeQueueEntry }
""")
_PLACEHOLDERS_BY_TYPE = {
    type(None): None,
    str: "",
    int: 0,
    float: 0.0,
    bool: False,
    datetime.datetime: "2027-01-01T00:00:00Z",
}

_get_type_adapter = functools.cache(pydantic.TypeAdapter)


class RestDescription:
    def __init__(self):
        self._last_request = None
        self._client = githubkit.GitHub(
            transport=httpx2.MockTransport(self._capture_request), http_cache=False
        )

    def validate_request(self, operation, method, path, path_parameters, query, body):
        """Assert that the generated method accepts the request and sends it unchanged. Return its model."""
        generated_method = functools.reduce(getattr, operation.split("."), self._client.rest)
        query = {name: int(value) if name.endswith("page") else value for name, value in query.items()}
        keywords = {f"{name}_" if name == "filter" else name: value for name, value in query.items()}
        parameters = inspect.signature(generated_method).parameters
        namespace = generated_method.__globals__ | vars(typing) | vars(githubkit.typing)
        for name, value in keywords.items():
            pydantic.TypeAdapter(eval(parameters[name].annotation, namespace)).validate_python(value)
        response = generated_method(*path_parameters, **keywords, **({"data": body} if body else {}))
        request = self._last_request
        assert (request.method, request.url.path) == (method, path)
        assert dict(request.url.params) == {name: str(value) for name, value in query.items()}
        assert not body or json.loads(request.content).items() >= body.items()
        return response._data_model

    def _capture_request(self, request):
        self._last_request = request
        return httpx2.Response(200)


def complete_response(model, partial_response):
    """Add placeholders for the required fields that `partial_response` lacks, and validate it as `model`."""
    response = _fill_placeholders(model, partial_response)
    _get_type_adapter(model).validate_python(response)
    return response


def _fill_placeholders(annotation, value=...):
    """Return `value` completed to match `annotation`. A `value` of `...` means that it is absent."""
    origin, type_args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _fill_placeholders(type_args[0], value)
    if origin is typing.Union:
        if value in (..., None) and type(None) in type_args:
            return None
        if not isinstance(value, dict | list | types.EllipsisType):
            return value
        members = (
            member for member in type_args if member is not type(None) and "UNSET" not in repr(member)[:30]
        )
        return _fill_placeholders(next(members), value)
    if origin is list:
        return [] if value is ... else [_fill_placeholders(type_args[0], item) for item in value]
    if inspect.isclass(annotation) and issubclass(annotation, pydantic.BaseModel):
        value = {} if value is ... else value
        fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
        assert value.keys() <= fields.keys(), f"{annotation.__name__} has no {value.keys() - fields.keys()}"
        names = (name for name, field in fields.items() if field.is_required() or name in value)
        return {name: _fill_placeholders(fields[name].annotation, value.get(name, ...)) for name in names}
    if value is not ...:
        return value
    return type_args[0] if origin is typing.Literal else _PLACEHOLDERS_BY_TYPE[annotation]
