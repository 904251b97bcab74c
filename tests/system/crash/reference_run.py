"""The reference run of the crash campaign: its plan, its scripted agents and its expected result.

The run includes a design, a fix round, a tier step, a split node, a merge conflict, a re-plan, a close and a
pull request. Each agent's output depends only on its call, so every interleaving produces the same tree.
"""

import threading
from collections import Counter

import psutil

from tests.support.fake_agent import (
    make_approval,
    make_build_report,
    make_design,
    make_design_entry,
    make_finding,
    make_rejection,
    parse_issues_to_plan,
)
from tests.support.github import FakeGitHub
from tests.support.harness import make_issue
from tests.system.crash.counters import CrashCounts, count_calls, count_lost_commits
from tests.system.crash.runner import run_with_crashes

ISSUES = [
    *map(make_issue, ["left", "right", "fix", "tier"]),
    make_issue("split", regions=["split/"]),
    make_issue("late", after=["left", "right"]),
]
EXPECTED_FILES = {
    "both.txt": "left\nright",
    "fix.txt": "fixed",
    "late.txt": "planned again",
    "split/one.txt": "one",
    "split/two.txt": "two",
    "tier.txt": "strong",
}
# The agent calls of a run without crashes, by kind.
EXPECTED_CALL_COUNTS = Counter(explore=6, design=2, audit=2, build=11, review=10, crosscheck=2, reflect=1)


def run_reference_plan(harness, settings, seed):
    """Run the reference plan under the crash `settings`, assert its result, and return its CrashCounts."""
    add_agent_rules(harness.fake_agent)
    plan = harness.write_plan(
        *ISSUES, design=True, pr_base="main", shared="both.txt", setup="true", verify="! grep -rs faulty ./*"
    )
    with FakeGitHub(harness) as github:
        threading.Thread(target=github.serve_forever, daemon=True).start()
        result = run_with_crashes(harness, plan, settings, seed, **github.env)
        github.shutdown()
    assert_delivered_once(harness, github, result.view)
    run = result.view["run"]
    repeated_count, interrupted_count = count_calls(
        harness.fake_agent.calls, harness.list_rows(run, "call"), result.killed_calls, EXPECTED_CALL_COUNTS
    )
    return CrashCounts(
        runs=1,
        kills=result.kill_count,
        repeated_calls=repeated_count,
        interrupted_calls=interrupted_count,
        lost_commits=count_lost_commits(harness, run),
        orphans=len(result.orphans),
    )


def assert_delivered_once(harness, github, view):
    """Assert the expected tree, one landing for each node, one pull request and one merge request."""
    assert view["state"] == "succeeded", (view["reason"], view["detail"])
    assert [github.get_head(pull) for pull in github.pulls] == [harness.run_git("rev-parse", "bundle/plan")]
    assert [ask["kind"] for ask in view["asks"]] == ["merge_request"]
    files = {path: harness.run_git("show", f"bundle/plan:{path}") for path in harness.list_files()}
    assert files == EXPECTED_FILES

    expected_nodes = sorted(issue["id"] for issue in ISSUES)
    reflog = harness.run_git("reflog", "--format=%gs", "bundle/plan").splitlines()
    assert reflog.pop() == "crwd: create the target"
    reflog_nodes = [node for message in reflog for node in message.removeprefix("crwd: land ").split(", ")]
    assert sorted(reflog_nodes) == expected_nodes
    assert sorted(row["node"] for row in harness.list_rows(view["run"], "node", "landed")) == expected_nodes


def add_agent_rules(fake_agent):
    build_started = {"left": threading.Event(), "right": threading.Event()}

    def build_conflicting_node(call):
        if "/r0/" not in call.step:
            call.write_file("both.txt", "left\nright\n")
            return make_build_report()
        # Both nodes start from the same commit, so the second one to land has a merge conflict.
        build_started[call.node].set()
        for event in build_started.values():
            event.wait()
        if psutil.pid_exists(call.pid):  # A reboot may have killed the agent during the wait.
            call.write_file("both.txt", f"{call.node}\n")
        return make_build_report(plan_mismatch="The file is shared.")

    fake_agent.add_rule("design", build_design)
    fake_agent.add_rule("build", build_independent_node)
    fake_agent.add_rule("build", build_conflicting_node, node="left")
    fake_agent.add_rule("build", build_conflicting_node, node="right")
    fake_agent.add_rule("review", review_node)


def build_design(call):
    is_replan = call.step.startswith("signal")
    return make_design(*(build_design_entry(node, is_replan) for node in parse_issues_to_plan(call)))


def build_design_entry(node, is_replan):
    if node != "split":
        return make_design_entry(node, approach="planned again" if is_replan else "planned first")
    sub_tasks = [
        {
            "id": name,
            "summary": name,
            "edit_regions": [f"split/{name}.txt"],
            "done_condition": "",
            "after": [],
        }
        for name in ("one", "two")
    ]
    return make_design_entry(node, size_fit="split", edit_regions=["split/"], sub_tasks=sub_tasks)


def build_independent_node(call):
    sub_task = "two" if "one (done)" in call.prompt else "one"
    path, text = {
        "fix": ("fix.txt", "fixed" if "REVIEW FINDINGS" in call.prompt else "faulty"),
        "tier": ("tier.txt", "strong" if call.role == "executor-t1" else "faulty"),
        "split": (f"split/{sub_task}.txt", sub_task),
        "late": ("late.txt", "planned again" if "planned again" in call.prompt else "planned first"),
    }[call.node]
    call.write_file(path, f"{text}\n")
    return make_build_report()


def review_node(call):
    is_faulty = any("faulty" in file.read_text() for file in call.cwd.glob(f"{call.node}.txt"))
    return make_rejection(make_finding(file=f"{call.node}.txt")) if is_faulty else make_approval()
