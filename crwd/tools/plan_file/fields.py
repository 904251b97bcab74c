"""Reads typed values from a mapping node. An invalid value is reported and read as unset."""

import re
from collections.abc import Collection, Sequence

from crwd.tools.diagnostics import MAX_INTEGER, Diagnostics, format_unknown_name, quote_text
from crwd.tools.plan_file.nodes import QUOTE_HINT, MappingNode, Node, ScalarNode, SequenceNode

BOOLEAN_LITERALS = frozendict(true=True, yes=True, on=True, false=False, no=False, off=False)
_NULL_LITERALS = ("null", "Null", "NULL", "~")
_INTEGER_PATTERN = re.compile(r"[-+]?[0-9]{1,30}")
# In these, users write `#12` or `#fff` without intending a YAML comment.
_PROSE_FIELDS = ("title", "description", "criteria", "closes")


class FieldReader:
    """The fields of `node`. Error messages call the mapping `label`, such as "the issue"."""

    def __init__(
        self, node: MappingNode, label: str, valid_names: Collection[str], diagnostics: Diagnostics
    ) -> None:
        self._node = node
        self._label = label
        self._diagnostics = diagnostics
        for name, entry in node.entries.items():
            if name not in valid_names:
                diagnostics.add_error(entry.line, format_unknown_name("field", name, valid_names))

    def get_line(self, name: str) -> int:
        """Return the line of the field `name`, or the mapping's first line if the field is absent."""
        return self._node.entries.get(name, self._node).line

    def add_error(self, name: str, message: str) -> None:
        self._diagnostics.add_error(self.get_line(name), message)

    def has_value(self, name: str) -> bool:
        return self._get_value(name) is not None

    def require_value(self, name: str) -> None:
        if name not in self._node.entries:
            self.add_error(name, f"{self._label} is missing `{name}`; add it")
        elif not self.has_value(name):
            self.add_error(name, f"`{name}` is empty; {self._label} needs it")

    def list_items(self, name: str) -> list[Node]:
        """Return the items of a list field. A single value is a list of one."""
        value = self._get_value(name)
        if value is None:
            return []
        return value.items if isinstance(value, SequenceNode) else [value]

    def open_mapping(self, node: Node, label: str, valid_names: Collection[str]) -> FieldReader | None:
        if isinstance(node, MappingNode):
            return FieldReader(node, label, valid_names, self._diagnostics)
        message = f"{label} must be a mapping, with fields such as `{next(iter(valid_names))}:`"
        self._diagnostics.add_error(node.line, message)
        return None

    def read_mapping(self, name: str, valid_names: Collection[str]) -> FieldReader | None:
        value = self._get_value(name)
        return self.open_mapping(value, f"`{name}`", valid_names) if value else None

    def validate_scalar(self, name: str, node: Node) -> ScalarNode | None:
        """Return `node`, the value or a list item of the field `name`, if it is non-blank text."""
        if isinstance(node, MappingNode):
            excerpt = quote_text(f"{next(iter(node.entries), '')}: ...")
            error = f"takes text, but YAML reads {excerpt} as a mapping; {QUOTE_HINT}"
        elif isinstance(node, SequenceNode):
            error = f"takes text here, not a list; if the brackets belong to it, {QUOTE_HINT}"
        elif node.suspect_comment and name in _PROSE_FIELDS:
            error = (
                f"loses {quote_text(node.suspect_comment)}, which YAML reads as a comment; "
                f"{QUOTE_HINT}, or a space after the # of a real comment"
            )
        elif not node.text.strip():
            error = "has a blank entry; fill it in or remove it"
        else:
            return node
        self._diagnostics.add_error(node.line, f"`{name}` {error}")
        return None

    def read_scalars(self, name: str) -> list[ScalarNode]:
        return [scalar for item in self.list_items(name) if (scalar := self.validate_scalar(name, item))]

    def read_strings(self, name: str) -> tuple[str, ...]:
        return tuple(scalar.text for scalar in self.read_scalars(name))

    def read_string(self, name: str) -> str | None:
        value = self._get_value(name)
        scalar = self.validate_scalar(name, value) if value else None
        return scalar.text if scalar else None

    def read_required_string(self, name: str) -> str:
        # A required field cannot be unset, so `null` and `~` are ordinary text in it.
        entry = self._node.entries.get(name)
        if entry and isinstance(entry.value, ScalarNode) and entry.value.text in _NULL_LITERALS:
            return entry.value.text
        self.require_value(name)
        return self.read_string(name) or ""

    def read_choice[Choice: str](self, name: str, choices: Sequence[Choice]) -> Choice | None:
        text = self.read_string(name)
        match = next((choice for choice in choices if choice == text), None)
        if text and not match:
            self.add_error(name, format_unknown_name(name, text, choices))
        return match

    def read_boolean(self, name: str) -> bool | None:
        literal = self._read_literal(name)
        if literal is not None and literal.lower() not in BOOLEAN_LITERALS:
            self.add_error(name, f"`{name}` must be true or false, not {quote_text(literal)}")
        return BOOLEAN_LITERALS.get(literal.lower()) if literal else None

    def read_integer(self, name: str, minimum: int) -> int | None:
        literal = self._read_literal(name)
        if literal is None:
            return None
        if not _INTEGER_PATTERN.fullmatch(literal) or int(literal) < minimum:
            error = f"must be an integer of at least {minimum}, not {quote_text(literal)}"
        elif int(literal) > MAX_INTEGER:
            error = f"is {literal}, which does not fit in 64 bits; use at most {MAX_INTEGER}"
        else:
            return int(literal)
        self.add_error(name, f"`{name}` {error}")
        return None

    def _read_literal(self, name: str) -> str | None:
        """Return the text to parse as a boolean or an integer. A collection gets an invalid placeholder."""
        value = self._get_value(name)
        if isinstance(value, ScalarNode):
            return value.text.strip()
        if value is None:
            return None
        return "[...]" if isinstance(value, SequenceNode) else "{...}"

    def _get_value(self, name: str) -> Node | None:
        entry = self._node.entries.get(name)
        return None if entry is None or _is_unset(name, entry.value) else entry.value


def _is_unset(name: str, node: Node) -> bool:
    if isinstance(node, ScalarNode):
        if node.suspect_comment and name in _PROSE_FIELDS:
            return False
        return not node.text.strip() or (node.is_plain and node.text in _NULL_LITERALS)
    return isinstance(node, SequenceNode) and not node.items
