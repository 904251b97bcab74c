"""The review bots' comments on a pull request, grouped into items to resolve within `MAX_ROUNDS` rounds."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from crwd.errors import InputError, Refusal
from crwd.model.base import Model, compute_digest
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure
from crwd.policy.merge_readiness import format_names

MAX_ROUNDS = 2
# A user's login cannot contain brackets, so no user can impersonate these.
BOT_LOGINS = frozenset({"devin-ai-integration[bot]", "chatgpt-codex-connector[bot]"})

BotStatus = Literal["connected", "not_connected"]
Surface = Literal["issue", "inline", "review"]
NonBlankText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

_BOILERPLATE_PATTERN = re.compile(
    r"<!-- devin-review-badge-begin -->.*?<!-- devin-review-badge-end -->|<!--.*?-->"
    r"|<details>\s*<summary>[^<]*About Codex in GitHub</summary>.*?</details>",
    re.DOTALL,
)
# The bots' status messages, which contain no finding. Any other bot comment is a review item.
_STATUS_MESSAGE_PATTERN = re.compile(
    r"\W*(Codex Review Here are some automated review suggestions for this pull request\."
    r"|Codex Review: Didn't find any major issues\.[^*]{0,60}"
    r"|Devin Review: No Issues Found\b.*"
    r"|Starting Devin Review\."
    r"|)( \*\*Reviewed commit:\*\* `\w+`)?"
)


class RoundLimitError(InputError):
    reason = StopReason.ROUND_LIMIT


class Comment(Model):
    surface: Surface
    id: int
    author: str
    url: str
    body: str
    path: str | None = None
    line: int | None = None

    @property
    def normalized_body(self) -> str:
        return " ".join(_BOILERPLATE_PATTERN.sub("", self.body).split())

    @property
    def key(self) -> str:
        """The identity of the finding, which excludes `author`, `surface` and `line`."""
        return compute_digest(self.path, self.normalized_body)[:12]

    @property
    def is_finding(self) -> bool:
        return self.author in BOT_LOGINS and not _STATUS_MESSAGE_PATTERN.fullmatch(self.normalized_body)


class Disposition(Model):
    key: str
    disposition: Literal["applied", "rejected"]
    reason: NonBlankText


class ReviewItem(Model):
    key: str
    text: str
    path: str | None
    comments: tuple[Comment, ...]
    disposition: Literal["applied", "rejected"] | None = None
    reason: NonBlankText | None = None

    @model_validator(mode="after")
    def _require_reason(self) -> Self:
        if self.disposition and not self.reason:
            raise ValueError(f"item {self.key} has the disposition {self.disposition!r} but no reason")
        return self


class ReviewRecord(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    format: Literal["crw-pr-review/1"] = Field(alias="schema")
    pr: str
    head: str
    round: int = Field(ge=1, le=MAX_ROUNDS)
    bots: BotStatus
    state: Literal["complete", "pending", "round_limit"]
    items: tuple[ReviewItem, ...]

    @property
    def unresolved(self) -> list[str]:
        return [item.key for item in self.items if not item.disposition]


def get_review_round(previous_record: ReviewRecord | None, head: str) -> int:
    return previous_record.round + (previous_record.head != head) if previous_record else 1


def collect_review_items(
    previous_record: ReviewRecord | None,
    comments: Iterable[Comment],
    dispositions: Sequence[Disposition],
    *,
    pr: str,
    head: str,
    round: int,
    bots: BotStatus,
) -> ReviewRecord:
    """Return `previous_record` updated with `comments` and `dispositions`.

    Every previous item is retained, even if its comment has been deleted.
    """
    _validate_round(previous_record, head, round)
    items = {item.key: item for item in previous_record.items} if previous_record else {}
    for comment in comments:
        if comment.is_finding:
            items[comment.key] = _add_comment(items.get(comment.key), comment)
        if comment.author in BOT_LOGINS:
            bots = "connected"
    _apply_dispositions(items, dispositions)
    is_resolved = all(item.disposition for item in items.values())
    return ReviewRecord(
        schema="crw-pr-review/1",
        pr=pr,
        head=head,
        round=round,
        bots="connected" if items else bots,
        state="complete" if is_resolved else "round_limit" if round == MAX_ROUNDS else "pending",
        items=tuple(items.values()),
    )


def find_review_blocker(record: ReviewRecord) -> Failure | None:
    """Return a blocker if `record` has unresolved items. Its `bots` and `state` are informational only."""
    if not record.unresolved:
        return None
    detail = f"Review items on {record.pr} have no disposition: {format_names(record.unresolved)}."
    return Failure(StopReason.COMMENTS_UNRESOLVED, detail)


def _validate_round(previous_record: ReviewRecord | None, head: str, round: int) -> None:
    expected_round = get_review_round(previous_record, head)
    if max(round, expected_round) > MAX_ROUNDS:
        raise RoundLimitError(
            f"Review round {max(round, expected_round)} of commit {head[:12]} exceeds the limit of "
            f"{MAX_ROUNDS} bot review rounds. A person must review the later changes.",
        )
    if not expected_round <= round <= (previous_record.round + 1 if previous_record else 1):
        raise Refusal(
            "wrong_round", f"Expected review round {expected_round} for commit {head[:12]}, got {round}."
        )


def _add_comment(item: ReviewItem | None, comment: Comment) -> ReviewItem:
    if not item:
        return ReviewItem(
            key=comment.key, text=comment.normalized_body, path=comment.path, comments=(comment,)
        )
    if (comment.surface, comment.id) in ((known.surface, known.id) for known in item.comments):
        return item
    # A repeated finding reopens an "applied" item, but a "rejected" item stays resolved.
    reopened = {"disposition": None, "reason": None} if item.disposition == "applied" else {}
    return item.model_copy(update={"comments": (*item.comments, comment), **reopened})


def _apply_dispositions(items: dict[str, ReviewItem], dispositions: Sequence[Disposition]) -> None:
    for key, count in Counter(disposition.key for disposition in dispositions).items():
        if count > 1:
            raise Refusal("bad_dispositions", f"Review item {key!r} has {count} dispositions; expected 1.")
    for disposition in dispositions:
        if (key := disposition.key) not in items:
            known_keys = format_names(list(items)) or "none"
            raise Refusal("bad_dispositions", f"Unknown review item {key!r}. Known keys: {known_keys}.")
        items[key] = items[key].model_copy(update=dict(disposition))
