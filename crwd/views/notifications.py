"""The notices that a run's owner gets."""

from typing import Literal

from crwd.journal import events
from crwd.journal.state import RunState
from crwd.model.run_spec import DraftSpec
from crwd.model.stops import Hold
from crwd.protocol import responses
from crwd.views.next_actions import list_next_actions
from crwd.views.run import get_target_branch


def build_notice(state: RunState, event: events.AnyEvent) -> responses.Notice:
    """Describe `event`, one of `state.notices`, with the run as it is now."""
    spec, target, ask = state.spec, get_target_branch(state.spec), state.asks.by_seq.get(event.seq)
    reason: str | None
    if ask:
        reason, text = ask.ask.kind, ask.open_text
    elif isinstance(event, events.RunSucceeded):
        is_draft = isinstance(spec, DraftSpec)
        reason, text = None, "The plan is ready to be written." if is_draft else f"The work is on {target}."
    else:
        reason, text = event.payload.reason, event.payload.detail
    return {
        "kind": _classify_notice(event),
        "seq": event.seq,
        "at": event.at,
        "run": state.id,
        "plan": spec.plan,
        "repo": spec.repo,
        "target": target,
        "state": state.status,
        "node": event.node,
        "reason": reason,
        "text": text,
        "ask": ask.id if ask else None,
        "questions": ask.open_questions if ask else {},
        "until": event.payload.until if isinstance(event.payload, Hold) else None,
        "next": list_next_actions(state, event.node),
    }


def needs_owner(state: RunState, event: events.AnyEvent) -> bool:
    """Return whether the notice of `event` is still due. The run's end is due once its work is saved."""
    match event:
        case events.HoldRaised(hold):
            # A hold that an answer clears is reported as its ask.
            return event.seq in state.holds.open and hold.needs_owner and hold.lifted_by != "answer"
        case events.AskOpened():
            return state.is_awaiting(state.asks.by_seq[event.seq])
        case events.RunPaused():
            return state.pause is not None and event.seq > state.last_resume_seq
        case events.WarningRaised():
            return not state.end
    return state.is_cleaned_up


def _classify_notice(event: events.AnyEvent) -> Literal["hold", "ask", "warning", "ending"]:
    match event:
        case events.AskOpened():
            return "ask"
        case events.WarningRaised():
            return "warning"
        case events.RunEnded():
            return "ending"
    return "hold"
