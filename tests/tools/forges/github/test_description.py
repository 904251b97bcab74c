"""The validation of the fake server against GitHub's published API description."""

import os
from pathlib import Path

import graphql
import pydantic
import pytest

from tests.support.github_description import GRAPHQL_SCHEMA, RestDescription, complete_response


def test_description_rejects_invalid_requests_and_responses():
    def validate_request(operation="pulls.list", method="GET", path="/repos/a/b/pulls", body=None, **query):
        return RestDescription().validate_request(operation, method, path, ["a", "b"], query, body)

    for invalid_arguments in ({"path": "/repos/a/b/prs"}, {"status": "open"}, {"state": "merged"}):
        with pytest.raises((AssertionError, KeyError, pydantic.ValidationError)):
            validate_request(**invalid_arguments)
    for invalid_body in ({"head": "topic"}, {"head": "topic", "base": "main", "text": "Hi"}):
        with pytest.raises((AssertionError, pydantic.ValidationError)):
            validate_request("pulls.create", "POST", body=invalid_body)
    for invalid_item in ({"is_draft": True}, {"number": "first"}):
        with pytest.raises((AssertionError, pydantic.ValidationError)):
            complete_response(validate_request(), [invalid_item])


@pytest.mark.skipif(
    "GITHUB_GRAPHQL_SCHEMA" not in os.environ, reason="needs @octokit/graphql-schema from npm"
)
def test_graphql_schema_is_subset_of_published_schema():
    published = graphql.build_schema(Path(os.environ["GITHUB_GRAPHQL_SCHEMA"]).read_text(), assume_valid=True)
    assert not graphql.find_breaking_changes(GRAPHQL_SCHEMA, published)
