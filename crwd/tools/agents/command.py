"""The `command` backend: a JSON request on stdin, and a JSON reply on the last line of stdout."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import override

from crwd.model.roles import Role
from crwd.tools.agents.backend import Backend, Reply, Turn
from crwd.tools.agents.coercion import (
    as_count,
    as_detail,
    as_identifier,
    as_unix_time,
    parse_json_object,
    replace_surrogates,
)
from crwd.tools.agents.output import describe_exit, parse_last_line
from crwd.tools.agents.usage import reconcile_usage
from crwd.tools.execution.process import ExitStatus, Process, ProcessSpec

REPLY_STATUSES = ("completed", "quota", "unavailable", "overflow", "refused")


class CommandBackend(Backend):
    @override
    def get_program(self, role: Role) -> str:
        return role.command[0]

    @override
    def find_role_error(self, role: Role) -> tuple[str, str] | None:
        return None if role.command else ("command", "the command backend requires a program to run")

    @override
    def build_process_spec(self, turn: Turn, directory: Path) -> ProcessSpec:
        request = {
            "kind": turn.kind,
            "role": turn.role_name,
            "model": turn.role.model,
            "effort": turn.role.effort,
            "step": turn.step,
            "node": turn.node,
            "thread": turn.thread,
            "prompt": turn.prompt,
            "schema": turn.schema,
            "base": turn.base,
            "head": turn.head,
        }
        return ProcessSpec(turn.role.command, turn.checkout, turn.env, stdin=json.dumps(request) + "\n")

    @override
    def read_reply(self, turn: Turn, process: Process, exit_status: ExitStatus) -> Reply:
        response = parse_last_line(process.stdout)
        if response.get("status") not in REPLY_STATUSES:
            return Reply(
                "refused" if exit_status.cause == "missing" else "unavailable",
                thread=turn.thread,
                detail=describe_exit(self.get_program(turn.role), process, exit_status),
            )
        return Reply(
            response["status"],
            output=replace_surrogates(response.get("output")),
            thread=as_identifier(response.get("thread")) or turn.thread,
            usage=reconcile_usage(as_count(response.get("tokens"))),
            retry_at=as_unix_time(response.get("retry_at")),
            detail=as_detail(response.get("detail")),
        )

    @override
    def describe_activity(self, line: bytes) -> Iterable[str]:
        """Return `line` verbatim, unless it is blank or is the reply."""
        is_reply = parse_json_object(line).get("status") in REPLY_STATUSES
        return [] if is_reply or not line.strip() else [line.decode(errors="replace").rstrip()]
