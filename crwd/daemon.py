"""The daemon: starts the actors in dependency order, serves clients, and stops.

A stop is a crash with the journal closed first. Agents keep running, and the next daemon adopts them.
"""

import argparse
import faulthandler
import logging
import os
import resource
import signal
import sys
from functools import partial
from typing import NoReturn

from crwd import __version__
from crwd.actors.bus import Bus, ClientListener
from crwd.actors.journal import JournalActor
from crwd.actors.messages import JOURNAL, RELAY, CloseJournal, RunUpdated, WaitForRows
from crwd.actors.relay import RelayActor
from crwd.actors.review import ReviewActor
from crwd.actors.runtime import ActorRuntime
from crwd.api.server import Server
from crwd.journal.errors import JournalError, MigrationError
from crwd.journal.store import JournalReader, JournalWriter
from crwd.protocol.paths import Paths, resolve_paths
from crwd.service.instance_lock import StateGuard, acquire_instance_lock
from crwd.service.log_handlers import add_file_handler, add_stderr_handler
from crwd.service.memory import configure_gc
from crwd.service.service_manager import ServiceNotifier
from crwd.tools.git.command_group import terminate_orphaned_commands

EXIT_ALREADY_RUNNING = 3
MAX_OPEN_FILES = 16384

log = logging.getLogger("crwd")


def main() -> NoReturn:
    parser = argparse.ArgumentParser(prog="crwd", description="Run the crwd daemon in the foreground.")
    parser.add_argument("--version", action="version", version=f"crwd {__version__}")
    parser.add_argument("--take-over", action="store_true", help="stop a running daemon, and replace it")
    parser.add_argument("--ready-fd", type=int, help="closed when the daemon serves, or sent its error")
    options = parser.parse_args()
    add_stderr_handler()
    faulthandler.enable()  # The watchdog's SIGABRT then logs each thread's stack.
    notifier, paths = ServiceNotifier(options.ready_fd), resolve_paths()
    try:
        paths.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        paths.state.chmod(0o700)
        add_file_handler(paths.log)
        if not acquire_instance_lock(paths, take_over=options.take_over):
            log.error("Another crwd serves %s", paths.state)
            sys.exit(EXIT_ALREADY_RUNNING)
        serve_clients(paths, notifier)
    except (JournalError, OSError) as error:
        _abort_daemon(notifier, error)
    os._exit(0)  # Lanes may be waiting on agents, and must not unwind.


def serve_clients(paths: Paths, notifier: ServiceNotifier) -> None:
    _raise_open_file_limit()
    configure_gc()
    stop_descriptor = _open_stop_signal_pipe()
    bus = Bus()
    on_damage = partial(_abort_daemon, notifier)
    writer = JournalWriter(paths.journal, on_damage)
    guard = StateGuard(paths)
    runtime = ActorRuntime(paths, bus, JournalReader(paths.journal, on_damage))
    if runtime.journal.list_active_runs():
        terminate_orphaned_commands(paths.state)
    JournalActor.start(bus, writer, runtime.journal, guard.exit_if_replaced)
    ReviewActor.start(runtime)
    RelayActor.start(runtime)
    with paths.open_endpoint() as endpoint:
        listener = ClientListener(bus, endpoint)
        probe_callbacks = guard.listen_for_probes(listener.restore_socket_file)
        log.info("crwd %s serves %s as process %d", __version__, paths.state, os.getpid())
        notifier.report_ready()
        notifier.start_watchdog(partial(_ping_actors, bus))
        listener.serve_requests(Server(runtime, listener).handle_frame, stop_descriptor, probe_callbacks)
    notifier.report_stopping()
    paths.socket.unlink(missing_ok=True)  # Tells clients that the stop was intended.
    bus.send_command(JOURNAL, CloseJournal())
    log.info("crwd has stopped")


def _abort_daemon(notifier: ServiceNotifier, error: JournalError | OSError) -> NoReturn:
    """Exit from any thread, without another write to the journal. systemd does not retry EX_DATAERR."""
    log.error("%s", error)
    notifier.report_failure(str(error))
    os._exit(1 if isinstance(error, OSError | MigrationError) else os.EX_DATAERR)


def _ping_actors(bus: Bus) -> None:
    """Return once the two actors that every run depends on have replied."""
    bus.send_command(JOURNAL, WaitForRows(since={}, timeout=0))
    bus.send_command(RELAY, RunUpdated(run=""))


def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    requested = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(MAX_OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, requested), hard))


def _open_stop_signal_pipe() -> int:
    """Return a descriptor that becomes readable on SIGTERM or SIGINT."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    return readable


if __name__ == "__main__":
    main()
