"""The node tree of a YAML document. Scalars stay strings, and every node has its 1-based line number."""

import re
from dataclasses import dataclass
from typing import NamedTuple

STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
QUOTE_HINT = "put the text in quotes"
# A process argument cannot contain NUL, and UTF-8 cannot encode a lone surrogate.
FORBIDDEN_CHARACTER_PATTERN = re.compile("[\0\ud800-\udfff]")


@dataclass(slots=True, eq=False)
class ScalarNode:
    line: int
    text: str
    # Written without quotes, a block indicator or a tag.
    is_plain: bool = True
    # A trailing comment that was probably meant as part of the text, such as `#12` in `Fix #12`.
    suspect_comment: str | None = None


@dataclass(slots=True, eq=False)
class SequenceNode:
    line: int
    items: list[Node]


class MappingEntry(NamedTuple):
    # The line of the key.
    line: int
    value: Node


@dataclass(slots=True, eq=False)
class MappingNode:
    line: int
    entries: dict[str, MappingEntry]


type Node = ScalarNode | SequenceNode | MappingNode
