import pytest

from crwd.actors.bus import Bus
from tests.journal.conftest import journal_path, reader, writer

__all__ = ["journal_path", "reader", "writer"]


@pytest.fixture
def bus():
    bus = Bus()
    yield bus
    bus.context.destroy()
