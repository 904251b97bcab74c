"""A plan's `sandbox` settings apply to the commands that a real Codex executor runs."""

import sys

import pytest

from tests.support.codex import make_shell_step
from tests.support.codex_roles import ScriptedRoles, use_codex
from tests.support.model_server import ModelServer

LOOPBACK_SCRIPT = """\
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
"""


@pytest.mark.parametrize("is_allowed", [False, True])
def test_loopback_and_cache_directory_are_accessible_only_if_sandbox_allows(harness, is_allowed):
    (cache_directory := harness.root / "home/.cache/tool").mkdir(parents=True)
    harness.commit_files({"check.py": LOOPBACK_SCRIPT})
    command = f"touch ~/.cache/tool/lock; {sys.executable} -S check.py; echo $? > a.txt"
    with ModelServer(ScriptedRoles(lambda _: make_shell_step(command))) as model:
        use_codex(harness, model)
        run = harness.run_plan(
            "a", sandbox={"network": True, "writable": ["~/.cache/tool"]} if is_allowed else {}
        )
    assert run["state"] == "succeeded", run["detail"]
    assert harness.run_git("show", "bundle/plan:a.txt") == ("0" if is_allowed else "1")
    assert (cache_directory / "lock").exists() == is_allowed
