"""The subcommands and their shared parameters. A command's integer return value is its exit code."""

import functools
from collections.abc import Callable
from typing import Any

import click

from crwctl.client import Client
from crwctl.terminal import completers

POSITIVE_INT = click.IntRange(min=1)

run_argument = click.argument("run", shell_complete=completers.complete_runs)
plan_argument = click.argument("plan", shell_complete=completers.complete_files)
node_argument = click.argument("node", shell_complete=completers.complete_nodes)
detach_option = click.option("--detach", is_flag=True, help="Return once the run has started.")


def _enable_json(ctx: click.Context, _: click.Parameter, enabled: bool) -> None:
    if enabled:
        ctx.obj.as_json = True


json_option = click.option(
    "--json", is_flag=True, expose_value=False, callback=_enable_json, help="Print the result as JSON."
)


def pass_client(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Add `--json` to `command`, and pass it a `Client` and the `Output` as its first two arguments."""

    @json_option
    @functools.wraps(command)
    def invoke_with_client(**options: Any) -> int | None:
        with Client() as client:
            return command(client, click.get_current_context().obj, **options)

    return invoke_with_client
