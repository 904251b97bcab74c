"""Starting and stopping a single actor."""

import contextlib
import threading

from crwd.actors.messages import StopActor
from tests.support.fake_agent import TIMEOUT_SECONDS


@contextlib.contextmanager
def run_actor(actor_type, bus, address, *arguments):
    reference = actor_type.start(bus, *arguments)
    thread = next(thread for thread in threading.enumerate() if thread.name.startswith(actor_type.__name__))
    try:
        yield reference
    finally:
        bus.send_message(address, StopActor())
        thread.join(TIMEOUT_SECONDS)
