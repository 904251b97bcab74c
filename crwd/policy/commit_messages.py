"""The message of an issue's commit."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from crwd.policy.publishing import remove_control_characters, to_single_line

PLAN_TRAILER = "Crwd-Plan"
ISSUE_TRAILER = "Crwd-Issue"
LINE_WIDTH = 72
MAX_BODY_CHARACTERS = 4000
MIN_CONVENTION_COMMITS = 3

_CONVENTIONAL_PREFIX = re.compile(
    r"(?:build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(?:\([^)\n]+\))?!?: ", re.IGNORECASE
)
_AREA_PREFIX = re.compile(r"[\w./*,()!-]+: |\[[\w./ -]+\] ")
# A Conventional Commits type, by the first word of a title.
_TYPE_PATTERNS = {
    "fix": "fix|correct|repair|prevent|handle|avoid",
    "docs": "document|describe|explain",
    "test": "test|cover",
    "refactor": "refactor|rename|move|extract|simplify|split",
    "perf": "speed|optimi[sz]e",
    "chore": "bump|upgrade|remove|drop|delete",
}
_TURN_TOPIC = re.compile(r"\b(review|finding|feedback|conflict|verif|typo|address|request)", re.IGNORECASE)
_LIST_MARKER = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+")
# What a forge or a CI service would act on, and what is written instead.
_DIRECTIVES = (
    (r"\[((?:skip|no)[ _-][\w -]+|[\w -]+[ _-]skip)\]", r"(\1)"),
    (r"\*\*\*NO_CI\*\*\*", "NO CI"),
    (r"\bskip-checks\s*:", "skip checks:"),
    (
        r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?):?"
        r"(?= +(?:issues? +)?(?:[\w./-]*#|GH-|\S+/(?:issues|pull)/)\d)",
        "Refs",
    ),
    (r"(?<![\w`/])@\w[\w-]*(?:[./][\w-]+)*", r"`\g<0>`"),
)


@dataclass(frozen=True)
class CommitConvention:
    """The form of a repository's subjects."""

    prefix: Literal["conventional", "area", "bracket"] | None = None
    is_lowercase: bool = False

    @classmethod
    def from_subjects(cls, subjects: Sequence[str]) -> Self:
        def is_usual(count: int) -> bool:
            return len(subjects) >= MIN_CONVENTION_COMMITS and 2 * count > len(subjects)

        is_lowercase = is_usual(sum(_split_prefix(subject)[1][:1].islower() for subject in subjects))
        prefixes = [_split_prefix(subject)[0] for subject in subjects]
        if is_usual(sum(bool(_CONVENTIONAL_PREFIX.fullmatch(prefix)) for prefix in prefixes)):
            return cls("conventional", is_lowercase)
        if is_usual(sum(prefix.startswith("[") for prefix in prefixes)):
            return cls("bracket", is_lowercase)
        return cls("area" if is_usual(sum(map(bool, prefixes))) else None, is_lowercase)

    def format_subject(self, title: str, proposed_prefix: str, paths: Sequence[str]) -> str:
        """Keep a `title` that has a prefix. Otherwise use the executor's, or derive one."""
        if self._fits_prefix(_split_prefix(title)[0]) or (not self.prefix and _split_prefix(title)[0]):
            return title
        if self.is_lowercase and title.partition(" ")[0].istitle():
            title = title[0].lower() + title[1:]
        if self._fits_prefix(proposed_prefix) and not proposed_prefix[0].isupper():  # As in "Summary: ".
            return proposed_prefix + title
        if self.prefix == "conventional":
            types = (name for name, words in _TYPE_PATTERNS.items() if re.match(rf"(?i)({words})\b", title))
            return f"{next(types, 'feat')}: {title}"
        if self.prefix and (area := _find_area(paths)):
            return f"[{area}] {title}" if self.prefix == "bracket" else f"{area}: {title}"
        return title

    def _fits_prefix(self, prefix: str) -> bool:
        if self.prefix == "conventional":
            return bool(_CONVENTIONAL_PREFIX.fullmatch(prefix))
        return bool(self.prefix and prefix)


def update_description(description: str, summary: str) -> str:
    """Return the description of a change after a later turn, which reported `summary`.

    An executor is asked to repeat the description with its corrections. A summary that shares too little with
    it describes only that turn, the more so if it speaks of a review or a conflict.
    """
    old_words, new_words = (
        set(re.findall(r"\w{3,}", text[:MAX_BODY_CHARACTERS].casefold())) for text in (description, summary)
    )
    min_share = 0.5 if _TURN_TOPIC.search(summary[:MAX_BODY_CHARACTERS]) else 0.25
    return (
        summary if not old_words or len(old_words & new_words) > min_share * len(old_words) else description
    )


def build_commit_message(
    title: str, description: str, convention: CommitConvention, paths: Sequence[str], trailers: Sequence[str]
) -> str:
    title = remove_directives(to_single_line(title))
    body = remove_directives(remove_control_characters(description).strip())
    proposed_prefix, body_without_prefix = _split_prefix(body)
    subject = convention.format_subject(title, proposed_prefix, paths)
    if proposed_prefix and subject.startswith(proposed_prefix):
        body = body_without_prefix[:1].upper() + body_without_prefix[1:]
    first_line, _, other_lines = body.partition("\n")
    if first_line.rstrip(".").casefold() == title.rstrip(".").casefold():
        body = other_lines
    if len(subject) > LINE_WIDTH:
        subject, body = _truncate_text(subject, LINE_WIDTH), f"{title}\n\n{body}"
    paragraphs = subject, _wrap_text(_truncate_text(body, MAX_BODY_CHARACTERS)), "\n".join(trailers)
    return "\n\n".join(filter(None, paragraphs))


def remove_directives(text: str) -> str:
    """Reword what would skip CI, close an issue or mention a user. No invisible character is added."""
    for pattern, replacement in _DIRECTIVES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


def _split_prefix(subject: str) -> tuple[str, str]:
    match = _CONVENTIONAL_PREFIX.match(subject) or _AREA_PREFIX.match(subject)
    return (match[0], subject[match.end() :]) if match else ("", subject)


def _find_area(paths: Sequence[str]) -> str | None:
    """Return the directory of the first path that is no test, or that file's name if it has none."""
    path = min(paths, key=lambda path: "test" in path.lower(), default="")
    *directories, name = path.removeprefix("src/").split("/")
    return to_single_line(directories[-1] if directories else name.lstrip(".").partition(".")[0]) or None


def _truncate_text(text: str, max_length: int) -> str:
    if len(text) <= max_length:
        return text
    head = text[: max_length - 3]
    return f"{head.rpartition(' ')[0] or head}..."


def _wrap_text(text: str) -> str:
    lines = []
    for line in text.splitlines():
        indent = " " * len(match[0]) if (match := _LIST_MARKER.match(line)) else ""
        lines += textwrap.wrap(line, LINE_WIDTH, subsequent_indent=indent[:8], break_on_hyphens=False) or [""]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
