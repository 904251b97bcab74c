"""The mapping between event classes and stored rows."""

import json

import pytest

from crwd.journal import events
from crwd.journal.errors import UnknownEventError
from crwd.journal.rows import Event, PendingRow
from crwd.model.base import EmptyResult
from crwd.model.records import SavedWork


def test_row_stores_fields_that_have_their_default():
    row = events.WorkSaved.create_row("run", SavedWork(why="cancelled"))
    assert json.loads(row.data) == {"why": "cancelled", "ref": None, "commit": None, "checkout": None}
    assert (row.op, row.status, row.event_type) == ("saved", "left", events.WorkSaved)


def test_misspelt_event_is_not_stored(writer, reader):
    with pytest.raises(UnknownEventError, match="'node' and the status 'landde'"):
        writer.commit_batches([[PendingRow(run="a", op="node", status="landde")]])
    assert list(reader.iter_events("a")) == []


def test_two_classes_cannot_share_op_and_status():
    with pytest.raises(TypeError, match="Duplicate and NodeLanded"):

        class Duplicate(Event[EmptyResult], op="node", status="landed"): ...
