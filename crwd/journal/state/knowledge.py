"""The answers and findings that the runs of a milestone have accumulated."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from crwd.journal import events, step_types
from crwd.journal.state.asks import Asks, AskState
from crwd.journal.state.design import decode_milestone
from crwd.model.agent_outputs import Audit, AuditFinding, Finding, Misalignment
from crwd.model.design_revisions import NodeDesign, Revision
from crwd.model.plan import Issue, Milestone
from crwd.model.run_spec import NodeRetry, require_delivery
from crwd.policy.final_gate import CrosscheckResult
from crwd.policy.guidance import (
    CriticFinding,
    OwnerAnswer,
    is_related_issue,
    list_blocking_findings,
    route_audit_findings,
)


class Knowledge:
    """A reducer of the events of several runs, oldest first. `run_id` is the last, and has `milestone`."""

    def __init__(self, run_id: str, milestone: Milestone) -> None:
        self._run_id, self._milestone = run_id, milestone
        self._answers: dict[tuple[str | None, str | None], OwnerAnswer] = {}
        # The answers that arrived after the last crosscheck started.
        self.unreviewed_answers: list[OwnerAnswer] = []
        # By run: the design questions that it asked its owner, by digest.
        self._questions: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._critic_findings: list[CriticFinding] = []
        # By node, until it lands: the events of earlier runs that hold its last findings, with its issue.
        self._node_verdicts: defaultdict[
            str, dict[tuple[str, str], tuple[Issue, step_types.ReviewStep | events.NodeEscalated]]
        ] = defaultdict(dict)
        # The blocking findings of every crosscheck by id, and those that preceded the last close.
        self.crosscheck_findings: dict[str, Finding] = {}
        self.cleared_findings: list[Finding] = []
        # By input digest: the verified crosschecks that were given every answer and blocking finding.
        self.crosscheck_passes: dict[str | None, CrosscheckResult] = {}
        # The edits of what verification runs: by each correction's commit, and of those that landed.
        self.correction_edits: dict[str, tuple[str, ...]] = {}
        self.landed_correction_edits: set[str] = set()
        self.misalignments: dict[str, Misalignment] = {}

        # The state of the run whose events are being applied.
        self.issues: Mapping[str, Issue] = {}
        self.revision: Revision | None = None
        self._retries: Mapping[str, NodeRetry] = {}
        self._asks = Asks()
        self._audit: Audit | None = None
        # False if it has no issue in common with `milestone`, as when a plan file is reused for other work.
        self._is_related = False

    def list_answers(self, issues: Mapping[str, Issue]) -> list[OwnerAnswer]:
        """Return the answers that concern the whole milestone, or one of `issues`."""
        return [
            answer
            for answer in self._answers.values()
            if not answer.issue or is_related_issue(answer.issue, issues.get(answer.issue.id))
        ]

    def collect_unanswered_questions(self, run: str) -> dict[str, str]:
        """Return, by digest, the design questions of `run` that were not answered in any run."""
        return {
            digest: text for digest, text in self._questions[run].items() if (None, text) not in self._answers
        }

    def list_critic_findings(self, entries: Collection[NodeDesign]) -> list[AuditFinding]:
        return list(
            dict.fromkeys(item.finding for item in self._critic_findings if item.concerns_any(entries))
        )

    def list_node_findings(self, issue: Issue) -> list[Finding]:
        """Return the blocking findings with which earlier runs left `issue` unlanded."""
        findings: list[Finding] = []
        for earlier_issue, event in self._node_verdicts.get(issue.id, {}).values():
            if not is_related_issue(earlier_issue, issue):
                continue
            if isinstance(event, step_types.ReviewStep):
                findings += list_blocking_findings(event.payload.review)
            else:
                findings += (finding for finding in event.payload.findings if finding.blocks)
        return list({finding.id: finding for finding in findings}.values())

    def apply_event(self, event: events.AnyEvent) -> None:
        self._asks.apply_event(event)
        match event:
            case events.AskAnswered(answer) if self._is_related:
                self._record_ask(self._asks[answer.ask])
            case _ if event.node and event.node in self.issues:
                self._apply_node_event(self.issues[event.node], event)
            case events.RunStarted(spec):
                self._retries, self._asks = require_delivery(spec).retries, Asks()
                self.revision, self._is_related = None, False
            case events.PlanRevised():
                self.issues, current = decode_milestone(event.data).by_id, self._milestone.by_id
                self._is_related |= any(
                    is_related_issue(issue, current.get(name)) for name, issue in self.issues.items()
                )
            case events.AskOpened(ask):
                self._questions[event.run] |= ask.questions
            case step_types.VerdictStep(result):
                self._audit = result.audit
            case events.DesignRevised(revision):
                self._record_revision(event.run, revision)
            case _:
                self._apply_close_event(event)

    def _apply_node_event(self, issue: Issue, event: events.AnyEvent) -> None:
        match event:
            case events.NodeAssigned() if (retry := self._retries.get(issue.id)) and retry.note:
                self._record_answer(OwnerAnswer(issue, None, retry.note))
            case step_types.ReviewStep() | events.NodeEscalated() if event.run != self._run_id:
                self._node_verdicts[issue.id][event.run, event.op] = issue, event
            case events.NodeLanded():
                self._node_verdicts.pop(issue.id, None)

    def _apply_close_event(self, event: events.AnyEvent) -> None:
        match event:
            case step_types.StepStarted() if event.step_type is step_types.CrosscheckStep:
                self.unreviewed_answers.clear()
            # A part counts by itself, since its run may end before the other part has a verdict.
            case step_types.CrosscheckPartStep(part) if part.review and not part.review.passes:
                self.crosscheck_findings |= {item.id: item for item in list_blocking_findings(part.review)}
                self.crosscheck_passes.clear()
            case step_types.CrosscheckStep(result) if result.verdict == "verified":
                if not self.unreviewed_answers:
                    self.crosscheck_passes[event.digest] = result
            case step_types.CorrectionStep(correction):
                self.correction_edits[correction.commit] = correction.verify_edits
            case step_types.CloseStep(close) if self._is_related:
                self.landed_correction_edits.update(self.correction_edits.get(close.tip, ()))
                self.cleared_findings = list(self.crosscheck_findings.values())
            case step_types.CloseStep():
                self.crosscheck_findings.clear()
            case step_types.ReflectionStep(reflection) if self._is_related:
                self.misalignments |= {item.decision_id: item for item in reflection.misaligned}

    def _record_revision(self, run: str, revision: Revision) -> None:
        """An audited revision directly follows its approval. A reused one was recorded in its source run."""
        self.revision = revision
        if self._is_related and revision.source_run == run and revision.audit and self._audit:
            self._critic_findings += route_audit_findings(self._audit.findings, revision.entries)

    def _record_ask(self, state: AskState) -> None:
        for digest, text in state.question_answers.items():
            self._record_answer(OwnerAnswer(None, state.ask.questions[digest], text))
        if state.node and state.answer and not state.is_configuration:
            self._record_answer(OwnerAnswer(self.issues[state.node], state.ask.text, state.answer.text))

    def _record_answer(self, answer: OwnerAnswer) -> None:
        key = answer.issue.id if answer.issue else None, answer.question
        if self._answers.get(key) != answer:
            self._answers[key] = answer
            self.unreviewed_answers.append(answer)
            self.crosscheck_passes.clear()
