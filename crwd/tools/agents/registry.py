"""The backend instances, keyed by the value of a role's `backend` field."""

from crwd.model.roles import BackendName
from crwd.tools.agents.acp.backend import AcpBackend
from crwd.tools.agents.backend import Backend
from crwd.tools.agents.bugbot import BugbotBackend
from crwd.tools.agents.claude.backend import ClaudeBackend
from crwd.tools.agents.codex.backend import CodexBackend
from crwd.tools.agents.command import CommandBackend

BACKENDS: dict[BackendName, Backend] = {
    "acp": AcpBackend(),
    "bugbot": BugbotBackend(),
    "claude": ClaudeBackend(),
    "codex": CodexBackend(),
    "command": CommandBackend(),
}
