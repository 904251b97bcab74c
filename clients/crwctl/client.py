"""The Python client: one method for each request type of the daemon."""

import contextlib
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, Unpack, cast

lazy import psutil

from crwctl.connection import Connection
from crwctl.errors import NotRunning, Unreachable
from crwctl.launcher import Launcher
from crwctl.plan_file import write_plan_file
from crwd.errors import Refusal
from crwd.protocol.responses import (
    Activity,
    ActivityPage,
    Board,
    BundleBranch,
    Collection,
    Decision,
    Disposition,
    Document,
    Installed,
    LogPage,
    NewPlan,
    NodeWork,
    Notices,
    OpenedPull,
    PlanCheck,
    PlanGraph,
    PlanOptions,
    ReviewRecord,
    Roles,
    Row,
    Runs,
    RunView,
    Status,
    Stopped,
    Story,
    Waited,
)

__all__ = ["Client", "NotRunning", "Refusal", "Unreachable"]

type StrPath = str | os.PathLike[str]

# How long the daemon may delay a reply while there is nothing new to report.
POLL_TIMEOUT_SECONDS = 25


class Client:
    """A client that behaves like `crwctl` run with the environment `env` in the directory `cwd`.

    CRW_HOME in `env` selects the daemon. A method starts the daemon if necessary, or raises `NotRunning`
    if `start_daemon` is false. It raises `Refusal` if the daemon rejects the request, and `Unreachable` if no
    daemon responds. A client is not thread-safe: create one per thread.
    """

    def __init__(
        self, env: Mapping[str, str] | None = None, cwd: StrPath | None = None, *, start_daemon: bool = True
    ) -> None:
        self._env = dict(os.environ if env is None else env)
        self._cwd = cwd or os.curdir
        self._launcher = Launcher(self._env)
        self._connection = Connection(self._launcher.paths)
        self._start_daemon = start_daemon

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    # The daemon

    def start(self) -> Status:
        return cast(Status, self._send_request("Status"))

    def status(self) -> Status:
        """Return the daemon's status. Raise `NotRunning` instead of starting a daemon."""
        return cast(Status, self._connection.send_request("Status", {}, self._launcher.require_daemon))

    def stop(self) -> Stopped:
        """Stop the daemon and wait for it to exit. `pid` in the result is None if none was running."""
        pid = None
        with contextlib.suppress(NotRunning):
            # Get the pid first, since the daemon may exit before its reply to Stop is sent.
            pid = self.status()["pid"]
            self._connection.send_request("Stop", {}, self._launcher.require_daemon)
        self.close()
        self._launcher.wait_for_exit(pid)
        return Stopped(pid=pid)

    def install(self) -> Installed:
        """Install the daemon as a systemd user service."""
        unit_path = self._launcher.install_service()
        self.close()
        return Installed(unit=str(unit_path), pid=self.status()["pid"])

    def gc(self, runs: Sequence[str] = (), *, dry_run: bool = False, unlanded: bool = False) -> Collection:
        """Delete the files and refs of `runs`, or of all ended runs if `runs` is empty."""
        options = {"runs": _to_list(runs), "dry_run": dry_run, "unlanded": unlanded}
        return cast(Collection, self._send_request("Gc", **self._get_shell_context(), **options))

    # Getting a plan

    def init(self, **options: Unpack[PlanOptions]) -> NewPlan:
        """Write a starter plan."""
        return self._create_plan("Init", options)

    def draft(self, goal: str, *, fresh: bool = False, **options: Unpack[PlanOptions]) -> RunView:
        """Start a run that drafts a plan for `goal`, or return the existing one.

        Call `save_draft` once the run has succeeded. `options` that `save_draft` would reject are rejected
        here, before the run starts.
        """
        return self._start_run("Draft", goal=goal, fresh=fresh, **_serialize_plan_options(options))

    def save_draft(self, run: str, **options: Unpack[PlanOptions]) -> NewPlan:
        return self._create_plan("Drafted", options, run=run)

    def import_plan(
        self, *, milestone: str | None = None, label: str | None = None, **options: Unpack[PlanOptions]
    ) -> NewPlan:
        """Write a plan from the open GitHub issues of `milestone` or `label`."""
        return self._create_plan("Import", options, milestone=milestone, label=label)

    def plan_schema(self) -> dict[str, Any]:
        return cast(dict[str, Any], self._send_request("PlanSchema"))

    def plan_graph(self, plan: StrPath) -> PlanGraph:
        return cast(PlanGraph, self._send_request("PlanGraph", cwd=self._resolve_cwd(), plan=os.fspath(plan)))

    # Starting work

    def check(self, plan: StrPath) -> PlanCheck:
        return cast(PlanCheck, self._send_request("Check", **self._get_shell_context(), plan=os.fspath(plan)))

    def run(
        self,
        plan: StrPath,
        *,
        milestone: str | None = None,
        cap: int | None = None,
        token_budget: int | None = None,
        take_over: bool = False,
    ) -> RunView:
        return self._start_run(
            "Run",
            plan=os.fspath(plan),
            milestone=milestone,
            cap=cap,
            token_budget=token_budget,
            take_over=take_over,
        )

    def land(
        self,
        plan: StrPath,
        issue: str,
        head: str,
        *,
        authors: Sequence[str] = (),
        fix_round: str | int = "0",
        take_over: bool = False,
    ) -> RunView:
        return self._start_run(
            "Land",
            plan=os.fspath(plan),
            issue=issue,
            head=head,
            authors=_to_list(authors),
            fix_round=str(fix_round),
            take_over=take_over,
        )

    def retry(
        self,
        run: str,
        nodes: Sequence[str],
        *,
        note: str | None = None,
        allow: Sequence[str] = (),
        take_over: bool = False,
    ) -> RunView:
        return self._start_run(
            "Retry", run=run, nodes=_to_list(nodes), note=note, allow=_to_list(allow), take_over=take_over
        )

    def sync(self, plan: StrPath) -> RunView:
        return self._start_run("Sync", plan=os.fspath(plan))

    # Observing

    def ps(self, all: bool = False) -> Runs:
        return cast(Runs, self._send_request("Ps", all=all))

    def show(self, run: str) -> RunView:
        return self._request_run_view("Show", run)

    def design(self, run: str) -> Document:
        return cast(Document, self._send_request("ShowDesign", cwd=self._resolve_cwd(), run=run))

    def report(self, run: str) -> Document:
        return cast(Document, self._send_request("ShowReport", cwd=self._resolve_cwd(), run=run))

    def why(self, run: str, node: str) -> Story:
        return cast(Story, self._send_request("Why", cwd=self._resolve_cwd(), run=run, node=node))

    def wait(self, runs: Sequence[str], any: bool = False, timeout: float | None = None) -> Waited:
        """Block until all `runs`, or one with `any`, have ended or need user action.

        `done` in the result is false if `timeout` seconds pass first.
        """
        deadline = _to_deadline(timeout)
        result: Waited = self._send_request("Wait", cwd=self._resolve_cwd(), runs=_to_list(runs), any=any)
        # Poll by run id, since a plan id could later resolve to a newer run.
        run_ids = [view["run"] for view in result["runs"]]
        while not result["done"] and (remaining := deadline - time.monotonic()) > 0:
            result = self._poll_daemon(
                "Wait", runs=run_ids, any=any, seconds=min(remaining, POLL_TIMEOUT_SECONDS)
            )
        return result

    def notices(self, since: Mapping[str, int], timeout: float | None = None) -> Notices:
        """Return the next holds, asks and endings of the runs in `since`, or none after `timeout` seconds.

        `since` maps each run to a cursor: 0 at first, then the value in the previous result's `since`.
        """
        deadline = _to_deadline(timeout)
        result: Notices = self._send_request("Notices", cwd=self._resolve_cwd(), since=dict(since))
        while result["live"] and not result["notices"] and (remaining := deadline - time.monotonic()) > 0:
            result = self._poll_daemon(
                "Notices", since=result["since"], seconds=min(remaining, POLL_TIMEOUT_SECONDS)
            )
        return result

    def board(self, run: str, since: int = 0, seconds: float = 0) -> Board:
        """Return a run's graph, with each node's blockers, and its timeline.

        The daemon first waits up to `seconds` for a journal row after `since`.
        """
        return cast(
            Board, self._send_request("Board", cwd=self._resolve_cwd(), run=run, since=since, seconds=seconds)
        )

    def work(self, run: str, node: str) -> NodeWork:
        """Return a node's findings and diff."""
        return cast(NodeWork, self._send_request("NodeWork", **self._get_shell_context(), run=run, node=node))

    def log(self, run: str, since: int = 0, node: str | None = None, follow: bool = False) -> Iterator[Row]:
        """Yield the journal rows after `since`, once each and in order; with `follow`, until the run ends."""
        page: LogPage = self._send_request("Log", cwd=self._resolve_cwd(), run=run, since=since, node=node)
        yield from page["rows"]
        while page["more"] or (follow and not page["ended"]):
            position = {"run": page["run"], "node": node, "since": page["seq"]}
            page = self._poll_daemon("Log", **position, seconds=_get_poll_timeout(page))
            yield from page["rows"]

    def activity(self, run: str, node: str | None = None, follow: bool = False) -> Iterator[Activity]:
        """Yield the agent activity of `node`, or of the run itself; with `follow`, until the run ends."""
        page = self.activity_page(run, node)
        yield from page["entries"]
        while page["more"] or (follow and not page["ended"]):
            position = {"run": page["run"], "node": node, "cursor": page["cursor"]}
            page = self._poll_daemon("AgentLog", **position, seconds=_get_poll_timeout(page))
            yield from page["entries"]

    def activity_page(
        self, run: str, node: str | None = None, cursor: object = None, seconds: float = 0
    ) -> ActivityPage:
        """Return the agent activity after `cursor`, which comes from the previous page.

        A `cursor` of None starts at the call in progress, and {} at the first call.
        """
        position = {"run": run, "node": node, "cursor": cursor}
        return cast(
            ActivityPage, self._send_request("AgentLog", cwd=self._resolve_cwd(), **position, seconds=seconds)
        )

    def follow(self, view: RunView, *, fresh_views: bool = True) -> Iterator[tuple[list[Row], RunView]]:
        """Yield the new rows and the view of a run that was just started or attached to, until it settles.

        Fetching a view is expensive for a large plan. If `fresh_views` is false, only the last is current.
        """
        since = view["seq"] if view.get("attached") else 0
        seconds = 0
        while True:
            page: LogPage = self._poll_daemon("Log", run=view["run"], since=since, seconds=seconds)
            if not page["more"] and (fresh_views or page["settled"]):
                view = cast(RunView, {**view, **self._poll_daemon("Show", run=view["run"])})
            yield page["rows"], view
            if page["settled"] and view["settled"] and not page["more"]:
                return
            since, seconds = page["seq"], _get_poll_timeout(page)

    # Control

    def pause(self, run: str) -> RunView:
        return self._request_run_view("Pause", run)

    def resume(self, run: str, token_budget: int | None = None) -> RunView:
        return self._request_run_view("Resume", run, token_budget=token_budget)

    def cancel(self, run: str) -> RunView:
        return self._request_run_view("Cancel", run)

    def answer(self, run: str, ask: str, text: str = "", parts: Mapping[str, str] | None = None) -> RunView:
        return self._request_run_view(
            "Answer", run, env=self._encode_environment(), ask=ask, text=text, parts=dict(parts or {})
        )

    def recover(self, run: str, node: str, *, adopt: bool) -> RunView:
        return self._request_run_view("Recover", run, node=node, adopt=adopt)

    def update_plan(self, run: str, plan: StrPath) -> RunView:
        return self._request_run_view("UpdatePlan", run, plan=os.fspath(plan))

    # Pull requests

    def pr_branch(
        self, milestone: str, *, checkout: StrPath = ".", base: str | None = None, name: str | None = None
    ) -> BundleBranch:
        return cast(
            BundleBranch,
            self._send_checkout_request(checkout, "PrBranch", milestone=milestone, base=base, name=name),
        )

    def pr_open_run(
        self, run: str, *, checkout: StrPath | None = None, base: str | None = None
    ) -> OpenedPull:
        return cast(OpenedPull, self._send_checkout_request(checkout, "PrOpenRun", run=run, base=base))

    def pr_open_text(
        self,
        issues: Sequence[str],
        title: str,
        body: str = "",
        *,
        checkout: StrPath = ".",
        branch: str | None = None,
        base: str | None = None,
    ) -> OpenedPull:
        content = {"issues": _to_list(issues), "title": title, "body": body}
        return cast(
            OpenedPull,
            self._send_checkout_request(checkout, "PrOpenText", **content, branch=branch, base=base),
        )

    def pr_comments(
        self,
        pr: str,
        head: str,
        *,
        checkout: StrPath = ".",
        record: StrPath | None = None,
        bots: str | None = None,
        round: int | None = None,
        dispositions: Sequence[Disposition] = (),
    ) -> ReviewRecord:
        pull_request = {"pr": pr, "head": head, "record": _to_optional_path(record)}
        review = {"bots": bots, "round": round, "dispositions": dispositions}
        return cast(
            ReviewRecord, self._send_checkout_request(checkout, "PrComments", **pull_request, **review)
        )

    def pr_decide(
        self,
        pr: str,
        head: str,
        release_impact: str,
        *,
        checkout: StrPath = ".",
        record: StrPath | None = None,
        update_base: bool = False,
        allow_no_checks: bool = False,
    ) -> Decision:
        pull_request = {
            "pr": pr,
            "head": head,
            "record": _to_optional_path(record),
            "release_impact": release_impact,
        }
        permissions = {"update_base": update_base, "allow_no_checks": allow_no_checks}
        return cast(
            Decision, self._send_checkout_request(checkout, "PrDecide", **pull_request, **permissions)
        )

    # Roles

    def roles(self) -> Roles:
        return cast(Roles, self._send_request("ListRoles", **self._get_shell_context()))

    def set_role(self, name: str, fields: Mapping[str, str | Sequence[str]]) -> Roles:
        return cast(
            Roles, self._send_request("SetRole", **self._get_shell_context(), name=name, fields=dict(fields))
        )

    def unset_role(self, name: str, fields: Sequence[str] = ()) -> Roles:
        return cast(
            Roles,
            self._send_request("UnsetRole", **self._get_shell_context(), name=name, fields=_to_list(fields)),
        )

    def _send_request(self, request_type: str, /, **body: object) -> Any:
        ensure_daemon = self._launcher.start_daemon if self._start_daemon else self._launcher.require_daemon
        return self._connection.send_request(request_type, body, ensure_daemon)

    def _poll_daemon(self, request_type: str, /, **body: object) -> Any:
        """Send a follow-up request, which restarts a crashed daemon but never undoes `daemon stop`.

        `body` must identify runs by id, since the client's directory is not sent.
        """
        ensure_daemon = (
            self._launcher.restart_crashed_daemon if self._start_daemon else self._launcher.require_daemon
        )
        return self._connection.send_request(request_type, {"cwd": "/", **body}, ensure_daemon)

    def _request_run_view(self, request_type: str, run: str, **body: object) -> RunView:
        return cast(RunView, self._send_request(request_type, cwd=self._resolve_cwd(), run=run, **body))

    def _send_checkout_request(self, checkout: StrPath | None, request_type: str, /, **body: object) -> Any:
        return self._send_request(
            request_type, **self._get_shell_context(), checkout=_to_optional_path(checkout), **body
        )

    def _create_plan(self, request_type: str, options: PlanOptions, **body: object) -> NewPlan:
        plan: NewPlan = self._send_request(
            request_type, **self._get_shell_context(), **_serialize_plan_options(options), **body
        )
        if plan["file"]:
            write_plan_file(plan["text"], plan["file"], overwrite=options.get("force", False))
        return plan

    def _start_run(self, request_type: str, **body: object) -> RunView:
        started_by = self._env.get("CRW_PARENT") or _describe_current_process()
        run_id = os.urandom(4).hex()
        return cast(
            RunView,
            self._send_request(
                request_type, **self._get_shell_context(), started_by=started_by, id=run_id, **body
            ),
        )

    def _get_shell_context(self) -> dict[str, object]:
        return {"cwd": self._resolve_cwd(), "env": self._encode_environment()}

    def _encode_environment(self) -> dict[bytes, bytes]:
        return {os.fsencode(name): os.fsencode(value) for name, value in self._env.items()}

    def _resolve_cwd(self) -> str:
        try:
            return os.path.abspath(self._cwd)
        except FileNotFoundError:
            raise Refusal(
                "bad_request", "The current directory no longer exists. Change to another directory."
            ) from None


def _to_deadline(timeout: float | None) -> float:
    return time.monotonic() + (math.inf if timeout is None else timeout)


def _get_poll_timeout(page: LogPage | ActivityPage) -> int:
    return 0 if page["more"] else POLL_TIMEOUT_SECONDS


def _to_list(names: Sequence[str]) -> list[str]:
    """Convert `names` to a list, treating a string as one name instead of a sequence of characters."""
    return [names] if isinstance(names, str) else list(names)


def _serialize_plan_options(options: PlanOptions) -> dict[str, object]:
    paths = {
        "output": _to_optional_path(options.get("output")),
        "like": _to_optional_path(options.get("like")),
    }
    return {**options, **paths, "verify": _to_list(options.get("verify", ()))}


def _to_optional_path(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)


def _describe_current_process() -> str:
    process = psutil.Process()
    try:
        parent = process.parent()
        return f"{process.username()} (pid {process.pid}, {parent.name() if parent else 'no parent'})"
    except psutil.Error:
        return f"uid {os.getuid()} (pid {process.pid})"
