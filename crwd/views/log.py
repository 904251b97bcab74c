"""Each event as one line of text, for `log` and `why`."""

import json

from crwd.journal import events, step_types
from crwd.model.agent_outputs import Finding
from crwd.model.merges import Landed
from crwd.model.run_spec import DraftSpec
from crwd.model.stops import StatusReason
from crwd.model.warnings import RunWarning
from crwd.policy.tiers import EVIDENCE_DESCRIPTIONS
from crwd.protocol import responses

MAX_LINE_CHARACTERS = 200
MAX_PATHS_SHOWN = 5
_START_TEXTS: dict[step_types.StepType, str] = {
    step_types.AuditStep: "the critic is auditing the design",
    step_types.BuildStep: "building",
    step_types.CrosscheckStep: "crosschecking the milestone",
    step_types.DesignStep: "the architect is designing",
    step_types.DraftStep: "the architect is drafting the plan",
    step_types.LandStep: "landing",
    step_types.PushStep: "pushing the milestone",
    step_types.QaStep: "in QA",
    step_types.RedraftStep: "the plan was not valid, and the architect is fixing it",
    step_types.ReflectionStep: "the architect is reflecting on what was built",
    step_types.ResearchStep: "an explorer is answering its question",
    step_types.ReviewStep: "in review",
    step_types.VerifyStep: "verifying",
}


def build_row_view(event: events.AnyEvent) -> responses.Row:
    text = describe_event(event)
    return {
        "seq": event.seq,
        "at": event.at,
        "run": event.run,
        "node": event.node,
        "op": event.op,
        "status": event.status,
        "step": event.step,
        "data": json.loads(event.data),
        "text": text or "",
        "notable": text is not None,
    }


def format_finding(finding: Finding) -> str:
    location = f"{finding.file}:{finding.line}" if finding.line else finding.file
    return f"{finding.severity} {location}: {finding.text}"


def describe_event(event: events.AnyEvent) -> str | None:
    """Return None for an event that is only bookkeeping."""
    match event:
        case step_types.StepStarted():
            return _START_TEXTS.get(event.step_type)
        case step_types.Step():
            return _describe_lane_step(event) or _describe_run_step(event)
    return _describe_run_event(event) or _describe_node_event(event)


def _describe_lane_step(event: events.AnyEvent) -> str | None:
    match event:
        case step_types.BuildStep(call):
            report = call.output or {"outcome": "no valid answer", "summary": call.detail}
            return f"{call.role_name}: {report['outcome']}: {_get_first_line(report['summary'])}"
        case step_types.ReviewStep(result):
            findings = "; ".join(
                _get_first_line(format_finding(finding)) for finding in result.review.findings
            )
            reviewer = result.calls[-1].role_name
            return f"review by {reviewer}: {result.review.verdict}{findings and ': '}{findings}"
        case step_types.CommitStep(commit):
            paths = ", ".join(commit.out_of_scope[:MAX_PATHS_SHOWN])
            return f"committed {commit.commit[:12]}{paths and ', outside its regions: '}{paths}"
        case step_types.VerifyStep(verification) if not verification.remembered_from:
            outcome = "passed" if verification.ok else f"failed: {verification.failure}"
            return f"verification of {verification.commit[:12]} {outcome}"
        case step_types.AcceptStep(acceptance) if acceptance.refusal:
            return f"not accepted: {acceptance.refusal}"
        case step_types.AcceptStep(acceptance):
            count = len(acceptance.defects)
            return f"accepted, carrying {count} minor findings" if count else "accepted"
        case step_types.MergeStep(candidate) if candidate.conflicts:
            return f"conflicts with the target in {', '.join(candidate.conflicts)}"
        case step_types.LandStep(merge_outcome) if not isinstance(merge_outcome, Landed):
            return f"sent back from the target: {merge_outcome}"
        case step_types.RaiseTierStep(record):
            return f"stepping up to executor-t1: {EVIDENCE_DESCRIPTIONS[record.evidence.letter]}"
    return None


def _describe_run_step(event: events.AnyEvent) -> str | None:
    match event:
        case step_types.DraftResultStep(draft):
            return f"drafted {_get_first_line(', '.join(issue.id for issue in draft.issues))}"
        case step_types.VerdictStep(result):
            return (
                f"audit round {result.round}: {result.audit.verdict}, {len(result.audit.findings)} findings"
            )
        case step_types.FinalGateStep(gate):
            return f"final gate at {gate.head[:12]} {'passed' if gate.ok else 'failed'}"
        case step_types.CrosscheckStep(crosscheck):
            return f"crosscheck: {crosscheck.verdict}, {len(crosscheck.findings)} findings"
        case step_types.CloseStep(close):
            return f"milestone closed at {close.tip[:12]}"
        case step_types.RequestMergeStep(request) if request.repeated:
            return "an earlier run has requested this merge"
    return None


def _describe_run_event(event: events.AnyEvent) -> str | None:
    match event:
        case events.RunStarted(spec):
            if isinstance(spec, DraftSpec):
                return (
                    f"run {event.run} started, drafting from {spec.start[:12]}: {_get_first_line(spec.goal)}"
                )
            return f"run {event.run} of {spec.plan} started, landing on {spec.project.target}"
        case events.RunSucceeded() | events.RunResumed():
            return f"run {event.status}"
        case events.RunAborted() | events.RunPaused():
            return f"run {event.status} {_format_cause(event.payload)}"
        case events.DesignRevised(revision):
            return f"design r{revision.number} approved"
        case events.DesignRefreshed(signal) | events.DesignHalted(signal):
            return f"planned again for {', '.join(signal.reasons)}: {event.status}"
        case events.HoldRaised(hold):
            return f"held {_format_cause(hold)}"
        case events.WarningRaised(warning):
            return f"warning {_format_cause(warning)}"
        case events.AskOpened(ask):
            return f"asks its owner ({ask.kind}): {_get_first_line(ask.text)}"
        case events.AskAnswered(answer):
            return f"{answer.ask} was answered"
        case events.PullRequestOpened(pull):
            return f"pull request {pull.url} is at {pull.head[:12]}"
    return None


def _describe_node_event(event: events.AnyEvent) -> str | None:
    match event:
        case events.NodeAssigned():
            return "released"
        case events.NodeResumed():
            return "resumed"
        case events.NodeLanded(landing):
            return (
                f"landed in run {landing.source_run}"
                if landing.source_run
                else f"landed {landing.commit[:12]}"
            )
        case events.NodeReverted(landing):
            return f"reverted by {landing.reverted_by!s:.12}"
        case events.NodeEscalated() | events.NodeBlocked() | events.NodeWaiting():
            return f"{event.status} {_format_cause(event.payload)}"
        case events.WorkSaved(work):
            return f"work saved ({work.why}): {work.location}"
    return None


def _format_cause(cause: StatusReason | RunWarning) -> str:
    return f"({cause.reason}): {_get_first_line(cause.detail)}"


def _get_first_line(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= MAX_LINE_CHARACTERS else f"{line[: MAX_LINE_CHARACTERS - 1]}…"
