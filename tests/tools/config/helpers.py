import pytest

from crwd.errors import ConfigError


def get_error_message(expected_reason, function, *args, **kwargs):
    """Assert that `function` raises a `ConfigError` with `expected_reason`, and return its message."""
    with pytest.raises(ConfigError) as raised:
        function(*args, **kwargs)
    assert raised.value.reason == expected_reason
    return str(raised.value)
