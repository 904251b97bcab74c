"""Commands that start work."""

from typing import Any

import click

from crwctl.client import Client
from crwctl.commands import POSITIVE_INT, detach_option, pass_client, plan_argument, run_argument
from crwctl.terminal import completers
from crwctl.terminal.follow import follow_or_detach
from crwctl.terminal.output import Output

take_over_option = click.option(
    "--take-over", is_flag=True, help="Replace the plan's live run, if it has one."
)


@click.command()
@plan_argument
@click.option(
    "--milestone",
    metavar="ID",
    shell_complete=completers.complete_milestones,
    help="The milestone to run. Default: the first that is not closed.",
)
@click.option("--cap", type=POSITIVE_INT, metavar="N", help="Maximum concurrent lanes. Default: the plan's.")
@click.option(
    "--token-budget", type=POSITIVE_INT, metavar="N", help="Hold the run when it has spent this much."
)
@detach_option
@take_over_option
@pass_client
def run(client: Client, output: Output, detach: bool, **request: Any) -> int:
    """Start a run of a plan and follow it.

    Ctrl-C only detaches. Exits 0 if the run succeeded, 1 if it ended otherwise, 3 if it is held or paused.

    \b
    Example:
      crwctl run plan.yaml --cap 2
    """
    return follow_or_detach(client, output, client.run(**request), detach=detach)


@click.command()
@plan_argument
@click.option(
    "--issue",
    required=True,
    metavar="ID",
    shell_complete=completers.complete_issues,
    help="The issue that the head delivers.",
)
@click.option("--head", required=True, metavar="REV", help="The commit or branch to land.")
@click.option(
    "--author", "authors", multiple=True, metavar="THREAD", help="A thread that wrote it. Repeatable."
)
@click.option("--fix-round", default="0", metavar="N", help="How many fixes the head has had after review.")
@detach_option
@take_over_option
@pass_client
def land(client: Client, output: Output, detach: bool, **request: Any) -> int:
    """Review, verify and land a head that was made outside a run.

    \b
    Example:
      crwctl land plan.yaml --issue index --head my-branch
    """
    return follow_or_detach(client, output, client.land(**request), detach=detach)


@click.command()
@run_argument
@click.argument("nodes", metavar="NODE...", nargs=-1, required=True, shell_complete=completers.complete_nodes)
@click.option("--note", metavar="TEXT", help="Guidance for the agents that continue the work.")
@click.option(
    "--allow",
    multiple=True,
    metavar="PATH",
    shell_complete=completers.complete_files,
    help="An additional path that they may edit. Repeatable.",
)
@detach_option
@take_over_option
@pass_client
def retry(client: Client, output: Output, detach: bool, **request: Any) -> int:
    """Continue escalated nodes from their saved work, in a new run.

    \b
    Example:
      crwctl retry search index --note "Keep the old signature" --allow src/api.py
    """
    return follow_or_detach(client, output, client.retry(**request), detach=detach)


@click.command()
@plan_argument
@detach_option
@pass_client
def sync(client: Client, output: Output, plan: str, detach: bool) -> int:
    """Merge the plan's base into its target, verified like any landing.

    This can run concurrently with a live run of the plan.

    \b
    Example:
      crwctl sync plan.yaml
    """
    return follow_or_detach(client, output, client.sync(plan), detach=detach)
