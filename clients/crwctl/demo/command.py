"""`crwctl demo`."""

import contextlib
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from crwctl.client import Client
from crwctl.commands import json_option
from crwctl.demo.environment import DemoEnvironment
from crwctl.display.text import format_section, format_table, wrap_text
from crwctl.terminal.follow import follow_run, print_outcome
from crwctl.terminal.output import Output
from crwd.protocol.responses import FINAL_STATES, RunView

INTRODUCTION = (
    "crwd will deliver five issues in a sample project. The agent is scripted: it uses no model and needs no "
    "account. The daemon, git and the tests are real."
)
HIGHLIGHTS = (
    ("amounts, dates", "are built in parallel; a review requests a fix in amounts"),
    ("by-category, by-month", "edit the same file, so one waits for the other"),
    ("import", "starts when amounts and dates have landed"),
)
REAL_AGENT_COMMANDS = (
    ("crwctl doctor", "looks for Codex or Claude Code, logged in"),
    ('crwctl plan draft "GOAL"', "writes a plan.yaml for the repository that you are in"),
    ("crwctl run plan.yaml", "delivers it, once you have read and edited it"),
)


@click.command()
@click.option("--keep", is_flag=True, help="Keep the scratch directory, to explore it afterwards.")
@click.option("--instant", is_flag=True, help="Skip the delays that make the run easy to watch.")
@json_option
@click.pass_obj
def demo(output: Output, keep: bool, instant: bool) -> int:
    """Watch a sample plan being delivered by a scripted agent.

    It takes about ten seconds and needs no account. It uses a scratch directory and a separate
    daemon, and changes none of your files.

    \b
    Example:
      crwctl demo --keep
    """
    output.print_formatted(
        INTRODUCTION,
        lambda text: [*wrap_text(text), *format_section("What to watch", format_table(HIGHLIGHTS)), ""],
    )
    with _create_scratch_directory(keep=keep) as root:
        if keep:
            output.print_line(f"The demo's files will be kept in {root}\n")
        environment = DemoEnvironment(root)
        environment.create_files(delay_scale=0 if instant else 1)
        with _run_daemon(environment) as client:
            view = follow_run(client, output, client.run("plan.yaml"))
        # The run's own next steps would name a daemon and a repository that are about to be removed.
        exit_code = print_outcome(output, {**view, "next": []})
        _print_git_history(output, environment, view)
        if keep:
            _print_exploration_commands(output, environment, view)
    output.print_formatted(
        REAL_AGENT_COMMANDS, lambda steps: format_section("With a real agent", format_table(steps))
    )
    return exit_code


@contextlib.contextmanager
def _create_scratch_directory(*, keep: bool) -> Iterator[Path]:
    # Convert termination signals to SystemExit, so that the cleanup always runs.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
    root = Path(tempfile.mkdtemp(prefix="crwd-demo-")).resolve()
    try:
        yield root
    finally:
        if not keep:
            shutil.rmtree(root, ignore_errors=True)


@contextlib.contextmanager
def _run_daemon(environment: DemoEnvironment) -> Iterator[Client]:
    with Client(environment.env, environment.repo) as client, contextlib.ExitStack() as cleanup:
        cleanup.callback(client.stop)
        client.start()
        cleanup.callback(_cancel_live_runs, client)
        yield client


def _cancel_live_runs(client: Client) -> None:
    """Cancel every live run, since stopping the daemon leaves their agents running."""
    for run in client.ps()["runs"]:
        if run["state"] not in FINAL_STATES:
            client.cancel(run["run"])


def _print_git_history(output: Output, environment: DemoEnvironment, view: RunView) -> None:
    history = environment.run_git("log", "--first-parent", "--oneline", view["target"], "--")
    commits = [line.split(" ", 1) for line in history.splitlines()]
    output.print_formatted(
        commits, lambda rows: format_section(f"git log --first-parent {view['target']}", format_table(rows))
    )


def _print_exploration_commands(output: Output, environment: DemoEnvironment, view: RunView) -> None:
    commands = [
        f"cd {shlex.quote(str(environment.repo))}",
        f"export CRW_HOME={shlex.quote(environment.env['CRW_HOME'])}",
        f"crwctl show {view['plan']} --design",
        f"crwctl why {view['plan']} amounts",
        "crwctl web",
        "crwctl daemon stop; unset CRW_HOME",
    ]
    output.print_formatted(commands, lambda lines: format_section("To explore", lines))
