"""The `crwctl mcp` command. The MCP SDK is slow to import, so `crwctl --help` must not load it."""

import sys

import click

from crwctl.commands import POSITIVE_INT, json_option
from crwctl.terminal.output import Output
lazy from crwctl.mcp.server import run_server

# Many hosts time out a tool call after 60 seconds.
DEFAULT_MAX_WAIT_SECONDS = 50


@click.command()
@click.option(
    "--wait",
    "max_wait_seconds",
    type=POSITIVE_INT,
    default=DEFAULT_MAX_WAIT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="The timeout of the wait tool. Keep it below the host's timeout for a tool call.",
)
@json_option
@click.pass_obj
def mcp(output: Output, max_wait_seconds: int) -> None:
    """Serve crwd's tools to a parent agent, over MCP.

    The agent's host starts this, and speaks JSON-RPC on its stdin and stdout. Runs get its environment, and
    relative paths are read from its directory.

    \b
    Examples:
      codex mcp add crwd -- crwctl mcp
      claude mcp add crwd -- crwctl mcp
    """
    if sys.stdin.isatty():
        output.print_diagnostic(
            "Waiting for an MCP host on stdin. `crwctl mcp --help` shows how to add it to one."
        )
    run_server(max_wait_seconds)
