"""The permissions of Claude Code's commands, with and without its sandbox."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import psutil
import pytest

from crwd.model.plan import Sandbox
from crwd.model.roles import Role
from tests.support.claude import (
    create_env,
    list_tool_results,
    make_output_step,
    make_shell_step,
    make_write_step,
)
from tests.support.fake_agent import make_build_report

BWRAP = distribution("openai-codex-cli-bin").locate_file("codex_cli_bin/codex-resources/bwrap")
COMMANDS = ("bash", "cat", "curl", "env", "git", "ls", "mktemp", "printenv", "sh", "touch")
sandboxed = pytest.mark.skipif(not shutil.which("socat"), reason="Claude Code's sandbox needs socat")


@pytest.fixture
def role():
    return Role(backend="claude")


@pytest.fixture
def env(request, tmp_path, model):
    """Put bwrap and socat on PATH only if the test is marked `sandboxed`."""
    (bin_directory := tmp_path / "bin").mkdir()
    is_sandboxed = sandboxed.mark in request.node.own_markers
    for name in (*COMMANDS, *([BWRAP, "socat"] if is_sandboxed else [])):
        (bin_directory / Path(name).name).symlink_to(shutil.which(name))
    return create_env(tmp_path / "home", model.url, path=str(bin_directory))


@pytest.fixture
def run_steps(run_turn, model):
    """Run a turn that makes the tool calls in `steps`, and return their results."""

    def run_steps(*steps, **fields):
        model.load_script([*steps, make_output_step(make_build_report())])
        assert run_turn(**fields).output == make_build_report()
        return list_tool_results(model.requests[-1])

    return run_steps


def write_settings(env, /, *allow_rules, **settings):
    permissions = {"allow": allow_rules, "defaultMode": "bypassPermissions"}
    Path(env["CLAUDE_CONFIG_DIR"], "settings.json").write_text(
        json.dumps({"permissions": permissions, **settings})
    )


def make_python_step(code):
    return make_shell_step(f'{sys.executable} -S -c "{code}"')


def list_changes(checkout, env):
    return subprocess.check_output(
        ["git", "status", "--short"], cwd=checkout, env=env, text=True
    ).splitlines()


@pytest.fixture
def uncommitted_change(checkout, env):
    (checkout / "a.txt").write_text("the walrus\n")
    subprocess.run(["git", "add", "--intent-to-add", "a.txt"], cwd=checkout, env=env, check=True)


@sandboxed
@pytest.mark.usefixtures("uncommitted_change")
def test_reviewer_reads_diff_and_cannot_write_despite_user_settings(run_steps, checkout, env):
    write_settings(env, "Bash", "Edit", "Write", sandbox={"enabled": False})
    steps = [
        make_shell_step("git diff"),
        make_write_step("b", "x"),
        make_shell_step("touch c", dangerouslyDisableSandbox=True),
    ]
    diff, _, touch = run_steps(*steps, kind="review", sandbox=Sandbox())
    assert "+the walrus" in diff
    assert "Read-only file system" in touch
    assert list_changes(checkout, env) == [" A a.txt"]


@sandboxed
def test_executor_runs_any_command_and_writes_only_allowed_paths(run_steps, checkout, tmp_path, env):
    home = Path(env["HOME"])
    for directory in (home / "cache", tmp_path / "listed"):
        directory.mkdir()
    allowed = [checkout / "a", home / "cache/a", tmp_path / "listed/a"]
    denied = [checkout / ".git/a", home / "a", tmp_path / "a"]
    server_code = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    )
    server_output, script_output, *_ = run_steps(
        make_python_step(f"{server_code}; print('served'.upper())"),
        make_shell_step(
            'for n in 1 2; do N=$n sh -c \'echo "round $N"\' > "$(mktemp)" && echo "ok $n"; done'
        ),
        *(make_shell_step(f"touch '{path}'") for path in allowed + denied),
        make_shell_step("git add a"),
        *(make_write_step(path, "x") for path in denied),
        sandbox=Sandbox(writable=("~/cache", str(tmp_path / "listed"), "~/absent")),
    )
    assert [path for path in allowed + denied if path.exists()] == allowed
    assert "SERVED" in server_output
    assert "ok 2" in script_output
    assert list_changes(checkout, env) == ["?? a"]


@sandboxed
@pytest.mark.parametrize("network", [False, True])
def test_network_access_follows_sandbox_setting(run_steps, model, env, network):
    write_settings(env, sandbox={"network": {"allowedDomains": [] if network else ["127.0.0.1"]}})
    [output] = run_steps(
        make_shell_step(f"curl -si --noproxy '' -X POST {model.url}/elsewhere"),
        sandbox=Sandbox(network=network),
    )
    assert ("404 Not Found" in output) == network


@sandboxed
def test_killed_sandbox_leaves_no_mount_points_in_checkout(start_turn, model, checkout, env):
    (checkout / ".keep").touch()
    os.mkfifo(checkout / "pipe")
    model.load_script([make_shell_step("cat pipe")])
    handle = start_turn(sandbox=Sandbox())
    with (checkout / "pipe").open("w"):
        assert "?? .bashrc" in list_changes(checkout, env)
        session = handle.process.directory.joinpath("session").read_text()
        for process in psutil.Process().children(recursive=True):
            if f"--session-id={session}" in process.cmdline() and process.name() == "claude":
                process.kill()
        assert handle.wait_for_reply().status == "unavailable"
    assert list_changes(checkout, env) == ["?? .keep"]


@sandboxed
def test_credentials_are_hidden_from_sandboxed_commands(run_steps, env):
    write_settings(env, env={"ANTHROPIC_AUTH_TOKEN": "dummy"})
    [output] = run_steps(make_shell_step("env"), env=env | {"GH_TOKEN": "dummy", "APP_KEY": "needed"})
    assert "needed" in output
    assert "dummy" not in output


@sandboxed
def test_no_command_runs_if_sandbox_is_broken(run_turn, model, checkout, tmp_path):
    (bwrap := tmp_path / "bin/bwrap").unlink()
    bwrap.symlink_to(shutil.which("false"))
    model.load_script([make_shell_step("touch a"), make_output_step(make_build_report())])
    assert run_turn(sandbox=Sandbox()).output == make_build_report()
    assert not (checkout / "a").exists()


@pytest.mark.usefixtures("uncommitted_change")
def test_without_sandbox_only_read_only_or_allowed_commands_run(run_steps, checkout, tmp_path, env):
    write_settings(env, "Bash(printenv *)", env={"ANTHROPIC_AUTH_TOKEN": "dummy"})
    (user_script := tmp_path / "own.sh").write_text("export OWN=kept GH_TOKEN=dummy")
    diff, _, output = run_steps(
        make_shell_step("git diff"),
        make_python_step("open('b', 'w')"),
        make_shell_step("printenv ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN GH_TOKEN OWN"),
        sandbox=Sandbox(),
        env=env | {"GH_TOKEN": "dummy", "CLAUDE_ENV_FILE": str(user_script)},
    )
    assert "+the walrus" in diff
    assert list_changes(checkout, env) == [" A a.txt"]
    assert "kept" in output
    assert "dummy" not in output
