"""Commands that list and configure the roles."""

import shlex

import click

from crwctl.client import Client
from crwctl.commands import json_option, pass_client
from crwctl.display.roles import format_roles
from crwctl.terminal import completers
from crwctl.terminal.output import Output

BACKENDS = ("codex", "claude", "acp", "command", "bugbot")
ROLE_FIELDS = ("backend", "model", "effort", "command")

role_argument = click.argument("name", shell_complete=completers.complete_roles)


@click.group()
@json_option
def role() -> None:
    """List or change the agent assigned to each role.

    \b
    Example:
      crwctl role set architect --effort high
    """


@role.command("list")
@pass_client
def list_roles(client: Client, output: Output) -> None:
    """Show the roles that a run started from this shell would get.

    \b
    Example:
      crwctl role list
    """
    output.print_result(client.roles(), format_roles)


def _split_command(_: click.Context, __: click.Parameter, command_line: str | None) -> list[str] | None:
    try:
        return None if command_line is None else shlex.split(command_line)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from error


@role.command("set")
@role_argument
@click.option(
    "--backend",
    shell_complete=completers.make_choice_completer(*BACKENDS),
    help=f"One of {', '.join(BACKENDS)}.",
)
@click.option("--model", help="The model that the agent uses.")
@click.option("--effort", help="The model's reasoning effort.")
@click.option("--command", callback=_split_command, metavar="WORDS", help="The program and its arguments.")
@pass_client
def set_role(client: Client, output: Output, name: str, **options: str | list[str] | None) -> None:
    """Set fields of a role, or of `default`, which the others inherit.

    \b
    Example:
      crwctl role set crosscheck --backend command --command 'python3 /opt/review.py'
    """
    fields = {field: value for field, value in options.items() if value is not None}
    if not fields:
        raise click.UsageError("Give at least one of --backend, --model, --effort and --command.")
    output.print_result(client.set_role(name, fields), format_roles)


@role.command("unset")
@role_argument
@click.argument(
    "fields", metavar="[FIELD]...", nargs=-1, shell_complete=completers.make_choice_completer(*ROLE_FIELDS)
)
@pass_client
def unset_role(client: Client, output: Output, name: str, fields: tuple[str, ...]) -> None:
    """Remove fields of a role, or all of its settings.

    \b
    Example:
      crwctl role unset architect effort
    """
    output.print_result(client.unset_role(name, fields), format_roles)
