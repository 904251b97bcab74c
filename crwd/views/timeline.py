"""When each step and each hold of a run started and ended."""

from crwd.journal import events, step_types
from crwd.journal.store import JournalReader
from crwd.model.merges import Landed
from crwd.protocol.responses import Span, SpanOutcome


class Timeline:
    def __init__(self, journal: JournalReader, run: str) -> None:
        self._journal, self._run, self._seq = journal, run, 0
        self._spans: list[Span] = []
        self._open_steps: dict[str, Span] = {}
        self._open_holds: dict[int, Span] = {}
        # The verification of each background job, or None until it starts.
        self._background_jobs: dict[str | None, Span | None] = {}

    def list_spans(self, last_seq: int) -> list[Span]:
        """Return a copy of the spans as of the event `last_seq`, which must not decrease between calls."""
        for event in self._journal.iter_events(self._run, self._seq):
            if event.seq > last_seq:
                break
            self._apply_event(event)
            self._seq = event.seq
        return [span.copy() for span in self._spans]

    def _apply_event(self, event: events.AnyEvent) -> None:
        match event:
            case events.RunEnded():
                for span in self._spans:
                    _close_span(span, event, "stopped")
            case events.HoldRaised(hold):
                self._open_holds[event.seq] = span = self._open_span("hold", event, is_concurrent=True)
                span["reason"] = hold.reason
            case events.HoldCleared(clearance):
                _close_span(self._open_holds.pop(clearance.hold), event, "done")
            case events.SlotAcquired() | events.SlotReleased() if not event.path:
                self._apply_background_event(event.step, event)
            case _ if event.path in self._background_jobs:
                self._apply_background_event(event.path, event)
            case step_types.Step() | step_types.StepTransition() if event.step:
                self._apply_step_event(event.step, event)

    def _apply_step_event(self, step: str, event: events.AnyEvent) -> None:
        if isinstance(event, step_types.StepStarted):
            # A step within a step, such as one review of a crosscheck, is part of the outer span.
            if not any(f"{step}/".startswith(f"{outer}/") for outer in self._open_steps):
                self._open_steps[step] = self._open_span(event.op, event)
        elif span := self._open_steps.pop(step, None):
            _close_span(span, event, _classify_outcome(event))
        elif isinstance(event, step_types.VerifyStep) and not event.payload.ok:
            # It took no time of its own: a precheck failed, or it had run during the review.
            _close_span(self._open_span(event.op, event), event, "failed")

    def _apply_background_event(self, job: str | None, event: events.AnyEvent) -> None:
        """Track a background verification. A speculative one has no step rows, and ends with its slot."""
        span = self._background_jobs.get(job)
        if span and event.node:
            span["nodes"] = [event.node]
        match event:
            case events.VerifySlotAcquired():
                self._background_jobs[job] = None
            case events.SpeculativeSlotAcquired() | step_types.StepStarted() if not span:
                self._background_jobs[job] = self._open_span("verify", event, is_concurrent=True)
            case step_types.StepStarted() if span:
                span["start"] = event.at
            case step_types.Step() | step_types.StepTransition() if span:
                _close_span(span, event, _classify_outcome(event))
            case events.PassRecorded() if span:
                _close_span(span, event, "done")
            case events.SlotReleased() if span:
                _close_span(span, event, "stopped")
            case events.RefMoveStarted(move) if span:
                span["nodes"] = list(move.landings)

    def _open_span(self, op: str, event: events.AnyEvent, *, is_concurrent: bool = False) -> Span:
        span: Span = {
            "op": op,
            "nodes": [event.node] if event.node else [],
            "start": event.at,
            "end": None,
            "outcome": None,
            "beside": is_concurrent,
            "reason": None,
        }
        self._spans.append(span)
        return span


def _close_span(span: Span, event: events.AnyEvent, outcome: SpanOutcome) -> None:
    if span["end"] is None:
        span["end"], span["outcome"] = event.at, outcome


def _classify_outcome(event: events.AnyEvent) -> SpanOutcome:
    match event:
        case step_types.StepHeld():
            return "held"
        case step_types.StepSuperseded():
            return "stopped"
        case step_types.BuildStep(call):
            passed = call.status == "completed"
        case step_types.ReviewStep(result):
            passed = result.review.passes
        case step_types.VerifyStep(verification):
            passed = verification.ok
        case step_types.LandStep(outcome):
            passed = isinstance(outcome, Landed)
        case _:
            passed = True
    return "done" if passed else "failed"
