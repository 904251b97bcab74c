"""A scripted model on loopback. It serves the Responses API for Codex, and Messages for the others.

A script is a list of steps, one for each request, of which the last repeats; or a function from a
request's body to a step. The function runs on the request's own thread, so it may block.

    {"text": "..."}                                     a final message
    {"tool": "exec_command", "args": {"cmd": "ls"}}     a function call, with an optional "namespace"
    {"custom": "apply_patch", "input": "..."}           a free-form tool call (Responses only)
    {"empty": True}                                     a response with no output
    {"status": 429, "error": {...}}                     an HTTP error
    {"fail": {"code": "...", "message": "..."}}         an error inside the stream
    {"drop": True}                                      a stream that closes early

Any step may add "headers", and "usage": (input tokens, cached input tokens, output tokens).
"""

import contextlib
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DEFAULT_USAGE = (100, 40, 10)
# The limit for one turn of a real program. It only detects hangs. An opencode turn costs about 7 CPU-seconds,
# mostly start-up, which is 40 s of wall time at a load average of 13 on two cores.
TURN_TIMEOUT_SECONDS = 180


class ModelServer(ThreadingHTTPServer):
    """`requests` holds the body of each request, and `tokens` the sum of the usage reported."""

    request_queue_size = 64

    def __init__(self, script=({"text": "ok"},)):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Lock()
        self.load_script(script)

    def load_script(self, script):
        """Replace the script, and reset `requests` and `tokens`."""
        with self._lock:
            self._script = script if callable(script) else list(script)
            self.requests = []
            self.tokens = 0

    def get_next_step(self, body, reports_usage_first=False):
        """Record `body` and return its step. With `reports_usage_first`, a broken stream uses tokens too."""
        with self._lock:
            script, index = self._script, len(self.requests)
            self.requests.append(body)
        step = script(body) if callable(script) else script[min(index, len(script) - 1)]
        with self._lock:
            if script is self._script and "status" not in step:  # `load` may have replaced the script.
                if not step.keys() & {"fail", "drop"}:
                    self.tokens += _build_response_usage(step)["total_tokens"]
                elif reports_usage_first:
                    self.tokens += _build_response_usage(step)["input_tokens"] + 1
        return step

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class BlockingScript:
    """A script that returns `steps`, then blocks every request until it is released.

    A released request gets `final_step`, by default a dropped stream. Leaving the `with` block also releases.
    """

    def __init__(self, *steps, final_step=None):
        self._steps, self._final_step = list(steps), final_step or {"drop": True}
        self._blocked, self._released = threading.Event(), threading.Event()

    def __call__(self, _body):
        if self._steps:
            return self._steps.pop(0)
        self._blocked.set()
        self._released.wait()
        return self._final_step

    def wait_until_blocked(self):
        assert self._blocked.wait(TURN_TIMEOUT_SECONDS), f"no request blocked in {TURN_TIMEOUT_SECONDS} s"

    def release_requests(self):
        self._released.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release_requests()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if not (iter_events := _EVENT_GENERATORS_BY_PATH.get(self.path.partition("?")[0])):
            self.send_error(404)
            return
        request = json.loads(body)
        step = self.server.get_next_step(
            request, reports_usage_first=iter_events is _iter_message_events and request.get("stream")
        )
        if "status" in step:
            self._send_response(step, "application/json", json.dumps({"error": step.get("error", {})}))
        elif request.get("stream"):
            events = map(_format_server_sent_event, iter_events(step, request))
            self._send_response(step, "text/event-stream", "".join(events))
        elif not step.keys() & {"fail", "drop"}:  # Claude Code retries a broken stream without streaming.
            self._send_response(step, "application/json", json.dumps(_build_message(step, request)))

    def _send_response(self, step, content_type, text):
        payload = text.encode()
        headers = {"content-type": content_type, "content-length": len(payload), **step.get("headers", {})}
        with contextlib.suppress(ConnectionError):  # The agent was stopped.
            self.send_response(step.get("status", 200))
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *_):
        pass


def _format_server_sent_event(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _iter_response_events(step, _request):
    response = {"id": _generate_id("resp")}
    yield {"type": "response.created", "response": response}
    if "fail" in step:
        yield {"type": "response.failed", "response": {**response, "error": step["fail"]}}
    elif "drop" not in step:
        if "empty" not in step:
            yield {"type": "response.output_item.done", "item": _build_output_item(step)}
        yield {"type": "response.completed", "response": {**response, "usage": _build_response_usage(step)}}


def _build_output_item(step):
    if "tool" in step:
        call = {"name": step["tool"], "arguments": json.dumps(step["args"])}
        return {
            "type": "function_call",
            "call_id": _generate_id("call"),
            "namespace": step.get("namespace"),
            **call,
        }
    if "custom" in step:
        call = {"name": step["custom"], "input": step["input"]}
        return {"type": "custom_tool_call", "call_id": _generate_id("call"), **call}
    content = [{"type": "output_text", "text": step["text"]}]
    return {"type": "message", "role": "assistant", "id": _generate_id("msg"), "content": content}


def _build_response_usage(step):
    input_tokens, cached_tokens, output_tokens = step.get("usage", DEFAULT_USAGE)
    return {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": cached_tokens},
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": input_tokens + output_tokens,
    }


def _iter_message_events(step, request):
    message = _build_message(step, request)
    initial_fields = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | initial_fields}
    if "fail" in step:
        yield {"type": "error", "error": step["fail"]}
    elif "drop" not in step:
        for block in message["content"]:
            if "tool" in step:
                empty_block, delta = (
                    {"input": {}},
                    {"type": "input_json_delta", "partial_json": json.dumps(step["args"])},
                )
            else:
                empty_block, delta = {"text": ""}, {"type": "text_delta", "text": step["text"]}
            yield {"type": "content_block_start", "index": 0, "content_block": block | empty_block}
            yield {"type": "content_block_delta", "index": 0, "delta": delta}
            yield {"type": "content_block_stop", "index": 0}
        usage = {"output_tokens": message["usage"]["output_tokens"]}
        yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}


def _build_message(step, request):
    input_tokens, cached_tokens, output_tokens = step.get("usage", DEFAULT_USAGE)
    if "tool" in step:
        content = [
            {"type": "tool_use", "id": _generate_id("toolu"), "name": step["tool"], "input": step["args"]}
        ]
    else:
        content = [{"type": "text", "text": step["text"]}] if "text" in step else []
    return {
        "id": _generate_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": "tool_use" if "tool" in step else "end_turn",
        "usage": {
            "input_tokens": input_tokens - cached_tokens,
            "cache_read_input_tokens": cached_tokens - cached_tokens // 4,
            "cache_creation_input_tokens": cached_tokens // 4,
            "output_tokens": output_tokens,
        },
    }


def _generate_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


_EVENT_GENERATORS_BY_PATH = {"/v1/responses": _iter_response_events, "/v1/messages": _iter_message_events}
