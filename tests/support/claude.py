"""An environment that confines the real Claude Code to a `ModelServer`, and factories for script steps."""

import os
from importlib.metadata import distribution

PROGRAM = distribution("claude-agent-sdk").locate_file("claude_agent_sdk/_bundled/claude")
# Each of these disables a feature that accesses the network.
OFFLINE_VARIABLES = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)


def create_env(scratch, url, *, path=os.defpath, key_variable="ANTHROPIC_API_KEY"):
    """Create a home under `scratch`, and return a complete environment with Claude Code first on PATH."""
    home = scratch / "claude-home"
    home.mkdir(parents=True, exist_ok=True)
    return {
        key_variable: "dummy",
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CONFIG_DIR": str(home),
        "HOME": str(scratch),
        "HTTPS_PROXY": url,  # The server rejects CONNECT, so no other host is reachable.
        "NO_PROXY": "127.0.0.1",
        "PATH": f"{PROGRAM.parent}{os.pathsep}{path}",
        **dict.fromkeys(OFFLINE_VARIABLES, "1"),
    }


def make_write_step(path, text):
    return {"tool": "Write", "args": {"file_path": str(path), "content": f"{text}\n"}}


def make_shell_step(command, **options):
    return {"tool": "Bash", "args": {"command": command, **options}}


def make_output_step(value):
    return {"tool": "StructuredOutput", "args": value}


def make_error_step(status, error_type, message="No."):
    return {"status": status, "error": {"type": error_type, "message": message}}


OVERFLOW_STEP = make_error_step(
    400, "invalid_request_error", "prompt is too long: 2000000 tokens > 1000000 maximum"
)


def make_quota_step(resets_at):
    limits = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limits.items()}
    return make_error_step(429, "rate_limit_error") | {"headers": headers}


def list_tool_results(body):
    """Return the result of every tool call in the request `body`."""
    contents = (message["content"] for message in body["messages"] if isinstance(message["content"], list))
    blocks = (block for content in contents for block in content)
    return [str(block["content"]) for block in blocks if block["type"] == "tool_result"]
