"""Starts one proxy process per turn, and parses its JSON Lines output."""

import json
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, override

from crwd.model.base import compute_digest
from crwd.model.roles import Role
from crwd.model.usage import Usage
from crwd.tools.agents.acp.extraction import extract_output
from crwd.tools.agents.acp.failures import build_error_reply, build_stop_reply
from crwd.tools.agents.acp.prompt import build_prompt
from crwd.tools.agents.acp.proxy_archive import write_proxy_archive
from crwd.tools.agents.acp.request import AccessPolicy, ProxyRequest
from crwd.tools.agents.backend import Backend, Health, Reply, Turn
from crwd.tools.agents.coercion import (
    as_count,
    as_detail,
    as_identifier,
    as_list,
    parse_json_object,
    replace_surrogates,
)
from crwd.tools.agents.output import describe_exit, read_lines, read_lines_reversed
from crwd.tools.agents.usage import parse_usage, reconcile_usage
from crwd.tools.execution.process import ExitStatus, Process, ProcessSpec
from crwd.tools.nested import get_nested_value

HEALTH_TIMEOUT_SECONDS = 60
_LOGGED_IN_BY_AUTH_STATE = {"authenticated": True, "not_required": True, "unauthenticated": False}


class AcpBackend(Backend):
    is_metered = True

    @override
    def get_program(self, role: Role) -> str:
        # With no `command`, return a program that exists, so that `find_role_error` reports the problem.
        return role.command[0] if role.command else sys.executable

    @override
    def find_role_error(self, role: Role) -> tuple[str, str] | None:
        if role.command:
            return None
        return "command", 'the acp backend requires an agent to run, such as ["opencode", "acp"]'

    @override
    def build_process_spec(self, turn: Turn, directory: Path) -> ProcessSpec:
        access = _build_access_policy(turn)
        request = ProxyRequest(
            command=turn.role.command,
            access=access,
            prompt=build_prompt(turn),
            session=turn.thread and turn.thread.removesuffix(_compute_thread_suffix(turn)),
            model=turn.role.model,
            effort=turn.role.effort,
        )
        env = {**turn.env, **_build_opencode_env(access, turn.env)}
        return ProcessSpec(
            write_proxy_archive(directory), turn.checkout, env, stdin=request.model_dump_json()
        )

    @override
    def read_reply(self, turn: Turn, process: Process, exit_status: ExitStatus) -> Reply:
        event = _read_last_event(process)
        if "error" in event:
            reply = build_error_reply(event["error"])
        elif event.get("stop") == "end_turn":
            output = extract_output(str(event.get("message")), turn.schema)
            reply = Reply("completed", output=replace_surrogates(output))
        elif "stop" in event:
            reply = build_stop_reply(str(event["stop"]))
        else:
            reply = Reply(
                "unavailable", detail=describe_exit(self.get_program(turn.role), process, exit_status)
            )
        session = as_identifier(parse_json_object(next(read_lines(process.stdout), b"")).get("session"))
        thread = session + _compute_thread_suffix(turn) if session else turn.thread
        breakdown = map(_parse_usage_entry, as_list(event.get("usage")))
        return replace(
            reply,
            thread=None if reply.status == "thread_lost" else thread,
            usage=reconcile_usage(as_count(event.get("tokens")), breakdown),
        )

    @override
    def count_spent_tokens(self, turn: Turn, process: Process) -> int | None:
        return as_count(_read_last_event(process).get("tokens"))

    @override
    def describe_activity(self, line: bytes) -> Iterable[str]:
        event = parse_json_object(line)
        text = event.get("activity") or get_nested_value(event, "error", "message")
        return [replace_surrogates(text)] if isinstance(text, str) else []

    @override
    def check_health(self, role: Role, env: Mapping[str, str]) -> Health:
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            request = ProxyRequest(command=role.command, access=AccessPolicy(checkout=directory))
            spec = ProcessSpec(
                write_proxy_archive(directory), directory, env, stdin=request.model_dump_json()
            )
            process = Process(directory / "proxy")
            process.start(spec, HEALTH_TIMEOUT_SECONDS)
            process.wait()
            health = _read_last_event(process).get("health")
        version, auth_state, remedy = (
            as_detail(get_nested_value(health, key)) for key in ("version", "login", "remedy")
        )
        # An agent may omit its version, but `Health.version` of None means that it did not respond.
        return Health(
            version=version or ("unknown version" if health else None),
            logged_in=_LOGGED_IN_BY_AUTH_STATE.get(auth_state),
            remedy=remedy or None,
        )


def _read_last_event(process: Process) -> dict[str, Any]:
    return next(filter(None, map(parse_json_object, read_lines_reversed(process.stdout))), {})


def _parse_usage_entry(entry: object) -> Usage:
    return parse_usage(
        model=get_nested_value(entry, "model"),
        total_tokens=get_nested_value(entry, "total_tokens"),
        input_tokens=get_nested_value(entry, "input_tokens"),
        cached_tokens=get_nested_value(entry, "cached_tokens"),
        output_tokens=get_nested_value(entry, "output_tokens"),
    )


def _compute_thread_suffix(turn: Turn) -> str:
    """Return the suffix that binds a thread id to `turn.checkout`.

    In another checkout the suffix is not removed, so the agent does not find the session. This is deliberate:
    an agent may resume a session in its original directory regardless of `cwd`, as opencode does.
    """
    return f"@{compute_digest(str(turn.checkout))[:8]}"


def _build_access_policy(turn: Turn) -> AccessPolicy:
    if not (sandbox := turn.write_access):
        return AccessPolicy(checkout=turn.checkout)
    return AccessPolicy(checkout=turn.checkout, writable=(".", *sandbox.writable), network=sandbox.network)


def _build_opencode_env(access: AccessPolicy, env: Mapping[str, str]) -> dict[str, str]:
    """Deny the tools that opencode runs by default without a permission request. Other agents ignore this."""
    denied_tools = [] if access.writable else ["edit", "bash"]
    denied_tools += [] if access.network else ["webfetch", "websearch"]
    user_permissions = parse_json_object(env.get("OPENCODE_PERMISSION", "").encode(errors="replace"))
    return {"OPENCODE_PERMISSION": json.dumps(user_permissions | dict.fromkeys(denied_tools, "deny"))}
