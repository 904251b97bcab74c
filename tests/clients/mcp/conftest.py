import contextlib

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.types import Implementation

from tests.clients.mcp.client import SERVER_COMMAND, McpTestClient


@pytest.fixture
def create_parent(harness):
    """Yield a factory of MCP clients. Each starts its own server in the directory of the plans."""
    harness.client.start()
    with start_blocking_portal() as portal, contextlib.ExitStack() as clients:

        def connect_client(*options, **settings):
            command, *arguments = *SERVER_COMMAND, *options
            server = StdioServerParameters(command=command, args=arguments, env=harness.env, cwd=harness.root)
            client = Client(server, client_info=Implementation(name="overseer", version="1"), **settings)
            return McpTestClient(portal, clients.enter_context(portal.wrap_async_context_manager(client)))

        yield connect_client


@pytest.fixture
def parent(create_parent):
    return create_parent()
