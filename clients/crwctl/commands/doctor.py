"""The command that checks whether this machine is ready for a run."""

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import TypedDict
lazy import subprocess

import click

from crwctl.client import Client, NotRunning, Refusal, Unreachable
from crwctl.commands import pass_client
from crwctl.display.text import format_count, join_nonempty, wrap_text
from crwctl.terminal import exit_codes
from crwctl.terminal.output import Output
from crwd import __version__


class Check(TypedDict):
    subject: str
    detail: str
    # None if the check passed.
    remedy: str | None


class Diagnosis(TypedDict):
    faults: int
    checks: list[Check]


@click.command()
@pass_client
def doctor(client: Client, output: Output) -> int:
    """Check git, the agents, the configuration, the disk and the daemon.

    No model is called. Exits 1 if a check fails.

    \b
    Example:
      crwctl doctor
    """
    command = [sys.executable, "-P", "-m", "crwd.api.doctor"]
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if process.returncode:
        checks = [Check(subject="crwd", detail=process.stderr[-2000:], remedy="Reinstall crwd.")]
    else:
        report = json.loads(process.stdout)
        checks = [*report["checks"], _check_daemon(client, report["unfinished_runs"])]
    failure_count = sum(bool(check["remedy"]) for check in checks)
    output.print_result(Diagnosis(faults=failure_count, checks=checks), _format_diagnosis)
    return exit_codes.FAILED if failure_count else exit_codes.OK


def _check_daemon(client: Client, unfinished_run_count: int) -> Check:
    def make_check(detail: str, remedy: str | None = None) -> Check:
        return Check(subject="daemon", detail=detail, remedy=remedy)

    status = None
    try:
        with contextlib.suppress(NotRunning):
            status = client.status()
        # The check is to start the daemon, but that would resume unfinished runs, which call agents.
        if not status and unfinished_run_count:
            unfinished_runs = format_count(unfinished_run_count, "unfinished run")
            return make_check(f"not running, with {unfinished_runs}", "Resume them: crwctl daemon start")
        status = status or client.start()
    except (Unreachable, Refusal) as error:
        return make_check(str(error), "Fix that error, then run: crwctl daemon start")
    live_runs = format_count(status["live_runs"], "live run")
    detail = f"crwd {status['version']} as pid {status['pid']}, with {live_runs}"
    if status["version"] != __version__:
        return make_check(f"{detail}; crwctl is {__version__}", "Replace the daemon: crwctl daemon stop")
    return make_check(detail)


def _format_diagnosis(diagnosis: Diagnosis) -> Iterator[str]:
    subject_width = max(len(check["subject"]) for check in diagnosis["checks"])
    for check in diagnosis["checks"]:
        label = click.style("FAULT", fg="red") if check["remedy"] else click.style("ok   ", fg="green")
        text = join_nonempty(check["detail"].strip(), check["remedy"], separator="\n")
        yield from wrap_text(text, f"{label}  {check['subject']:{subject_width}}  ")
    yield ""
    yield f"{format_count(diagnosis['faults'], 'fault')}." if diagnosis["faults"] else "No faults."
