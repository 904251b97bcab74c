"""Runs a plan to its end while supervisor.py repeatedly kills the daemon."""

import contextlib
import json
import subprocess
import sys
from typing import NamedTuple

from crwctl.client import Refusal, Unreachable
from tests.support.project import PROJECT_ROOT
from tests.system.crash.counters import list_orphans

# Far more permissive than the default, so that transient call failures neither delay nor hold the run.
RETRY_DELAYS = [0] * 1000


class CrashSettings(NamedTuple):
    """When the daemon is killed. supervisor.py describes the modes."""

    mode: str
    kill_probability: float = 0  # For "before" and "after".
    mean_uptime_seconds: float = 0  # For "random" and "reboot".


class CrashResult(NamedTuple):
    view: dict
    kill_count: int
    killed_calls: set[str]  # The process directories whose processes a reboot killed.
    orphans: list


def run_with_crashes(harness, plan, settings, seed, **client_env):
    harness.write_config(retry_delays=RETRY_DELAYS)
    with start_supervisor(harness, settings, seed) as read_kills:
        view = complete_run(harness.create_client(**client_env), plan, settings)
        # Before the supervisor stops, so that neither teardown nor a later daemon can remove an orphan.
        orphans = list_orphans(harness, view["run"])
    kills = read_kills()
    return CrashResult(view, len(kills), set().union(*kills), orphans)


@contextlib.contextmanager
def start_supervisor(harness, settings, seed):
    """Run supervisor.py. Yield a function that lists the kills so far, each as its killed calls."""
    kill_log = harness.root / "kills.jsonl"
    kill_log.touch()
    harness.paths.state.mkdir(parents=True, exist_ok=True)
    arguments = map(str, [kill_log, seed, *settings])
    with (
        harness.paths.log.open("ab") as daemon_log,
        subprocess.Popen(
            [sys.executable, "-m", "tests.system.crash.supervisor", *arguments],
            cwd=PROJECT_ROOT,
            env=harness.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=daemon_log,
        ) as supervisor,
    ):
        assert supervisor.stdout.readline() == b"ready\n", harness.paths.log.read_text()
        yield lambda: list(map(json.loads, kill_log.read_text().splitlines()))


def complete_run(client, plan, settings):
    """Start `plan`, wait until its run ends or is held, and return the run's view.

    A call that a reboot killed before it had a thread holds the run. In the "reboot" mode, clear such holds
    as a user would, with `recover --absent` and `resume`.
    """
    run = retry_until_reachable(client.run, plan)["run"]
    while True:
        [view] = retry_until_reachable(client.wait, [run])["runs"]
        if view["state"] != "held" or settings.mode != "reboot":
            return view
        with contextlib.suppress(Refusal):
            for node_id, node in view["nodes"].items():
                if node["reason"] == "dispatch_unknown":
                    retry_until_reachable(client.recover, run, node_id, adopt=False)
            retry_until_reachable(client.resume, run)


def retry_until_reachable(client_method, *arguments, **options):
    while True:
        with contextlib.suppress(Unreachable):
            return client_method(*arguments, **options)
