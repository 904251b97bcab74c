"""Shell completion of arguments. Names come from a running daemon; completion never starts one."""

import contextlib
import io
import os
import re
import signal
from collections.abc import Callable, Iterator, Mapping

import click
lazy from click.shell_completion import CompletionItem

from crwctl.client import Client
from crwctl.display.text import join_nonempty, strip_control_characters, to_single_line
from crwd.protocol.responses import MilestoneGraph

type Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem[str]]]

COMPLETION_TIMEOUT_SECONDS = 2
# Agents choose some names, and bash inserts a completion into the command line unquoted.
_SHELL_SAFE_PATTERN = r"\w[\w.@/+-]*"

complete_files = click.Path().shell_complete
complete_directories = click.Path(file_okay=False).shell_complete


def make_choice_completer(*choices: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Complete `choices` without restricting the value to them, which is left to the daemon."""
    return lambda _, __, prefix: [choice for choice in choices if choice.startswith(prefix)]


def _make_daemon_completer(
    list_candidates: Callable[[Client, click.Context], Mapping[str, str]],
) -> Completer:
    """Build a completer from `list_candidates`, which returns descriptions by name."""

    def complete_name(ctx: click.Context, param: click.Parameter, prefix: str) -> list[CompletionItem[str]]:
        candidates: Mapping[str, str] = {}
        with _suppress_errors_with_timeout(), Client(start_daemon=False) as client:
            candidates = list_candidates(client, ctx)
        used_names = ctx.params.get(param.name or "") if param.nargs < 0 else None
        return [
            CompletionItem(name, help=to_single_line(strip_control_characters(description)))
            for name, description in candidates.items()
            if name.startswith(prefix)
            and name not in (used_names or ())
            and re.fullmatch(_SHELL_SAFE_PATTERN, name)
        ]

    return complete_name


@contextlib.contextmanager
def _suppress_errors_with_timeout() -> Iterator[None]:
    """Abort the block silently on an error or a timeout. The command itself will report the cause."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(COMPLETION_TIMEOUT_SECONDS)
    with contextlib.suppress(Exception, KeyboardInterrupt), contextlib.redirect_stderr(io.StringIO()):
        yield
    signal.alarm(0)


def _get_first_argument(ctx: click.Context, name: str) -> str:
    """Return the first argument, `name`, which click leaves unparsed while an option lacks its value."""
    return str(ctx.params.get(name) or ctx.args[0])


def _fetch_milestones(client: Client, ctx: click.Context) -> list[MilestoneGraph]:
    return client.plan_graph(os.path.expanduser(_get_first_argument(ctx, "plan")))["milestones"]


@_make_daemon_completer
def complete_runs(client: Client, _: click.Context) -> dict[str, str]:
    summaries = client.ps()["runs"]
    plans = {run["plan"]: "its newest run" for run in summaries}
    return plans | {run["run"]: join_nonempty(run["plan"], run["state"]) for run in summaries}


@_make_daemon_completer
def complete_nodes(client: Client, ctx: click.Context) -> dict[str, str]:
    view = client.show(_get_first_argument(ctx, "run"))
    return {node_id: join_nonempty(node["state"], node["title"]) for node_id, node in view["nodes"].items()}


@_make_daemon_completer
def complete_asks(client: Client, ctx: click.Context) -> dict[str, str]:
    view = client.show(_get_first_argument(ctx, "run"))
    return {ask["id"]: join_nonempty(ask["node"], ask["kind"]) for ask in view["asks"]}


@_make_daemon_completer
def complete_milestones(client: Client, ctx: click.Context) -> dict[str, str]:
    return {milestone["id"]: milestone["title"] for milestone in _fetch_milestones(client, ctx)}


@_make_daemon_completer
def complete_issues(client: Client, ctx: click.Context) -> dict[str, str]:
    milestones = _fetch_milestones(client, ctx)
    return {issue["id"]: issue["title"] for milestone in milestones for issue in milestone["issues"]}


@_make_daemon_completer
def complete_roles(client: Client, _: click.Context) -> dict[str, str]:
    roles = client.roles()["roles"]
    return {"default": "the settings that other roles inherit"} | {
        name: join_nonempty(role["backend"], role["model"]) for name, role in roles.items()
    }
