"""Supervision: an actor reports every exception, restarts, and finally holds the run."""

import pytest

from crwd.actors.base import MAX_RESTARTS, Actor
from crwd.actors.bus import ActorUnavailableError
from crwd.actors.messages import RunUpdated
from crwd.errors import Refusal
from tests.support.actors import run_actor


class FailingActor(Actor):
    def __init__(self, bus, error, recoveries):
        super().__init__(bus, "failing")
        self._error, self._recoveries = error, recoveries

    def handle_envelope(self, envelope):
        raise self._error

    def reset_state(self):
        self._recoveries.append("reset")

    def hold_failing_run(self, run, description):
        self._recoveries.append(f"hold {run}")


@pytest.mark.parametrize("error", [KeyError("the cause"), Refusal("some_reason", "the cause")])
def test_exception_is_reported_logged_and_counted_per_run(bus, caplog, error):
    runs, recoveries = ["a"] * MAX_RESTARTS + ["b", "a", "a"], []
    with run_actor(FailingActor, bus, "failing", error, recoveries):
        for run in runs:
            with pytest.raises(ActorUnavailableError, match=r"FailingActor failed: .*the cause"):
                bus.send_command("failing", RunUpdated(run=run))
    assert recoveries == ["reset"] * MAX_RESTARTS + ["reset", "hold a", "reset"]
    assert [record.exc_info[1] for record in caplog.records] == [error] * len(runs)
