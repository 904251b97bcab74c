"""The MCP tools. Each public method's name and docstring are sent to the model."""

import os
from collections.abc import Callable

from mcp.server.mcpserver import Context

from crwctl.client import Client
from crwctl.display.plans import format_plan_check
from crwctl.display.runs import format_run_list
from crwctl.display.text import strip_control_characters
from crwctl.mcp import parameters, replies
from crwctl.mcp.async_client import call_daemon
from crwctl.mcp.caller import describe_caller
from crwctl.mcp.subscriptions import Subscriptions
from crwctl.mcp.text import format_page, format_reply, quote_text
from crwd.protocol.responses import RunView

_FORMATTER_BY_PART = {
    "summary": replies.format_summary,
    "details": replies.format_details,
    "nodes": replies.format_nodes,
}


class Tools:
    def __init__(self, subscriptions: Subscriptions, max_wait_seconds: float) -> None:
        self._subscriptions = subscriptions
        self._max_wait_seconds = max_wait_seconds

    # Read-only

    async def check(self, plan: parameters.Plan, page: parameters.ListingPage = None) -> str:
        """Validate a plan and say how it would run, or give each fault with its line. Calls no agent.

        The least plan: {verify: "pytest -q", issues: [{id: index, title: Build the index}]}. An issue may add
        description, criteria, regions (the paths that it edits) and after (the ids that it waits for).
        """
        result = await call_daemon(lambda client: client.check(plan))
        if page:
            return format_page(
                map(strip_control_characters, format_plan_check(result)), page, "check", plan=plan
            )
        return format_reply(replies.format_plan_check(result, plan))

    async def wait(
        self, context: Context, runs: parameters.Runs = (), timeout: parameters.Timeout = None
    ) -> str:
        """Wait for the next events that need you in any of your runs: HOLD, ASK, WARNING or ENDED.

        Each is told once, with the next actions. Returns at once if no run is at work. At the time limit
        the runs continue: call it again. Use this instead of polling with show.
        """
        timeout_seconds = self._max_wait_seconds if timeout is None else min(timeout, self._max_wait_seconds)
        return format_reply(
            await self._subscriptions.wait_for_notices(runs, timeout_seconds, context.request_id)
        )

    async def show(
        self, run: parameters.Run, part: parameters.Part = "summary", page: parameters.Page = 1
    ) -> str:
        """Show a run's state, what has stopped, its open asks and next actions; or its design or report."""
        if part == "design" or part == "report":
            document = await call_daemon(
                lambda client: client.design(run) if part == "design" else client.report(run)
            )
            return format_page(quote_text(document["markdown"]), page, "show", run=document["run"], part=part)
        view = await call_daemon(lambda client: client.show(run))
        return format_page(_FORMATTER_BY_PART[part](view), page, "show", run=view["run"], part=part)

    async def explain(self, run: parameters.Run, node: parameters.Node, page: parameters.Page = 1) -> str:
        """Tell why one issue waits or has stopped: its findings, its history, and where its work is saved."""
        explanation = await call_daemon(lambda client: client.why(run, node))
        return format_page(
            replies.format_explanation(explanation), page, "explain", run=explanation["run"], node=node
        )

    async def ps(self, all: parameters.IncludeOlder = False, page: parameters.Page = 1) -> str:
        """List this machine's live runs and those that ended last, with who started each."""
        result = await call_daemon(lambda client: client.ps(all))
        return format_page(map(strip_control_characters, format_run_list(result)), page, "ps", all=all)

    # Starting work

    async def run(
        self,
        context: Context,
        plan: parameters.Plan,
        milestone: parameters.Milestone = None,
        cap: parameters.Cap = None,
        token_budget: parameters.TokenBudget = None,
        take_over: parameters.TakeOver = False,
    ) -> str:
        """Run a plan: agents design, build, review and verify its issues, and land them on a branch.

        Returns at once; then call wait. It spends tokens, and outlives this session. If the same plan is
        running already, this attaches to it. Issues that have landed are not built again.
        """
        return await self._start_run(
            context,
            lambda client: client.run(
                plan, milestone=milestone, cap=cap, token_budget=token_budget, take_over=take_over
            ),
        )

    async def retry(
        self,
        context: Context,
        run: parameters.Run,
        nodes: parameters.Nodes,
        note: parameters.Note = None,
        allow: parameters.Allow = (),
        take_over: parameters.TakeOver = False,
    ) -> str:
        """After a run has ended, start a new one in which these issues continue from their saved work.

        Returns at once, with the new run's id; then call wait.
        """
        return await self._start_run(
            context, lambda client: client.retry(run, nodes, note=note, allow=allow, take_over=take_over)
        )

    async def land(
        self,
        context: Context,
        plan: parameters.Plan,
        issue: parameters.Node,
        head: parameters.Head,
        authors: parameters.Authors = (),
        fix_round: parameters.FixRound = 0,
        take_over: parameters.TakeOver = False,
    ) -> str:
        """Review, verify and land a commit that was made outside a run, as one issue of a plan.

        Returns at once; then call wait, which gives the findings to fix if it does not land.
        """
        return await self._start_run(
            context,
            lambda client: client.land(
                plan, issue, head, authors=authors, fix_round=fix_round, take_over=take_over
            ),
        )

    async def sync(self, context: Context, plan: parameters.Plan) -> str:
        """Merge a plan's base into its target, verified like any landing. Returns at once; then wait."""
        return await self._start_run(context, lambda client: client.sync(plan))

    # Control

    async def answer(
        self,
        run: parameters.Run,
        ask: parameters.Ask,
        text: parameters.Answer = "",
        parts: parameters.Parts = None,
    ) -> str:
        """Answer an open ask, and let the run continue.

        A design_question takes text. A configuration ask says that an agent will not run as it is set up:
        have that fixed first, usually by your user, since answering only tries again.
        """
        return await self._control_run(lambda client: client.answer(run, ask, text, parts))

    async def update(self, run: parameters.Run, plan: parameters.Plan) -> str:
        """Hand a live run the edited file of its plan. Only the issues may differ."""
        return await self._control_run(lambda client: client.update_plan(run, plan))

    async def resume(self, run: parameters.Run, token_budget: parameters.TokenBudget = None) -> str:
        """Let a held or paused run continue, once the cause is gone. Give a budget if its tokens ran out."""
        return await self._control_run(lambda client: client.resume(run, token_budget))

    async def recover(self, run: parameters.Run, node: parameters.Node, adopt: parameters.Adopt) -> str:
        """Settle an agent call that vanished (dispatch_unknown). Look at its checkout first: see explain."""
        return await self._control_run(lambda client: client.recover(run, node, adopt=adopt))

    async def pause(self, run: parameters.Run) -> str:
        """Stop a run's agents, and start nothing more until resume."""
        return await self._control_run(lambda client: client.pause(run))

    async def cancel(self, run: parameters.Run) -> str:
        """End a run and its agents for good. What has landed stays, and unfinished work is saved."""
        return await self._control_run(lambda client: client.cancel(run))

    async def _start_run(self, context: Context, request: Callable[[Client], RunView]) -> str:
        view = await call_daemon(request, env={"CRW_PARENT": describe_caller(context), **os.environ})
        self._subscriptions.add_run(view["run"])
        return format_reply(replies.format_start_result(view))

    async def _control_run(self, request: Callable[[Client], RunView]) -> str:
        view = await call_daemon(request)
        self._subscriptions.add_run(view["run"])
        return format_reply(replies.format_control_result(view))
