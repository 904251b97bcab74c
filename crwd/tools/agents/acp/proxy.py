"""A detached process that owns an agent's stdio pipes for one turn, so the turn survives a daemon restart.

It reads a `ProxyRequest` from stdin and writes events to stdout as JSON Lines:

    session          first, as soon as the session exists
    activity         for each message and tool call
    stop, message    last, if the prompt returned: its stop reason and the agent's last message
    error            last, on failure: `stage`, `message`, and either JSON-RPC's `code` and `data` or
                     `unfit`, which marks an agent that does not support the request
    health           last, if the request has no prompt

Every event also has `tokens`, the total so far, and once that is known `usage`, its breakdown by model.
A later release may read this output, so the keys must stay compatible.
"""

import asyncio
import contextlib
import os
import sys
from collections.abc import Iterable
from typing import cast

import acp
from acp import schema
from acp.client import ClientSideConnection
from pydantic import ValidationError

from crwd import __version__
from crwd.errors import ToolError
from crwd.tools.agents.acp.client import AcpClient
from crwd.tools.agents.acp.request import ProxyRequest

# Some agents end their turn at the first denied permission, and wait for the user's instructions.
CONTINUE_PROMPT = "That tool call is not allowed, and nobody is here to allow it. Go on without it."
MAX_CONTINUE_PROMPTS = 5
CLIENT_CAPABILITIES = schema.ClientCapabilities(
    session=schema.ClientSessionCapabilities(token_usage=schema.TokenUsageCapabilities())
)

type SessionResponse = schema.NewSessionResponse | schema.LoadSessionResponse | schema.ResumeSessionResponse


class UnsupportedAgentError(ToolError):
    """The agent lacks a capability that the request requires."""


class AcpProxy:
    def __init__(self, request: ProxyRequest, client: AcpClient, agent: ClientSideConnection) -> None:
        self._request, self._client, self._agent = request, client, agent
        self._stage = "start"

    async def execute_request(self) -> dict[str, object]:
        """Run the turn or the health check, and return the final event."""
        try:
            handshake = await self._initialize_connection()
            if self._request.prompt is None:
                return {"health": await self._check_health(handshake)}
            capabilities = handshake.agent_capabilities or schema.AgentCapabilities()
            session_id, session = await self._open_session(capabilities)
            self._client.emit_event(session=session_id)
            self._stage = "configure"
            await self._configure_session(session_id, session)
            self._stage = "prompt"
            return await self._send_prompt(session_id, self._request.prompt)
        except acp.RequestError as error:
            return self._build_error_event(error, code=error.code, data=error.data)
        except (UnsupportedAgentError, ValidationError) as error:
            return self._build_error_event(error, unfit=True)

    def _build_error_event(self, error: Exception, **details: object) -> dict[str, object]:
        self._client.flush_message()
        return {"error": {"stage": self._stage, "message": str(error), **details}}

    async def _initialize_connection(self) -> schema.InitializeResponse:
        client_info = schema.Implementation(name="crwd", version=__version__)
        handshake = await self._agent.initialize(acp.PROTOCOL_VERSION, CLIENT_CAPABILITIES, client_info)
        if handshake.protocol_version != acp.PROTOCOL_VERSION:
            raise UnsupportedAgentError(
                f"The agent uses protocol version {handshake.protocol_version}; "
                f"expected {acp.PROTOCOL_VERSION}."
            )
        return handshake

    async def _check_health(self, handshake: schema.InitializeResponse) -> dict[str, object]:
        auth = handshake.agent_capabilities and handshake.agent_capabilities.auth
        return {
            "version": handshake.agent_info and handshake.agent_info.version,
            "login": (await self._agent.auth_status()).state if auth and auth.status else None,
            "remedy": next((method.description for method in handshake.auth_methods or ()), None),
        }

    async def _open_session(self, capabilities: schema.AgentCapabilities) -> tuple[str, SessionResponse]:
        cwd, session_id = str(self._request.access.checkout), self._request.session
        if not session_id:
            created = await self._agent.new_session(cwd=cwd, mcp_servers=[])
            return created.session_id, created
        self._stage = "resume"
        if capabilities.session_capabilities and capabilities.session_capabilities.resume:
            return session_id, await self._agent.resume_session(
                cwd=cwd, session_id=session_id, mcp_servers=[]
            )
        if capabilities.load_session:
            return session_id, await self._agent.load_session(cwd=cwd, session_id=session_id, mcp_servers=[])
        raise UnsupportedAgentError(
            f"The agent cannot continue session {session_id!r}: "
            "it supports neither session/resume nor session/load."
        )

    async def _configure_session(self, session_id: str, session: SessionResponse) -> None:
        options = session.config_options or []
        if model := self._request.model:
            if not (option := _find_select_option(options, "model")):
                raise UnsupportedAgentError(
                    f"The agent has no model option to select {model!r} with. "
                    "Unset `model`, and name the model in `command`."
                )
            # The available efforts depend on the model.
            options = (await self._agent.set_config_option(option.id, session_id, model)).config_options
        if effort := self._request.effort:
            if (option := _find_select_option(options, "thought_level")) and effort in _list_values(option):
                await self._agent.set_config_option(option.id, session_id, effort)
            else:
                # Not an error, because the second tier has an effort even if the user configured none.
                self._client.emit_event(activity=f"The agent offers no effort {effort!r}, and keeps its own.")

    async def _send_prompt(self, session_id: str, prompt: str) -> dict[str, object]:
        self._client.is_turn_started = True
        for text in (prompt, *[CONTINUE_PROMPT] * MAX_CONTINUE_PROMPTS):
            self._client.has_unanswered_denial = False
            try:
                response = await self._agent.prompt(session_id, [schema.TextContentBlock(text=text)])
            except asyncio.CancelledError:  # Raised on SIGINT.
                with contextlib.suppress(ConnectionError):
                    await self._agent.cancel(session_id)
                raise
            self._client.flush_message()
            if not self._client.has_unanswered_denial or response.stop_reason not in (
                "end_turn",
                "cancelled",
            ):
                break
        return {"stop": response.stop_reason, "message": self._client.last_message}


def _find_select_option(options: Iterable[object], category: str) -> schema.SessionConfigOptionSelect | None:
    selects = (option for option in options if isinstance(option, schema.SessionConfigOptionSelect))
    return next((option for option in selects if option.category == category), None)


def _list_values(option: schema.SessionConfigOptionSelect) -> list[str]:
    groups = (
        item.options if isinstance(item, schema.SessionConfigSelectGroup) else [item]
        for item in option.options
    )
    return [choice.value for group in groups for choice in group]


async def main(request: ProxyRequest) -> int:
    client = AcpClient(request.access)
    # The `acp.Client` protocol requires even the methods that a client does not advertise.
    connection = acp.spawn_agent_process(cast(acp.Client, client), *request.command, env=os.environ)
    try:
        async with connection as (agent, process):
            # ConnectionError means that the agent exited. The backend reports its exit status and stderr.
            with contextlib.suppress(ConnectionError):
                client.emit_event(**await AcpProxy(request, client, agent).execute_request())
    except OSError as error:
        message = f"Cannot start {request.command[0]}: {error.strerror}"
        client.emit_event(error={"unfit": True, "message": message})
        return 1
    exit_code = process.returncode or 0
    return exit_code if exit_code >= 0 else 128 - exit_code


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(asyncio.run(main(ProxyRequest.model_validate_json(sys.stdin.buffer.read()))))
