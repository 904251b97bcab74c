import re
from textwrap import dedent

import pytest

from crwd.model.roles import Limits
from crwd.tools.config import RoleTable, read_config
from tests.support.project import PROJECT_ROOT
from tests.tools.config.helpers import get_error_message


def test_missing_file_gives_defaults(config_path):
    config = read_config(config_path)
    assert (config.roles, config.limits) == ({}, Limits())


def test_file_with_bom_and_crlf_is_read(config_path):
    config_path.write_bytes(
        b'\xef\xbb\xbf[roles.critic]\r\ncommand = "agent"\r\n[limits]\r\nretry_delays = [0, 0.5]'
    )
    config = read_config(config_path)
    assert config.roles == {"critic": RoleTable(command=("agent",))}
    assert config.limits == Limits(retry_delays=(0, 0.5))


def test_documented_example_is_valid(config_path):
    manual = (PROJECT_ROOT / "docs/configuration.md").read_text()
    config_path.write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert read_config(config_path).limits.lanes == 6


def test_all_errors_are_reported_in_line_order(config_path):
    config_path.write_text(
        dedent("""\
        backend = "codex"
        [roles.executer]
        modle = "m"
        [roles.critic]
        backend = "codx"
        modle = "m"  # modle again
        model = 5
        effort = " "
        command = [
          "agent", 1,
        ]
        [limits]
        lane = 2
        lanes = 0
        """)
    )
    assert get_error_message("bad_config", read_config, config_path).replace(
        f"{config_path}:", ""
    ).splitlines() == [
        "1: `backend` belongs under a role's table, such as [roles.default]",
        "2: unknown role `executer`; did you mean `executor`?",
        "3: unknown field `modle`; did you mean `model`?",
        "5: unknown backend `codx`; did you mean `codex`?",
        "6: unknown field `modle`; did you mean `model`?",
        "7: `roles.critic.model` must be text, in quotes",
        "8: `roles.critic.effort` is blank; fill it in or remove it",
        "9: `roles.critic.command` must be text, in quotes",
        "13: unknown limit `lane`; did you mean `lanes`?",
        "14: `limits.lanes` should be greater than 0",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"limits.lanes = true", "must be a number"),
        (b"limits.call_timeout = inf", "must be a number"),
        (b"limits.call_timeout = nan", "greater than 0"),
        (b'limits.call_timeout = "1h"', "number of seconds"),
        (b"limits.token_budget = 99999999999999999999", "64 bits"),
        (b"limits.retry_delays = 5", "must be a list"),
        (b'roles.critic = "codex"', "must be a table"),
        (b'roles.critic.command = ["", "x"]', "is blank"),
        (b'roles.critic.model = "a\\u0000"', "NUL"),
        (b"roles.critic.backend = codex", "not valid TOML"),
        (b"limits.retry_delays = [1,", "not valid TOML"),
        (b"// a comment", "a comment starts with `#`"),
        (b"[role.critic]", "did you mean `roles`?"),
        (b"[critic]", "write [roles.critic]"),
        (b"# caf\xe9", "not UTF-8"),
    ],
)
def test_error_includes_line_number(config_path, line, message):
    config_path.write_bytes(b"# first\n" + line + b"\n")
    [error] = get_error_message("bad_config", read_config, config_path).splitlines()
    assert error.startswith(f"{config_path}:2: ")
    assert message in error


def test_unreadable_file_is_rejected(tmp_path):
    assert "cannot read" in get_error_message("bad_config", read_config, tmp_path)
