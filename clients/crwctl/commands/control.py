"""Commands that control a live run. Each returns once it has taken effect."""

import click

from crwctl.client import Client
from crwctl.commands import POSITIVE_INT, node_argument, pass_client, run_argument
from crwctl.display.runs import format_summary
from crwctl.terminal import completers
from crwctl.terminal.output import Output


@click.command()
@run_argument
@pass_client
def pause(client: Client, output: Output, run: str) -> None:
    """Stop a run's agents until it is resumed.

    Each agent then continues in the same thread, with the files that it had written.

    \b
    Example:
      crwctl pause search
    """
    output.print_result(client.pause(run), format_summary)


@click.command()
@run_argument
@click.option("--token-budget", type=POSITIVE_INT, metavar="N", help="A new budget for the whole run.")
@pass_client
def resume(client: Client, output: Output, run: str, token_budget: int | None) -> None:
    """Resume a paused or held run.

    \b
    Example:
      crwctl resume search --token-budget 80000000
    """
    output.print_result(client.resume(run, token_budget), format_summary)


@click.command()
@run_argument
@pass_client
def cancel(client: Client, output: Output, run: str) -> None:
    """End a run and its agents. Unfinished work is saved.

    \b
    Example:
      crwctl cancel search
    """
    output.print_result(view := client.cancel(run), format_summary)
    if not view["settled"]:
        output.print_diagnostic("The cancellation is recorded. The run ends when its cleanup has finished.")


def _parse_answers(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    parts: dict[str, str] = {}
    for pair in pairs:
        digest, separator, text = pair.partition("=")
        if not (digest and separator):
            raise click.BadParameter(f"Expected DIGEST=TEXT, got {pair!r}.")
        if digest in parts:
            raise click.BadParameter(f"Question {digest!r} is answered twice.")
        parts[digest] = text
    return parts


@click.command()
@run_argument
@click.argument("ask", shell_complete=completers.complete_asks)
@click.argument("text", default="")
@click.option(
    "--answer-for",
    "parts",
    multiple=True,
    callback=_parse_answers,
    metavar="DIGEST=TEXT",
    help="The answer to one of the ask's questions. Repeatable.",
)
@pass_client
def answer(client: Client, output: Output, run: str, ask: str, text: str, parts: dict[str, str]) -> None:
    """Answer an open ask, and resume the run.

    `crwctl show RUN` lists the asks, each with its id and the digests of its questions.

    \b
    Example:
      crwctl answer search ASK "The reviewer is logged in again"
    """
    output.print_result(client.answer(run, ask, text, parts), format_summary)


@click.command()
@run_argument
@node_argument
@click.option("--adopt", is_flag=True, help="Accept the checkout's changes as the call's work, and check it.")
@click.option("--absent", is_flag=True, help="Save the checkout's changes, and call the agent again.")
@pass_client
def recover(client: Client, output: Output, run: str, node: str, adopt: bool, absent: bool) -> None:
    """Resolve an agent call whose outcome is unknown.

    \b
    Example:
      crwctl recover search index --adopt
    """
    if adopt == absent:
        raise click.UsageError("Give either --adopt or --absent.")
    output.print_result(client.recover(run, node, adopt=adopt), format_summary)
