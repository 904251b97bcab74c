"""Turns a client's frame into a request, and its handler's result into a reply."""

import logging
import os
import signal
from functools import partial

from crwd.actors.bus import ClientListener
from crwd.actors.runtime import ActorRuntime
from crwd.api import handlers
from crwd.api.frames import Frame
from crwd.api.limiter import RequestLimiter
from crwd.api.lookup import RunLookup
from crwd.api.registry import ENDPOINTS
from crwd.errors import CrwdError, Refusal
from crwd.model.base import Model
from crwd.protocol import framing

log = logging.getLogger(__name__)


class Server:
    def __init__(self, runtime: ActorRuntime, listener: ClientListener) -> None:
        self._runs, self._listener = RunLookup(runtime), listener
        self._limiter = RequestLimiter()

    def handle_frame(self, client: bytes, data: bytes) -> None:
        """Start a thread for the request, since some read a large plan and others wait."""
        frame = None
        try:
            frame = Frame.from_bytes(data)
            request = self._limiter.cap_poll_timeout(frame.parse_request())
            self._limiter.start_request(len(data), partial(self._handle_request, client, frame.id, request))
        except Exception as error:
            self._listener.send_reply(client, self._pack_error(frame.id if frame else None, error))

    def _handle_request(self, client: bytes, request_id: framing.RequestId, request: Model) -> None:
        try:
            reply = framing.pack_result(
                request_id, ENDPOINTS[type(request).__name__].handler(self._runs, request)
            )
        except Exception as error:
            reply = self._pack_error(request_id, error)
        self._listener.send_reply(client, reply)
        if isinstance(request, handlers.daemon.Stop):
            os.kill(os.getpid(), signal.SIGTERM)

    def _pack_error(self, request_id: framing.RequestId, error: Exception) -> bytes:
        if isinstance(error, CrwdError) and error.reason != CrwdError.reason:
            return framing.pack_error(request_id, error)
        log.exception("A request failed")
        message = f"crwd failed on this request: {error}. See {self._runs.runtime.paths.log}."
        return framing.pack_error(request_id, Refusal(CrwdError.reason, message))
