"""The requests about the daemon itself. Their names and responses are the same in every version."""

import os

from crwd import __version__
from crwd.api.lookup import RunLookup
from crwd.api.registry import register_handler
from crwd.model.base import Model
from crwd.protocol import responses


class Status(Model):
    pass


@register_handler(Status)
def get_status(runs: RunLookup, _: Status) -> responses.Status:
    return {
        "running": True,
        "pid": os.getpid(),
        "version": __version__,
        "state": str(runs.paths.state),
        "live_runs": len(runs.journal.list_active_runs()),
    }


class Stop(Model):
    """The server stops the daemon once it has sent the reply."""


@register_handler(Stop)
def confirm_stop(runs: RunLookup, _: Stop) -> responses.Stopped:
    return {"pid": os.getpid()}
