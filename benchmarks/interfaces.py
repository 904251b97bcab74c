"""Time the Python client, the MCP server and the web page, on live runs of several sizes."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import time
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from playwright.sync_api import sync_playwright

from benchmarks.fixtures import LARGE_PLAN_ISSUE_COUNT, open_harness, use_shell_agents
from benchmarks.report import describe_machine, format_duration, print_table_header, print_table_row
from benchmarks.runs import CRWCTL
from benchmarks.timing import measure_medians
from tests.support.harness import make_issue

ISSUE_COUNTS = 10, 500, LARGE_PLAN_ISSUE_COUNT
REPEAT_COUNT = 5
CHROMIUM_OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def make_tree_issue(index):
    """Return the issue at `index` of a ternary dependency tree."""
    return make_issue(f"n{index}", after=[f"n{(index - 1) // 3}"] if index else [])


def measure_latency(function):
    """Return the median duration of `function`, formatted for the table."""
    return format_duration(*measure_medians(REPEAT_COUNT, function))


def measure_mcp_server(harness):
    server = StdioServerParameters(command=CRWCTL, args=["mcp"], env=harness.env)
    start_time = time.perf_counter()
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        portal.call(client.list_tools)
        yield "MCP: from its start to the list of tools", format_duration(time.perf_counter() - start_time)
        call_show = partial(portal.call, client.call_tool, "show", {"run": "plan"})
        yield "MCP: `show`", f"{measure_latency(call_show)}, {len(call_show().content[0].text):,} characters"


def measure_web_page(harness, issue_count):
    with contextlib.ExitStack() as stack:
        command = [CRWCTL, "web", "plan", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        server = stack.enter_context(subprocess.Popen(command, env=harness.env, **pipes))
        stack.callback(server.terminate)
        url = json.loads(server.stdout.readline())["url"]
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=shutil.which("chromium"),
            args=CHROMIUM_OFFLINE_FLAGS,
            env={"PATH": os.defpath, "HOME": harness.env["HOME"]},
        )

        def load_graph():
            with browser.new_page() as page:
                page.goto(url)
                page.locator(".card").nth(issue_count - 1).wait_for(state="attached")

        yield "Web: from a new tab to the whole graph", measure_latency(load_graph)


def measure_interfaces(issue_count):
    """Yield the title and the cell of each table row."""
    with open_harness() as harness:
        use_shell_agents(harness, build_command="exec sleep 3600")
        run = harness.start_run(*map(make_tree_issue, range(issue_count)))
        harness.wait_for_row(run, "build", "started")
        yield "Python: `show`", measure_latency(partial(harness.client.show, run))
        yield from measure_mcp_server(harness)
        yield from measure_web_page(harness, issue_count)


def main():
    argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__).parse_args()
    print(f"{describe_machine()}\n")
    columns = [dict(measure_interfaces(issue_count)) for issue_count in ISSUE_COUNTS]
    print_table_header("", *(f"{issue_count:,} issues" for issue_count in ISSUE_COUNTS))
    for title in columns[0]:
        print_table_row(title, *(column[title] for column in columns))


if __name__ == "__main__":
    main()
