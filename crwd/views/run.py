"""A run, in full or as a summary."""

from crwd.journal.events import CleanupEnded, RunStarted
from crwd.journal.state import RunState
from crwd.journal.state.asks import AskState
from crwd.journal.state.nodes import Node
from crwd.model.agent_outputs import Finding
from crwd.model.records import RunTotals
from crwd.model.run_spec import DraftSpec, RunSpec
from crwd.model.stops import Escalation, FixPacket, Hold, StatusReason
from crwd.protocol import responses
from crwd.views.blockers import NodeBlockers
from crwd.views.next_actions import build_wait_action, list_next_actions

MAX_OUTPUT_CHARACTERS = 1500


def get_reported_totals(state: RunState) -> RunTotals:
    """Report a run as running until its cleanup has ended, so that a final state implies saved work."""
    if state.end and not state.is_cleaned_up:
        return state.totals.model_copy(update={"state": "running", "reason": None})
    return state.totals


def build_summary(state: RunState) -> responses.RunSummary:
    totals = get_reported_totals(state)
    return {**_build_header(state.id, state.spec, state.started_at, totals), "nodes": totals.nodes}


def build_final_summary(start: RunStarted, cleanup: CleanupEnded) -> responses.RunSummary:
    """Summarize a finished run from its first and last events, with no replay."""
    totals = cleanup.payload
    return {**_build_header(start.run, start.payload, start.at, totals), "nodes": totals.nodes}


def build_run_view(state: RunState) -> responses.RunView:
    blockers = NodeBlockers(state)
    return {
        **build_run_details(state),  # type: ignore[typeddict-item]  # Only a start sets `attached`.
        "nodes": {name: _build_node_view(state, blockers, name) for name in state.nodes},
        "asks": list(map(build_ask_view, filter(state.is_awaiting, state.asks.values()))),
    }


def build_run_details(state: RunState) -> responses.RunDetails:
    pull = state.close.pull_request
    details: responses.RunDetails = {
        **_build_header(state.id, state.spec, state.started_at, get_reported_totals(state)),  # type: ignore[typeddict-item]
        "detail": _format_detail(cause) if (cause := state.cause) else None,
        "token_budget": state.usage.token_budget,
        "tokens_by_role": dict(state.usage.tokens_by_role),
        "unmeasured_calls": state.usage.unmeasured_calls_by_role.total(),
        "warnings": list(dict.fromkeys(warning.payload.reason for warning in state.warnings)),
        "warning_details": [
            {"node": warning.node, "reason": warning.payload.reason, "detail": warning.payload.detail}
            for warning in state.warnings
        ],
        "doing": state.current_step.stored_op if state.current_step else None,
        "saved": [location for work in state.close.saved for location in work.locations],
        "pull_request": {"number": pull.number, "url": pull.url, "head": pull.head} if pull else None,
        "changed_at": state.changed_at,
        "seq": state.seq,
        "settled": state.is_idle,
        "next": list_next_actions(state),
    }
    if state.end and not state.is_cleaned_up:
        details.update({"detail": None, "doing": "cleanup", "next": [build_wait_action(state.id)]})
    elif state.escalation and state.escalation.fix:
        details["fix"] = _build_fix_view(state.escalation.fix)
    return details


def build_ask_view(state: AskState) -> responses.Ask:
    return {
        "id": state.id,
        "node": state.node,
        "kind": state.ask.kind,
        "text": state.open_text,
        "questions": state.open_questions,
    }


def build_finding_view(finding: Finding) -> responses.Finding:
    return {
        "id": finding.id,
        "severity": finding.severity,
        "impact": finding.impact,
        "file": finding.file,
        "line": finding.line,
        "text": finding.text,
    }


def get_target_branch(spec: RunSpec) -> str:
    return "" if isinstance(spec, DraftSpec) else spec.project.target


def _build_header(run: str, spec: RunSpec, started_at: float, totals: RunTotals) -> responses.RunHeader:
    return {
        "run": run,
        "plan": spec.plan,
        "milestone": spec.milestone,
        "repo": spec.repo,
        "target": get_target_branch(spec),
        "goal": spec.goal if isinstance(spec, DraftSpec) else None,
        "state": totals.state,
        "reason": totals.reason,
        "landed": totals.landed,
        "tokens": totals.tokens,
        "started_by": spec.started_by,
        "started_at": started_at,
    }


def _build_node_view(state: RunState, blockers: NodeBlockers, name: str) -> responses.NodeView:
    node = state.nodes[name]
    cause = blockers.find_cause(name)
    findings = node.cause.findings if isinstance(node.cause, Escalation) else ()
    return {
        "state": node.status,
        "reason": cause.reason if cause else None,
        "detail": cause.detail if cause else None,
        "head": _get_head(node),
        "title": state.milestone.by_id[name].title,
        "doing": node.current_step.stored_op if node.current_step else None,
        "since": node.started_at,
        "until": node.cause.until if isinstance(node.cause, Hold) else None,
        "saved": node.unlanded_work,
        "reused": bool(node.landing and node.landing.source_run),
        "carried": [deferred.id for deferred in node.deferred_findings],
        "findings": list(map(build_finding_view, findings)),
        "out_of_scope": list(node.commit.out_of_scope) if node.commit else [],
    }


def _get_head(node: Node) -> str | None:
    if node.landing:
        return node.landing.delivered_head
    return node.commit.commit if node.commit else None


def _build_fix_view(fix: FixPacket) -> responses.FixPacket:
    return {
        "findings": list(map(build_finding_view, fix.findings)),
        "diff": fix.diff,
        "criteria": list(fix.criteria),
        "fix_round": fix.fix_round,
        "land": fix.land,
    }


def _format_detail(cause: StatusReason) -> str:
    output = cause.output if isinstance(cause, Escalation) else None
    return f"{cause.detail}\n{output[-MAX_OUTPUT_CHARACTERS:]}" if output else cause.detail
