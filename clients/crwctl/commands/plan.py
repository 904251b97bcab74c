"""Commands that write, check and change a plan."""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import click

from crwctl.client import Client
from crwctl.commands import detach_option, json_option, pass_client, plan_argument, run_argument
from crwctl.display.graph import format_mermaid, is_over_viewer_limits
from crwctl.display.plans import format_plan_check
from crwctl.display.runs import format_summary
from crwctl.terminal import completers
from crwctl.terminal.new_plan import follow_and_save_draft, print_new_plan
from crwctl.terminal.output import Output, is_terminal
from crwd.protocol.responses import PlanOptions


def add_plan_options(command: Callable[..., Any]) -> Callable[..., Any]:
    path_option = partial(click.option, shell_complete=completers.complete_files)
    options = (
        path_option(
            "-o",
            "--output",
            metavar="FILE",
            help="Where to write, or - to print. Default: plan.yaml at the repository's root.",
        ),
        click.option("--force", is_flag=True, help="Replace the file if it exists."),
        click.option(
            "--verify",
            multiple=True,
            metavar="COMMAND",
            help="The command that tests the project. Repeatable.",
        ),
        path_option("--like", metavar="PLAN", help="Take the commands and other settings from this plan."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@add_plan_options
@pass_client
def init(client: Client, output: Output, /, **options: Unpack[PlanOptions]) -> None:
    """Write a starter plan, with the commands detected in this project.

    Detects Python, Node.js, Rust and Go projects, and a Makefile's test target. Calls no agent.

    \b
    Examples:
      crwctl init
      crwctl init -o plans/search.yaml --verify "make check"
    """
    print_new_plan(output, client.init(**options), is_starter=True)


@click.command()
@plan_argument
@click.option("--graph", is_flag=True, help="Print the issues and their order instead, as Mermaid.")
@pass_client
def check(client: Client, output: Output, plan: str, graph: bool) -> None:
    """Validate a plan and show how it would run. Calls no agent.

    \b
    Examples:
      crwctl check plan.yaml
      crwctl check plan.yaml --graph > plan.mmd
    """
    if not graph:
        output.print_result(client.check(plan), format_plan_check)
        return
    plan_graph = client.plan_graph(plan)
    flowchart = "\n".join(format_mermaid(plan_graph))
    output.print_result({**plan_graph, "mermaid": flowchart}, lambda _: [flowchart])
    output.print_diagnostic(
        "To see it, paste it into a ```mermaid block on GitHub, or into any Mermaid viewer."
    )
    if is_over_viewer_limits(plan_graph, flowchart):
        output.print_diagnostic(
            "For a graph this large, the viewer may need a higher maxEdges and maxTextSize."
        )


@click.group()
@json_option
def plan() -> None:
    """Draft or import a plan, or change that of a live run.

    \b
    Examples:
      crwctl plan draft "Add full-text search"
      crwctl plan import --milestone v2.0
    """


@plan.command()
@click.argument("goal", required=False)
@add_plan_options
@click.option("--fresh", is_flag=True, help="Draft again, even if this goal has been drafted.")
@click.option(
    "--run",
    metavar="RUN",
    shell_complete=completers.complete_runs,
    help="Use this run's draft instead of a GOAL.",
)
@detach_option
@pass_client
def draft(
    client: Client,
    output: Output,
    /,
    goal: str | None,
    fresh: bool,
    run: str | None,
    detach: bool,
    **options: Unpack[PlanOptions],
) -> int:
    """Have the architect read the repository and draft a plan.

    The architect reads the last commit, and writes only the issues. Commands are detected as for init,
    or kept from the file that --force replaces.

    Ctrl-C only detaches. The same goal at the same commit is not paid for twice.

    \b
    Examples:
      crwctl plan draft "Add full-text search"
      crwctl plan draft "$(cat goal.md)" -o search.yaml --like plan.yaml
    """
    if run and goal is None and not fresh:
        view = client.show(run)
    elif goal and goal.strip() and not run:
        view = client.draft(goal, fresh=fresh, **options)
    else:
        raise click.UsageError("Give a GOAL in quotes, or else --run RUN without --fresh.")
    return follow_and_save_draft(client, output, view, options, detach=detach)


@plan.command("import")
@click.option("--milestone", metavar="TITLE", help="A milestone, by its title or its number.")
@click.option("--label", metavar="NAME", help="A label.")
@add_plan_options
@pass_client
def import_(
    client: Client,
    output: Output,
    /,
    milestone: str | None,
    label: str | None,
    **options: Unpack[PlanOptions],
) -> None:
    """Write a plan from the open issues of a GitHub milestone or label.

    Their dependencies become its order, and its pull request closes them. Commands are detected as for
    init, or kept from the file that --force replaces. Calls no agent.

    \b
    Examples:
      crwctl plan import --milestone v2.0
      crwctl plan import --label "good first issue" -o chores.yaml
    """
    if bool(milestone) == bool(label):
        raise click.UsageError("Give either --milestone or --label.")
    if is_terminal(sys.stderr):
        output.print_diagnostic("Reading the issues from GitHub...")
    print_new_plan(output, client.import_plan(milestone=milestone, label=label, **options))


@plan.command()
@pass_client
def schema(client: Client, output: Output) -> None:
    """Print the JSON Schema of plan files, for editors.

    \b
    Example:
      crwctl plan schema > plan.schema.json
    """
    output.print_result(client.plan_schema(), lambda result: [json.dumps(result, indent=2)])
    output.print_diagnostic(
        "Save it as plan.schema.json, and start a plan in the same directory with the line:"
    )
    output.print_diagnostic("  # yaml-language-server: $schema=plan.schema.json")


@plan.command()
@run_argument
@plan_argument
@pass_client
def update(client: Client, output: Output, run: str, plan: str) -> None:
    """Apply a new revision of its plan to a live run.

    \b
    Example:
      crwctl plan update search plan.yaml
    """
    output.print_result(client.update_plan(run, plan), format_summary)
