"""A pykka actor that reads its messages from a mailbox on the bus, and is restarted when it fails."""

import contextlib
import logging
import time
from abc import abstractmethod
from collections import Counter
from typing import override

import pykka

from crwd.actors.bus import Bus, Envelope
from crwd.actors.messages import RunMessage, RunUpdated, StopActor, TimerFired
from crwd.actors.runtime import ActorRuntime
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, RunFenced, WorkflowSuspended
from crwd.workflows.steps.paths import load_step_log

MAX_RESTARTS = 3
MAX_POLL_SECONDS = 600  # The clock that poll uses stands still while the machine is suspended.

log = logging.getLogger(__name__)


class Actor(pykka.ThreadingActor):
    """pykka's own inbox carries only a token, which makes the actor read the next message from the bus."""

    # A lane may be waiting on an agent when the daemon stops. The agent continues, and is adopted.
    use_daemon_thread = True

    def __init__(self, bus: Bus, address: str) -> None:
        super().__init__()
        self.bus, self.address = bus, address
        self.mailbox = bus.open_mailbox(address)
        # The `time.monotonic` value at which the actor gets `TimerFired`, if no other message has come.
        self.wake_at: float | None = None
        self._failure_counts: Counter[str | None] = Counter()

    @abstractmethod
    def handle_envelope(self, envelope: Envelope) -> None: ...

    def reset_state(self) -> None:
        """Drop what a failure may have left inconsistent, and continue from the journal."""

    def hold_failing_run(self, run: str | None, description: str) -> None:
        """Stop working on `run`, which has failed this actor more than `MAX_RESTARTS` times."""

    @override
    def on_start(self) -> None:
        self.actor_ref.tell(None)

    @override
    def on_receive(self, message: None) -> None:
        envelope = self._wait_for_envelope()
        try:
            if isinstance(envelope.message, StopActor):
                self.stop()
            else:
                self.handle_envelope(envelope)
        except Exception as error:
            envelope.send_failure(self._describe_error(error))
            self.supervise_error(
                envelope.message.run if isinstance(envelope.message, RunMessage) else None, error
            )
        self.actor_ref.tell(None)

    @override
    def on_stop(self) -> None:
        self.bus.close_mailbox(self.address)

    def supervise_error(self, run: str | None, error: Exception) -> None:
        log.error("The actor %s failed", self.address, exc_info=error)
        self._failure_counts[run] += 1
        try:
            if self._failure_counts[run] <= MAX_RESTARTS:
                self.reset_state()
            else:
                del self._failure_counts[run]
                self.hold_failing_run(run, self._describe_error(error))
        except Exception:
            log.exception("The actor %s could not recover", self.address)

    def _wait_for_envelope(self) -> Envelope:
        timeout = self.wake_at and min(max(0, self.wake_at - time.monotonic()), MAX_POLL_SECONDS)
        if envelope := self.mailbox.receive_envelope(timeout):
            return envelope
        self.wake_at = None
        return Envelope(TimerFired())

    def _describe_error(self, error: Exception) -> str:
        return f"{type(self).__name__} failed: {type(error).__name__}: {error}"


class RunWorker(Actor):
    """An actor of one run. It acts on the run's state whenever it is woken, and when it starts."""

    def __init__(self, runtime: ActorRuntime, address: str, run: str) -> None:
        super().__init__(runtime.bus, address)
        self.runtime, self.run = runtime, run

    @override
    def on_start(self) -> None:
        self.bus.send_message(self.address, RunUpdated(run=self.run))
        super().on_start()

    @override
    def reset_state(self) -> None:
        self.bus.send_message(self.address, RunUpdated(run=self.run))

    def hold_path(self, path: str, description: str, node: str | None = None) -> None:
        step_log = load_step_log(self.runtime.get_context(self.run), path, node)
        with contextlib.suppress(WorkflowSuspended, RunFenced):
            step_log.stop_workflow(
                Failure(StopReason.ACTOR_FAILED, f"{description}. See {self.runtime.paths.log}."), ()
            )
