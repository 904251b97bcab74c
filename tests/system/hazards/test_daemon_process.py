"""The daemon's installation, clock and descriptor limit change or run out while it has a live run."""

import os
import shutil
import socket
import sys
import sysconfig
import time

import psutil
import pytest

from tests.support.fake_agent import TIMEOUT_SECONDS, BlockingHandler, RawReply, build_node
from tests.support.project import PROJECT_ROOT
from tests.support.runs import get_status

DAY_SECONDS = 86400


@pytest.fixture
def start_daemon(harness, spawn_daemon):
    """Return a function that starts a daemon which first executes `prelude`, and waits until it serves."""

    def start_process(prelude):
        source = f"{prelude}\nimport crwd.daemon\ncrwd.daemon.main()"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
            notify_socket.bind("")
            notify_socket.settimeout(TIMEOUT_SECONDS)
            address = f"@{notify_socket.getsockname()[1:].decode()}"
            daemon = spawn_daemon(command=[sys.executable, "-P", "-c", source], NOTIFY_SOCKET=address)
            assert notify_socket.recv(100) == b"READY=1"
        return psutil.Process(daemon.pid)

    return start_process


def test_run_with_pull_request_succeeds_after_the_package_is_removed(harness, github, start_daemon):
    installation = harness.root / "installation"
    shutil.copytree(PROJECT_ROOT / "crwd", installation / "crwd")
    start_daemon(f"import sys; sys.path.insert(0, {str(installation)!r})")
    shutil.rmtree(installation)

    harness.client = harness.create_client(**github.env)

    assert get_status(harness.run_plan("a", design=True, pr_base="main")) == ("succeeded", None)


def test_run_opens_no_installed_file_after_its_start(harness, github, start_daemon):
    """An upgrade replaces the libraries too. A run that opens a pull request imports GitHub's first."""
    opened_files, roots = harness.root / "opened", (sysconfig.get_path("purelib"), str(PROJECT_ROOT / "crwd"))
    start_daemon(
        f"""import sys, crwd.daemon, crwd.tools.forges.github.session as session
session.import_libraries()
log = open({str(opened_files)!r}, "w", buffering=1)
def log_open(event, arguments):
    if event == "open" and str(arguments[0]).startswith({roots!r}):
        print(arguments[0], file=log)
sys.addaudithook(log_open)"""
    )
    harness.client = harness.create_client(**github.env)

    run = harness.run_plan("a", design=True, pr_base="main", setup="mkdir -p cache", keep=["cache"])

    assert get_status(run) == ("succeeded", None)
    assert opened_files.read_text() == ""


@pytest.fixture
def clock_offset_file(harness):
    (file := harness.root / "clock-offset").touch()
    return file


def build_clock_prelude(offset_file):
    """Return code that adds the size of `offset_file`, in negative days, to the daemon's `time.time`."""
    offset = f"os.path.getsize({str(offset_file)!r}) * {DAY_SECONDS}"
    return f"import os, time; time.time = lambda real=time.time: real() - {offset}"


@pytest.mark.parametrize("restarts", [False, True], ids=["live", "restarted"])
def test_retry_starts_after_clock_is_set_back(harness, fake_agent, start_daemon, clock_offset_file, restarts):
    start_daemon(prelude := build_clock_prelude(clock_offset_file))
    fake_agent.add_rule("build", lambda _: RawReply(status="quota", retry_at=time.time() + 2), build_node)
    run_id = harness.start_run("a")
    harness.wait_for_row(run_id, "hold")

    if restarts:
        harness.kill_daemon()
    clock_offset_file.write_text(".")
    if restarts:
        start_daemon(prelude)

    assert get_status(harness.wait_for_run(run_id)) == ("succeeded", None)
    assert len(fake_agent.list_calls("build")) == 2


def test_waiting_lanes_use_no_threads_or_descriptors(harness, fake_agent, start_daemon):
    daemon = start_daemon("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))")
    harness.write_config(lanes=2)
    fake_agent.add_rule("build", build := BlockingHandler())

    run_id = harness.start_run(*(f"n{index}" for index in range(400)), cap=400)
    build.wait_for_call()

    assert daemon.num_threads() < 30
    assert daemon.num_fds() < 100
    assert get_status(harness.client.cancel(run_id)) == ("cancelled", "cancelled")


def test_run_is_reported_as_running_until_its_cleanup_has_ended(harness, fake_agent):
    os.mkfifo(fifo := harness.root / "teardown")
    fake_agent.add_rule("build", build := BlockingHandler())
    run_id = harness.start_run("a", teardown=f"test ! -e block || cat {fifo}")
    build.wait_for_call().write_file("block", "")
    harness.client.run(harness.write_plan("b", teardown="true"), take_over=True)

    with fifo.open("w"):
        result = harness.run_crwctl("wait", run_id, "--timeout", "0")
        [summary] = (run for run in harness.client.ps()["runs"] if run["run"] == run_id)
        view = harness.client.show(run_id)

    assert (result.returncode, "running" in result.stdout, "stopped" in result.stdout) == (3, True, False)
    assert (summary["state"], view["state"], view["doing"]) == ("running", "running", "cleanup")
    assert get_status(harness.wait_for_run(run_id)) == ("stopped", "epoch_lost")
