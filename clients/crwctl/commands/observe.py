"""Read-only commands that inspect runs."""

import math
from collections.abc import Iterable

import click

from crwctl.client import Client
from crwctl.commands import node_argument, pass_client, run_argument
from crwctl.display.runs import (
    format_agent_entry,
    format_details,
    format_explanation,
    format_first_agent_entry,
    format_log_entry,
    format_outcome,
    format_run_list,
    format_summary,
)
from crwctl.terminal import completers, exit_codes
from crwctl.terminal.output import Output
from crwd.protocol.responses import Activity


@click.command()
@click.option("-a", "--all", "include_all", is_flag=True, help="List older runs too.")
@pass_client
def ps(client: Client, output: Output, include_all: bool) -> None:
    """List the live runs and the most recently ended ones.

    \b
    Example:
      crwctl ps --all
    """
    output.print_result(client.ps(all=include_all), format_run_list)


@click.command()
@run_argument
@click.option("--design", is_flag=True, help="Print the run's design instead, as Markdown.")
@click.option("--report", is_flag=True, help="Print the run's report instead, as Markdown.")
@pass_client
def show(client: Client, output: Output, run: str, design: bool, report: bool) -> None:
    """Show a run: its nodes, asks and what to do next.

    \b
    Example:
      crwctl show search
    """
    if design and report:
        raise click.UsageError("Give --design or --report, not both.")
    if design or report:
        document = client.design(run) if design else client.report(run)
        output.print_result(document, lambda document: document["markdown"].splitlines())
    else:
        output.print_result(client.show(run), format_details)


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=completers.complete_runs)
@click.option("--any", "wait_for_any", is_flag=True, help="Wait for any one run instead of all.")
@click.option("--timeout", type=click.FloatRange(min=0), metavar="SECONDS", help="Exit 3 after this long.")
@pass_client
def wait(
    client: Client, output: Output, runs: tuple[str, ...], wait_for_any: bool, timeout: float | None
) -> int:
    """Wait until runs have ended or need your action.

    Exits 0 if all succeeded, 1 if one ended otherwise, else 3.

    \b
    Example:
      crwctl wait search billing --any --timeout 600
    """
    if timeout is not None and math.isnan(timeout):
        raise click.BadParameter("Expected a number of seconds, got nan.", param_hint="--timeout")
    result = client.wait(runs, any=wait_for_any, timeout=timeout)
    views = result["runs"]
    if wait_for_any:
        views = [next((view for view in views if view["settled"]), views[0])]
    if output.as_json:
        output.print_json(views[0] if wait_for_any or len(runs) == 1 else views)
    else:
        for index, view in enumerate(views):
            if index:
                output.print_line()
            output.print_formatted(view, format_outcome if view["settled"] else format_summary)
    if result["done"]:
        return exit_codes.from_runs(*views)
    output.print_diagnostic(
        f"Timed out after {timeout:g} s. The runs continue; use `crwctl wait` to wait again."
    )
    return exit_codes.WAITING


@click.command()
@run_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run has ended.")
@click.option("--node", metavar="ID", shell_complete=completers.complete_nodes, help="Only this node's rows.")
@click.option(
    "--since", type=click.IntRange(min=0), default=0, metavar="SEQ", help="Only rows after this one."
)
@click.option("--agent", is_flag=True, help="Print the node's agent activity, or the run's, instead.")
@pass_client
def log(
    client: Client, output: Output, run: str, follow: bool, node: str | None, since: int, agent: bool
) -> None:
    """Print a run's journal, one row per line.

    \b
    Example:
      crwctl log search -f --node index --agent
    """
    if agent and since:
        raise click.UsageError("Give --agent or --since, not both.")
    try:
        if agent:
            _print_activity(output, client.activity(run, node, follow), node)
        else:
            for row in client.log(run, since, node, follow):
                output.print_result(row, format_log_entry)
    except KeyboardInterrupt:
        if not follow:
            raise


def _print_activity(output: Output, entries: Iterable[Activity], node: str | None) -> None:
    current_call = None
    for entry in entries:
        output.print_result(
            entry, format_agent_entry if entry["call"] == current_call else format_first_agent_entry
        )
        current_call = entry["call"]
    if current_call is None:
        scope = f"node {node}." if node else "the run itself. Use --node ID to show a node's calls."
        output.print_diagnostic(f"No agent output for {scope}")


@click.command()
@run_argument
@node_argument
@pass_client
def why(client: Client, output: Output, run: str, node: str) -> None:
    """Explain a node's state and history.

    \b
    Example:
      crwctl why search index
    """
    output.print_result(client.why(run, node), format_explanation)
