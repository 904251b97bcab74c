import pytest

from tests.journal.memory_journal import MemoryJournal


@pytest.fixture
def journal():
    """The journal of a run without an architect, whose nodes are "a" and "b"."""
    return MemoryJournal()


@pytest.fixture
def state(journal):
    return journal.state
