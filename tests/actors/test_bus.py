import contextlib

import pytest

from crwd.actors.bus import ActorUnavailableError
from crwd.actors.messages import RunUpdated


def test_messages_arrive_in_order_while_request_sockets_are_borrowed(bus):
    mailbox = bus.open_mailbox("actor")
    with contextlib.ExitStack() as borrowed_sockets:
        for index in range(20):
            bus.send_message("actor", RunUpdated(run=str(index)))
            if index % 3 == 2:
                borrowed_sockets.enter_context(mailbox.borrow_socket())
    assert [mailbox.receive_envelope().message.run for _ in range(20)] == list(map(str, range(20)))


def test_stopped_actor_drops_messages_and_fails_requests(bus):
    bus.open_mailbox("actor")
    bus.close_mailbox("actor")
    bus.send_message("actor", RunUpdated(run="dropped"))
    with pytest.raises(ActorUnavailableError, match="actor is not running"):
        bus.send_command("actor", RunUpdated(run="failed"))
