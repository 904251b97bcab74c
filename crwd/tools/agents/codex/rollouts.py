"""Codex's session files ("rollouts"), the only source of error codes, review findings and exact usage.

The format is internal to Codex, so a missing or malformed value reads as None.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from crwd.tools.agents.codex.config import get_codex_home
from crwd.tools.agents.coercion import as_unix_time, as_uuid, parse_json_object
from crwd.tools.agents.output import read_lines, read_lines_reversed
from crwd.tools.nested import get_nested_value

_FILE_NAME_ID_SLICE = slice(-42, -6)  # rollout-LOCAL_TIME-ID.jsonl
_UUID_TIMESTAMP_SLICE = slice(13)  # Ids are UUIDv7, so they sort by creation time.
_MAX_HEADER_BYTES = 1024


@dataclass(frozen=True)
class Rollout:
    """The records of one thread, from byte `offset` on."""

    path: Path
    offset: int = 0

    @property
    def thread(self) -> str:
        return self.path.name[_FILE_NAME_ID_SLICE]

    def find_first(self, record_type: str) -> Any:
        """Return the payload of the first record of `record_type`, or None."""
        return _find_payload(read_lines(self.path, self.offset), record_type)

    def find_last(self, record_type: str, *ids: str) -> Any:
        """Return the payload of the last record of `record_type` that contains all of `ids`, or None."""
        return _find_payload(read_lines_reversed(self.path, self.offset), record_type, *ids)

    def iter_with_model(self, record_type: str, *ids: str) -> Iterator[tuple[object, Any]]:
        """Yield (model, payload) for each record of `record_type` that contains all of `ids`.

        The model is that of the preceding `turn_context`, which may lie before `offset`: after a change of
        model, Codex compacts the thread with the previous model before it writes the new context.
        """
        context, position = None, 0
        for line in read_lines(self.path):
            context = _find_payload([line], "turn_context") or context
            if position >= self.offset and (payload := _find_payload([line], record_type, *ids)):
                yield get_nested_value(context, "model"), payload
            position += len(line)

    def is_descendant_of(self, thread: str) -> bool:
        """Check the first record, whose `session_id` is the id of the root thread."""
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            return f'"session_id":"{thread}"'.encode() in file.read(_MAX_HEADER_BYTES)
        return False


def _find_payload(lines: Iterable[bytes], record_type: str, *ids: str) -> Any:
    # Substring tests avoid parsing most lines, which are long. Quotes inside strings are escaped, so message
    # text never matches.
    needles = [f'"type":"{record_type}"'.encode(), *(f'"{value}"'.encode() for value in ids)]
    records = (parse_json_object(line) for line in lines if all(needle in line for needle in needles))
    return next((record["payload"] for record in records if "payload" in record), None)


class RolloutStore:
    """The rollouts of one Codex home. An id encodes its creation time, so only a few days are listed."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._home = get_codex_home(env)

    def find_rollout(self, thread: str | None, offset: int = 0) -> Rollout | None:
        if not (thread := as_uuid(thread)):
            return None
        if created_at := _parse_creation_time(thread):
            directories = self._iter_date_directories(created_at, created_at)
        else:
            directories = self._home.glob("sessions/*/*/*")
        for directory in (*directories, self._home / "archived_sessions"):
            for name in _list_file_names(directory):
                if name[_FILE_NAME_ID_SLICE] == thread:
                    return Rollout(directory / name, offset)
        return None

    def iter_descendants(self, thread: str, turn_id: str) -> Iterator[Rollout]:
        """Yield the rollouts of the reviewer and sub-agents that `thread` started since `turn_id` began."""
        now = time.time()
        for directory in self._iter_date_directories(_parse_creation_time(turn_id) or now, now):
            for name in _list_file_names(directory):
                candidate = name[_FILE_NAME_ID_SLICE]
                if candidate != thread and candidate >= turn_id[_UUID_TIMESTAMP_SLICE]:
                    rollout = Rollout(directory / name)
                    if rollout.is_descendant_of(thread):
                        yield rollout

    def _iter_date_directories(self, start_time: float, end_time: float) -> Iterator[Path]:
        # Directories are named by Codex's local date, and its time zone may differ from the daemon's.
        one_day = timedelta(days=1)
        day = date.fromtimestamp(start_time) - one_day
        while day <= date.fromtimestamp(end_time) + one_day:
            yield self._home / "sessions" / f"{day:%Y/%m/%d}"
            day += one_day


def _parse_creation_time(uuid: str) -> float | None:
    """Return the Unix time in a version 7 `uuid`, or None for another version."""
    if uuid[14] != "7":
        return None
    return as_unix_time(int(uuid[_UUID_TIMESTAMP_SLICE].replace("-", ""), 16) / 1000)


def _list_file_names(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []
