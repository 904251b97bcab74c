"""The requests that change a live run. Each has a `RunCommand`, and returns once that has taken effect."""

from typing import ClassVar, override

from pydantic import Field

from crwd.actors.commands import build_clearance_rows, build_settings_rows, find_missing_files, require_live
from crwd.actors.messages import RELAY, RunCommand
from crwd.api.lookup import RunLookup, require_node
from crwd.api.preflight import read_settings
from crwd.api.registry import register_handler
from crwd.api.requests import Count, EnvironmentRequest, RunRequest, Text
from crwd.errors import Refusal
from crwd.journal import events
from crwd.journal.rows import PendingRow
from crwd.journal.state import RunState
from crwd.model import records
from crwd.model.base import EMPTY
from crwd.model.roles import Limits, Settings
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import PAUSE, Escalation, StatusReason
from crwd.protocol.responses import RunView
from crwd.tools.config import read_config
from crwd.tools.execution.environment import Environment

OVERRIDE_PREFIX = "CRW_UNIT_"


class Pause(RunRequest):
    pass


class PauseRun(RunCommand):
    waits_for_ref_move: ClassVar[bool] = True

    @override
    def build_rows(self, state: RunState) -> list[PendingRow]:
        require_live(state)
        cause = StatusReason(reason=PAUSE.reason, detail=PAUSE.detail)
        return [] if state.pause else [events.RunPaused.create_row(self.run, cause)]


@register_handler(Pause)
def pause_run(runs: RunLookup, request: Pause) -> RunView:
    run = runs.resolve_run(request)
    runs.runtime.bus.send_command(RELAY, PauseRun(run=run))
    context = runs.runtime.get_context(run)
    context.processes.wait_for_processes()
    if context.processes.is_halted:
        context.processes.stop_services("workspace")
    context.git_commands.wait_for_commands()
    return runs.build_view(run)


class Resume(RunRequest):
    token_budget: Count | None = None


class ResumeRun(RunCommand):
    token_budget: int | None
    limits: Limits

    needs_disk_reserve: ClassVar[bool] = True

    @override
    def build_rows(self, state: RunState) -> list[PendingRow]:
        require_live(state)
        tokens, budget = state.usage.total_tokens, self.token_budget or state.usage.token_budget
        if tokens >= budget:
            message = f"The run has used {tokens:,} tokens, and its budget is {budget:,}."
            raise Refusal(
                "budget_exhausted", f"{message} Raise it: crwctl resume {self.run} --token-budget N"
            )
        return [
            *(
                [events.BudgetSet.create_row(self.run, records.Budget(tokens=budget))]
                if self.token_budget
                else []
            ),
            events.SettingsLoaded.create_row(
                self.run, Settings(roster=state.settings.roster, limits=self.limits)
            ),
            events.RunResumed.create_row(self.run, EMPTY),
            *build_clearance_rows(state, "resume", lambda raised: raised.payload.lifted_by == "resume"),
        ]


@register_handler(Resume)
def resume_run(runs: RunLookup, request: Resume) -> RunView:
    run, limits = runs.resolve_run(request), read_config(runs.paths.config).limits
    if not runs.journal.has_ended(run) and (cause := find_missing_files(runs.paths, run)):
        raise Refusal(cause.reason, cause.detail)
    runs.runtime.bus.send_command(RELAY, ResumeRun(run=run, token_budget=request.token_budget, limits=limits))
    return runs.build_view(run)


class Cancel(RunRequest):
    pass


class CancelRun(RunCommand):
    waits_for_ref_move: ClassVar[bool] = True

    @override
    def build_rows(self, state: RunState) -> list[PendingRow]:
        if isinstance(state.end, events.RunCancelled):
            return []
        require_live(state)
        escalation = Escalation(reason=StopReason.CANCELLED, detail="The owner cancelled the run.")
        return [events.RunCancelled.create_row(self.run, escalation)]


@register_handler(Cancel)
def cancel_run(runs: RunLookup, request: Cancel) -> RunView:
    run = runs.resolve_run(request)
    runs.runtime.bus.send_command(RELAY, CancelRun(run=run))
    runs.wait_until_idle([run])
    return runs.build_view(run)


class Answer(RunRequest, EnvironmentRequest):
    ask: str
    text: Text = ""
    parts: dict[Text, Text] = Field(default_factory=dict)


class AnswerAsk(RunCommand):
    answer: records.Answer
    # For a configuration ask: the settings as they are configured now.
    settings: Settings | None

    @override
    def build_rows(self, state: RunState) -> list[PendingRow]:
        answer = self.answer
        if not (ask := state.asks.get(answer.ask)):
            open_ids = ", ".join(other.id for other in state.asks.values() if other.is_open) or "none"
            raise Refusal("unknown_ask", f"Run {self.run} has no ask {answer.ask!r}. Open asks: {open_ids}.")
        if answer in ask.received_answers:
            return []
        if ask.answer:
            raise Refusal("already_applied", f"{ask.id} already has another answer, which cannot be changed.")
        require_live(state)
        if ask.replaced_by:
            raise Refusal("stale_ask", f"{ask.id} was replaced by {ask.replaced_by}. Answer the newest ask.")
        if unknown := sorted(answer.parts.keys() - ask.ask.questions.keys()):
            digests = ", ".join(ask.ask.questions) or "none"
            raise Refusal(
                "unknown_question", f"{ask.id} has no question {unknown[0]}. Known digests: {digests}."
            )
        for digest, text in answer.parts.items():
            if ask.question_answers.get(digest) not in (None, text.strip()):
                message = f"Question {digest} already has another answer, which cannot be changed."
                raise Refusal("already_applied", message)
        answered = events.AskAnswered.create_row(self.run, answer, node=ask.node)
        if self.settings:
            cleared = build_clearance_rows(
                state,
                "answer",
                lambda raised: raised.payload.lifted_by == "answer" and raised.node == ask.node,
            )
            return [answered, *build_settings_rows(self.run, self.settings), *cleared]
        if not any(text.strip() for text in (answer.text, *answer.parts.values())):
            raise Refusal(
                "answer_missing", f"{ask.id} is a question: give TEXT, or --answer-for DIGEST=TEXT."
            )
        return [answered]


@register_handler(Answer)
def answer_ask(runs: RunLookup, request: Answer) -> RunView:
    run, settings = runs.resolve_run(request), None
    with runs.lock_state(run) as state:
        if (ask := state.asks.get(request.ask)) and ask.is_configuration and state.is_awaiting(ask):
            # Programs are looked up on the run's own PATH, and the overrides are those of the client's shell.
            own = runs.runtime.get_context(run).environment.variables
            variables = {name: value for name, value in own.items() if not name.startswith(OVERRIDE_PREFIX)}
            variables |= {
                name: value for name, value in request.variables.items() if name.startswith(OVERRIDE_PREFIX)
            }
            settings = read_settings(runs.paths, Environment(variables), state.spec.required_roles)
    answer = records.Answer(ask=request.ask, text=request.text, parts=request.parts)
    runs.runtime.bus.send_command(RELAY, AnswerAsk(run=run, answer=answer, settings=settings))
    return runs.build_view(run)


class Recover(RunRequest):
    node: str
    adopt: bool


class RecoverNode(RunCommand):
    node: str
    adopt: bool

    @override
    def build_rows(self, state: RunState) -> list[PendingRow]:
        def is_unknown_call(raised: events.HoldRaised) -> bool:
            return raised.node == self.node and raised.payload.reason is StopReason.DISPATCH_UNKNOWN

        require_live(state)
        require_node(state, self.node)
        if rows := build_clearance_rows(state, "adopt" if self.adopt else "absent", is_unknown_call):
            return rows
        message = f"{self.node} has no call whose outcome is unknown. See: crwctl why {self.run} {self.node}"
        raise Refusal("nothing_to_recover", message)


@register_handler(Recover)
def recover_node(runs: RunLookup, request: Recover) -> RunView:
    run = runs.resolve_run(request)
    runs.runtime.bus.send_command(RELAY, RecoverNode(run=run, node=request.node, adopt=request.adopt))
    return runs.build_view(run)
