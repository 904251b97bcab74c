"""Each module has some requests, with their handlers. Importing it registers them."""

from crwd.api.handlers import (
    agent_log,
    check,
    daemon,
    dashboard,
    gc,
    observe,
    plan_update,
    planning,
    pull_request,
    retry,
    roles,
    start,
    steer,
)

__all__ = [
    "agent_log",
    "check",
    "daemon",
    "dashboard",
    "gc",
    "observe",
    "plan_update",
    "planning",
    "pull_request",
    "retry",
    "roles",
    "start",
    "steer",
]
