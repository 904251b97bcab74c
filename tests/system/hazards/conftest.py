import fcntl
import subprocess
import sys

import psutil
import pytest


@pytest.fixture
def start_daemon(harness):
    """Return a function that starts the real daemon in a process that first executes `setup_code`.

    The fixture holds the start lock, so that no client starts a daemon of its own.
    """
    daemons = []

    def spawn_daemon(setup_code=""):
        command = [sys.executable, "-c", f"{setup_code}\nfrom crwd.daemon import main\nmain()"]
        daemons.append(subprocess.Popen(command, env=harness.env, stdout=log, stderr=log))
        return daemons[-1]

    harness.paths.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(harness.paths.state / "start.lock", "ab") as start_lock, harness.paths.log.open("ab") as log:
        fcntl.flock(start_lock, fcntl.LOCK_EX)
        yield spawn_daemon
    for daemon in daemons:
        daemon.terminate()
        daemon.wait()


@pytest.fixture
def find_processes():
    """Return a function that lists the processes with `path` in their argv, whatever their environment."""

    def find_by_argument(path):
        processes = psutil.process_iter(["cmdline"])
        return [process for process in processes if str(path) in (process.info["cmdline"] or ())]

    return find_by_argument
