import pytest

from tests.support.fake_agent import BlockingHandler


@pytest.fixture
def blocked_build(fake_agent):
    """Block the build call of node `a` until the test unblocks it."""
    fake_agent.add_rule("build", handler := BlockingHandler(), node="a")
    return handler
