"""Commands that manage the daemon."""

from collections.abc import Iterator

import click

from crwctl.client import Client, NotRunning
from crwctl.commands import json_option, pass_client
from crwctl.display.text import format_count
from crwctl.terminal import exit_codes
from crwctl.terminal.output import Output
from crwd.protocol.responses import Installed, Status, Stopped


@click.group()
@json_option
def daemon() -> None:
    """Start, stop, install or inspect the daemon.

    \b
    Example:
      crwctl daemon status
    """


@daemon.command()
@pass_client
def start(client: Client, output: Output) -> None:
    """Start the daemon, unless it is running. Other commands do this automatically.

    \b
    Example:
      crwctl daemon start
    """
    output.print_result(client.start(), _format_status)


@daemon.command()
@pass_client
def stop(client: Client, output: Output) -> None:
    """Stop the daemon. Its runs resume when it next starts.

    \b
    Example:
      crwctl daemon stop
    """
    output.print_result(client.stop(), _format_stop_result)


@daemon.command()
@pass_client
def install(client: Client, output: Output) -> None:
    """Install the daemon as a systemd user service. Live runs continue.

    \b
    Example:
      crwctl daemon install
    """
    output.print_result(client.install(), _format_install_result)


@daemon.command()
@pass_client
def status(client: Client, output: Output) -> int:
    """Show whether the daemon is running. Exits 4 if it is not.

    \b
    Example:
      crwctl daemon status --json
    """
    try:
        output.print_result(client.status(), _format_status)
    except NotRunning as error:
        output.print_line(str(error))
        output.print_json({"running": False, "pid": None})
        return exit_codes.NO_DAEMON
    return exit_codes.OK


def _format_status(result: Status) -> Iterator[str]:
    live_runs = format_count(result["live_runs"], "live run")
    yield f"crwd {result['version']} is running as pid {result['pid']}, with {live_runs}."
    yield f"The state directory is {result['state']}"


def _format_stop_result(result: Stopped) -> Iterator[str]:
    yield f"Stopped the daemon (pid {result['pid']})." if result["pid"] else "No daemon was running."


def _format_install_result(result: Installed) -> Iterator[str]:
    yield f"Enabled {result['unit']}. The daemon runs as pid {result['pid']}."
    yield "To keep it running after you log out: loginctl enable-linger"
