from textwrap import dedent

import pytest

from crwd.model.roles import ROLE_NAMES, Role
from crwd.tools.config import read_config, resolve_roles
from tests.tools.config.helpers import get_error_message


@pytest.fixture
def bin_directory(tmp_path):
    directory = tmp_path / "bin"
    directory.mkdir()
    for name in ("codex", "agent", "cursor-agent"):
        (directory / name).touch(mode=0o755)
    return directory


@pytest.fixture
def resolve_config(config_path, bin_directory):
    def resolve_config(text, required=ROLE_NAMES, **env):
        config_path.write_text(dedent(text))
        return resolve_roles(
            read_config(config_path),
            {"PATH": str(bin_directory), "HOME": str(config_path.parent), **env},
            required,
        )

    return resolve_config


def test_empty_configuration_assigns_codex_to_every_role(resolve_config):
    expected = {name: Role(backend="codex") for name in ROLE_NAMES if name != "unit-check-fallback"}
    assert resolve_config("").roles == expected | {"executor-t1": Role(backend="codex", effort="high")}


def test_roles_inherit_field_by_field(resolve_config):
    roles = resolve_config("""\
        roles.default = {model = "small", effort = "low"}
        roles.executor.model = "large"
        roles.executor-t1.effort = "medium"
        roles.unit-check-fallback = {}
        """).roles
    assert roles["executor"] == Role(backend="codex", model="large", effort="low")
    assert roles["executor-t1"] == Role(backend="codex", model="large", effort="medium")
    assert roles["unit-check-fallback"] == Role(backend="codex", model="small", effort="low")


def test_role_does_not_inherit_from_different_backend(resolve_config):
    roles = resolve_config("""\
        roles.default = {backend = "codex", model = "large", effort = "low"}
        roles.executor = {backend = "command", command = "agent"}
        roles.executor-t1.backend = "codex"
        """).roles
    assert roles["executor"] == Role(backend="command", command=("agent",))
    assert roles["executor-t1"] == Role(backend="codex", model="large", effort="low")


@pytest.mark.parametrize(
    ("text", "effort"),
    [
        ('roles.executor.effort = "low"', "high"),
        ('roles.default.effort = "high"', "xhigh"),
        ('roles.executor.effort = "xhigh"', "xhigh"),
        ('roles.default = {backend = "claude", command = "agent"}', "xhigh"),
        ('roles.default = {backend = "claude", command = "agent", effort = "xhigh"}', "max"),
        ('roles.executor-t1.model = "large"', None),
        ('roles.executor = {backend = "command", command = "agent"}', None),
    ],
)
def test_second_tier_gets_higher_effort_unless_configured(resolve_config, text, effort):
    assert resolve_config(text).roles["executor-t1"].effort == effort


def test_second_tier_effort_escalates_from_agent_default(resolve_config, tmp_path):
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text('model_reasoning_effort = "high"')
    assert resolve_config("").roles["executor-t1"].effort == "xhigh"
    claude = 'roles.default = {backend = "claude", command = "agent"}'
    assert resolve_config(claude, CLAUDE_CODE_EFFORT_LEVEL="xhigh").roles["executor-t1"].effort == "max"


def test_claude_is_default_only_without_codex(resolve_config, bin_directory):
    (bin_directory / "claude").touch(mode=0o755)
    assert resolve_config("").roles["executor"].backend == "codex"
    (bin_directory / "codex").unlink()
    assert resolve_config("").roles["executor"].backend == "claude"
    assert "would ignore 'minimal'" in get_error_message(
        "bad_config", resolve_config, 'roles.default.effort = "minimal"'
    )


def test_bugbot_is_accepted_only_for_reviewer_roles(resolve_config):
    for name in ("default", "critic", "executor"):
        message = get_error_message("bad_config", resolve_config, f'[roles.{name}]\nbackend = "bugbot"')
        assert f"2: `roles.{name}.backend`: `bugbot` only reviews" in message
    for name in ("unit-check", "unit-check-fallback", "crosscheck"):
        assert resolve_config(f'roles.{name}.backend = "bugbot"').roles[name] == Role(backend="bugbot")


def test_environment_overrides_unit_check_per_field(resolve_config):
    text = 'roles.default = {model = "small", effort = "low"}'
    assignments = resolve_config(text, CRW_UNIT_CHECK_MODEL="large", CRW_UNIT_CHECK_EFFORT=" ")
    assert assignments.roles["unit-check"] == Role(backend="codex", model="large", effort="low")
    assert assignments.roles["crosscheck"].model == "small"
    assert assignments.unit_check_overrides == {"CRW_UNIT_CHECK_MODEL": "large"}


def test_missing_default_agent_is_reported_once(resolve_config, bin_directory):
    (bin_directory / "codex").unlink()
    [message] = get_error_message("agent_missing", resolve_config, "").splitlines()
    assert "install `codex`" in message


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("[]", "no program is given"),
        ('["absent"]', "`roles.critic.command`: `absent` is not on PATH"),
        ('"agent --fast"', "write the command as a list"),
        ('"./agent"', "relative path"),
        ('"~/absent"', "missing or not executable"),
    ],
)
def test_program_is_checked_only_for_required_roles(resolve_config, command, message):
    text = f'roles.critic = {{backend = "command", command = {command}}}'
    assert message in get_error_message("agent_missing", resolve_config, text)
    assert resolve_config(text, required=["executor"]).roles["critic"].backend == "command"


@pytest.mark.usefixtures("codex_rejecting_effort")
def test_rejected_setting_error_names_its_source(resolve_config):
    [message] = get_error_message(
        "bad_config", resolve_config, 'roles.default.effort = "unsupported"'
    ).splitlines()
    assert "`roles.default.effort`" in message
    assert "CRW_UNIT_CHECK_EFFORT" in get_error_message(
        "bad_config", resolve_config, "", CRW_UNIT_CHECK_EFFORT="unsupported"
    )
