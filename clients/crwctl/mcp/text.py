"""Formats text for a model: untrusted text is quoted, and long replies are truncated or paginated."""

import json
import re
from collections.abc import Iterable, Iterator

from crwctl.display.text import format_count, strip_control_characters
from crwd.errors import Refusal

# About 2,000 tokens of English.
MAX_REPLY_CHARACTERS = 8000
# Reserved for the last line, which gives the call for the next page and can contain a path.
MAX_FOOTER_CHARACTERS = 1000
MAX_PAGE_CHARACTERS = MAX_REPLY_CHARACTERS - MAX_FOOTER_CHARACTERS
MAX_QUOTED_LINE_CHARACTERS = 400
# A model reads these characters, but a person who supervises it cannot see them.
_INVISIBLE_CHARACTER = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f]")


def format_tool_call(tool: str, **arguments: object) -> str:
    return f"{tool} {json.dumps(arguments, ensure_ascii=False)}"


def quote_text(text: str | None) -> Iterator[str]:
    """Prefix every line of `text` with ">", so that nothing in it can end the quotation."""
    for line in _INVISIBLE_CHARACTER.sub("", strip_control_characters(text or "")).splitlines():
        yield from (f"> {chunk}" for chunk in _split_line(line, MAX_QUOTED_LINE_CHARACTERS))


def format_section(title: str, lines: Iterable[str]) -> list[str]:
    """Put `title` above `lines`. Return no lines if `lines` is empty."""
    body = list(lines)
    return ["", f"{title}:", *body] if body else []


def count_characters(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def truncate_lines(lines: Iterable[str], max_characters: int, hint: str) -> list[str]:
    """Return the `lines` that fit in `max_characters`, with a `hint` on how to get the omitted ones."""
    first_page, *other_pages = _paginate_lines(lines, max_characters)
    if omitted_count := sum(map(len, other_pages)):
        return [*first_page, f"[{format_count(omitted_count, 'more line')}: {hint}]"]
    return first_page


def format_reply(lines: Iterable[str]) -> str:
    return strip_control_characters("\n".join(lines))[:MAX_REPLY_CHARACTERS]


def format_page(lines: Iterable[str], page: int, tool: str, /, **arguments: object) -> str:
    """Return page number `page` of `lines`, the reply to a call of `tool` with `arguments`."""
    pages = _paginate_lines(lines, MAX_PAGE_CHARACTERS)
    if page > len(pages):
        raise Refusal("bad_request", f"There is no page {page}. The last page is {len(pages)}.")
    footer = (
        f"[Page {page} of {len(pages):,}. The next: {format_tool_call(tool, **arguments, page=page + 1)}]"
    )
    return format_reply([*pages[page - 1], *([footer] if page < len(pages) else [])])


def _paginate_lines(lines: Iterable[str], max_characters: int) -> list[list[str]]:
    pages: list[list[str]] = [[]]
    page_length = 0
    for line in lines:
        for chunk in _split_line(line, max_characters - 1):
            if page_length + len(chunk) >= max_characters:
                pages.append([])
                page_length = 0
            pages[-1].append(chunk)
            page_length += len(chunk) + 1
    return pages


def _split_line(line: str, width: int) -> Iterator[str]:
    return (line[start : start + width] for start in range(0, len(line) or 1, width))
