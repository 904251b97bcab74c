"""Identifies the MCP host that started this server."""

import os
from pathlib import Path

import psutil
from mcp.server.mcpserver import Context

from crwd.protocol.paths import resolve_paths


def describe_caller(context: Context) -> str:
    """Return the `started_by` value for the runs that this host starts."""
    host = context.session.client_params
    name = (host.client_info.title or host.client_info.name) if host else "an agent"
    return f"{name:.60} (pid {os.getppid()}, by MCP)"


def is_inside_agent_call() -> bool:
    """Return whether an agent of a crwd run started this server.

    Those agents read their user's settings, so they start this server too, outside their sandbox. A host may
    not forward its environment, so CRW_CALL is read from the ancestor processes. With CRW_HOME set, only
    calls in that state directory count, so that the tests that a run verifies can use their own daemon.
    """
    environments = (process.as_dict(["environ"])["environ"] or {} for process in psutil.Process().parents())
    call_directories = [Path(env["CRW_CALL"]) for env in environments if env.get("CRW_CALL")]
    if os.environ.get("CRW_HOME"):
        return any(directory.is_relative_to(resolve_paths().state) for directory in call_directories)
    return bool(call_directories)
