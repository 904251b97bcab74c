"""A seeded sample of the crash campaign. `make crashes` runs the full campaign."""

import pytest

from tests.system.crash.reference_run import run_reference_plan
from tests.system.crash.runner import CrashSettings

SAMPLES = [
    CrashSettings("before", kill_probability=0.1),
    CrashSettings("after", kill_probability=0.1),
    CrashSettings("random", mean_uptime_seconds=0.5),
    CrashSettings("reboot", mean_uptime_seconds=1),
]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("settings", SAMPLES, ids=lambda settings: settings.mode)
def test_reference_run_survives_daemon_kills(harness, settings):
    counts = run_reference_plan(harness, settings, seed=1)
    assert counts.kills
    assert not counts.has_failures, counts
    assert settings.mode == "reboot" or not counts.interrupted_calls, counts
