"""A run's design and report, as Markdown."""

import datetime
import re

from crwd.errors import Refusal
from crwd.journal.state import RunState
from crwd.journal.step_types import DraftResultStep, VerdictStep
from crwd.journal.store import JournalReader
from crwd.model.agent_outputs import Draft
from crwd.model.run_spec import DraftSpec
from crwd.views.caveats import collect_caveats
from crwd.views.templating import create_template_loader


def _escape_inline(text: object) -> str:
    """Keep `text` within its line or cell, and disable HTML, links and images. Code spans stay."""
    pieces = re.split(r"((?<!`)`[^`|]+`(?!`))", re.sub(r"\s+", " ", str(text)))
    return "".join(
        piece if index % 2 else re.sub(r"[\\<\[|`]", r"\\\g<0>", piece) for index, piece in enumerate(pieces)
    )


_load_template = create_template_loader(
    "crwd.views",
    "templates",
    _escape_inline,
    code="`{}`".format,
    duration=lambda seconds: datetime.timedelta(seconds=round(seconds)),
)


def render_design(journal: JournalReader, state: RunState) -> str:
    revision = state.design.revision
    runs = dict.fromkeys([revision.source_run, state.id] if revision else [state.id])
    audits = [event.payload for run in runs for event in journal.list_events(run, VerdictStep)]
    if not revision and not audits:
        problem = "has no design yet" if state.spec.design else "runs without a design"
        raise Refusal("no_design", f"Run {state.id} {problem}.")
    design = revision.design if revision else audits[-1].design
    # The reply to each audit's findings is in the design that the next round audited.
    replies = [{reply.finding: reply for reply in audit.design.dispositions or ()} for audit in audits[1:]]
    rounds = list(zip(audits, [*replies, {}], strict=False))
    return _load_template("design").render(state=state, revision=revision, design=design, rounds=rounds)


def render_report(journal: JournalReader, state: RunState) -> str:
    if isinstance(state.spec, DraftSpec):
        return _load_template("draft").render(state=state, draft=find_draft(journal, state.id))
    return _load_template("report").render(state=state, caveats=collect_caveats(journal, state))


def find_draft(journal: JournalReader, run: str) -> Draft | None:
    return next((event.payload for event in journal.list_events(run, DraftResultStep)), None)
