"""The daemon as a service. No test here connects to the host's systemd."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from crwctl.client import Refusal, Unreachable
from tests.support.fake_agent import TIMEOUT_SECONDS, BlockingHandler
from tests.support.processes import wait_for_exit
from tests.support.programs import require_program
from tests.support.project import PROJECT_ROOT

UNIT_DIRECTORY = PROJECT_ROOT / "systemd"
SYSTEMD_VARIABLES = {"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "JOURNAL_STREAM"}

# After SIGUSR1, the actor named in argv sends "HUNG" on its next message and blocks until SIGUSR2.
HANGING_DAEMON_SCRIPT = """
import os, signal, socket, sys, threading
from crwd import daemon

actor, address = getattr(daemon, sys.argv.pop()), "\\0" + os.environ["NOTIFY_SOCKET"][1:]
handle_envelope, unblocked = actor.handle_envelope, threading.Event()
unblocked.set()

def handle_or_hang(self, envelope):
    if not unblocked.is_set():
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"HUNG", address)
        unblocked.wait()
    handle_envelope(self, envelope)

def handle_signals():
    while True:
        unblocked.clear() if signal.sigwait(signals) == signal.SIGUSR1 else unblocked.set()

actor.handle_envelope, signals = handle_or_hang, {signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
threading.Thread(target=handle_signals).start()
daemon.main()
"""

# A systemctl stub that logs its arguments. Like systemd, it starts the unit's command and waits for READY=1.
SYSTEMCTL_STUB_SCRIPT = """
import os, shlex, socket, subprocess, sys
from pathlib import Path

home = Path(os.environ["HOME"])
with (home / "calls").open("a") as calls:
    print(*(argument for argument in sys.argv[1:] if argument != "--no-ask-password"), file=calls)
if (home / "no bus").exists():
    sys.exit("Failed to connect to bus")
if sys.argv[-2] in ("start", "restart"):
    env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "NOTIFY_SOCKET": f"@{os.urandom(8).hex()}"}
    for line in (home / ".config/systemd/user" / sys.argv[-1]).read_text().splitlines():
        name, _, value = line.replace("%%", "%").partition("=")
        if name == "Environment":
            env.update(assignment.split("=", 1) for assignment in shlex.split(value))
        elif name == "ExecStart":
            program, *arguments = shlex.split(value)
    notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    notify.bind(env["NOTIFY_SOCKET"].replace("@", "\\0"))
    null_streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.Popen([program.removeprefix(":"), *arguments], env=env, cwd="/", **null_streams)
    sys.exit(notify.recv(4096) != b"READY=1")
"""


class NotifySocket(socket.socket):
    """The receiving end of systemd's notification socket."""

    def __init__(self, address):
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.env = {"NOTIFY_SOCKET": address}
        self.bind(address.replace("@", "\0"))

    def receive_message(self, timeout=TIMEOUT_SECONDS):
        self.settimeout(timeout)
        return self.recv(4096).decode()

    def wait_for_message(self, expected):
        while self.receive_message() != expected:
            pass


@pytest.fixture
def notify_socket():
    with NotifySocket(f"@{uuid.uuid4()}") as notify_socket:
        yield notify_socket


@pytest.fixture
def systemctl_env(harness):
    """Return environment variables whose PATH contains only the systemctl stub."""
    (bin_directory := harness.root / "bin").mkdir()
    (bin_directory / "systemctl").write_text(f"#!{sys.executable} -IS\n{SYSTEMCTL_STUB_SCRIPT}")
    (bin_directory / "systemctl").chmod(0o755)
    return {"PATH": str(bin_directory)}


@pytest.fixture
def verify_unit(harness):
    require_program("systemd-analyze")
    program = shutil.which("systemd-analyze")

    def run_systemd_analyze(*arguments):
        env = {"HOME": harness.env["HOME"], "XDG_RUNTIME_DIR": str(harness.root)}
        command = [program, "verify", "--man=no", "--generators=no", *map(str, arguments)]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        # An unknown setting is only a warning on stderr. Lines without "crwd" concern the host's units.
        return result.returncode, [line for line in result.stderr.splitlines() if "crwd" in line]

    return run_systemd_analyze


def test_service_takes_over_active_run_and_stops_without_data_loss(
    harness, fake_agent, spawn_daemon, monkeypatch
):
    fake_agent.add_rule("build", build_handler := BlockingHandler())
    run = harness.start_run("a")
    agent, manual_pid = psutil.Process(build_handler.wait_for_call().pid), harness.client.status()["pid"]
    assert spawn_daemon().wait() == 3
    assert harness.client.status()["pid"] == manual_pid

    monkeypatch.chdir(harness.paths.state)  # An absolute socket path would exceed the length limit.
    with NotifySocket("notify") as notify_socket, (harness.root / "journald").open("w+") as journald:
        stream_stat = os.fstat(journald.fileno())
        env = {
            "NOTIFY_SOCKET": f"/proc/{os.getpid()}/cwd/notify",
            "JOURNAL_STREAM": f"{stream_stat.st_dev}:{stream_stat.st_ino}",
        }
        service = spawn_daemon("--take-over", stderr=journald, **env)
        assert notify_socket.receive_message() == "READY=1"
        assert harness.client.status()["pid"] == service.pid
        wait_for_exit(manual_pid)

        rows = harness.list_rows(run)
        service.terminate()
        assert (notify_socket.receive_message(), service.wait()) == ("STOPPING=1", 0)
        journald.seek(0)
        lines = journald.read().splitlines()

    assert (lines[0], lines[-1]) == (f"<6>Taking over from process {manual_pid}", "<6>crwd has stopped")
    assert f"INFO Taking over from process {manual_pid}" in harness.paths.log.read_text()
    assert agent.status() != psutil.STATUS_ZOMBIE
    build_handler.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert harness.list_rows(run)[: len(rows)] == rows
    assert (len(fake_agent.list_calls("build")), harness.list_files()) == (1, {"a.txt"})


@pytest.mark.parametrize("actor", ["JournalActor", "RelayActor"])
def test_watchdog_pings_stop_while_actor_is_blocked(harness, spawn_daemon, notify_socket, actor):
    daemon = spawn_daemon(
        actor,
        command=[sys.executable, "-c", HANGING_DAEMON_SCRIPT],
        WATCHDOG_USEC="80000",
        **notify_socket.env,
    )
    assert [notify_socket.receive_message() for _ in range(3)] == ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]

    daemon.send_signal(signal.SIGUSR1)
    notify_socket.wait_for_message("HUNG")
    assert harness.client.status()["pid"] == daemon.pid
    with pytest.raises(TimeoutError):
        notify_socket.receive_message(timeout=0.3)

    daemon.send_signal(signal.SIGUSR2)
    assert notify_socket.receive_message() == "WATCHDOG=1"


def test_idle_daemon_never_wakes_and_agents_inherit_no_systemd_variables(
    harness, fake_agent, spawn_daemon, notify_socket
):
    # These watchdog and journal stream variables belong to another process.
    inherited_env = {"WATCHDOG_USEC": "1000", "WATCHDOG_PID": str(os.getpid()), "JOURNAL_STREAM": "1:1"}
    with (harness.root / "stderr").open("w") as stderr:
        daemon = psutil.Process(spawn_daemon(stderr=stderr, **notify_socket.env, **inherited_env).pid)
    assert notify_socket.receive_message() == "READY=1"
    parent = harness.create_client(**dict.fromkeys(SYSTEMD_VARIABLES, "inherited"))
    assert harness.wait_for_run(parent.run(harness.write_plan("a"))["run"])["state"] == "succeeded"
    assert not SYSTEMD_VARIABLES & {name for call in fake_agent.calls for name in call.env}
    assert (harness.root / "stderr").read_text()[:4].isdigit()

    def read_context_switches():
        tasks = Path(f"/proc/{daemon.pid}/task").glob("*/status")
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return [line for task in tasks for line in task.read_text().splitlines() if "ctxt" in line]

    def is_idle_for(seconds):
        before = read_context_switches(), daemon.cpu_times()
        with pytest.raises(TimeoutError):
            notify_socket.receive_message(timeout=seconds)
        return before == (read_context_switches(), daemon.cpu_times())

    assert any(is_idle_for(1.1) for _ in range(5))


def test_damaged_journal_exits_with_status_that_prevents_restart(harness, spawn_daemon, notify_socket):
    harness.paths.state.mkdir(parents=True)
    harness.paths.journal.write_text("No database.")
    status = spawn_daemon("--take-over", **notify_socket.env).wait()

    assert notify_socket.receive_message().startswith(f"STATUS={harness.paths.journal} is damaged")
    for unit in ("crwd.service", "crwd@.service"):
        assert f"RestartPreventExitStatus={status}" in (UNIT_DIRECTORY / unit).read_text().splitlines()


def test_installed_unit_serves_only_its_own_state_directory(harness, systemctl_env, request):
    home, crw_home = harness.root / "home", harness.root / """a "b" 'c' \\n $HOME %h é"""
    env = systemctl_env | {"CRW_HOME": str(crw_home)}
    client = harness.create_client(**env)
    request.addfinalizer(client.stop)

    def is_service(status):
        assert status["state"] == str(crw_home / "state")
        return "--take-over" in psutil.Process(status["pid"]).cmdline()

    assert not is_service(client.start())
    installed = json.loads(harness.run_crwctl("daemon", "install", "--json", **env).stdout)
    assert installed == {"unit": f"{home}/.config/systemd/user/crwd.service", "pid": client.status()["pid"]}
    assert is_service(client.status())
    client.stop()
    assert is_service(client.start())
    client.stop()

    other_client = harness.create_client(**systemctl_env)
    assert other_client.start()["state"] == str(harness.paths.state)
    with pytest.raises(Refusal, match="serves another state directory"):
        other_client.install()
    expected_calls = ["daemon-reload", "enable crwd.service", "restart crwd.service", "start crwd.service"]
    assert (home / "calls").read_text().splitlines() == [f"--user {call}" for call in expected_calls]

    (home / "no bus").touch()
    assert not is_service(client.start())
    assert "Failed to connect to bus" in (crw_home / "state/crwd.log").read_text()


def test_units_pass_systemd_analyze_verify(harness, systemctl_env, verify_unit):
    home = harness.root / "home"
    (home / "no bus").touch()
    with pytest.raises(Refusal, match="cannot hold"):
        harness.create_client(**systemctl_env, CRW_HOME=f"{home}/a\nExecStartPre=/bin/false").install()
    with pytest.raises(Unreachable, match=r"Wrote .* Failed to connect to bus"):
        harness.create_client(**systemctl_env, CRW_HOME=f'{home}/a "b" \\q %z').install()
    assert verify_unit("--user", home / ".config/systemd/user/crwd.service") == (0, [])

    shutil.rmtree(home / ".config")
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/crwd").symlink_to(Path(sys.executable).with_name("crwd"))
    assert verify_unit("--user", UNIT_DIRECTORY / "crwd.service") == (0, [])
    assert verify_unit(UNIT_DIRECTORY / "crwd@.service") == (0, [])
