import json
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from crwctl.client import Client
from tests.clients.helpers import read_until_match
from tests.support.harness import CRWCTL

DEMO_COMMAND = [*CRWCTL, "demo"]


@pytest.fixture
def popen_options(tmp_path):
    """Yield subprocess options with invalid user settings, then check that the demo left nothing behind."""
    home = tmp_path / "home"
    for directory in (home, tmp_path / "tmp"):
        directory.mkdir()
    (home / ".gitconfig").write_text("not a configuration")
    (home / "config.toml").write_text("not a configuration")
    env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "CRW_HOME": str(home), "TMPDIR": str(tmp_path / "tmp")}
    yield {"env": env | {"GIT_DIR": str(home)}, "cwd": home, "text": True}
    assert sorted(path.name for path in home.iterdir()) == [".gitconfig", "config.toml"]
    processes = psutil.process_iter(["environ"], ad_value={})
    homes = [(process.info["environ"] or {}).get("HOME", "") for process in processes]
    assert not [home for home in homes if home.startswith(f"{tmp_path}/")]


def test_demo_lands_all_issues_and_removes_scratch_directory(popen_options, tmp_path):
    result = subprocess.run([*DEMO_COMMAND, "--instant"], capture_output=True, **popen_options)

    assert (result.returncode, result.stderr) == (0, "")
    for expected in (
        "The agent is scripted",
        "5 of 5 landed",
        "Import a CSV bank statement",
        "With a real agent",
    ):
        assert expected in result.stdout
    assert not list((tmp_path / "tmp").iterdir())


def test_demo_event_order_matches_its_introduction(popen_options):
    result = subprocess.run(
        [*DEMO_COMMAND, "--instant", "--keep", "--json"], capture_output=True, **popen_options
    )
    view = json.loads(result.stdout)
    with Client({"CRW_HOME": str(Path(view["repo"]).with_name("crw"))}) as client:
        try:
            events = [(row["node"], row["op"], row["status"]) for row in client.log(view["run"])]
        finally:
            client.stop()

    def get_start_index(node):
        return events.index((node, "release", "granted"))

    def get_landing_index(node):
        return events.index((node, "node", "landed"))

    assert (view["state"], view["warnings"]) == ("succeeded", [])
    assert get_start_index("amounts") < get_landing_index("dates")
    assert get_start_index("dates") < get_landing_index("amounts")
    assert get_landing_index("by-category") < get_start_index("by-month")
    assert max(get_landing_index("amounts"), get_landing_index("dates")) < get_start_index("import")
    assert events.count(("amounts", "build", "completed")) == 2


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_demo_and_removes_scratch_directory(popen_options, tmp_path, signal_number):
    with subprocess.Popen(DEMO_COMMAND, stdout=subprocess.PIPE, **popen_options) as demo:
        read_until_match(demo.stdout, "building")
        demo.send_signal(signal_number)
        demo.communicate()

    assert demo.returncode == 128 + signal_number
    assert not list((tmp_path / "tmp").iterdir())
