"""The text that crwd publishes on a forge."""

import socket
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crwd.errors import Refusal
from crwd.journal.events import CallEnded
from crwd.journal.state import RunState
from crwd.journal.store import JournalReader
from crwd.model.run_spec import DraftSpec
from crwd.policy.final_gate import CloseResult
from crwd.policy.publishing import PrivateDataScanner, escape_markdown, escape_mentions, to_single_line
from crwd.protocol.paths import Paths
from crwd.tools.execution.environment import Environment
from crwd.tools.git.repository import Repository
from crwd.views.caveats import collect_caveats
from crwd.views.templating import create_template_loader

# GitHub's limits.
MAX_TITLE_CHARACTERS = 256
MAX_BODY_CHARACTERS = 65_536
MAX_QUOTE_CHARACTERS = 600
# The number of recent runs whose ids and paths are scrubbed.
MAX_SCANNED_RUNS = 100
CLOSING_PREFIX = "- Closes "


class PullRequestContent(NamedTuple):
    title: str
    body: str
    describes_tip: bool = False

    @property
    def closing_lines(self) -> list[str]:
        return [line for line in self.body.splitlines() if line.startswith(CLOSING_PREFIX)]


class TrustedText(str):
    """Text of crwd's own, which is not escaped."""


class PullRequestRenderer:
    """Text from a plan or an agent is scrubbed and escaped. A user's is published as typed, or refused."""

    def __init__(
        self,
        paths: Paths,
        journal: JournalReader,
        repository: Repository,
        environment: Environment,
        run: str | None = None,
    ) -> None:
        self._journal, self._environment = journal, environment
        recent = journal.list_recent_runs(MAX_SCANNED_RUNS)
        runs = {
            *(record.id for record in recent if record.git_dir == str(repository.git_dir)),
            *filter(None, [run]),
        }
        specs = (journal.get_start_event(run_id).payload for run_id in runs)
        directories = paths.state, paths.config.parent, repository.git_dir, *repository.list_worktrees()
        host = socket.gethostname()
        self._scanner = PrivateDataScanner(
            paths={
                *map(str, directories),
                *(spec.plan_file for spec in specs if not isinstance(spec, DraftSpec)),
                environment.variables.get("HOME", ""),
            },
            host_names={host, host.partition(".")[0]} - {"localhost", ""},
            ids={name for run_id in runs for name in _collect_ids(journal, run_id)},
        )

    def render_run(self, state: RunState, close: CloseResult) -> PullRequestContent:
        # Escaping can double the title's length.
        title = escape_mentions(self._sanitize_text(state.milestone.title, MAX_TITLE_CHARACTERS // 2))
        landed = (issue for issue in state.milestone.issues if state.nodes[issue.id].landing)
        references = dict.fromkeys(reference for issue in landed for reference in issue.closes)
        body = self._render_template(
            "body",
            state=state,
            close=close,
            caveats=collect_caveats(self._journal, state),
            closing_lines=[TrustedText(CLOSING_PREFIX + reference) for reference in references],
        )
        return PullRequestContent(title, body, describes_tip=True)

    def render_user_text(self, title: str, text: str, issues: Sequence[str]) -> PullRequestContent:
        title, body = to_single_line(title), f"{text.strip()}\n\nIssues: {', '.join(issues)}".lstrip()
        for part, value, limit in (
            ("title", title, MAX_TITLE_CHARACTERS),
            ("body", body, MAX_BODY_CHARACTERS),
        ):
            if not 0 < len(value) <= limit:
                raise Refusal(
                    "bad_request", f"The {part} has {len(value):,} characters. Expected 1 to {limit:,}."
                )
        self.require_no_leak("title", title)
        self.require_no_leak("body", body)
        return PullRequestContent(title, body)

    def render_ready_comment(self, head: str, base_tip: str, release_impact: str) -> str:
        return self._render_template("ready", head=head, base_tip=base_tip, release_impact=release_impact)

    def require_no_leak(self, part: str, text: str) -> None:
        has_secret = self._environment.redact_text(text) != text
        if leak := "a secret of your environment" if has_secret else self._scanner.find_leak(text):
            raise Refusal("text_leaks", f"The {part} would publish {leak}. Remove that.")

    def _render_template(self, name: str, **variables: object) -> str:
        load_template = create_template_loader(__package__, "templates", self._escape_value)
        return truncate_body(load_template(name).generate(variables))

    def _escape_value(self, value: object) -> str:
        return value if isinstance(value, TrustedText) else escape_markdown(self._sanitize_text(value))

    def _sanitize_text(self, value: object, max_length: int = MAX_QUOTE_CHARACTERS) -> str:
        line = self._scanner.scrub_text(self._environment.redact_text(to_single_line(str(value))))
        return line if len(line) <= max_length else f"{line[: max_length - 1]}…"


def truncate_body(pieces: Iterable[str]) -> str:
    """Join `pieces`, and cut them at a line if they exceed `MAX_BODY_CHARACTERS`."""
    body, notice = "", "\n\nThe rest is too long for GitHub."
    for piece in pieces:
        body += piece
        if len(body) > MAX_BODY_CHARACTERS:
            return body[: MAX_BODY_CHARACTERS - len(notice)].rpartition("\n")[0] + notice
    return body.strip()


def _collect_ids(journal: JournalReader, run: str) -> set[str]:
    calls = [event.payload for event in journal.list_events(run, CallEnded)]
    return {run, *(call.name for call in calls), *(call.thread.id for call in calls if call.thread)}
