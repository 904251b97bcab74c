"""Functions that list, kill and wait for processes that are not children of the test."""

import contextlib
import ctypes
import select
from pathlib import Path

import psutil

from tests.support.fake_agent import TIMEOUT_SECONDS

_SYS_PIDFD_OPEN = 434


def list_call_processes(state_directory):
    """Return the live processes of the runs in `state_directory`."""
    return [
        process
        for process in psutil.process_iter(["environ"], ad_value={})
        if (process.info["environ"] or {}).get("CRW_CALL", "").startswith(f"{state_directory}/")
    ]


def kill_processes(processes):
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def open_pidfd(pid):
    """Open a file that becomes readable when `pid` exits. Some Python builds lack `os.pidfd_open`."""
    descriptor = ctypes.CDLL(None, use_errno=True).syscall(_SYS_PIDFD_OPEN, pid, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), f"pidfd_open({pid})")
    return open(descriptor)


def wait_for_exit(pid):
    with contextlib.suppress(ProcessLookupError), open_pidfd(pid) as pidfd:
        readable, _, _ = select.select([pidfd], [], [], TIMEOUT_SECONDS)
        assert readable, f"process {pid} did not exit within {TIMEOUT_SECONDS} s"


def get_peak_memory_bytes(pid):
    """Return the peak resident set size of `pid` in bytes."""
    [peak_line] = (line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "VmHWM" in line)
    return int(peak_line.split()[1]) * 1024
