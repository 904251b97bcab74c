"""The demo's scratch directory: a sample repository, with an isolated home, configuration and state."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from string import Template

lazy import tomlkit

from crwd.errors import Refusal
from crwd.protocol.paths import resolve_paths

_DEMO_DIRECTORY = Path(__file__).parent
_GIT_CONFIG = "[user]\nname = Scripted Agent\nemail = demo@example.invalid\n[init]\ndefaultBranch = main\n"


class DemoEnvironment:
    def __init__(self, root: Path) -> None:
        self.repo = root / "spend"
        self._home = root / "home"
        self.env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(self._home),
            "CRW_HOME": str(root / "crw"),
            "CRW_PARENT": "crwctl demo",
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def create_files(self, delay_scale: float) -> None:
        """Create the configuration and the repository. `delay_scale` multiplies the agent's delays."""
        _write_file(self._home / ".gitconfig", _GIT_CONFIG)
        agent_command = [sys.executable, "-I", str(_DEMO_DIRECTORY / "scripted_agent.py"), str(delay_scale)]
        config = {"roles": {"default": {"backend": "command", "command": agent_command}}}
        _write_file(resolve_paths(self.env).config, tomlkit.dumps(config))
        verify_command = json.dumps(shlex.join([sys.executable, "-m", "unittest"]), ensure_ascii=False)
        for path, text in tomllib.loads((_DEMO_DIRECTORY / "project.toml").read_text()).items():
            _write_file(self.repo / path, Template(text).safe_substitute(VERIFY=verify_command))
        self.run_git("init")
        self.run_git("add", ".")
        self.run_git("commit", "--message", "Add up expenses")

    def run_git(self, *arguments: str) -> str:
        try:
            return subprocess.run(
                ["git", *arguments], cwd=self.repo, env=self.env, capture_output=True, text=True, check=True
            ).stdout
        except FileNotFoundError:
            raise Refusal("git_missing", "git is not on PATH. Install it, then try again.") from None


def _write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
