"""Issues from a tracker, and the parsing of criteria and dependencies from their Markdown bodies."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, Self

_FENCE_PATTERN = re.compile(r"\s*(`{3,}|~{3,})")
_HTML_COMMENT_PATTERN = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_TASK_PATTERN = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+\[([ xX])\]\s+(\S.*)")
_BULLET_PATTERN = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[[ xX]\]\s+)?")
# Anchored to the start of a line or sentence, so that "no longer blocked by #12" does not match.
_DEPENDS_ON_PATTERN = re.compile(
    r"(?:^[\W_]*|[.;(] *)(?:depends[ -]on|blocked[ -]by)(?![^\W_])[\s:*_]*", re.IGNORECASE
)
_REFERENCE_PATTERN = re.compile(
    r"[\s,&]*(?:and\s+)?(?:\[[^\[\]]*\]\()?"
    r"(?:https?://[\w.:-]+/(?P<url_slug>[\w.-]+/[\w.-]+)/(?:issues|pull)/|(?P<slug>[\w.-]+/[\w.-]+)?#)"
    r"(?P<number>[1-9]\d{0,9})\b\)?(?:\s*\([^()]*\))?",
    re.ASCII,
)


class IssueReference(NamedTuple):
    number: int
    # OWNER/NAME if the issue is in another repository, otherwise empty.
    repository: str = ""

    @classmethod
    def from_slug(cls, local_slugs: Collection[str], slug: str, number: int) -> Self:
        """Reference issue `number` of `slug`. `local_slugs` are the referring repository's, in lower case."""
        return cls(number, "" if slug.lower() in local_slugs else slug)

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"


class TrackerIssue(NamedTuple):
    number: int
    title: str
    body: str
    # Whether the tracker's own dependency data lists a blocker.
    is_blocked: bool

    @property
    def unchecked_tasks(self) -> list[str]:
        """The unchecked task list items in `body`, excluding those that only reference other issues."""
        matches = map(_TASK_PATTERN.fullmatch, self._iter_prose_lines())
        items = (match[2].strip() for match in matches if match and match[1] == " ")
        return [
            item
            for item in items
            if not (_DEPENDS_ON_PATTERN.match(item) or _REFERENCE_PATTERN.fullmatch(item))
        ]

    def iter_dependencies(self, local_slugs: Collection[str]) -> Iterator[IssueReference]:
        """Yield the references after "Depends on" or "Blocked by", on the same line or in a list below it."""
        in_list = False
        for line in filter(str.strip, self._iter_prose_lines()):
            bullet = _BULLET_PATTERN.match(line)
            text = line[bullet.end() :] if bullet else line
            offsets = [phrase.end() for phrase in _DEPENDS_ON_PATTERN.finditer(text)]
            is_list_item = in_list and bool(bullet or _REFERENCE_PATTERN.match(text))
            # A phrase at the end of a line introduces a list.
            in_list = is_list_item or len(text) in offsets
            if is_list_item and not offsets:
                offsets = [0]
            for offset in offsets:
                while match := _REFERENCE_PATTERN.match(text, offset):
                    slug, offset = match["slug"] or match["url_slug"] or "", match.end()
                    yield IssueReference.from_slug(local_slugs, slug, int(match["number"]))

    def _iter_prose_lines(self) -> Iterator[str]:
        """Yield the lines of `body`, excluding fenced code, block quotes and HTML comments."""
        open_fence = ""
        for line in _HTML_COMMENT_PATTERN.sub("", self.body).splitlines():
            delimiter = match[1] if (match := _FENCE_PATTERN.match(line)) else ""
            if open_fence:
                if delimiter.startswith(open_fence):
                    open_fence = ""
            elif delimiter:
                open_fence = delimiter
            elif not line.lstrip().startswith(">"):
                yield line


def find_back_edges(dependencies: Mapping[int, Collection[int]]) -> set[tuple[int, int]]:
    """Return the (issue, dependency) edges whose removal makes `dependencies` acyclic.

    The depth-first search starts at the highest issue number, so of two mutually dependent issues the older
    one loses its edge and is scheduled first.
    """
    back_edges = set()
    on_stack: set[int] = set()
    finished: set[int] = set()
    for root in sorted(dependencies, reverse=True):
        stack = [] if root in finished else [(root, iter(sorted(dependencies[root])))]
        while stack:
            issue, remaining_dependencies = stack[-1]
            on_stack.add(issue)
            if (dependency := next(remaining_dependencies, None)) is None:
                on_stack.remove(issue)
                finished.add(stack.pop()[0])
            elif dependency in on_stack:
                back_edges.add((issue, dependency))
            elif dependency not in finished:
                stack.append((dependency, iter(sorted(dependencies[dependency]))))
    return back_edges
