"""Hands a run that has passed its checks to the relay."""

import shutil
from collections.abc import Sequence

from crwd.actors.messages import RELAY, StartResult, StartRun
from crwd.api.lookup import RunLookup
from crwd.api.requests import StartRequest
from crwd.journal.rows import PendingRow
from crwd.model.plan import Milestone
from crwd.model.roles import Settings
from crwd.model.run_spec import RunSpec
from crwd.protocol.responses import RunView
from crwd.tools.execution.environment import Environment


def find_repeated_start(runs: RunLookup, request: StartRequest) -> RunView | None:
    """Return the run of a `request` that its client has sent before."""
    return (
        {**runs.build_view(request.id), "attached": False} if runs.journal.get_last_seq(request.id) else None
    )


def launch_run(
    runs: RunLookup,
    request: StartRequest,
    spec: RunSpec,
    milestone: Milestone | None,
    settings: Settings,
    environment: Environment,
    inherited_rows: Sequence[PendingRow] = (),
) -> RunView:
    """Start the run, or attach to a live one that is the same."""
    environment.save_to_file(runs.paths.get_environment_file(request.id))
    message = StartRun(
        run=request.id,
        spec=spec,
        milestone=milestone,
        settings=settings,
        rows=tuple(inherited_rows),
        take_over=request.take_over,
    )
    try:
        result = runs.runtime.bus.send_request(RELAY, message, StartResult)
    finally:
        if not runs.journal.get_last_seq(request.id):
            shutil.rmtree(runs.paths.get_run_directory(request.id))
    return {**runs.build_view(result.run), "attached": result.is_attached}
