"""A server that forks the real daemon from a process with its modules preloaded, halving a test's run time.

Only clients in the test's process use it. A `crwctl` subprocess spawns its daemon normally.
"""

import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

from crwctl.launcher import Launcher


def preload_daemon():
    """Import and return the daemon's module, and load the modules and templates that it loads lazily."""
    importlib.import_module("crwd.tools.forges.github.session").import_libraries()
    prompts = importlib.import_module("crwd.workflows.prompts")
    for file in Path(prompts.__file__).parent.glob("*.md.j2"):
        prompts.load_template(file.name.removesuffix(".md.j2"))
    return importlib.import_module("crwd.daemon")


@contextlib.contextmanager
def use_fork_server():
    original_spawn, lock = Launcher._spawn_daemon, threading.Lock()

    def fork_daemon(launcher):
        with lock:
            print(
                json.dumps([launcher._build_daemon_environment(), str(launcher.paths.log)]),
                file=fork_server.stdin,
            )
            fork_server.stdin.flush()
            fork_server.stdout.readline()
        if not launcher.is_listening():
            original_spawn(launcher)  # The fork failed. A normal spawn reports the error.

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(
            [sys.executable, "-P", __file__], env={"PATH": os.defpath}, cwd="/", **pipes
        ) as fork_server,
        mock.patch.object(Launcher, "_spawn_daemon", fork_daemon),
    ):
        yield


def run_forked_daemon(daemon, env, log_path, ready_fd):
    """Run `daemon` in the forked child, with the session, environment and streams of a spawned one."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.environ.clear()
    os.environ.update(env)
    with open(os.devnull) as null_input, open(log_path, "ab") as log_file:
        for target_fd, source in enumerate([null_input, log_file, log_file]):
            os.dup2(source.fileno(), target_fd)
    sys.argv[1:] = ["--ready-fd", str(ready_fd)]
    daemon.main()


if __name__ == "__main__":
    daemon_module = preload_daemon()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for request in sys.stdin:
        read_fd, write_fd = os.pipe()
        if not os.fork():
            run_forked_daemon(daemon_module, *json.loads(request), write_fd)
        os.close(write_fd)
        with open(read_fd) as ready_pipe:
            print(repr(ready_pipe.read()), flush=True)
