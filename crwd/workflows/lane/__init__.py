"""What a lane does with its node."""

from crwd.workflows.lane.node import deliver_node

__all__ = ["deliver_node"]
