"""Finds the run that a client names, and reads its state."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from crwd.actors.messages import JOURNAL, WaitForRows
from crwd.actors.runtime import ActorRuntime
from crwd.api.requests import RunRequest
from crwd.errors import Refusal, RepositoryError
from crwd.journal.state import RunState
from crwd.protocol.responses import RunView
from crwd.tools.execution.environment import Environment
from crwd.tools.execution.secrets import Secrets
from crwd.tools.git.repository import Repository
from crwd.tools.state_files import read_state_file
from crwd.views.run import build_run_view

MAX_CACHED_FINISHED_RUNS = 8
CLEANUP_TIMEOUT_SECONDS = 30


class RunLookup:
    def __init__(self, runtime: ActorRuntime) -> None:
        self.runtime, self.journal, self.paths = runtime, runtime.journal, runtime.paths
        self._states: dict[str, tuple[threading.Lock, RunState]] = {}  # The least recently used comes first.
        self._lock = threading.Lock()

    def resolve_run(self, request: RunRequest) -> str:
        return self.resolve_name(request.run, request.cwd)

    def resolve_name(self, name: str, cwd: str) -> str:
        """Try `name` as a run id, then as a plan id for its newest run, then as a prefix of a run id."""
        if name and self.journal.get_last_seq(name):
            return name
        if runs := self.journal.list_newest_plan_runs(name):
            if len(runs) > 1:
                git_dir = _find_git_dir(cwd)
                runs = [run for run in runs if run.git_dir == git_dir]
            if not runs:
                message = f"Several repositories have a plan {name!r}. Go to one of them, or give a run's id."
                raise Refusal("ambiguous_run", message)
            return runs[0].id
        runs = self.journal.find_runs_by_prefix(name) if name else []
        if len(runs) > 1:
            raise Refusal("ambiguous_run", f"{name!r} could mean {', '.join(run.id for run in runs)}.")
        if not runs:
            raise Refusal("unknown_run", f"There is no run or plan {name!r}. See: crwctl ps")
        return runs[0].id

    @contextlib.contextmanager
    def lock_state(self, run: str) -> Iterator[RunState]:
        """Yield the current state of `run`. Requests share it, so it is valid only inside the block."""
        lock, state = self._load_state(run)
        with lock:
            yield state.load_new_events()

    def build_view(self, run: str) -> RunView:
        with self.lock_state(run) as state:
            return build_run_view(state)

    def load_secrets(self, run: str) -> Secrets:
        with contextlib.suppress(FileNotFoundError):
            return Environment.from_file(self.paths.get_environment_file(run)).secrets
        stored = read_state_file(self.paths.get_secrets_file(run))
        return Secrets.model_validate_json(stored) if stored else Secrets.from_variables({})

    def wait_for_rows(self, since: dict[str, int], timeout: float) -> None:
        """Return when one of the runs has a row after its seq in `since`, or after `timeout` seconds."""
        self.runtime.bus.send_command(JOURNAL, WaitForRows(since=since, timeout=timeout))

    def wait_until_idle(
        self, runs: list[str], timeout: float = CLEANUP_TIMEOUT_SECONDS, *, any_run: bool = False
    ) -> None:
        """Return when all of `runs`, or with `any_run` one, have been cleaned up or need their owner."""
        deadline = time.monotonic() + timeout
        while (remaining := deadline - time.monotonic()) > 0:
            active_seqs, idle_flags = {}, []
            for run in runs:
                with self.lock_state(run) as state:
                    idle_flags.append(state.is_idle)
                    if not state.is_cleaned_up:
                        active_seqs[run] = state.seq
            if (any if any_run else all)(idle_flags):
                return
            self.wait_for_rows(active_seqs, remaining)
            runs = list(active_seqs)

    def _load_state(self, run: str) -> tuple[threading.Lock, RunState]:
        with self._lock:
            if run in self._states:
                return self._states.setdefault(run, self._states.pop(run))
        entry = threading.Lock(), RunState(self.journal, run)
        active = {record.id for record in self.journal.list_active_runs()}
        with self._lock:
            for finished in [cached for cached in self._states if cached not in active][
                :-MAX_CACHED_FINISHED_RUNS
            ]:
                del self._states[finished]
            return self._states.setdefault(run, entry)


def require_node(state: RunState, node: str) -> None:
    if node not in state.nodes:
        raise Refusal("unknown_node", f"Run {state.id} has no node {node!r}. See: crwctl show {state.id}")


def _find_git_dir(cwd: str) -> str | None:
    try:
        return str(Repository.from_directory(Path(cwd), os.environ).git_dir)
    except RepositoryError:
        return None
