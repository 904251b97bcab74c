"""Sanitization of published text: removal of private data, and escaping of untrusted input."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

# A shorter path or id identifies nothing, and is ignored. A shorter host name is matched case-sensitively:
# "vm", but not "VM".
MIN_PRIVATE_VALUE_LENGTH = 4

_PATH_SUFFIX = r"""(?![\w-])(?:[^\s`'"()<>\[\]]*[\w/])?"""
_HOME_PATH_PATTERN = re.compile(rf"(?<![\w.])/(?:home|Users)/[\w.-]+/\.?\w+{_PATH_SUFFIX}")
_CONTROL_CHARACTER_PATTERN = re.compile(
    "[\0-\x08\x0e-\x1f\x7f-\x9f\u200b\u2060\ufeff\u202a-\u202e\u2066-\u2069]"
)
# GitHub autolinks mentions, issue references and URLs after Markdown unescaping, and in commit messages.
_AUTOLINK_PATTERN = re.compile(
    r"[@#]|(?:\bGH-|/issues/|/pull/)(?=\d)|:(?=//)|(?<![^\W_])www(?=\.)", re.IGNORECASE
)
_MARKUP_PATTERN = re.compile(r"[\\`*_~\[\]<>&|$]")
ZERO_WIDTH_SPACE = "\u200b"
# A GitHub issue reference in a plan. The plan's JSON Schema also uses this pattern.
ISSUE_REFERENCE_PATTERN = r"(?:([A-Za-z0-9_-]+/[A-Za-z0-9_.-]+)#|#?)([1-9][0-9]{0,9})"


@dataclass(frozen=True)
class PrivateDataScanner:
    """Detects this host's paths, names and ids in text."""

    paths: Collection[str]
    host_names: Collection[str]
    # Run, call and thread ids.
    ids: Collection[str]

    def find_leak(self, text: str) -> str | None:
        """Describe the first private value in `text`, such as "the host name build-7", or return None."""
        for label, pattern in self._iter_patterns(text):
            if match := pattern.search(text):
                return f"the {label} {match[0]}"
        return None

    def scrub_text(self, text: str) -> str:
        for label, pattern in self._iter_patterns(text):
            text = pattern.sub(f"({label})", text)
        return text

    def _iter_patterns(self, text: str) -> Iterator[tuple[str, re.Pattern[str]]]:
        for path in _find_substrings(text, self.paths):
            yield "host path", re.compile(rf"(?<![\w.]){re.escape(path)}{_PATH_SUFFIX}")
        yield "host path", _HOME_PATH_PATTERN
        for private_id in _find_substrings(text, self.ids):
            yield "id", _compile_word_pattern(private_id)
        for host_name in sorted(self.host_names, key=len, reverse=True):
            yield "host name", _compile_word_pattern(host_name)


def _find_substrings(text: str, values: Collection[str]) -> list[str]:
    """Return the `values` that occur in `text`, longest first so that none is replaced only in part."""
    substrings = (value for value in values if value in text and len(value) >= MIN_PRIVATE_VALUE_LENGTH)
    return sorted(substrings, key=len, reverse=True)


def _compile_word_pattern(word: str) -> re.Pattern[str]:
    flags = re.IGNORECASE if len(word) >= MIN_PRIVATE_VALUE_LENGTH else re.NOFLAG
    return re.compile(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", flags)


def remove_control_characters(text: str) -> str:
    return _CONTROL_CHARACTER_PATTERN.sub("", text)


def to_single_line(text: str) -> str:
    return " ".join(remove_control_characters(text).split())


def escape_mentions(line: str) -> str:
    """Insert zero-width spaces so that `line` mentions no user, creates no link and closes no issue."""
    return _AUTOLINK_PATTERN.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", line)


def parse_issue_reference(text: str) -> str | None:
    """Normalize `text` to "#NUMBER" or "OWNER/NAME#NUMBER". Return None if it is not an issue reference."""
    match = re.fullmatch(ISSUE_REFERENCE_PATTERN, text)
    return match and f"{match[1] or ''}#{match[2]}"


def escape_markdown(line: str) -> str:
    """Escape mentions, markup and HTML in `line`, for use as inline Markdown."""
    return _MARKUP_PATTERN.sub(r"\\\g<0>", escape_mentions(line))
