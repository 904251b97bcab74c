"""The review record of a pull request: a file that both a run and `pr comments` update."""

import threading
from collections.abc import Sequence
from pathlib import Path

import pydantic

from crwd.model.base import Model, compute_digest
from crwd.model.stop_reasons import StopReason
from crwd.policy.bot_review import (
    BotStatus,
    Disposition,
    ReviewRecord,
    collect_review_items,
    get_review_round,
)
from crwd.policy.merge_readiness import PullRequestState
from crwd.protocol.paths import Paths
from crwd.tools.forges.errors import ForgeError
from crwd.tools.forges.github import GitHubClient
from crwd.tools.state_files import write_private_file

_RECORD_LOCK = threading.Lock()


def get_record_file(paths: Paths, pull: PullRequestState) -> Path:
    return paths.state / "reviews" / f"pr-{pull.number}-{compute_digest(pull.url)[:12]}.json"


def refresh_review_record(
    client: GitHubClient,
    pull: PullRequestState,
    file: Path,
    *,
    round_number: int | None = None,
    bots: BotStatus | None = None,
    dispositions: Sequence[Disposition] = (),
) -> ReviewRecord:
    """Add the comments at the head of `pull` to `file`. `round_number` and `bots` default to the record's."""
    comments = client.list_comments(pull)
    with _RECORD_LOCK:
        previous = _read_record(file, pull)
        bots = bots or (previous.bots if previous else "not_connected")
        if round_number is None:
            if previous and not previous.items and previous.head != pull.head:
                previous = None  # A commit with no bot findings does not count as a review round.
            round_number = get_review_round(previous, pull.head)
        record = collect_review_items(
            previous, comments, dispositions, pr=pull.url, head=pull.head, round=round_number, bots=bots
        )
        write_record(file, record)
    return record


def write_record(file: Path, record: Model) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_private_file(file, f"{record.model_dump_json(indent=2)}\n".encode())
    except OSError as error:
        raise ForgeError(
            StopReason.RECORD_UNWRITABLE, f"{file} cannot be written: {error.strerror}."
        ) from error


def _read_record(file: Path, pull: PullRequestState) -> ReviewRecord | None:
    try:
        record = ReviewRecord.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, pydantic.ValidationError) as error:
        message = f"{file} is not a valid review record. Fix it, or delete it to start again."
        raise ForgeError(StopReason.REVIEW_RECORD_INVALID, message) from error
    if record.pr != pull.url:
        raise ForgeError(
            StopReason.REVIEW_RECORD_INVALID, f"{file} is the record of {record.pr}, not of {pull.url}."
        )
    return record
