"""Builds a node tree from a YAML parser's events.

Events are consumed as a stream, so parsing stops as soon as a plan exceeds a size, depth or count limit.
"""

import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from crwd.model.plan import MAX_BYTES, MAX_ISSUES, MAX_REGIONS
from crwd.tools.diagnostics import Diagnostics, quote_text
from crwd.tools.plan_file.nodes import (
    FORBIDDEN_CHARACTER_PATTERN,
    QUOTE_HINT,
    STANDARD_TAG_PREFIX,
    MappingEntry,
    MappingNode,
    Node,
    ScalarNode,
    SequenceNode,
)

SIZE_LIMIT_TEXT = f"the limit of {MAX_BYTES // 2**20} MiB"
_MAX_DEPTH = 32
# Matches the end of `Fix #12`, which is probably text, but not of `Fix # later` or `Fix   #later`.
_SUSPECT_COMMENT_PATTERN = re.compile(r":? (#[^\s#].*)")


class _Anchor(NamedTuple):
    node: Node
    expanded_size: int


def get_line_number(mark: Any) -> int:
    """Return the 1-based line of a parser's position mark."""
    return int(mark.line) + 1


class Composer:
    """Composes `events`, which a parser produces from `text`.

    `event_types` is that parser's `events` module. PyYAML and ruamel.yaml define the same classes in theirs.
    """

    def __init__(
        self, events: Iterator[Any], event_types: ModuleType, text: str, diagnostics: Diagnostics
    ) -> None:
        self._events = events
        self._event_types = event_types
        self._text = text
        self._diagnostics = diagnostics
        self._is_json = text.lstrip().startswith("{")
        self._anchors: dict[str, _Anchor] = {}
        # The nodes and scalar characters read so far, with every alias expanded.
        self._expanded_size = 0
        self._issue_count = 0

    def compose_document(self) -> Node:
        root_events = (event for event in self._events if isinstance(event, self._event_types.NodeEvent))
        roots = (self._compose_node(event, depth=0) for event in root_events)
        # Skip the empty document that an extra `---` creates.
        documents = (root for root in roots if not isinstance(root, ScalarNode) or root.text)
        root = next(documents, None)
        if root is None:
            self._diagnostics.raise_fatal_error(1, "the plan is empty; it needs `verify` and `issues`")
        if second_root := next(documents, None):
            message = "a second YAML document starts here; keep one plan in a file"
            self._diagnostics.raise_fatal_error(second_root.line, message)
        return root

    def _compose_node(self, event: Any, depth: int, field_name: str = "") -> Node:
        """Compose the node that starts with `event`. `field_name` is its key, if it is a mapping's value."""
        line = get_line_number(event.start_mark)
        if isinstance(event, self._event_types.AliasEvent):
            return self._resolve_alias(event.anchor, line, field_name)
        if depth > _MAX_DEPTH:
            message = f"the value is nested more than {_MAX_DEPTH} levels deep, which no field allows"
            self._diagnostics.raise_fatal_error(line, message)
        if event.tag and not event.tag.startswith(STANDARD_TAG_PREFIX):
            message = f"YAML reads {quote_text(event.tag)} as a tag and drops it; {QUOTE_HINT}"
            self._diagnostics.add_error(line, message)
        start_size = self._expanded_size
        self._expanded_size += 1
        node: Node
        if isinstance(event, self._event_types.ScalarEvent):
            node = self._compose_scalar(event, line)
        elif isinstance(event, self._event_types.SequenceStartEvent):
            node = self._compose_sequence(line, depth, field_name)
        else:
            node = self._compose_mapping(line, depth)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(node, self._expanded_size - start_size)
        return node

    def _iter_child_events(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), self._event_types.CollectionEndEvent):
            yield event

    def _resolve_alias(self, name: str, line: int, field_name: str) -> Node:
        if name not in self._anchors:
            self._diagnostics.raise_fatal_error(
                line,
                f"the alias {quote_text('*' + name)} is inside its own anchor, or has none before it; "
                f"if it is not an alias, {QUOTE_HINT}",
            )
        node, expanded_size = self._anchors[name]
        self._expanded_size += expanded_size
        if self._expanded_size > MAX_BYTES:
            message = f"aliases expand the plan past {SIZE_LIMIT_TEXT}; use fewer aliases"
            self._diagnostics.raise_fatal_error(line, message)
        if isinstance(node, SequenceNode):
            self._check_item_limits(field_name, node, added_count=len(node.items))
        return node

    def _compose_scalar(self, event: Any, line: int) -> ScalarNode:
        text = event.value
        self._expanded_size += len(text)
        if event.style or event.tag:
            return ScalarNode(line, self._sanitize_text(text, line), is_plain=False)
        if self._is_json and text == "null":
            return ScalarNode(line, "")
        return ScalarNode(line, text, suspect_comment=self._find_suspect_comment(event))

    def _find_suspect_comment(self, event: Any) -> str | None:
        match = _SUSPECT_COMMENT_PATTERN.match(self._text, event.end_mark.index)
        return match[1] if match else None

    def _sanitize_text(self, text: str, line: int) -> str:
        """Join the surrogate pairs in `text`, then report and replace any forbidden character."""
        if not FORBIDDEN_CHARACTER_PATTERN.search(text):
            return text
        # JSON escapes a character above U+FFFF as a surrogate pair, which the parser does not join.
        joined_text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if match := FORBIDDEN_CHARACTER_PATTERN.search(joined_text):
            self._diagnostics.add_error(line, f"text cannot contain U+{ord(match[0]):04X}; remove the escape")
        return FORBIDDEN_CHARACTER_PATTERN.sub("\N{REPLACEMENT CHARACTER}", joined_text)

    def _compose_sequence(self, line: int, depth: int, field_name: str) -> SequenceNode:
        node = SequenceNode(line, [])
        for event in self._iter_child_events():
            node.items.append(self._compose_node(event, depth + 1))
            self._check_item_limits(field_name, node, added_count=1)
        return node

    def _check_item_limits(self, field_name: str, node: SequenceNode, added_count: int) -> None:
        if field_name == "issues":
            self._issue_count += added_count
            if self._issue_count > MAX_ISSUES:
                message = f"a plan is limited to {MAX_ISSUES:,} issues; split it"
                self._diagnostics.raise_fatal_error(node.line, message)
        elif field_name == "regions" and len(node.items) > MAX_REGIONS:
            message = f"an issue is limited to {MAX_REGIONS:,} regions; name directories"
            self._diagnostics.raise_fatal_error(node.line, message)

    def _compose_mapping(self, line: int, depth: int) -> MappingNode:
        entries: dict[str, MappingEntry] = {}
        merged_entries: dict[str, MappingEntry] = {}
        for key_event in self._iter_child_events():
            key = self._compose_node(key_event, depth + 1)
            name = key.text if isinstance(key, ScalarNode) else ""
            value = self._compose_node(next(self._events), depth + 1, name)
            if isinstance(value, ScalarNode) and not value.text:
                # The parser positions an empty value at the next token, so use the key's position.
                value = ScalarNode(key.line, "", suspect_comment=self._find_suspect_comment(key_event))
            if not isinstance(key, ScalarNode):
                self._diagnostics.add_error(key.line, f"a list or mapping cannot be a key; {QUOTE_HINT}")
            elif name == "<<" and key.is_plain:
                self._merge_entries(value, merged_entries)
            elif name in entries:
                message = f"duplicate key {quote_text(name)}, first on line {entries[name].line}; keep one"
                self._diagnostics.add_error(key.line, message)
            else:
                entries[name] = MappingEntry(key.line, value)
        return MappingNode(line, merged_entries | entries)

    def _merge_entries(self, value: Node, merged_entries: dict[str, MappingEntry]) -> None:
        """Add the mappings in the `value` of a `<<` key to `merged_entries`. The first of a key wins."""
        for source in value.items if isinstance(value, SequenceNode) else [value]:
            if isinstance(source, MappingNode):
                for name, entry in source.entries.items():
                    merged_entries.setdefault(name, entry)
            else:
                message = "`<<` merges only mappings; give it the alias of one"
                self._diagnostics.add_error(source.line, message)
