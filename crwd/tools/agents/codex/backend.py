"""Starts one `codex exec` process per turn, and parses its events and its rollout."""

import contextlib
import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, override

from crwd.model.roles import Role
from crwd.tools.agents.backend import Author, Health, Reply, Turn
from crwd.tools.agents.cli import CliBackend, run_probe
from crwd.tools.agents.codex.activity import describe_event
from crwd.tools.agents.codex.arguments import build_arguments
from crwd.tools.agents.codex.config import load_config
from crwd.tools.agents.codex.failures import classify_failure
from crwd.tools.agents.codex.recorded_turn import RecordedTurn
from crwd.tools.agents.codex.review import build_review_prompt, parse_review
from crwd.tools.agents.codex.rollouts import RolloutStore
from crwd.tools.agents.coercion import as_detail, as_uuid, parse_json_object, replace_surrogates
from crwd.tools.agents.output import describe_exit, parse_last_line, read_lines, read_lines_reversed
from crwd.tools.agents.review import MissingVerdictError
from crwd.tools.execution.process import ExitStatus, Process, ProcessSpec
from crwd.tools.nested import get_nested_value

# Entries in the process directory.
SCHEMA_FILE = "schema.json"
TEMP_DIRECTORY = "tmp"
OFFSET_FILE = "rollout-offset"  # The size in bytes of the thread's rollout before this turn.

# `thread.started` is Codex's first event, but a wrapper script may print lines before it.
_MAX_LEADING_LINES = 100


class CodexBackend(CliBackend):
    product = "Codex"
    executable = "codex"
    is_metered = True

    @override
    def get_higher_effort(self, effort: str | None, env: Mapping[str, str]) -> str | None:
        configured_effort = as_detail(load_config(env).get("model_reasoning_effort")).strip()
        return super().get_higher_effort(effort or configured_effort or None, env)

    @override
    def build_process_spec(self, turn: Turn, directory: Path) -> ProcessSpec:
        (directory / SCHEMA_FILE).write_text(json.dumps(turn.schema))
        (directory / TEMP_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
        if not turn.is_review and (rollout := RolloutStore(turn.env).find_rollout(turn.thread)):
            (directory / OFFSET_FILE).write_text(str(rollout.path.stat().st_size))
        arguments = build_arguments(turn, directory / SCHEMA_FILE, directory / TEMP_DIRECTORY)
        prompt = build_review_prompt(turn) if turn.is_review else turn.prompt
        return ProcessSpec([*self.get_command(turn.role), *arguments], turn.checkout, turn.env, stdin=prompt)

    @override
    def read_reply(self, turn: Turn, process: Process, exit_status: ExitStatus) -> Reply:
        shutil.rmtree(process.directory / TEMP_DIRECTORY, ignore_errors=True)
        recorded = _find_recorded_turn(turn, process)
        reply = self._parse_result(turn, process, exit_status, recorded)
        is_resumable = not turn.is_review and reply.status != "thread_lost"
        return replace(
            reply,
            thread=(_find_thread(process) or turn.thread) if is_resumable else None,
            usage=recorded.read_usage() if recorded else None,
            retry_at=recorded.find_quota_reset_time() if recorded and reply.status == "quota" else None,
        )

    @override
    def count_spent_tokens(self, turn: Turn, process: Process) -> int | None:
        recorded = _find_recorded_turn(turn, process)
        return recorded.count_tokens() if recorded else None

    @override
    def find_author(self, thread: str, env: Mapping[str, str]) -> Author | None:
        rollout = RolloutStore(env).find_rollout(thread)
        if not (context := rollout and rollout.find_last("turn_context")):
            return None
        model, effort = (
            as_detail(get_nested_value(context, field)).strip() or None for field in ("model", "effort")
        )
        return Author(model, effort)

    @override
    def describe_activity(self, line: bytes) -> Iterable[str]:
        return filter(None, describe_event(parse_json_object(line)))

    @override
    def check_health(self, role: Role, env: Mapping[str, str]) -> Health:
        version, config = self.detect_version(role, env), load_config(env)
        provider = get_nested_value(config, "model_providers", as_detail(config.get("model_provider")))
        if key_variable := as_detail(get_nested_value(provider, "env_key")):
            return Health(version, logged_in=bool(env.get(key_variable)), remedy=f"export {key_variable}=KEY")
        is_openai = config.get("model_provider", "openai") == "openai"
        if not is_openai and not get_nested_value(provider, "requires_openai_auth"):
            return Health(version)
        if env.get("CODEX_API_KEY"):
            return Health(version, logged_in=True)
        status = run_probe([*self.get_command(role), "login", "status"], env)
        return Health(version, logged_in=status.returncode == 0 if status else None, remedy="codex login")

    def _parse_result(
        self, turn: Turn, process: Process, exit_status: ExitStatus, recorded: RecordedTurn | None
    ) -> Reply:
        # The rollout takes precedence: it has error codes, and Codex completes it shortly before stdout.
        completion = recorded.find_last("task_complete") if recorded else None
        last_event = parse_last_line(process.stdout)
        if error := get_nested_value(completion, "error") or last_event.get("error"):
            message = as_detail(get_nested_value(error, "message"))
            return Reply(
                classify_failure(message, get_nested_value(error, "codex_error_info")), detail=message
            )
        if completion or last_event.get("type") == "turn.completed":
            if turn.is_review:
                return _build_review_reply(turn, recorded)
            return _build_message_reply(
                get_nested_value(completion, "last_agent_message") or _find_last_message(process)
            )
        if exit_status == ExitStatus("exited", 0):
            return self.reject_version(turn)
        detail = describe_exit(self.get_program(turn.role), process, exit_status)
        if exit_status.cause == "missing":
            return Reply("refused", detail=detail)
        # Once the turn has started, stderr is a log, and an error in it may not be the cause of the exit.
        return Reply("unavailable" if recorded else classify_failure(detail), detail=detail)


def _find_event(lines: Iterable[bytes], *keys: str, equal_to: str) -> Any:
    events = map(parse_json_object, lines)
    return next((event for event in events if get_nested_value(event, *keys) == equal_to), None)


def _find_thread(process: Process) -> str | None:
    lines = islice(read_lines(process.stdout), _MAX_LEADING_LINES)
    return as_uuid(get_nested_value(_find_event(lines, "type", equal_to="thread.started"), "thread_id"))


def _find_last_message(process: Process) -> object:
    event = _find_event(read_lines_reversed(process.stdout), "item", "type", equal_to="agent_message")
    return get_nested_value(event, "item", "text")


def _find_recorded_turn(turn: Turn, process: Process) -> RecordedTurn | None:
    try:
        offset = int((process.directory / OFFSET_FILE).read_text())
    except OSError, ValueError:
        if turn.thread and not turn.is_review:
            return None  # Reading from offset 0 would return an earlier turn's output.
        offset = 0
    return RecordedTurn.find_first(RolloutStore(turn.env), _find_thread(process), offset)


def _build_message_reply(message: object) -> Reply:
    if isinstance(message, str):
        with contextlib.suppress(ValueError, RecursionError):
            message = json.loads(message)
    return Reply("completed", output=replace_surrogates(message))


def _build_review_reply(turn: Turn, recorded: RecordedTurn | None) -> Reply:
    review_output = get_nested_value(
        recorded and recorded.find_last("ExitedReviewMode"), "item", "review_output"
    )
    try:
        return Reply("completed", output=parse_review(replace_surrogates(review_output), turn.checkout))
    except MissingVerdictError as error:
        version = get_nested_value(recorded and recorded.rollout.find_first("session_meta"), "cli_version")
        reviewer = f"Codex {version}" if version else "an unknown version of Codex"
        return Reply("completed", detail=as_detail(f"The review by {reviewer} has no verdict: {error}"))
