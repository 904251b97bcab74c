import pytest

from crwd.tools.execution.environment import Environment


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("API_KEY", "abcd1234", "[redacted]"),
        ("PGPASSWORD", "/bcd/1234+x", "[redacted]"),
        ("DATABASE_URL", "postgres://me:hunter2hunter2@db/x", "postgres://me:[redacted]@db/x"),
        ("TOKEN", "short", "short"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-1/agent.2", "/tmp/ssh-1/agent.2"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace", "Ada Lovelace"),
        ("GIT_CONFIG_KEY_0", "user.name", "user.name"),
    ],
)
def test_redact_text_replaces_only_secret_values(name, value, expected):
    assert Environment({name: value}).redact_text(f"<{value}>") == f"<{expected}>"


def test_secret_containing_another_secret_is_redacted_completely():
    assert Environment({"KEY": "12345678", "TOKEN": "12345678-90"}).redact_text("12345678-90") == "[redacted]"


def test_token_embedded_in_longer_value_is_redacted():
    tokens = "ghp_" + "a1" * 18, "gateway-key-123", "opaque.bearer.456"
    variables = {
        "MIRROR": f"https://{tokens[0]}@example.invalid/r.git",
        "ANTHROPIC_CUSTOM_HEADERS": f"x-api-key: {tokens[1]}",
        "GIT_CONFIG_VALUE_0": f"Authorization: Bearer {tokens[2]}",
    }
    assert Environment(variables).redact_text(" ".join(tokens)) == "[redacted] [redacted] [redacted]"
