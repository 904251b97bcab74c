"""Commands that run the steps of a pull request manually."""

from collections.abc import Iterator
from typing import Any

import click

from crwctl.client import Client
from crwctl.commands import POSITIVE_INT, json_option, pass_client
from crwctl.display.text import format_bold, format_count, join_nonempty, to_single_line, wrap_text
from crwctl.terminal import completers
from crwctl.terminal.file_options import JsonArrayFile, TextFile
from crwctl.terminal.output import Output
from crwd.protocol.responses import BundleBranch, Decision, Disposition, OpenedPull, ReviewRecord

checkout_option = click.option(
    "--checkout",
    default=".",
    metavar="DIR",
    shell_complete=completers.complete_directories,
    help="The repository. Default: the current directory.",
)
pr_option = click.option("--pr", required=True, metavar="REF", help="A URL, OWNER/NAME#N, or a number.")
head_option = click.option("--head", required=True, metavar="SHA", help="The full id of its head commit.")
record_option = click.option(
    "--record",
    metavar="PATH",
    shell_complete=completers.complete_files,
    help="The file for the record. Default: in crwd's state directory.",
)


@click.group()
@json_option
def pr() -> None:
    """Open, review and decide a pull request.

    A plan with `pr_base` opens its own, and needs only `comments` and `decide`.

    \b
    Example:
      crwctl pr open --run search
    """


@pr.command()
@checkout_option
@click.option("--milestone", required=True, metavar="ID", help="The milestone that it is for.")
@click.option("--base", metavar="BRANCH", help="Its start point. Default: dev, or else the current branch.")
@click.option("--name", metavar="BRANCH", help="Its name. Default: bundle/ID.")
@pass_client
def branch(client: Client, output: Output, /, **options: Any) -> None:
    """Create the branch that a milestone lands on.

    \b
    Example:
      crwctl pr branch --milestone search --base main
    """
    output.print_result(client.pr_branch(**options), _format_branch)


@pr.command("open")
@click.option(
    "--run",
    metavar="RUN",
    shell_complete=completers.complete_runs,
    help="A finished run, whose closed milestone is proposed.",
)
@click.option(
    "--push",
    "checkout",
    metavar="DIR",
    shell_complete=completers.complete_directories,
    help="The repository to push from.",
)
@click.option("--base", metavar="BRANCH", help="The branch to merge into.")
@click.option("--issue", "issues", multiple=True, metavar="ID", help="With no run: an issue. Repeatable.")
@click.option("--title", help="With no run: the title.")
@click.option(
    "--body-file", "body", type=TextFile(), metavar="FILE", help="With no run: the description; - is stdin."
)
@click.option("--branch", metavar="BRANCH", help="With no run: what to push. Default: the current branch.")
@pass_client
def open_(
    client: Client,
    output: Output,
    run: str | None,
    checkout: str | None,
    base: str | None,
    issues: tuple[str, ...],
    title: str | None,
    body: str | None,
    branch: str | None,
) -> None:
    """Push a branch and open its pull request, once.

    \b
    Examples:
      crwctl pr open --run search
      crwctl pr open --issue '#12' --title 'Add search' --body-file notes.md
    """
    if run and not (issues or title or body is not None or branch):
        pull_request = client.pr_open_run(run, checkout=checkout, base=base)
    elif issues and title and not run:
        pull_request = client.pr_open_text(
            issues, title, body or "", checkout=checkout or ".", branch=branch, base=base
        )
    else:
        raise click.UsageError("Give either --run, or both --issue and --title.")
    output.print_result(pull_request, _format_pull_request)


@pr.command()
@pr_option
@head_option
@record_option
@checkout_option
@click.option("--bots", type=click.Choice(["connected", "not_connected"]), help="Whether bots review here.")
@click.option(
    "--round", type=POSITIVE_INT, metavar="1|2", help="Default: the round that is due for this head."
)
@click.option(
    "--dispositions",
    type=JsonArrayFile(),
    metavar="FILE",
    help="A JSON array of {key, disposition: applied or rejected, reason}.",
)
@pass_client
def comments(
    client: Client, output: Output, /, dispositions: list[Disposition] | None, **options: Any
) -> None:
    """Collect the review bots' comments, and decide them.

    \b
    Example:
      crwctl pr comments --pr 12 --head SHA --dispositions decided.json
    """
    output.print_result(client.pr_comments(dispositions=dispositions or (), **options), _format_review)


@pr.command()
@pr_option
@head_option
@record_option
@checkout_option
@click.option("--release-impact", required=True, metavar="TEXT", help="What it means for the next release.")
@click.option("--update-base", is_flag=True, help="If the base has new commits, merge it in and push.")
@click.option("--allow-no-checks", is_flag=True, help="For a repository that has no CI.")
@pass_client
def decide(client: Client, output: Output, /, **options: Any) -> None:
    """Put a pull request in the merge queue, or report what blocks it.

    \b
    Example:
      crwctl pr decide --pr 12 --head SHA --release-impact 'Minor: adds search'
    """
    output.print_result(client.pr_decide(**options), _format_decision)


def _format_branch(result: BundleBranch) -> Iterator[str]:
    yield f"{'Created' if result['created'] else 'Reusing'} {result['branch']} at {result['tip'][:12]}."


def _format_pull_request(pull_request: OpenedPull) -> Iterator[str]:
    yield f"{'Found' if pull_request['reused'] else 'Opened'} {pull_request['url']} at {pull_request['head']}"


def _format_review(record: ReviewRecord) -> Iterator[str]:
    counts = f"{format_count(len(record['items']), 'item')}, {len(record['unresolved'])} undecided"
    yield f"Round {record['round']}: {format_bold(record['state'])}. {counts}; bots: {record['bots']}."
    for item in record["items"]:
        heading = join_nonempty(
            format_bold(item["key"]), item["path"], item["disposition"] or "undecided", item["reason"]
        )
        yield from wrap_text(to_single_line(heading))
        yield from wrap_text(item["text"], "  ")
    yield f"Recorded in {record['record']}"


def _format_decision(decision: Decision) -> Iterator[str]:
    yield from wrap_text(join_nonempty(format_bold(decision["decision"]), decision["detail"]))
    yield f"Recorded in {decision['record']}"
