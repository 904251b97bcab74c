"""Follows a run until it ends, needs user action, or the user detaches."""

import contextlib
from collections.abc import Callable

from crwctl.client import Client
from crwctl.display.runs import format_outcome, format_progress
from crwctl.display.text import wrap_text
from crwctl.terminal import exit_codes
from crwctl.terminal.output import Output, is_terminal
from crwd.protocol.responses import FINAL_STATES, Row, RunView
lazy from crwctl.display.live import open_live_view

type UpdateHandler = Callable[[list[Row], RunView], None]


def follow_or_detach(client: Client, output: Output, view: RunView, *, detach: bool) -> int:
    """Follow the run in `view` unless `detach` is set, and return the exit code."""
    try:
        # When a new run is followed, its first journal row already announces it.
        if view["attached"] or detach:
            verb = "Attached to" if view["attached"] else "Started"
            target_clause = f", landing on {view['target']}" if view["target"] else ""
            output.print_formatted(f"{verb} run {view['run']} of {view['plan']}{target_clause}.", wrap_text)
        if not detach or view["state"] in FINAL_STATES:
            return print_outcome(output, follow_run(client, output, view))
    except KeyboardInterrupt:
        output.print_line("\nDetached. The run continues.")
    output.print_formatted(
        f"Follow it with `crwctl log -f {view['run']}`, or wait for it with `crwctl wait {view['run']}`.",
        wrap_text,
    )
    output.print_json(view)
    return exit_codes.OK


def follow_run(client: Client, output: Output, view: RunView) -> RunView:
    """Display the run's progress until it settles, and return its last view."""
    is_live = is_terminal(output.text_stream)
    display = open_live_view(view, output.text_stream) if is_live else _open_plain_view(output)
    with display as handle_update:
        for rows, latest_view in client.follow(view, fresh_views=is_live):
            handle_update(rows, latest_view)
    return latest_view


def print_outcome(output: Output, view: RunView) -> int:
    """Print the outcome of a settled run, and return the exit code."""
    output.print_line()
    output.print_formatted(view, format_outcome)
    output.print_json(view)
    return exit_codes.from_runs(view)


def _open_plain_view(output: Output) -> contextlib.AbstractContextManager[UpdateHandler]:
    def print_notable_rows(rows: list[Row], _: RunView) -> None:
        if notable_rows := [row for row in rows if row["notable"]]:
            output.print_formatted(notable_rows, format_progress)

    return contextlib.nullcontext(print_notable_rows)
