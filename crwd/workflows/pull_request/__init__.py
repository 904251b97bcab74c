"""A milestone's pull request: opening it, its review by bots, the merge request and the merge decision."""

from crwd.workflows.pull_request.delivery import deliver_pull_request

__all__ = ["deliver_pull_request"]
