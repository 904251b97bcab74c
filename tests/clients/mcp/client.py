"""A parent agent for tests: calls `crwctl mcp` through the SDK's client, and parses the text replies."""

import json
import re

from crwctl.mcp.text import MAX_REPLY_CHARACTERS
from tests.support.harness import CRWCTL

SERVER_COMMAND = [*CRWCTL, "mcp"]


def parse_next_actions(reply):
    """Return the tool and arguments of each next action in `reply`."""
    matches = re.findall(r"^- .*?: (\w+) (\{.*\})$", reply, re.M)
    return [(tool, json.loads(arguments)) for tool, arguments in matches]


def parse_continuation(reply):
    """Return the tool and arguments that fetch the text omitted from `reply`, or None if it is complete."""
    match = re.search(r"^\[.*: (\w+) (\{.*\})\]$", reply, re.M)
    return match and (match[1], json.loads(match[2]))


def parse_run_id(reply):
    return re.search(r"^Run (\w{8}) ", reply, re.M)[1]


class McpTestClient:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def call_tool(self, tool, /, **arguments):
        return self.wait_for_reply(self.start_call(tool, **arguments))

    def start_call(self, tool, /, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def wait_for_reply(self, future, is_error=False):
        result = future.result()
        (content,) = result.content
        assert result.is_error == is_error, content.text
        assert len(content.text) <= MAX_REPLY_CHARACTERS
        return content.text

    def expect_error(self, tool, /, **arguments):
        return self.wait_for_reply(self.start_call(tool, **arguments), is_error=True)

    def call_next_action(self, reply, tool, /, **overrides):
        """Call `tool` with the arguments that `reply` suggests for it, updated with `overrides`."""
        return self.call_tool(tool, **dict(parse_next_actions(reply))[tool] | overrides)

    def fetch_pages(self, tool, /, **arguments):
        pages = [self.call_tool(tool, **arguments)]
        while continuation := parse_continuation(pages[-1]):
            next_tool, next_arguments = continuation
            pages.append(self.call_tool(next_tool, **next_arguments))
        return pages
