import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import crwd
from crwd.tools.execution.process import ExitStatus, Process, ProcessGroup, ProcessSpec, read_tail
from crwd.tools.execution.wrapper import MAX_LOG_BYTES, MAX_STDOUT_BYTES
from tests.support.processes import wait_for_exit

# Forks a child in a new session, which writes its parent's pid and its own to the FIFO `pids`.
FORKING_PROGRAM = """
import os, signal, sys, time
if "--ignore-signals" in sys.argv:
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
parent = os.getpid()
if os.fork() == 0:
    os.setsid()
    with open("pids", "w") as pids:
        print(parent, os.getpid(), file=pids)
    time.sleep(100)
else:
    open("finish").read()
"""


@pytest.fixture
def process_group(tmp_path):
    process_group = ProcessGroup(tmp_path / "calls")
    yield process_group
    process_group.halt_processes()
    process_group.wait_for_processes()


@pytest.fixture
def start_process(process_group, tmp_path):
    def start_process(*argv, timeout=60, stdin="", **options):
        process = process_group["call"]
        process.start(ProcessSpec(argv, tmp_path, {"PATH": os.defpath}, stdin), timeout, **options)
        return process

    return start_process


@pytest.fixture
def start_process_tree(start_process, tmp_path):
    """Return a function that starts `FORKING_PROGRAM` and returns its `Process` and [program, child]."""

    def start_process_tree(*arguments):
        for fifo in ("pids", "finish"):
            os.mkfifo(tmp_path / fifo)
        process = start_process(sys.executable, "-S", "-c", FORKING_PROGRAM, *arguments)
        return process, [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]

    return start_process_tree


def filter_alive(os_processes):
    """Return the `os_processes` that are alive. An orphan stays a zombie if init does not reap it."""

    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_alive, os_processes))


def test_process_records_output_and_exit_status(start_process):
    process = start_process("sh", "-c", "cat; echo oops >&2; exit 3", stdin="héllo")
    assert process.wait() == ExitStatus("exited", 3)
    assert (read_tail(process.stdout), read_tail(process.stderr)) == ("héllo", "oops")


def test_merge_stderr_preserves_output_order(start_process):
    process = start_process("sh", "-c", "echo a; echo b >&2; echo c", merge_stderr=True)
    process.wait()
    assert read_tail(process.stdout, 4) == "[2 earlier bytes left out]\nb\nc"


def test_timeout_terminates_process(start_process):
    assert start_process("sleep", "100", timeout=0.05).wait() == ExitStatus("deadline")


@pytest.mark.parametrize("timeout", [1e12, float("inf")])
def test_very_large_timeout_is_accepted(start_process, timeout):
    assert start_process("true", timeout=timeout).wait() == ExitStatus("exited", 0)


def test_stop_kills_process_tree_that_ignores_signals_within_five_seconds(start_process_tree):
    process, process_tree = start_process_tree("--ignore-signals")
    start_time = time.monotonic()
    process.stop()
    assert process.wait() == ExitStatus("stopped")
    assert time.monotonic() - start_time < 5
    assert filter_alive(process_tree) == []


def test_descendants_are_terminated_after_program_exits(start_process_tree, tmp_path):
    process, process_tree = start_process_tree()
    (tmp_path / "finish").write_text("")
    assert process.wait() == ExitStatus("exited", 0)
    assert filter_alive(process_tree) == []


def test_running_process_is_adopted_by_directory(start_process_tree, tmp_path):
    process, _ = start_process_tree()
    adopted = Process(process.directory)
    assert adopted.is_started
    assert not adopted.wait_for_exit(0)
    (tmp_path / "finish").write_text("")
    assert adopted.wait() == process.wait() == ExitStatus("exited", 0)
    assert Process(process.directory).is_started


def test_wait_kills_orphans_of_killed_wrapper(start_process_tree):
    process, process_tree = start_process_tree()
    process_tree[0].parent().kill()
    assert process.wait() == ExitStatus("vanished")
    assert filter_alive(process_tree) == []


@pytest.mark.parametrize(
    "get_target", [lambda program: program, psutil.Process.parent], ids=["program", "wrapper"]
)
def test_external_signal_is_reported_as_signalled(start_process_tree, get_target):
    process, process_tree = start_process_tree()
    get_target(process_tree[0]).terminate()
    assert process.wait() == ExitStatus("signalled", signal.SIGTERM)
    assert filter_alive(process_tree) == []


def test_halt_stops_running_processes(start_process_tree, process_group):
    process, process_tree = start_process_tree()
    process_group.halt_processes()
    process_group.wait_for_processes()
    assert filter_alive(process_tree) == []
    assert process.wait() == ExitStatus("stopped")


def test_halt_prevents_new_processes(start_process, process_group, tmp_path):
    process_group.halt_processes()
    assert not process_group["call"].is_started
    assert start_process("touch", "executed").wait() == ExitStatus("stopped")
    assert not (tmp_path / "executed").exists()


def test_missing_program_is_named_in_stderr(start_process):
    process = start_process("no-such-program")
    assert process.wait().cause == "missing"
    assert "no-such-program" in read_tail(process.stderr)


def test_read_tail_drops_partial_first_word(tmp_path):
    (file := tmp_path / "output").write_text("key: sk-secret and then the error")
    assert read_tail(file, len("secret and then the error")).splitlines()[1:] == ["and then the error"]


def test_log_keeps_head_and_tail(start_process):
    process = start_process("sh", "-c", "echo first; yes | head -c 30M; echo last >&2", merge_stderr=True)
    assert process.wait() == ExitStatus("exited", 0)
    output = process.stdout.read_bytes()
    assert len(output) <= MAX_LOG_BYTES
    assert (output[:6], output[-5:], output.count(b"bytes left out")) == (b"first\n", b"last\n", 1)


def test_oversized_stdout_ends_program(start_process):
    process = start_process("sh", "-c", "truncate -s 1G /dev/stdout; sleep 100")
    assert str(process.wait()) == "wrote more than 128 MiB to stdout"
    assert process.stdout.stat().st_size == MAX_STDOUT_BYTES


def test_process_can_be_stopped_with_descriptors_above_1024(start_process):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            stack.enter_context(open(os.devnull))
        process = start_process("sleep", "100")
        process.stop()
        assert process.wait() == ExitStatus("stopped")


def test_halt_ends_processes_whose_directory_was_deleted(start_process_tree, process_group):
    process, process_tree = start_process_tree("--ignore-signals")
    shutil.rmtree(process.directory.parent)
    process_group.halt_processes()
    psutil.wait_procs(process_tree, timeout=15)
    assert filter_alive(process_tree) == []
    assert process.wait() == ExitStatus("vanished")


def test_services_of_killed_wrapper_are_lost_and_can_be_stopped(start_process):
    process = start_process("sh", "-c", "sleep 100 & echo $! $PPID", service_owner="job")
    assert process.wait() == ExitStatus("exited", 0)
    service, wrapper = (psutil.Process(int(pid)) for pid in process.stdout.read_text().split())
    assert not process.has_lost_services
    wrapper.kill()
    wait_for_exit(wrapper.pid)
    assert process.has_lost_services
    process.stop_services()
    assert filter_alive([service]) == []


def test_process_starts_after_installed_package_is_removed(tmp_path):
    shutil.copytree(Path(crwd.__file__).parent / "tools/execution", tmp_path / "crwd/tools/execution")
    (tmp_path / "crwd/__init__.py").touch()
    program = """
import os, pathlib, shutil
from crwd.tools.execution import process
assert process.__file__.startswith(os.getcwd())
shutil.rmtree("crwd")
call = process.Process(pathlib.Path("call").absolute())
call.start(process.ProcessSpec(["/bin/sh", "-c", "sleep 100 & exit 3"], pathlib.Path.cwd(), {}), 60)
assert call.wait() == ("exited", 3)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
