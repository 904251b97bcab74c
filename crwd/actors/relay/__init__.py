"""RelayActor, with its allocators and queues."""

from crwd.actors.relay.actor import RelayActor

__all__ = ["RelayActor"]
