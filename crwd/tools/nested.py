"""Access to parsed JSON or TOML whose structure is not validated."""

from typing import Any


def get_nested_value(value: object, *keys: str) -> Any:
    """Return `value[keys[0]][keys[1]]...`, or None if a key is missing or its container is not a dict."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
