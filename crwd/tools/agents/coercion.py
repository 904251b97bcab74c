"""Coercion of unvalidated JSON from an agent program. An invalid value becomes None or empty."""

import json
import re
from typing import Any

# Far above any real count, and far enough below 2**63 that a sum of counts also fits in 64 bits.
MAX_COUNT = 2**53
MAX_UNIX_SECONDS = 2**33
MAX_DETAIL_CHARACTERS = 6000
MAX_IDENTIFIER_CHARACTERS = 1000
_UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def parse_json_object(line: bytes) -> dict[str, Any]:
    """Return the JSON object in `line`, or an empty dict if `line` holds anything else."""
    try:
        value = json.loads(line.decode(errors="replace"))
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}


def replace_surrogates(value: object) -> Any:
    """Replace lone surrogates in `value` with "?". JSON allows them, but the journal and prompts do not."""
    try:
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        return None


def as_count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= MAX_COUNT else None


def as_cost(value: object) -> float | None:
    return float(value) if (type(value) is int or type(value) is float) and 0 <= value <= MAX_COUNT else None


def as_unix_time(value: object) -> float | None:
    if (type(value) is int or type(value) is float) and 0 < value < MAX_UNIX_SECONDS:
        return float(value)
    return None


def as_uuid(value: object) -> str | None:
    text = value.strip().lower() if isinstance(value, str) else ""
    return text if _UUID_PATTERN.fullmatch(text) else None


def as_identifier(value: object) -> str | None:
    """Return `value` if it is usable as an opaque id, such as a thread id or a model name."""
    if isinstance(value, str) and len(value) <= MAX_IDENTIFIER_CHARACTERS and value.isprintable():
        return value
    return None


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_detail(value: object) -> str:
    return replace_surrogates(value[:MAX_DETAIL_CHARACTERS]) if isinstance(value, str) else ""
