"""Passes each of a run's notices to the configured `notify` command.

A notice's process is named after its row, so no restart sends it twice. The run never waits for one.
"""

import contextlib
import json
import logging
import threading

from crwd.errors import ConfigError
from crwd.journal.events import WarningRaised
from crwd.journal.state import RunState
from crwd.model.stops import RunFenced
from crwd.model.warnings import RunWarning, WarningReason
from crwd.tools.config import read_config
from crwd.tools.execution.process import ExitStatus, Process, ProcessSpec, read_tail
from crwd.views.notifications import build_notice
from crwd.workflows.context import WorkflowContext

COMMAND_TIMEOUT_SECONDS = 60
# How long the next notice waits for the previous command, to keep them in order.
ORDERING_TIMEOUT_SECONDS = 2
MAX_OUTPUT_BYTES = 500

log = logging.getLogger(__name__)


def send_notices(context: WorkflowContext) -> None:
    """Send the notices that have not been sent. One that cannot be is tried again with the next."""
    try:
        if command := read_config(context.paths.config).notify:
            with context.notify_lock:
                _start_commands(context, command)
    except (ConfigError, OSError) as error:
        log.warning("The owner of run %s was not notified: %s", context.run_id, error)


def _start_commands(context: WorkflowContext, command: tuple[str, ...]) -> None:
    state, previous, is_ordered = RunState(context.journal, context.run_id), None, True
    for event in state.notices:
        process = Process(context.paths.get_run_directory(context.run_id) / "notices" / str(event.seq))
        if not process.is_started:
            is_ordered = is_ordered and (previous is None or previous.wait_for_exit(ORDERING_TIMEOUT_SECONDS))
            line = json.dumps(build_notice(state, event)) + "\n"
            spec = ProcessSpec(command, context.paths.config.parent, context.environment.variables, line)
            process.start(spec, COMMAND_TIMEOUT_SECONDS, merge_stderr=True)
            threading.Thread(target=_report_failure, args=[context, process], daemon=True).start()
        previous = process


def _report_failure(context: WorkflowContext, process: Process) -> None:
    # gc may have removed the process's directory meanwhile.
    if (status := process.wait()) != ExitStatus("exited", 0) and process.stdout.exists():
        output = context.environment.redact_text(read_tail(process.stdout, MAX_OUTPUT_BYTES))
        log.warning("The notify command of run %s %s: %r", context.run_id, status, output)
        warning = RunWarning(
            reason=WarningReason.NOTIFY_FAILED, detail=f"The notify command {status}. {output}".strip()
        )
        with contextlib.suppress(RunFenced):
            context.services.write_rows([WarningRaised.create_row(context.run_id, warning)])
