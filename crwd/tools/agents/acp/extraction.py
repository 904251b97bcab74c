"""Extraction of the JSON output from an agent's last message, which may also contain prose."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

_MAX_PARSE_ATTEMPTS = 2000
_OBJECT_START_PATTERN = re.compile(r'\{\s*"')


def extract_output(message: str, schema: dict[str, Any]) -> object:
    """Return the JSON object in `message`, preferring those that have the keys that `schema` requires.

    Return `message` itself if there is no candidate, or if candidates differ: one may be a quotation.
    """
    objects = list(_iter_json_objects(message))
    required_keys = set(schema.get("required", ()))
    candidates = [value for value in objects if value.keys() >= required_keys] or objects
    return candidates[0] if candidates and all(value == candidates[0] for value in candidates) else message


def _iter_json_objects(text: str) -> Iterator[dict[str, Any]]:
    end = 0
    for match in islice(_OBJECT_START_PATTERN.finditer(text), _MAX_PARSE_ATTEMPTS):
        if match.start() >= end:
            try:
                value, end = json.JSONDecoder().raw_decode(text, match.start())
            except ValueError, RecursionError:
                continue
            yield value
