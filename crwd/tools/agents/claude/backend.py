"""Starts one `claude --print` process per turn, and parses its event stream."""

import contextlib
import stat
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import override

from crwd.model.roles import Role
from crwd.model.usage import sum_tokens
from crwd.tools.agents.backend import Author, Health, Reply, Turn
from crwd.tools.agents.claude.activity import describe_event
from crwd.tools.agents.claude.arguments import (
    EFFORT_VARIABLE,
    build_arguments,
    build_environment,
    build_shell_preamble,
    build_stdin,
    list_missing_sandbox_programs,
)
from crwd.tools.agents.claude.events import EventLog
from crwd.tools.agents.claude.failures import classify_failure
from crwd.tools.agents.claude.usage import read_usage
from crwd.tools.agents.cli import CliBackend, get_home_directory, run_probe
from crwd.tools.agents.coercion import as_detail, as_list, as_uuid, parse_json_object, replace_surrogates
from crwd.tools.agents.output import describe_exit, read_lines
from crwd.tools.execution.process import ExitStatus, Process, ProcessSpec
from crwd.tools.nested import get_nested_value

EFFORTS = ("low", "medium", "high", "xhigh", "max")
# A model's default effort is medium or high.
_HIGHER_EFFORT = {None: "xhigh", "low": "high", "medium": "high", "high": "xhigh", "xhigh": "max"}

# Files in the process directory.
SESSION_ID_FILE = "session"
PREAMBLE_FILE = "preamble.sh"


class ClaudeBackend(CliBackend):
    product = "Claude Code"
    executable = "claude"
    is_metered = True

    @override
    def find_role_error(self, role: Role) -> tuple[str, str] | None:
        if role.effort not in (None, *EFFORTS):
            return "effort", f"Claude Code would ignore {role.effort!r}; expected one of {', '.join(EFFORTS)}"
        return super().find_role_error(role)

    @override
    def get_higher_effort(self, effort: str | None, env: Mapping[str, str]) -> str | None:
        return _HIGHER_EFFORT.get(effort or env.get(EFFORT_VARIABLE) or None, effort)

    @override
    def build_process_spec(self, turn: Turn, directory: Path) -> ProcessSpec:
        # `--resume` would match a non-UUID against session titles. An unused UUID yields `thread_lost`.
        session_id = as_uuid(turn.thread) or str(uuid.uuid4())
        (directory / SESSION_ID_FILE).write_text(session_id)
        (directory / PREAMBLE_FILE).write_text(build_shell_preamble(turn), errors="surrogateescape")
        argv = [*self.get_command(turn.role), *build_arguments(turn, session_id)]
        env = build_environment(turn, directory / PREAMBLE_FILE)
        return ProcessSpec(argv, turn.checkout, env, stdin=build_stdin(turn))

    @override
    def read_reply(self, turn: Turn, process: Process, exit_status: ExitStatus) -> Reply:
        if turn.write_access and exit_status.cause != "exited":
            _remove_mount_points(turn.checkout)
        events = EventLog(process.stdout)
        reply = self._parse_result(turn, process, exit_status, events)
        session_id = next(read_lines(process.directory / SESSION_ID_FILE), b"").decode(errors="replace")
        return replace(
            reply,
            thread=None if reply.status == "thread_lost" else as_uuid(session_id) or turn.thread,
            usage=read_usage(process.stdout) or None,
            retry_at=events.find_quota_reset_time() if reply.status == "quota" else None,
        )

    @override
    def count_spent_tokens(self, turn: Turn, process: Process) -> int | None:
        return sum_tokens(read_usage(process.stdout)) or None

    @override
    def find_author(self, thread: str, env: Mapping[str, str]) -> Author | None:
        if not (session_id := as_uuid(thread)):
            return None
        config_directory = Path(env.get("CLAUDE_CONFIG_DIR") or get_home_directory(env) / ".claude")
        for transcript in config_directory.glob(f"projects/*/{session_id}.jsonl"):
            for event in EventLog(transcript).iter_newest_first("assistant"):
                model = as_detail(get_nested_value(event, "message", "model"))
                if model not in ("", "<synthetic>"):
                    return Author(model, as_detail(event.get("effort")) or None)
        return None

    @override
    def describe_activity(self, line: bytes) -> Iterable[str]:
        return filter(None, describe_event(parse_json_object(line)))

    @override
    def check_health(self, role: Role, env: Mapping[str, str]) -> Health:
        auth_status = run_probe([*self.get_command(role), "auth", "status"], env)
        logged_in = parse_json_object(auth_status.stdout).get("loggedIn") if auth_status else None
        missing_programs = list_missing_sandbox_programs(env)
        warning = (
            f"Claude Code's sandbox requires {' and '.join(missing_programs)} on PATH, "
            "so executors cannot run tests; install bubblewrap and socat"
        )
        return Health(
            version=self.detect_version(role, env),
            logged_in=logged_in if isinstance(logged_in, bool) else None,
            remedy="claude auth login",
            warning=warning if missing_programs else None,
        )

    def _parse_result(self, turn: Turn, process: Process, exit_status: ExitStatus, events: EventLog) -> Reply:
        result = events.find_last("result")
        # Claude Code accepts the output shortly before it prints the result, and may be killed in between.
        if (output := result.get("structured_output", events.find_accepted_output())) is not None:
            return Reply("completed", output=replace_surrogates(output))
        if result.get("is_error") is False:
            # The repair prompt quotes this detail.
            return Reply(
                "completed", detail=as_detail(f"it gave prose and no answer: {result.get('result')}")
            )
        if result.get("is_error") is True:
            messages = as_list(result.get("errors")) or [result.get("result")]
            status = classify_failure(result, events.find_last("assistant").get("error"))
            return Reply(status, detail=as_detail("\n".join(map(as_detail, messages))))
        if exit_status == ExitStatus("exited", 0):
            return self.reject_version(turn)
        detail = describe_exit(self.get_program(turn.role), process, exit_status)
        if "unknown option" in detail:
            return self.reject_version(turn, f"lacks an option that crwd requires: {detail}")
        return Reply("refused" if exit_status.cause == "missing" else "unavailable", detail=detail)


def _remove_mount_points(checkout: Path) -> None:
    """Delete the empty files, such as `.bashrc`, that the sandbox mounts over and a kill leaves behind."""
    settings_directory = checkout / ".claude"
    settings_files = () if settings_directory.is_symlink() else settings_directory.glob("*")
    for path in (*checkout.glob(".*"), *settings_files):
        with contextlib.suppress(OSError):
            info = path.lstat()
            # git never checks out a read-only file, so this cannot match a tracked one.
            if stat.S_ISREG(info.st_mode) and not info.st_size and not info.st_mode & stat.S_IWUSR:
                path.unlink()
