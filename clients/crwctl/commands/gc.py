"""The command that frees the disk space of ended runs."""

from collections.abc import Iterator

import click

from crwctl.client import Client
from crwctl.commands import pass_client
from crwctl.display.text import format_bold, format_count, wrap_text
from crwctl.terminal import completers, exit_codes
from crwctl.terminal.output import Output
from crwd.protocol.responses import Collection


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1, shell_complete=completers.complete_runs)
@click.option("--dry-run", is_flag=True, help="Show what would be freed, and change nothing.")
@click.option("--unlanded", is_flag=True, help="Also delete work that never landed. It cannot be retried.")
@pass_client
def gc(client: Client, output: Output, runs: tuple[str, ...], dry_run: bool, unlanded: bool) -> int:
    """Free the files and refs of ended runs, keeping unlanded work.

    \b
    Example:
      crwctl gc --dry-run
    """
    result = client.gc(runs, dry_run=dry_run, unlanded=unlanded)
    output.print_result(result, _format_gc_result)
    return exit_codes.FAILED if any(run["problem"] for run in result["runs"]) else exit_codes.OK


def _format_gc_result(result: Collection) -> Iterator[str]:
    runs = result["runs"]
    free_verb, keep_verb = ("would free", "would keep") if result["dry_run"] else ("freed", "kept")
    for run in runs:
        ref_count = sum(path.startswith("refs/") for path in run["freed"])
        amount = f"{run['freed_bytes'] / 2**20:,.1f} MiB and {format_count(ref_count, 'ref')}"
        yield f"{format_bold(run['run'])} {run['plan']}: {free_verb} {amount if run['freed'] else 'nothing'}"
        yield from (f"  {keep_verb} {path}" for path in run["kept"])
        if run["problem"]:
            yield from wrap_text(run["problem"], "  ")
    if any(run["kept"] for run in runs):
        yield from wrap_text(
            "The kept items contain unlanded work. `crwctl gc --unlanded RUN` deletes them, "
            "unless another run continues from that work."
        )
    if not runs:
        yield "There is nothing to free."
