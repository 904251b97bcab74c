"""Serializes values as YAML that YAML 1.1 and 1.2 parsers read back unchanged, with no hidden characters."""

import io
import re
import sys
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from crwd.tools.plan_file.nodes import FORBIDDEN_CHARACTER_PATTERN, STANDARD_TAG_PREFIX

# YAML 1.1, which some editors follow, reads these as booleans or base-60 numbers.
_YAML_1_1_TYPED_PATTERN = re.compile(r"y|n|yes|no|on|off|[-+]?[\d_]+(:[\d_.]+)+", re.IGNORECASE)
_BIDI_CONTROL_PATTERN = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


def to_yaml(value: object) -> str:
    """Serialize `value`, omitting its unset entries and items."""
    text = _dump_yaml(value, allow_unicode=True)
    # An unescaped bidirectional control character shows a reviewer different text than the agents receive.
    return _dump_yaml(value, allow_unicode=False) if _BIDI_CONTROL_PATTERN.search(text) else text


def is_set(value: object) -> bool:
    """Return False for what the reader treats as unset: None, a blank string, or a list of only those."""
    if isinstance(value, list | tuple):
        return any(map(is_set, value))
    return bool(value.strip()) if isinstance(value, str) else value is not None


def _remove_unset_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _remove_unset_values(item) for key, item in value.items() if is_set(item)}
    if isinstance(value, list | tuple):
        return [_remove_unset_values(item) for item in value if is_set(item)]
    return value


def _dump_yaml(value: object, *, allow_unicode: bool) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.allow_unicode = allow_unicode
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = sys.maxsize
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(_remove_unset_values(value), stream := io.StringIO())
    return stream.getvalue()


class _Representer(SafeRepresenter):
    def represent_text(self, value: str) -> Any:
        text = FORBIDDEN_CHARACTER_PATTERN.sub("\N{REPLACEMENT CHARACTER}", value)
        return self.represent_scalar(f"{STANDARD_TAG_PREFIX}str", text, style=_choose_scalar_style(text))


_Representer.add_representer(str, _Representer.represent_text)


def _choose_scalar_style(text: str) -> str | None:
    """Return the YAML style indicator for `text`, or None for the library's default."""
    if text.isprintable() and not _YAML_1_1_TYPED_PATTERN.fullmatch(text):
        return None
    # A block scalar has no escapes, so it would hide unprintable characters and surrounding whitespace.
    is_visible = re.sub("[\n\t]", "", text).isprintable() and text.strip() == text.removesuffix("\n")
    return "|" if is_visible and "\n" in text else '"'
