"""Writes and controls the daemon's systemd user unit."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
lazy import subprocess

from crwd.errors import Refusal, ToolError

UNIT_NAME = "crwd.service"
DAEMON_COMMAND = (sys.executable, "-P", "-m", "crwd.daemon")
# Longer than systemd's own start timeout for a service.
SYSTEMCTL_TIMEOUT_SECONDS = 120

_TEMPLATE_PATH = Path(__file__).with_name("systemd") / UNIT_NAME
# The variables that determine the configuration file and the state directory.
_PATH_VARIABLES = ("CRW_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")


class SystemctlError(ToolError):
    def __init__(self, command: list[str], detail: str) -> None:
        super().__init__(f"`{' '.join(command)}` failed: {detail or 'no error output'}")


class SystemdUnit:
    def __init__(self, env: Mapping[str, str], state_directory: Path) -> None:
        self._env = env
        self._header = f"# Written by `crwctl daemon install` for the state in {str(state_directory)!a}\n"
        config_directory = env.get("XDG_CONFIG_HOME") or Path(env.get("HOME") or "~", ".config")
        self.path = Path(os.path.expanduser(config_directory), "systemd/user", UNIT_NAME)

    @property
    def is_installed(self) -> bool:
        """Whether the unit file exists and was written for this state directory."""
        return os.path.isfile(self.path) and self.path.read_bytes().startswith(self._header.encode())

    def write_file(self, daemon_environment: Mapping[str, str]) -> None:
        if self.path.exists() and not self.is_installed:
            raise Refusal(
                "unit_exists",
                f"{self.path} serves another state directory, or was written manually. "
                f"Run `systemctl --user disable --now {UNIT_NAME}`, and delete the file.",
            )
        # The ":" prefix disables systemd's variable expansion in the command.
        program, *arguments = (*DAEMON_COMMAND, "--take-over")
        settings = [f"ExecStart={_quote_word(f':{program}')} {' '.join(arguments)}"]
        for name in _PATH_VARIABLES:
            value = daemon_environment.get(name)
            settings.append(
                f"Environment={_quote_word(f'{name}={value}')}" if value else f"UnsetEnvironment={name}"
            )
        template = _TEMPLATE_PATH.read_text().partition("\n")[2]
        text = re.sub(r"(?m)^ExecStart=.*", lambda _: "\n".join(settings), template)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(self._header + text, encoding="utf-8")

    def run_systemctl(self, *arguments: str) -> None:
        command = ["systemctl", "--user", "--no-ask-password", *arguments]
        try:
            result = subprocess.run(
                command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=SYSTEMCTL_TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SystemctlError(command, str(error)) from error
        if result.returncode:
            raise SystemctlError(command, result.stderr.decode(errors="replace").strip())


def _quote_word(text: str) -> str:
    """Quote `text` as one word of a unit file; see systemd.syntax(7)."""
    if not text.isprintable():
        raise Refusal(
            "bad_request", f"A unit file cannot hold {text!a}. Choose a path with only printable characters."
        )
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("%", "%%") + '"'
