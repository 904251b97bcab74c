"""The user's Codex home directory and configuration."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crwd.tools.agents.cli import get_home_directory


def get_codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or get_home_directory(env) / ".codex")


def load_config(env: Mapping[str, str]) -> dict[str, Any]:
    try:
        return tomllib.loads((get_codex_home(env) / "config.toml").read_text())
    except OSError, ValueError:  # Codex itself reports an invalid file.
        return {}
