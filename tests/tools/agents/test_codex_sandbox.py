"""The permissions of Codex's commands."""

import sys
from pathlib import Path

import pytest

from crwd.model.plan import Sandbox
from tests.support.codex import (
    KEY_VARIABLE,
    create_codex_env,
    get_tool_result,
    make_output_step,
    make_shell_step,
    make_write_step,
)


@pytest.fixture
def run_command(run_turn, model):
    """Run a turn that executes `command`, and return the command's output."""

    def run_command(command, **fields):
        model.load_script([make_shell_step(command), make_output_step("done")])
        assert run_turn(**fields).status == "completed"
        return get_tool_result(model.requests[-1]).partition("Output:\n")[2]

    return run_command


@pytest.fixture(
    params=[{"sandbox_mode": "danger-full-access"}, {"default_permissions": ":danger-full-access"}]
)
def permissive_env(request, tmp_path, model):
    """Return the environment of a user whose Codex configuration allows everything."""
    env = create_codex_env(tmp_path / "home", model.url, approval_policy="on-request", **request.param)
    rules = Path(env["CODEX_HOME"], "rules")
    rules.mkdir()
    (rules / "default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")\n')
    return env


@pytest.mark.parametrize("fields", [{"kind": "explore"}, {"kind": "review", "sandbox": Sandbox()}])
def test_read_only_role_cannot_write(run_turn, model, checkout, permissive_env, fields):
    model.load_script(
        [make_write_step("patched", "x"), make_shell_step("touch touched"), make_output_step("done")]
    )
    run_turn(env=permissive_env, **fields)
    assert "Read-only file system" in get_tool_result(model.requests[-1])
    assert [path.name for path in checkout.iterdir()] == [".git"]


def test_executor_writes_only_allowed_paths(run_command, checkout, tmp_path, permissive_env):
    home = Path(permissive_env["HOME"])
    for directory in (home / "cache", tmp_path / "listed"):
        directory.mkdir()
    allowed = [checkout / "a", home / "cache/a", tmp_path / "listed/a"]
    denied = [checkout / ".git/a", home / "a", tmp_path / "a"]
    run_command(
        "touch " + " ".join(f"'{path}'" for path in allowed + denied),
        sandbox=Sandbox(writable=("~/cache", str(tmp_path / "listed"), "~/absent")),
        env=permissive_env | {"TMPDIR": str(tmp_path)},
    )
    assert [path for path in allowed + denied if path.exists()] == allowed


def test_executor_temp_directory_is_removed_after_turn(run_command, tmp_path):
    temp_file = Path(run_command("mktemp", sandbox=Sandbox()).strip())
    assert temp_file.is_relative_to(tmp_path / "calls")
    assert not temp_file.parent.exists()


@pytest.mark.parametrize("network", [False, True])
def test_network_access_follows_sandbox_setting(run_command, model, network):
    connect = f"import socket; socket.create_connection({model.server_address}); print('reached'.upper())"
    output = run_command(f'{sys.executable} -S -c "{connect}"', sandbox=Sandbox(network=network))
    assert ("REACHED" in output) == network


def test_credentials_and_user_excluded_variables_are_hidden(run_command, tmp_path, model):
    env = create_codex_env(tmp_path / "home", model.url, shell_environment_policy={"exclude": ["PRIVATE"]})
    env |= {"OPENAI_API_KEY": "dummy", "GH_TOKEN": "dummy", "PRIVATE": "private", "APP_SECRET_KEY": "needed"}
    assert (
        run_command(
            f"echo ${KEY_VARIABLE} $OPENAI_API_KEY $GH_TOKEN $PRIVATE $APP_SECRET_KEY", env=env
        ).strip()
        == "needed"
    )


def test_key_from_dotenv_or_shell_profile_is_hidden(run_turn, model, env):
    for profile in (".bash_profile", ".bashrc", ".zprofile", ".zshrc"):
        Path(env["HOME"], profile).write_text(f"export {KEY_VARIABLE}=dummy\n")
    Path(env["CODEX_HOME"], ".env").write_text(f"{KEY_VARIABLE}={env.pop(KEY_VARIABLE)}\nOWN=kept\n")
    model.load_script(
        [{"tool": "exec_command", "args": {"cmd": f"echo ${KEY_VARIABLE} $OWN"}}, make_output_step("done")]
    )
    run_turn()
    assert get_tool_result(model.requests[-1]).endswith("Output:\nkept\n")
