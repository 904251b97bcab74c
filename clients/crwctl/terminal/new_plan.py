"""Prints a generated plan, and follows the run that drafts one."""

import os
from functools import partial

from crwctl.client import Client
from crwctl.display import plans, runs
from crwctl.terminal import exit_codes
from crwctl.terminal.follow import follow_run
from crwctl.terminal.output import Output
from crwd.protocol.responses import FINAL_STATES, NewPlan, NextStep, PlanOptions, RunView


def print_new_plan(output: Output, plan: NewPlan, *, is_starter: bool = False) -> None:
    if not plan["file"] and not output.as_json:
        output.print_line(plan["text"].removesuffix("\n"))
    messages = _get_message_output(output, plan_on_stdout=not plan["file"])
    messages.print_formatted(plan, plans.format_new_plan)
    messages.print_formatted(plan, partial(plans.format_new_plan_actions, is_starter=is_starter))
    output.print_json(plan)


def follow_and_save_draft(
    client: Client, output: Output, view: RunView, options: PlanOptions, *, detach: bool
) -> int:
    """Follow the draft run in `view`, write its plan if it succeeds, and return the exit code."""
    run_id = view["run"]
    messages = _get_message_output(output, plan_on_stdout=options.get("output") == "-")
    if view["goal"] and view["state"] != "succeeded":
        if view.get("attached"):
            messages.print_line(f"Attached to run {run_id}, which is drafting this goal.")
        if detach or not (settled_view := _follow_until_interrupt(client, messages, view)):
            messages.print_line(f"Run {run_id} continues drafting.")
            messages.print_formatted([_make_save_action(run_id, options)], runs.format_next_section)
            output.print_json(view)
            return exit_codes.OK
        messages.print_line()
        if settled_view["state"] != "succeeded":
            if settled_view["state"] not in FINAL_STATES:
                settled_view["next"].append(_make_save_action(run_id, options))
            messages.print_formatted(settled_view, runs.format_outcome)
            output.print_json(settled_view)
            return exit_codes.from_runs(settled_view)
    elif view.get("attached"):
        messages.print_line(
            f"Run {run_id} has already drafted this goal at this commit. --fresh drafts it again.\n"
        )
    print_new_plan(output, client.save_draft(run_id, **options))
    return exit_codes.OK


def _follow_until_interrupt(client: Client, output: Output, view: RunView) -> RunView | None:
    """Return the run's settled view, or None after Ctrl-C."""
    try:
        return follow_run(client, output, view)
    except KeyboardInterrupt:
        output.print_line()
        return None


def _get_message_output(output: Output, *, plan_on_stdout: bool) -> Output:
    """Return the output for messages. If `plan_on_stdout`, they go to stderr, as with `--json`."""
    return Output(as_json=True) if plan_on_stdout else output


def _make_save_action(run_id: str, options: PlanOptions) -> NextStep:
    paths = {"--output": options.get("output"), "--like": options.get("like")}
    flags = [
        *(f"{flag}={os.fspath(path)}" for flag, path in paths.items() if path),
        *(f"--verify={command}" for command in options.get("verify", ())),
        *(["--force"] if options.get("force") else []),
    ]
    return plans.make_action("Wait for the draft, and write it", "plan", "draft", "--run", run_id, *flags)
