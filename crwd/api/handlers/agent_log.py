"""What the agents of a node, or of the run itself, are doing, read from their processes' output.

The client keeps the cursor, so a follower costs the daemon nothing between requests, and survives a restart.
"""

import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from crwd.api.lookup import RunLookup, require_node
from crwd.api.registry import register_handler
from crwd.api.requests import PollTimeout, RunRequest, Seq
from crwd.journal.events import AnyEvent
from crwd.journal.replay import StepHistory
from crwd.journal.step_types import Step, StepHeld, StepStarted, StepSuperseded
from crwd.model.roles import BackendName
from crwd.protocol import responses
from crwd.tools.agents.output import MAX_LINE_BYTES, read_lines
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.execution.named_process import get_named_process, get_run_processes
from crwd.workflows.services import CallAuthorization
from crwd.workflows.steps.agent_call import NEW_THREAD_SUFFIX, REPAIR_SUFFIX, get_authorization_file
from crwd.workflows.steps.review import FALLBACK_SUFFIX

POLL_INTERVAL_SECONDS = 0.2
# The limits of one reply. `MAX_BYTES_READ` can be exceeded by one line.
MAX_ENTRIES = 500
MAX_ENTRY_CHARACTERS = 2000
MAX_BYTES_READ = 4 * 2**20
# At this size, the ended attempts of a cursor are read and removed.
MAX_CURSOR_ATTEMPTS = 100
# What is appended to an attempt's name for each of its calls, and to a call's for each of its processes.
_CALL_SUFFIXES = ("", FALLBACK_SUFFIX)
_PROCESS_SUFFIXES = ("", NEW_THREAD_SUFFIX, REPAIR_SUFFIX, REPAIR_SUFFIX + NEW_THREAD_SUFFIX)
_STEP_END = Step, StepHeld, StepSuperseded


class AttemptCursor(BaseModel):
    """One attempt at a step, which may call an agent."""

    name: str
    step: str
    closed: bool = False
    # The number of bytes that have been read of each of its files.
    offsets: dict[str, Seq] = {}


class Cursor(BaseModel):
    seq: Seq = 0
    tries: Annotated[list[AttemptCursor], Field(max_length=1000)] = []


class AgentLog(RunRequest):
    node: str | None = None
    # That of the last reply. Without one, the log starts at the running calls, or else at the first.
    cursor: Cursor | None = None
    seconds: PollTimeout = 0


@register_handler(AgentLog)
def read_agent_log(runs: RunLookup, request: AgentLog) -> responses.ActivityPage:
    run = runs.resolve_run(request)
    if request.node is not None:
        with runs.lock_state(run) as state:
            require_node(state, request.node)
    reader = _ActivityReader(runs, run, request.node, request.cursor)
    deadline = time.monotonic() + request.seconds
    while True:
        with runs.lock_state(run) as state:
            is_complete = state.is_cleaned_up
        reader.read_new_entries()
        if reader.entries or reader.is_full or is_complete or time.monotonic() >= deadline:
            return {
                "run": run,
                "entries": reader.entries,
                "cursor": reader.cursor.model_dump(),
                "more": reader.is_full,
                "ended": is_complete and not reader.is_full,
            }
        time.sleep(POLL_INTERVAL_SECONDS)  # No event announces that a file has grown.


class _ActivityReader:
    def __init__(self, runs: RunLookup, run: str, node: str | None, cursor: Cursor | None) -> None:
        self._journal, self._run, self._node = runs.journal, run, node
        self._processes, self._secrets = get_run_processes(runs.paths, run), runs.load_secrets(run)
        self._bytes_read = 0
        self.entries: list[responses.Activity] = []
        self.cursor = cursor or self._create_initial_cursor()

    @property
    def is_full(self) -> bool:
        return len(self.entries) >= MAX_ENTRIES or self._bytes_read >= MAX_BYTES_READ

    def read_new_entries(self) -> None:
        # The journal is read first: the files of an attempt that it shows as ended are complete.
        attempts = self.cursor.tries
        for event in self._journal.iter_events(self._run, self.cursor.seq):
            self._apply_event(event)
            if len(attempts) >= MAX_CURSOR_ATTEMPTS and any(attempt.closed for attempt in attempts):
                self._read_attempts()
                if self.is_full:
                    return
        self._read_attempts()

    def _create_initial_cursor(self) -> Cursor:
        seq, running = 0, {}
        for event in self._journal.iter_events(self._run):
            seq = event.seq
            if self._is_own_start(event):
                running[event.step] = event
            elif isinstance(event, _STEP_END):
                running.pop(event.step, None)
        attempts = [self._create_attempt_cursor(event) for event in running.values()]
        return Cursor(seq=seq, tries=attempts) if any(map(self._has_called_agent, attempts)) else Cursor()

    def _apply_event(self, event: AnyEvent) -> None:
        self.cursor.seq = event.seq
        if self._is_own_start(event):
            self.cursor.tries.append(self._create_attempt_cursor(event))
        elif isinstance(event, _STEP_END):
            for attempt in self.cursor.tries:
                attempt.closed |= attempt.step == event.step

    def _is_own_start(self, event: AnyEvent) -> bool:
        return isinstance(event, StepStarted) and event.node == self._node

    def _create_attempt_cursor(self, started: AnyEvent) -> AttemptCursor:
        """Replay the path up to `started`, since an attempt's name counts the attempts before it."""
        path_events = self._journal.list_path_events(self._run, str(started.path))
        history = StepHistory(event for event in path_events if event.seq < started.seq)
        step = str(started.step)
        return AttemptCursor(name=history.get_attempt_name(step), step=step)

    def _has_called_agent(self, attempt: AttemptCursor) -> bool:
        return get_named_process(self._processes, attempt.name).stdout.exists() and bool(
            self._find_backend(attempt.name)
        )

    def _find_backend(self, call: str) -> BackendName | None:
        try:
            role = CallAuthorization.model_validate_json(
                get_authorization_file(self._processes, call).read_bytes()
            ).role
        except OSError, ValidationError:
            return None
        return role.backend if role else None

    def _read_attempts(self) -> None:
        for attempt in list(self.cursor.tries):
            for call in (attempt.name + suffix for suffix in _CALL_SUFFIXES):
                if backend := self._find_backend(call):
                    self._read_call(attempt, call, backend)
            if self.is_full:
                return
            if attempt.closed:
                self.cursor.tries.remove(attempt)

    def _read_call(self, attempt: AttemptCursor, call: str, backend: BackendName) -> None:
        for name in (call + suffix for suffix in _PROCESS_SUFFIXES):
            process = get_named_process(self._processes, name)
            is_complete = attempt.closed or (process.directory / "exit").exists()
            # The other backends' programs write a log of their own to stderr.
            for file in [process.stderr, process.stdout] if backend == "command" else [process.stdout]:
                for line in self._iter_new_lines(attempt, f"{name} {file.name}", file, is_complete):
                    self._add_entries(name, backend, BACKENDS[backend].describe_activity(line))

    def _iter_new_lines(
        self, attempt: AttemptCursor, key: str, file: Path, is_complete: bool
    ) -> Iterator[bytes]:
        for line in read_lines(file, attempt.offsets.get(key, 0)):
            if self.is_full or not (is_complete or line.endswith(b"\n") or len(line) == MAX_LINE_BYTES):
                return
            attempt.offsets[key] = attempt.offsets.get(key, 0) + len(line)
            self._bytes_read += len(line)
            yield line

    def _add_entries(self, call: str, backend: str, texts: Iterable[str]) -> None:
        for text in map(self._secrets.redact_text, itertools.islice(texts, MAX_ENTRIES)):
            shown = text if len(text) <= MAX_ENTRY_CHARACTERS else f"{text[:MAX_ENTRY_CHARACTERS]} [cut]"
            self.entries.append(
                {"call": call, "backend": backend, "text": shown.encode(errors="replace").decode()}
            )
