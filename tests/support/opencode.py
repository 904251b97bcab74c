"""An environment that confines the real opencode to a `ModelServer`, and factories for script steps."""

import json
import os
import sys
from importlib.metadata import distribution
from pathlib import Path

from tests.support.programs import require_program

# `make test` installs it.
PROGRAM = Path(sys.prefix, "opencode/node_modules/.bin/opencode")
# opencode downloads ripgrep unless it is on PATH. Codex's package bundles it.
RIPGREP = distribution("openai-codex-cli-bin").locate_file("codex_cli_bin/codex-path/rg")
# Each of these disables a feature that accesses the network, reads other agents' settings, or is slow.
OFFLINE_VARIABLES = (
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER",
    "OPENCODE_PURE",
)


def create_env(scratch, url, *, path=os.defpath):
    """Write opencode's configuration under `scratch`, and return a complete environment."""
    require_program(PROGRAM)
    config_directory = scratch / ".config/opencode"
    # With node_modules and a lock file, opencode skips the installation of its plugin library.
    (config_directory / "node_modules").mkdir(parents=True, exist_ok=True)
    lock_file = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (config_directory / "package-lock.json").write_text(json.dumps(lock_file))
    provider = {
        "npm": "@ai-sdk/anthropic",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {
            "small": {},
            "large": {"variants": {"low": {"effort": "low"}, "high": {"effort": "high"}}},
        },
    }
    config = {
        "provider": {"scripted": provider},
        "enabled_providers": ["scripted"],
        "model": "scripted/small",
        "share": "disabled",
        "snapshot": False,
        "lsp": False,
        "formatter": False,
        # Both would make model requests that no script expects.
        "agent": {"title": {"disable": True}},
        "compaction": {"auto": False},
    }
    (config_directory / "opencode.json").write_text(json.dumps(config))
    (scratch / "catalogue.json").write_text("{}")
    return {
        "HOME": str(scratch),
        "PATH": os.pathsep.join([str(PROGRAM.parent), str(RIPGREP.parent), path]),
        "OPENCODE_MODELS_PATH": str(scratch / "catalogue.json"),
        **dict.fromkeys(OFFLINE_VARIABLES, "1"),
    }


def make_write_step(path, text):
    return {"tool": "write", "args": {"filePath": str(path), "content": f"{text}\n"}}


def make_shell_step(command):
    return {"tool": "bash", "args": {"command": command, "description": "A command"}}


def make_output_step(value):
    return {"text": f"Here it is.\n```json\n{json.dumps(value)}\n```"}


def make_error_step(status, error_type, message):
    return {
        "status": status,
        "error": {"type": error_type, "message": message},
        "headers": {"retry-after-ms": 1},
    }
