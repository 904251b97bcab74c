"""Starting, stopping and reaching the daemon."""

import fcntl
import json
import os

import psutil
import pytest

from crwctl import launcher
from tests.clients.helpers import parse_json_output


def test_concurrent_clients_start_exactly_one_daemon(harness, spawn_crwctl):
    clients = [spawn_crwctl("daemon", "start", "--json") for _ in range(10)]

    assert len({json.loads(client.communicate()[0])["pid"] for client in clients}) == 1
    assert len(harness.paths.log.read_text().splitlines()) == 1


def test_status_and_stop_do_not_start_daemon(harness):
    assert parse_json_output(harness.run_crwctl("daemon", "status", "--json"), 4) == {
        "running": False,
        "pid": None,
    }
    assert parse_json_output(harness.run_crwctl("daemon", "stop", "--json")) == {"pid": None}
    assert not harness.paths.state.exists()


def test_stop_returns_after_lock_is_released(harness):
    for _ in range(3):
        pid = harness.client.start()["pid"]
        assert harness.client.stop() == {"pid": pid}
        with harness.paths.lock.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_start_waits_for_exiting_daemon_to_release_lock(harness, monkeypatch):
    harness.paths.state.mkdir()
    with harness.paths.lock.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        monkeypatch.setattr(launcher.time, "sleep", lambda _: lock.close())

        assert harness.client.start()["running"]
        assert lock.closed


@pytest.mark.parametrize("directory_name", ["deep" * 40, "caf\udce9"])
def test_crw_home_may_be_long_or_invalid_utf8(harness, directory_name):
    home = harness.root / directory_name
    client = harness.create_client(CRW_HOME=str(home))
    try:
        assert parse_json_output(harness.run_crwctl("ps", "--json", CRW_HOME=f"../{directory_name}")) == {
            "runs": []
        }
        assert client.status()["state"] == str(home / "state")
    finally:
        client.stop()


def test_daemon_inherits_no_secrets_cwd_or_session(harness):
    harness.run_crwctl("daemon", "start", API_KEY="secret")
    daemon = psutil.Process(harness.client.status()["pid"])

    assert set(daemon.environ()) == {"PATH", "HOME", "LANG", "CRW_HOME"}
    assert (daemon.cwd(), os.getsid(daemon.pid)) == ("/", daemon.pid)


def test_startup_failure_exits_4_with_cause(harness):
    harness.paths.state.mkdir(parents=True)
    harness.paths.journal.write_text("This is no database. " * 100)
    result = harness.run_crwctl("ps")

    assert result.returncode == 4
    assert "could not start" in result.stderr
    assert "journal" in result.stderr


def test_inaccessible_state_directory_exits_4(harness):
    result = harness.run_crwctl("ps", CRW_HOME=str(harness.repo / "README.md"))

    assert result.returncode == 4
    assert "Cannot reach the state directory" in result.stderr
