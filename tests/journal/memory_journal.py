"""An in-memory journal, for tests of the code that reduces events."""

from crwd.journal import events
from crwd.journal.state import RunState
from crwd.model.base import EMPTY
from crwd.model.design_revisions import NodeAssignment
from crwd.model.records import PlanRevision
from crwd.model.roles import Limits, RoleAssignments, Settings
from tests.policy.designs import make_milestone
from tests.support.rows import make_start_row


class MemoryJournal:
    """The events of one run, and their `state`. The `seq` and the time of an event are its 1-based index."""

    def __init__(self, nodes="ab", **spec_fields):
        self.events = []
        spec = events.RunStarted.decode_payload(make_start_row("run").data).model_copy(update=spec_fields)
        self.append_rows([events.RunStarted.create_row("run", spec)])
        self.state = RunState(self, "run")
        self.add_event(events.SettingsLoaded, Settings(roster=RoleAssignments(roles={}), limits=Limits()))
        self.revise_plan(nodes)

    def get_start_event(self, run):
        return next(self.iter_events(run, 0))

    def iter_events(self, run, since):
        return (event for event in self.events[since:] if event.run == run)

    def append_rows(self, rows):
        for seq, row in enumerate(rows, len(self.events) + 1):
            self.events.append(row.event_type(seq=seq, at=seq, **vars(row)))

    def add_row(self, row):
        """Append `row`, update `state`, and return the row's seq."""
        self.append_rows([row])
        return self.state.load_new_events().seq

    def add_event(self, event_type, payload=EMPTY, **columns):
        return self.add_row(event_type.create_row("run", payload, **columns))

    def revise_plan(self, nodes):
        return self.add_event(events.PlanRevised, PlanRevision(milestone=make_milestone(nodes)))

    def assign_node(self, node):
        assignment = NodeAssignment(issue=self.state.milestone.by_id[node], regions=())
        return self.add_event(events.NodeAssigned, assignment, node=node)
