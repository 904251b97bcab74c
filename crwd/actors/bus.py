"""The daemon's sockets: an inproc mailbox for each actor, and one ipc listener for clients.

Only one thread at a time may use a ZeroMQ socket. A mailbox is read only by its actor, and a requester
borrows a socket for one exchange.
"""

import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import zmq

from crwd.errors import CrwdError, Refusal
from crwd.model.base import EMPTY, EmptyResult, Model
from crwd.protocol import framing

MAX_SOCKETS = 16384
# The frames that are queued for one client, in each direction.
MAX_QUEUED_FRAMES = 8
CLIENT_LINGER_MILLISECONDS = 500

Socket = zmq.Socket[bytes]


class Message(Model):
    types_by_name: ClassVar[dict[str, type[Message]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        Message.types_by_name[cls.__name__] = cls


class ActorUnavailableError(CrwdError):
    """The actor that was sent a request failed while handling it, or has stopped."""


class Envelope:
    """A received message. A request gets one reply, now or later, on the actor's thread."""

    def __init__(
        self, message: Message, socket: Socket | None = None, requester: bytes | None = None
    ) -> None:
        self.message = message
        self._socket, self._requester = socket, requester

    @property
    def expects_reply(self) -> bool:
        return self._requester is not None

    def send_reply(self, reply: Model = EMPTY) -> None:
        self._send_outcome("ok", reply.model_dump(mode="json"))

    def send_refusal(self, refusal: Refusal) -> None:
        self._send_outcome("refused", [refusal.reason, str(refusal)])

    def send_failure(self, description: str) -> None:
        self._send_outcome("failed", description)

    def _send_outcome(self, outcome: str, body: object) -> None:
        if self._socket and self._requester:
            self._socket.send(self._requester, zmq.SNDMORE)
            self._socket.send(framing.pack_frame([outcome, body]))
            self._requester = None


class Mailbox:
    def __init__(self, context: zmq.Context[Socket], address: str, endpoint: str) -> None:
        self._context, self._address, self._endpoint = context, address, endpoint
        self._socket = context.socket(zmq.ROUTER)
        self._socket.bind(endpoint)
        self._lock = threading.Lock()
        # Frames from different sockets are interleaved, so all one-way messages share one, to stay in order.
        self._one_way_socket = self._connect_socket()
        self._idle_sockets: list[Socket] = []
        self._borrowed_count = 0
        self._is_closed = False

    @property
    def has_messages(self) -> bool:
        return bool(int(self._socket.getsockopt(zmq.EVENTS)) & zmq.POLLIN.value)

    def receive_envelope(self, timeout: float | None = None) -> Envelope | None:
        if timeout is not None and not self._socket.poll(int(timeout * 1000) + 1):
            return None
        sender = self._socket.recv()
        type_name, body, is_request = framing.unpack_frame(self._socket.recv())
        message = Message.types_by_name[type_name].model_validate(body)
        return Envelope(message, self._socket, sender if is_request else None)

    def post_frame(self, frame: bytes) -> None:
        with self._lock:
            if not self._is_closed:
                self._one_way_socket.send(frame)

    @contextlib.contextmanager
    def borrow_socket(self) -> Iterator[Socket]:
        with self._lock:
            if self._is_closed:
                raise ActorUnavailableError(f"The actor {self._address} has stopped.")
            socket = self._idle_sockets.pop() if self._idle_sockets else self._connect_socket()
            self._borrowed_count += 1
        try:
            yield socket
        finally:
            with self._lock:
                self._idle_sockets.append(socket)
                self._borrowed_count -= 1

    def close(self) -> None:
        """Fail the unread requests, so that no thread waits for an actor that has stopped."""
        with self._lock:
            self._is_closed = True
        while self._borrowed_count:
            if envelope := self.receive_envelope(timeout=0):
                envelope.send_failure(f"The actor {self._address} has stopped.")
        for socket in (*self._idle_sockets, self._one_way_socket, self._socket):
            socket.close()

    def _connect_socket(self) -> Socket:
        socket = self._context.socket(zmq.DEALER)
        socket.connect(self._endpoint)
        return socket


class Bus:
    def __init__(self) -> None:
        self.context: zmq.Context[Socket] = zmq.Context()
        self.context.set(zmq.MAX_SOCKETS, MAX_SOCKETS)
        self.context.setsockopt(zmq.LINGER, 0)
        # Every sender in the daemon is bounded by its own work, and none may lose a message.
        self.context.setsockopt(zmq.SNDHWM, 0)
        self.context.setsockopt(zmq.RCVHWM, 0)
        self._mailboxes: dict[str, Mailbox] = {}
        self._endpoint_numbers = itertools.count()

    def open_mailbox(self, address: str) -> Mailbox:
        # A closed socket frees its endpoint a little later, so each mailbox gets a new one.
        self._mailboxes[address] = Mailbox(self.context, address, f"inproc://{next(self._endpoint_numbers)}")
        return self._mailboxes[address]

    def close_mailbox(self, address: str) -> None:
        self._mailboxes.pop(address).close()

    def send_message(self, address: str, message: Message) -> None:
        """Send without waiting. Messages arrive in order, or are dropped if the actor has stopped."""
        if mailbox := self._mailboxes.get(address):
            mailbox.post_frame(_encode_message(message, is_request=False))

    def send_request[Reply: Model](self, address: str, message: Message, reply_type: type[Reply]) -> Reply:
        """Send, and wait for the reply.

        There is no timeout. A reply can take hours (a slot, a landing, a run's lanes), and a requester that
        timed out on a write could not know whether it happened. Instead, an actor that fails or stops fails
        its requests, and the watchdog restarts a daemon whose journal or relay hangs.
        """
        if not (mailbox := self._mailboxes.get(address)):
            raise ActorUnavailableError(f"The actor {address} is not running.")
        with mailbox.borrow_socket() as socket:
            socket.send(_encode_message(message, is_request=True))
            outcome, body = framing.unpack_frame(socket.recv())
        if outcome == "refused":
            raise Refusal(*body)
        if outcome == "failed":
            raise ActorUnavailableError(body)
        return reply_type.model_validate(body)

    def send_command(self, address: str, message: Message) -> None:
        """Send a request whose reply only says that it was handled."""
        self.send_request(address, message, EmptyResult)


def _encode_message(message: Message, *, is_request: bool) -> bytes:
    return framing.pack_frame([type(message).__name__, message.model_dump(mode="json"), is_request])


class ClientListener:
    """The socket that clients connect to. Their frames go to the public API, never to an actor.

    ZeroMQ disconnects a client whose frame exceeds `MAX_REQUEST_BYTES`, and drops the replies to one that
    does not read.
    """

    def __init__(self, bus: Bus, path: Path) -> None:
        self._clients = bus.context.socket(zmq.ROUTER)
        self._clients.setsockopt(zmq.MAXMSGSIZE, framing.MAX_REQUEST_BYTES)
        self._clients.setsockopt(zmq.SNDHWM, MAX_QUEUED_FRAMES)
        self._clients.setsockopt(zmq.RCVHWM, MAX_QUEUED_FRAMES)
        self._clients.setsockopt(zmq.LINGER, CLIENT_LINGER_MILLISECONDS)
        self._path = path
        self._bind_socket()
        self._replies = bus.context.socket(zmq.PULL)
        self._replies.bind("inproc://replies")
        self._outbox = bus.context.socket(zmq.PUSH)
        self._outbox.connect("inproc://replies")
        self._outbox_lock = threading.Lock()

    def restore_socket_file(self) -> None:
        """Bind again if the file was deleted or replaced. Call this on the thread of `serve_requests`."""
        if not (self._path.exists() and os.path.samestat(self._path.stat(), self._file_status)):
            self._bind_socket()

    def serve_requests(
        self,
        handle_frame: Callable[[bytes, bytes], None],
        stop_descriptor: int,
        callbacks: Mapping[int, Callable[[], None]],
    ) -> None:
        """Call `handle_frame` with each client and frame, until `stop_descriptor` is readable.

        `callbacks` maps further descriptors to the function to call when each is readable.
        """
        poller = zmq.Poller()
        for source in (self._clients, self._replies, stop_descriptor, *callbacks):
            poller.register(source, zmq.POLLIN)
        while stop_descriptor not in (ready := dict(poller.poll())):
            for descriptor in callbacks.keys() & ready.keys():
                callbacks[descriptor]()
            if self._replies in ready:
                self._forward_replies()
            if self._clients in ready:
                client, *frames = self._clients.recv_multipart()
                if len(frames) == 1:
                    handle_frame(client, frames[0])
                else:
                    refusal = Refusal("bad_request", f"The request has {len(frames):,} frames. Expected 1.")
                    self.send_reply(client, framing.pack_error(None, refusal))
        self._forward_replies()

    def send_reply(self, client: bytes, frame: bytes) -> None:
        """Reply from any thread."""
        with self._outbox_lock:
            self._outbox.send_multipart([client, frame])

    def _bind_socket(self) -> None:
        self._clients.bind(f"ipc://{self._path}")
        self._file_status = self._path.stat()

    def _forward_replies(self) -> None:
        while self._replies.poll(0):
            self._clients.send_multipart(self._replies.recv_multipart())
