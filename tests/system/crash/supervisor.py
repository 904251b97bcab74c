"""Restarts the real daemon in a loop, and kills it with SIGKILL, until stdin is closed.

    supervisor.py KILL_LOG SEED MODE KILL_PROBABILITY MEAN_UPTIME_SECONDS

before, after   Kill before or after a journal commit. Each new row triggers a kill with KILL_PROBABILITY.
random          Kill after an exponentially distributed uptime with a mean of MEAN_UPTIME_SECONDS.
reboot          As `random`, but also kill the daemon's process group and the processes of its calls. Once the
                run has ended, call processes are no longer killed: any that remain are orphans to be counted.

Each kill appends a line to KILL_LOG: a JSON list of the process directories whose processes were killed too.
Each daemon is a fork of this process, which saves the import time.
"""

import contextlib
import fcntl
import json
import mmap
import os
import random
import re
import select
import signal
import sys
import tempfile

from crwd.journal.store import JournalWriter
from crwd.protocol.paths import resolve_paths
from crwd.protocol.responses import FINAL_STATES
from tests.support.fork_server import preload_daemon
from tests.support.processes import kill_processes, list_call_processes, open_pidfd


class Supervisor:
    def __init__(self, kill_log, seen_rows_file, seed, mode, kill_probability, mean_uptime_seconds):
        self._kill_log, self._seed, self._mode = kill_log, int(seed), mode
        self._kill_probability = float(kill_probability)
        self._mean_uptime_seconds = float(mean_uptime_seconds)
        self._uptime_rng = random.Random(self._seed)
        self._daemon_module = preload_daemon()
        # The forked daemons write to these two, and the contents outlive them.
        self._seen_rows_file = seen_rows_file
        self._run_ended_flag = mmap.mmap(-1, 1)

    def run_daemon_once(self):
        """Start a daemon and wait until it has died. Return False if stdin was closed."""
        if not (pid := os.fork()):
            os.setsid()
            self._patch_commit()
            self._daemon_module.main()
        is_timed = self._mode in ("random", "reboot")
        uptime = self._uptime_rng.expovariate(1 / self._mean_uptime_seconds) if is_timed else None
        with open_pidfd(pid) as pidfd:
            is_stopping = sys.stdin in select.select([pidfd, sys.stdin], [], [], uptime)[0]
        os.kill(pid, signal.SIGKILL)
        killed_calls = self._simulate_reboot(pid) if self._mode == "reboot" else set()
        if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL and not is_stopping:
            print(json.dumps(sorted(killed_calls)), file=self._kill_log, flush=True)
        return not is_stopping

    def _simulate_reboot(self, daemon_pid):
        """Kill what the daemon started, and return the process directories of the killed calls."""
        with contextlib.suppress(ProcessLookupError):  # The daemon was killed before its setsid().
            os.killpg(daemon_pid, signal.SIGKILL)
        killed_calls = set()
        # A process can fork between being listed and being killed, so repeat until none is left.
        while not self._run_ended_flag[0] and (processes := list_call_processes(resolve_paths().state)):
            killed_calls |= {process.info["environ"]["CRW_CALL"] for process in processes}
            kill_processes(processes)
        return killed_calls

    def _patch_commit(self):
        original_commit = JournalWriter.commit_batches

        def commit_batches(writer, batches):
            rows = [row for batch in batches for row in batch]
            # Set before the commit, so that no reboot can come between the end of the run and the flag.
            if any(row.op == "run" and row.status in FINAL_STATES for row in rows):
                self._run_ended_flag[0] = 1
            should_kill = self._mode in ("before", "after") and rows and self._is_kill_point(rows)
            if should_kill and self._mode == "before":
                os.kill(os.getpid(), signal.SIGKILL)
            result = original_commit(writer, batches)
            if should_kill:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        JournalWriter.commit_batches = commit_batches

    def _is_kill_point(self, rows):
        """Decide from the seed and the rows alone. A row is a candidate only the first time it is seen."""
        self._seen_rows_file.seek(0)
        seen_keys = set(self._seen_rows_file.read().splitlines())
        landing_count = sum("'landed'" in key for key in seen_keys)
        new_keys = {compute_row_key(row, landing_count) for row in rows} - seen_keys
        print(*new_keys, sep="\n", file=self._seen_rows_file, flush=True)
        return any(random.Random(f"{self._seed} {key}").random() < self._kill_probability for key in new_keys)


def compute_row_key(row, landing_count):
    """Identify `row` across restarts.

    Each daemon gives its speculative jobs new `aside-*` names. Replacing the name with `landing_count` makes
    their rows count as new only after another landing.
    """
    key = repr((row.op, row.status, row.node, row.step, row.op == "signal" and row.data))
    return re.sub(r"aside-\w+", f"aside {landing_count}", key)


def main():
    kill_log_path, *arguments = sys.argv[1:]
    del sys.argv[1:]  # The forked daemon parses sys.argv.
    state_directory = resolve_paths().state
    state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        open(state_directory / "start.lock", "ab") as start_lock,
        open(kill_log_path, "a") as kill_log,
        tempfile.TemporaryFile("a+") as seen_rows_file,
    ):
        fcntl.flock(start_lock, fcntl.LOCK_EX)  # Prevents clients from starting their own daemon.
        supervisor = Supervisor(kill_log, seen_rows_file, *arguments)
        print("ready", flush=True)
        while supervisor.run_daemon_once():
            pass


if __name__ == "__main__":
    main()
