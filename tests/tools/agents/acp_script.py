"""Builders for the script of `tests/support/acp_agent.py`, and readers of what that agent received."""

import json
import sys

from crwd.model.roles import Role
from tests.support.project import PROJECT_ROOT

AGENT = PROJECT_ROOT / "tests/support/acp_agent.py"
END_TURN = {"result": {"stopReason": "end_turn"}}


def make_acp_role(*prompt_exchanges, handshake=(), methods=(), **fields):
    script = {
        "initialize": [[{"result": {"protocolVersion": 1, **dict(handshake)}}]],
        "session/new": [[{"result": {"sessionId": "s"}}]],
        "session/prompt": prompt_exchanges,
        **dict(methods),
    }
    return Role(backend="acp", command=(sys.executable, "-I", "-S", str(AGENT), json.dumps(script)), **fields)


def make_update(kind, /, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    return {"method": "session/update", "params": params}


def make_text_update(text):
    return make_update("agent_message_chunk", content={"type": "text", "text": text})


def make_usage_update(total_tokens, model=None, **counts):
    return make_update("token_usage", model=model, usage={"totalTokens": total_tokens, **counts})


def make_permission_request(name, kind, *paths, option_kinds=("allow_always", "allow_once", "reject_once")):
    tool = {"toolCallId": name, "title": name, "kind": kind, "locations": [{"path": path} for path in paths]}
    options = [dict.fromkeys(("optionId", "name", "kind"), option_kind) for option_kind in option_kinds]
    params = {"sessionId": "s", "toolCall": tool, "options": options}
    return {"id": name, "method": "session/request_permission", "params": params}


def make_select_option(category, *values):
    options = [{"value": value, "name": value} for value in values]
    names = dict.fromkeys(("id", "name", "category"), category)
    return {**names, "type": "select", "currentValue": values[0], "options": options}


def list_request_params(handle, method):
    """Return the params of each `method` call that the agent received."""
    return [message["params"] for message in _read_messages(handle) if message.get("method") == method]


def get_permission_outcomes(handle):
    """Map each permission request's name to the selected option, or to "cancelled"."""
    responses = (message for message in _read_messages(handle) if "result" in message)
    outcomes = {response["id"]: response["result"]["outcome"] for response in responses}
    return {name: outcome.get("optionId", outcome["outcome"]) for name, outcome in outcomes.items()}


def _read_messages(handle):
    return [json.loads(line) for line in handle.process.stderr.read_text().splitlines()]
