"""An environment that confines the real Codex to a `ModelServer`, and factories for script steps."""

import json
import os

import tomlkit
from codex_cli_bin import bundled_codex_path

MODEL = "gpt-5.5"  # The other bundled models call tools only from code.
KEY_VARIABLE = "SCRIPTED_MODEL_KEY"
# Each of these accesses the network or starts Codex's own daemon.
DISABLED_FEATURES = (
    "api_key_cyber_access_programs",
    "api_key_model_discovery",
    "apps",
    "daemon_auto_start",
    "daemon_updates",
    "in_app_updates",
    "plugin_sharing",
    "plugins",
    "remote_plugin",
    "skill_mcp_dependency_install",
    "system_proxy_fallback",
    "tool_suggest",
    "workspace_dependencies",
)


def create_codex_env(scratch, url, *, path=os.defpath, **settings):
    """Create a Codex home under `scratch`, and return a complete environment with Codex first on PATH."""
    home = scratch / "codex-home"
    home.mkdir(parents=True, exist_ok=True)
    provider = {
        "name": "scripted",
        "base_url": f"{url}/v1",
        "wire_api": "responses",
        "env_key": KEY_VARIABLE,
        "request_max_retries": 0,
        "stream_max_retries": 0,
    }
    config = {
        "model": MODEL,
        "model_provider": "scripted",
        "check_for_update_on_startup": False,
        "cli_auth_credentials_store": "file",
        "web_search": "disabled",
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "otel": {"exporter": "none", "metrics_exporter": "none", "trace_exporter": "none"},
        "model_providers": {"scripted": provider},
        "features": dict.fromkeys(DISABLED_FEATURES, False),
    }
    (home / "config.toml").write_text(tomlkit.dumps(config | settings))
    return {
        "CODEX_HOME": str(home),
        "HOME": str(scratch),
        "PATH": f"{bundled_codex_path().parent}{os.pathsep}{path}",
        KEY_VARIABLE: "dummy",
    }


def make_write_step(path, text):
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    return {"custom": "apply_patch", "input": f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch"}


def make_shell_step(command):
    return {"tool": "exec_command", "args": {"cmd": command, "login": False}}


def make_output_step(value):
    return {"text": json.dumps(value)}


def make_codex_finding(file, title="A bug", *, priority=1, line=1, body="Why it is one."):
    return {
        "title": f"[P{priority}] {title}",
        "body": body,
        "confidence_score": 0.9,
        "priority": priority,
        "code_location": {"absolute_file_path": str(file), "line_range": {"start": line, "end": line}},
    }


def make_review_step(*findings, correct=None, explanation="Looked at all of it."):
    """Return a review step. `correct` defaults to True if there are no `findings`."""
    correct = not findings if correct is None else correct
    return make_output_step(
        {
            "findings": findings,
            "overall_correctness": "patch is correct" if correct else "patch is incorrect",
            "overall_explanation": explanation,
            "overall_confidence_score": 0.8,
        }
    )


def make_quota_step(resets_at):
    error = {"type": "usage_limit_reached", "message": "Limit reached.", "resets_at": resets_at}
    window = {"used-percent": 100, "window-minutes": 300, "reset-at": resets_at}
    headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
    return {"status": 429, "error": error, "headers": headers}


def get_user_text(body):
    """Return the last user message in the request `body`."""
    message = next(item for item in reversed(body["input"]) if item.get("role") == "user")
    return "".join(part["text"] for part in message["content"])


def get_tool_result(body):
    """Return the tool output that ends the request `body`, or None if it ends with another item."""
    last_item = body["input"][-1]
    return str(last_item["output"]) if last_item["type"].endswith("_output") else None


def is_review(body):
    return "overall_correctness" in json.dumps(body["input"][0])


def make_mcp_step(server, tool, /, **arguments):
    return {"tool": tool, "namespace": f"mcp__{server}", "args": arguments}


def get_mcp_result(body):
    """Return the MCP tool's text that ends the request `body`, or None if it ends with another item."""
    return get_tool_result(body) and body["input"][-1]["output"][-1]["text"]
