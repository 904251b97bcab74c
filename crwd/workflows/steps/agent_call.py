"""One call to an agent. Its processes are known by its name, so a replay adopts them and pays nothing."""

import json
from dataclasses import dataclass
from pathlib import Path

import pydantic

from crwd.model.agent_outputs import CallKind
from crwd.model.base import Model, format_validation_errors
from crwd.model.call_results import AgentSession, CallCause, CallResult, CallStatus
from crwd.model.roles import RoleName
from crwd.model.usage import sum_tokens
from crwd.tools.agents.backend import Reply, Turn
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.agents.schema import build_output_schema
from crwd.tools.execution.named_process import get_named_process
from crwd.tools.execution.process import ExitStatus, ProcessGroup
from crwd.tools.git.checkout import Checkout
from crwd.tools.state_files import write_private_file
from crwd.workflows.context import WorkflowContext
from crwd.workflows.prompts import render_prompt
from crwd.workflows.services import CallAuthorization

USAGE_POLL_SECONDS = 1.0
MAX_VALIDATION_ERRORS = 10
# Appended to a call's name for its further processes. A run in flight during an upgrade depends on them.
REPAIR_SUFFIX = "/repair"
NEW_THREAD_SUFFIX = "/afresh"


@dataclass(frozen=True)
class CallRequest:
    kind: CallKind
    role: RoleName
    output_type: type[Model]
    # What a new thread must be told first, and what this turn asks.
    brief: str
    instruction: str = ""
    thread: AgentSession | None = None
    node: str | None = None
    may_write: bool = False
    # The committed range of a review.
    base: str | None = None
    head: str | None = None
    # False if `thread` was interrupted in its first turn, and may not have received `brief`.
    is_briefed: bool = True


def get_authorization_file(processes: ProcessGroup, call_name: str) -> Path:
    return get_named_process(processes, call_name).directory / "permit"


class AgentCall:
    """A turn, and a second one to repair an invalid output."""

    def __init__(self, context: WorkflowContext, name: str, request: CallRequest, checkout: Checkout) -> None:
        self._context, self._name, self._request, self._checkout = context, name, request, checkout
        self.authorization = self._load_authorization()
        assert self.authorization.role, f"The role {request.role} is not configured."
        self._role = self.authorization.role
        session = request.thread
        self._thread_id = session.id if session and session.backend == self._role.backend else None
        self._replies: list[Reply] = []

    def execute_call(self) -> CallResult:
        if self.authorization.halted:
            return self._build_halted_result()
        if reset_time := self.authorization.quota_until:
            return self._build_result("held", "quota", "its quota is exhausted", retry_at=reset_time)
        reply, status = self._send_prompt(self._name)
        if reply.status == "completed" and isinstance(error := self._validate_output(reply), str):
            reply, status = self._send_prompt(
                self._name + REPAIR_SUFFIX, render_prompt("repair", error=error)
            )
        return self._classify_reply(reply, status)

    def _load_authorization(self) -> CallAuthorization:
        """Ask the relay only once, so that a replay takes the same branch even if roles or quotas changed."""
        file = get_authorization_file(self._context.processes, self._name)
        if file.exists() and (stored := file.read_bytes()):
            return CallAuthorization.model_validate_json(stored)
        authorization = self._context.services.authorize_call(self._request.role)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_private_file(file, authorization.model_dump_json().encode(), durable=False)
        return authorization

    def _send_prompt(self, name: str, repair_prompt: str = "") -> tuple[Reply, ExitStatus]:
        """Run a turn, and run it again on a new thread if the agent has lost this one."""
        reply, status = self._run_turn(name, repair_prompt)
        if reply.status == "thread_lost":
            return self._run_turn(name + NEW_THREAD_SUFFIX, repair_prompt)
        return reply, status

    def _run_turn(self, name: str, repair_prompt: str) -> tuple[Reply, ExitStatus]:
        backend, turn = BACKENDS[self._role.backend], self._build_turn(name, repair_prompt)
        process = get_named_process(self._context.processes, name)
        if not process.is_started:
            process.directory.mkdir(parents=True, exist_ok=True)
            process.start(
                backend.build_process_spec(turn, process.directory), self.authorization.limits.call_timeout
            )
        reported_tokens = None
        while backend.is_metered and not process.wait_for_exit(USAGE_POLL_SECONDS):
            if (tokens := backend.count_spent_tokens(turn, process)) and tokens != reported_tokens:
                earlier_tokens = sum(reply.tokens or 0 for reply in self._replies)
                self._context.services.report_usage(self._name, earlier_tokens + tokens)
                reported_tokens = tokens
        status = process.wait()
        reply = backend.read_reply(turn, process, status)
        self._replies.append(reply)
        self._thread_id = None if reply.status == "thread_lost" else reply.thread
        return reply, status

    def _build_turn(self, name: str, repair_prompt: str) -> Turn:
        request, checkout, environment = self._request, self._checkout, self._context.environment
        if self._thread_id and (request.is_briefed or repair_prompt):
            parts = [repair_prompt or request.instruction]
        else:
            parts = [request.brief, request.instruction, repair_prompt]
        return Turn(
            kind=request.kind,
            role_name=request.role,
            role=self._role,
            step=name,
            node=request.node,
            thread=self._thread_id,
            prompt="\n".join(filter(None, parts)) or request.brief,
            schema=build_output_schema(request.output_type),
            checkout=checkout.path,
            env=environment.variables | environment.get_checkout_variables(checkout.path, checkout.slot),
            sandbox=self._context.project.sandbox if request.may_write else None,
            base=request.base,
            head=request.head,
            git_commands=self._context.git_commands,
        )

    def _validate_output(self, reply: Reply) -> Model | str:
        """Return the parsed output, or a description of why it is invalid."""
        try:
            text = json.dumps(self._redact_strings(reply.output))
            return self._request.output_type.model_validate_json(text, strict=True)
        except pydantic.ValidationError as error:
            return reply.detail or format_validation_errors(error, MAX_VALIDATION_ERRORS)

    def _redact_strings(self, value: object) -> object:
        """Redact each string separately, since JSON may escape a secret's characters."""
        match value:
            case str():
                return self._context.environment.redact_text(value)
            case list():
                return [self._redact_strings(item) for item in value]
            case dict():
                return {key: self._redact_strings(item) for key, item in value.items()}
        return value

    def _classify_reply(self, reply: Reply, status: ExitStatus) -> CallResult:
        if reply.status == "completed":
            if isinstance(output := self._validate_output(reply), str):
                return self._build_result("null_model", "invalid", f"its answer was invalid twice ({output})")
            return self._build_result("completed").model_copy(
                update={"output": output.model_dump(mode="json")}
            )
        if status.cause == "stopped":
            return self._build_halted_result()
        if status.cause == "deadline":
            timeout = self.authorization.limits.call_timeout
            return self._build_result("held", "time_limit", f"it exceeded call_timeout ({timeout:g} s)")
        if status.cause == "vanished" and not self._thread_id:
            return self._build_result(
                "unknown", None, "its process is gone, and left no result and no thread"
            )
        if reply.status == "overflow":
            return self._build_result("null_model", "overflow", reply.detail or "its context overflowed")
        if reply.status == "refused":
            return self._build_result("refused", None, reply.detail or "the agent refused it")
        if reply.status == "quota":
            return self._build_result("held", "quota", reply.detail or "quota", retry_at=reply.retry_at)
        return self._build_result("held", "unavailable", reply.detail or "unavailable")

    def _build_halted_result(self) -> CallResult:
        if self._context.journal.has_ended(self._context.run_id):
            return self._build_result("superseded", None, "its run has ended")
        return self._build_result("held", "paused", "the run was paused")

    def _build_result(
        self,
        status: CallStatus,
        cause: CallCause | None = None,
        detail: str = "",
        retry_at: float | None = None,
    ) -> CallResult:
        usage = tuple(entry for reply in self._replies for entry in reply.usage or ())
        return CallResult(
            name=self._name,
            role_name=self._request.role,
            role=self._role,
            status=status,
            cause=cause,
            detail=self._context.environment.redact_text(detail),
            thread=AgentSession(backend=self._role.backend, id=self._thread_id) if self._thread_id else None,
            turns=len(self._replies),
            tokens=sum_tokens(usage),
            unmeasured=any(reply.usage is None for reply in self._replies),
            retry_at=retry_at,
            usage=usage,
        )
