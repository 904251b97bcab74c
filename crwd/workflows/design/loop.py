"""The design loop: a design, its open questions and its audit, until the critic approves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.state import RunState
from crwd.journal.step_results import AuditResult, SpawnDecision
from crwd.journal.step_types import AuditStep, DesignStep, RoundWarningStep, TokenWarningStep, VerdictStep
from crwd.model.agent_outputs import Audit, Design, Disposition
from crwd.model.base import compute_digest
from crwd.model.call_results import AgentSession, CallResult
from crwd.model.design_revisions import Revision
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, StopError
from crwd.model.warnings import WarningReason
from crwd.policy.design_rules import (
    RuleViolation,
    find_late_question_violations,
    find_violations,
    override_audit,
)
from crwd.policy.questions import QuestionRouting, compute_question_digest
from crwd.workflows.context import WorkflowContext
from crwd.workflows.design.open_questions import answer_questions, open_owner_ask
from crwd.workflows.design.request import DesignRequest
from crwd.workflows.prompts import render_prompt
from crwd.workflows.steps.agent import call_read_only_agent, require_output
from crwd.workflows.steps.agent_call import CallRequest
from crwd.workflows.steps.decisions import record_decision
from crwd.workflows.steps.guidance import lock_knowledge

MAX_AUDIT_ROUNDS = 3
# The loop warns at the lower of these.
WARNING_TOKENS = 5_000_000
WARNING_BUDGET_SHARE = 0.8


@dataclass
class PriorFinding:
    id: str
    ref: str
    severity: str
    finding: str
    evidence: Sequence[str]
    architect_reply: str = "not reported"


class DesignLoop:
    def __init__(
        self, context: WorkflowContext, steps: StepScope, state: RunState, request: DesignRequest
    ) -> None:
        self._context, self._steps, self._state = context, steps, state
        with lock_knowledge(context) as knowledge:
            self._request = replace(request, owner_answers=knowledge.list_answers(request.milestone.by_id))
        self._thread: AgentSession | None = request.replan.previous.architect if request.replan else None
        self._prior_findings: list[PriorFinding] = []
        self._dispositions: tuple[Disposition, ...] | None = None
        self._tokens = 0

    def run_until_approved(self) -> Revision:
        request = self._request
        record_decision(
            self._steps, SpawnDecision(rule="architect", decision="spawn", subject=request.milestone.id)
        )
        design = self._call_architect(self._steps, "replan" if request.replan else None, None)
        for round_number in range(1, MAX_AUDIT_ROUNDS + 1):
            steps = self._steps.create_scope(f"r{round_number}")
            routes = self._answer_questions(steps, design)
            if any(route.is_answered for route in routes):
                design = self._call_architect(
                    steps.create_scope("answers"), "design_answers", design, routes=routes
                )
            result = self._audit_design(steps, round_number, design, routes)
            if result.audit.verdict == "approved":
                unexplored = [route for route in routes if route.to == "over_cap"]
                open_owner_ask(steps.create_scope("approved"), self._state, unexplored)
                return request.build_revision(self._context.run_id, design, result.step, self._thread)
            if round_number < MAX_AUDIT_ROUNDS:
                design = self._fix_design(steps.create_scope("fix"), result)
        summary = f"The design was not approved in {MAX_AUDIT_ROUNDS} rounds."
        self._steps.run_step_once(
            RoundWarningStep,
            lambda attempt: attempt.buffer_warning(WarningReason.DESIGN_LOOP_CAP, f"rounds: {summary}"),
        )
        findings = [
            f"{finding.severity} {finding.ref}: {finding.finding}" for finding in result.audit.findings
        ]
        detail = "\n".join([summary, *findings, f"Read it with: crwctl show {self._context.run_id} --design"])
        raise StopError(Failure(StopReason.DESIGN_AUDIT_ROUNDS, detail, source="critic"))

    def _call_architect(
        self, steps: StepScope, template: str | None, current: Design | None, **template_variables: object
    ) -> Design:
        """Run one turn on the architect's thread, with the instruction in `template`."""
        request = self._request

        def build_request() -> CallRequest:
            variables = {"request": request, "project": self._context.project, "current": current}
            instruction = render_prompt(template, **variables, **template_variables) if template else ""
            brief = render_prompt("design", **variables)
            return CallRequest("design", "architect", Design, brief, instruction, self._thread)

        inputs = request.milestone.design_digest, current
        call = call_read_only_agent(self._context, steps, DesignStep, inputs, request.head, build_request)
        self._count_tokens(call.tokens)
        self._thread = require_output(call).thread
        return request.add_fixed_entries(call.parse_output(Design))

    def _answer_questions(self, steps: StepScope, design: Design) -> list[QuestionRouting]:
        routes = answer_questions(self._context, steps, self._state, design, self._request)
        self._count_tokens(
            sum(route.explored.tokens for route in routes if route.to == "spawned" and route.explored)
        )
        open_owner_ask(steps, self._state, [route for route in routes if route.to == "authority"])
        return routes

    def _audit_design(
        self, steps: StepScope, round_number: int, design: Design, routes: Sequence[QuestionRouting]
    ) -> AuditResult:
        request = self._request
        routed = {compute_question_digest(route.question) for route in routes}
        unrouted = [
            item for item in design.open_questions if compute_question_digest(item.question) not in routed
        ]

        def build_request() -> CallRequest:
            variables = {
                "design": design,
                "routes": routes,
                "unrouted": unrouted,
                "prior": self._prior_findings,
            }
            prompt = render_prompt("audit", request=request, project=self._context.project, **variables)
            return CallRequest("audit", "critic", Audit, prompt)

        record_decision(steps, SpawnDecision(rule="critic", decision="spawn", subject=compute_digest(design)))
        call = call_read_only_agent(self._context, steps, AuditStep, design, request.head, build_request)
        self._count_tokens(call.tokens)
        require_output(call)
        violations = [
            *find_violations(design, request.milestone, request.reuse.nodes, request.started),
            *find_late_question_violations(unrouted),
        ]
        build_result = partial(self._build_audit_result, round_number, design, call, violations)
        return steps.run_step(VerdictStep, (call.name, design), build_result)

    def _build_audit_result(
        self,
        round_number: int,
        design: Design,
        call: CallResult,
        violations: Sequence[RuleViolation],
        attempt: StepAttempt,
    ) -> AuditResult:
        if call.thread and call.thread == self._thread:
            detail = f"The critic answered on the architect's thread, {call.thread.id}."
            attempt.buffer_warning(WarningReason.REVIEW_SAME_THREAD, detail)
        return AuditResult(
            step=attempt.name,
            round=round_number,
            # The turn that incorporates answers reports no dispositions, so those of the last fix are kept.
            design=design.model_copy(update={"dispositions": self._dispositions}),
            audit=override_audit(call.parse_output(Audit), violations),
            design_rules=tuple(violations),
            architect_thread=self._thread.id if self._thread else None,
            critic_thread=call.thread.id if call.thread else None,
        )

    def _fix_design(self, steps: StepScope, result: AuditResult) -> Design:
        findings = [
            PriorFinding(
                f"r{result.round}.{number}", finding.ref, finding.severity, finding.finding, finding.evidence
            )
            for number, finding in enumerate(result.audit.findings, start=1)
        ]
        design = self._call_architect(steps, "design_fix", result.design, findings=findings)
        self._dispositions = design.dispositions
        replies = {reply.finding: reply for reply in design.dispositions or ()}
        for finding in findings:
            if reply := replies.get(finding.id):
                finding.architect_reply = f"{reply.disposition}: {reply.reason}"
            elif design.dispositions is None:
                finding.architect_reply = "null (no dispositions reported)"
        self._prior_findings += findings
        return design

    def _count_tokens(self, tokens: int) -> None:
        """Warn once. The threshold uses the run's first budget, so a replay reaches it at the same call."""
        threshold = min(WARNING_TOKENS, WARNING_BUDGET_SHARE * self._context.spec.token_budget)
        is_crossed = self._tokens < threshold <= self._tokens + tokens
        self._tokens += tokens
        if is_crossed:
            self._steps.run_step_once(TokenWarningStep, self._warn_of_tokens)

    def _warn_of_tokens(self, attempt: StepAttempt) -> None:
        detail = f"The design loop has used {self._tokens:,} tokens, and continues unless the run is paused."
        attempt.buffer_warning(WarningReason.DESIGN_LOOP_TOKENS, detail)
        attempt.buffer_warning(WarningReason.DESIGN_LOOP_CAP, f"tokens: {detail}")
