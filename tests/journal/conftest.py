import contextlib

import pytest

from crwd.journal.store import JournalReader, JournalWriter


@pytest.fixture
def journal_path(tmp_path):
    return tmp_path / "journal.db"


@pytest.fixture
def writer(journal_path):
    with contextlib.closing(JournalWriter(journal_path)) as writer:
        yield writer


@pytest.fixture
def reader(journal_path, writer):
    with contextlib.closing(JournalReader(journal_path)) as reader:
        yield reader
