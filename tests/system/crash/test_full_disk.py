"""A full disk under the state directory."""

import contextlib
import sqlite3
import subprocess

import pytest

from tests.support.fake_agent import BlockingHandler


@pytest.fixture
def state_tmpfs(harness):
    """Mount a 32 MiB tmpfs on the state directory."""
    state_directory = harness.paths.state
    state_directory.mkdir(parents=True)
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", state_directory]
    if subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("requires permission to mount a tmpfs")
    yield state_directory
    harness.client.stop()
    subprocess.run(["umount", "--lazy", state_directory], check=True)


def fill_disk(directory):
    """Write a file in `directory` until its file system is full, and return the file's path."""
    path = directory / "filler"
    with contextlib.suppress(OSError), open(path, "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    return path


def test_full_disk_holds_run_and_resume_succeeds_after_space_is_freed(harness, fake_agent, state_tmpfs):
    fake_agent.add_rule("review", review := BlockingHandler(), node="a")
    fake_agent.add_rule("build", build := BlockingHandler(), node="b")
    run = harness.start_run("a", "b")
    review.wait_for_call()
    build.wait_for_call()
    filler_path = fill_disk(state_tmpfs)
    review.unblock_call()
    view = harness.wait_for_run(run)
    assert (view["state"], view["reason"]) == ("held", "disk_full")
    assert harness.run_crwctl("resume", run).returncode == 2

    filler_path.unlink()
    build.unblock_call()
    harness.client.resume(run)
    # A call whose output could not be written holds the run again, and `resume` retries it.
    while (view := harness.wait_for_run(run))["state"] == "held":
        assert view["reason"] in ("unit_check_no_answer", "unavailable", "host_error")
        harness.client.resume(run)
    assert view["state"] == "succeeded"
    assert harness.list_files() == {"a.txt", "b.txt"}
    assert len(fake_agent.list_calls("build", node="a")) == 1
    with contextlib.closing(sqlite3.connect(harness.paths.journal)) as journal:
        assert journal.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
