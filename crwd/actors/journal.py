"""JournalActor: makes every write, in order, and wakes those who wait for new rows."""

import time
from collections.abc import Callable
from typing import NamedTuple, override

from crwd.actors.base import Actor
from crwd.actors.bus import Bus, Envelope
from crwd.actors.messages import JOURNAL, AppendResult, AppendRows, CloseJournal, WaitForRows
from crwd.journal.store import JournalReader, JournalWriter

MAX_GROUP_SIZE = 256


class _Follower(NamedTuple):
    envelope: Envelope
    request: WaitForRows
    deadline: float


class JournalActor(Actor):
    def __init__(
        self,
        bus: Bus,
        writer: JournalWriter,
        reader: JournalReader,
        before_commit: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(bus, JOURNAL)
        self._writer, self._reader, self._before_commit = writer, reader, before_commit
        self._group: list[tuple[Envelope, AppendRows]] = []
        self._followers: list[_Follower] = []
        self._is_closed = False

    @override
    def handle_envelope(self, envelope: Envelope) -> None:
        if self._is_closed:
            return  # The requester waits until the daemon exits, and so acts on nothing.
        match envelope.message:
            case AppendRows() as request:
                self._group.append((envelope, request))
            case WaitForRows() as request:
                if any(self._reader.get_last_seq(run) > seq for run, seq in request.since.items()):
                    envelope.send_reply()
                else:
                    self._followers.append(_Follower(envelope, request, time.monotonic() + request.timeout))
            case CloseJournal():
                self._is_closed = True
                self._writer.close()
                envelope.send_reply()
                return
        if len(self._group) >= MAX_GROUP_SIZE or not self.mailbox.has_messages:
            self._wake_followers(self._commit_group())

    def _commit_group(self) -> set[str]:
        """Write all the waiting rows with one sync. Return the runs that have new rows."""
        group, self._group = self._group, []
        try:
            self._before_commit()
            last_seqs = self._writer.commit_batches([request.rows for _, request in group])
        except Exception as error:  # Each requester gets the error, and raises it.
            for envelope, _ in group:
                if getattr(error, "sqlite_errorname", None) == "SQLITE_FULL":
                    envelope.send_reply(AppendResult(is_disk_full=True))
                else:
                    envelope.send_failure(f"The journal could not be written: {error}")
            return set()
        for (envelope, _), seq in zip(group, last_seqs, strict=True):
            envelope.send_reply(AppendResult(is_fenced=seq is None))
        return {row.run for _, request in group for row in request.rows}

    def _wake_followers(self, updated_runs: set[str]) -> None:
        now, waiting = time.monotonic(), []
        for follower in self._followers:
            if follower.deadline <= now or not updated_runs.isdisjoint(follower.request.since):
                follower.envelope.send_reply()
            else:
                waiting.append(follower)
        self._followers = waiting
        self.wake_at = min((follower.deadline for follower in waiting), default=None)
