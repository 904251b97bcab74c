"""The recorded scenarios.

The tests answer calls from a scenario's `answers`, so those must not change once a release is recorded.
An answer depends on the step alone, never on the prompt or on the order of calls.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import psutil

from tests.journal.formats.driver import ADOPTED_NODE, append_step, build_node, wait_until_settled
from tests.support.fake_agent import (
    NO_REPLY,
    RawReply,
    make_approval,
    make_audit,
    make_build_report,
    make_decision,
    make_design,
    make_design_entry,
    make_minor_finding,
    make_question,
    make_rejection,
)
from tests.support.harness import make_issue


@dataclass(frozen=True)
class Scenario:
    record: Callable
    answers: dict
    uses_github: bool


SCENARIOS = {}
QUOTA = RawReply(status="quota")
VERIFY = "checkpoint verify && test ! -e faulty"


def register_scenario(answers=(), *, uses_github=False):
    def register_function(record):
        SCENARIOS[record.__name__.removeprefix("record_")] = Scenario(record, dict(answers), uses_github)
        return record

    return register_function


def build_faulty(call):
    call.write_file("faulty", "")
    return build_node(call, "failed")


def build_corrected(call):
    (call.cwd / "faulty").unlink()
    return build_node(call)


def build_conflict_repair(call):
    lines = call.read_file("a.txt").splitlines(keepends=True)
    call.write_file("a.txt", "".join(line for line in lines if not line.startswith(("<<<", "===", ">>>"))))
    return build_node(call)


def build_shared_file(call):
    append_step(call, "shared.lock")
    append_step(call, "outside-regions.txt")
    return build_node(call)


def build_until_quota(call):
    append_step(call)
    return QUOTA


def build_nested_repository(call):
    call.write_file("nested/.git/HEAD", "ref: refs/heads/main\n")
    for name in ("objects", "refs"):
        (call.cwd / "nested/.git" / name).mkdir()
    return build_node(call)


def create_draft(*predecessors):
    fields = {"description": "Write it.", "criteria": ["It exists."], "after": predecessors}
    issues = [make_issue("drafted-issue", **fields)]
    return {"name": "drafted", "title": "Write a file", "criteria": [], "issues": issues, "assumptions": []}


def kill_wrapper(call):
    psutil.Process(call.pid).parent().kill()


REPORT_MISMATCH = partial(build_node, plan_mismatch="The file has another format.")
REQUEST_RESEARCH = partial(build_node, outcome="needs_research", research_question="Which encoding?")
SYMBOL_ENTRY = make_design_entry(
    "a", edit_regions=["a.txt#Parser.read"], decision_refs=["d1"], tests_first=["It reads."]
)
OPEN_QUESTIONS = [make_question("the layout"), make_question("the encoding", "authority: the owner decides")]
DISPOSITIONS = [{"finding": "r1.1", "disposition": "folded", "reason": "It is now decided."}]


@register_scenario(
    {
        "design/design": make_design(SYMBOL_ENTRY, "b", decisions=[make_decision("d1")]),
        "design/r1/audit": make_audit("The decision has no evidence."),
        "design/r1/fix/design": make_design(
            SYMBOL_ENTRY,
            make_design_entry("b", order_after=["a"]),
            decisions=[make_decision("d1", "Use UTF-8 text.")],
            dispositions=DISPOSITIONS,
        ),
        "lane/a/*/build": build_shared_file,
        "lane/a/*/check": make_approval(make_minor_finding()),
    }
)
def record_design(recorder):
    """The plan sets every optional field but `pr_base` and `surfaces`."""
    recorder.harness.commit_files({".gitignore": "cache/\nlocal.env\n"})
    (recorder.harness.repo / "local.env").write_text("MODE=test\n")
    recorder.add_point("explorers", "design/background/*", "design/background/*", "done-when")
    recorder.add_point("audit_fix", "design/r1/fix/design")
    recorder.add_point("second_audit", "design/r2/audit")
    recorder.add_point("setup", "setup", after=("release", "granted"))
    recorder.add_point("build", "lane/a/t0/r0/build")
    recorder.add_point("second_node_review", "lane/b/t0/r0/check")
    recorder.add_point("reflection", "*/reflect")
    first = make_issue(
        "a",
        description="Parse the file, including «quotes».",
        criteria=["It parses."],
        regions=["a.txt#Parser.read", {"path": "old/", "change": "delete"}],
        done_when="checkpoint done-when && test -e a.txt",
        closes=12,
        group="parser",
    )
    second = make_issue("b", regions=[{"path": "b.txt", "exclusive": True}], group="parser")
    milestone = {"id": "m1", "title": "The parser", "criteria": ["Both exist."], "grade": "C3"}
    run = recorder.start_run(
        milestones=[milestone | {"required_commands": "test -e b.txt", "issues": [first, second]}],
        design=True,
        target="bundle/parser",
        base="main",
        cap=2,
        setup="checkpoint setup && mkdir -p cache && touch cache/entry setup.log",
        teardown="rm -f setup.log",
        verify="test -e local.env",
        verify_node="test -e setup.log",
        verify_jobs=2,
        verify_retries=1,
        copy="local.env",
        keep="cache",
        shared="shared.lock",
        sandbox={"network": True, "writable": ["~/.cache"]},
        pass_env="REGISTRY_TOKEN",
    )
    recorder.finish_run(run)
    recorder.finish_run(recorder.record_ended("succeeded", run))


@register_scenario(
    {
        "design/design": make_design("a", questions=OPEN_QUESTIONS),
        "design/r1/answers/design": make_design("a", questions=OPEN_QUESTIONS[1:]),
        "design/r1/audit": QUOTA,
        "design/r1/audit@2": make_audit("The encoding is undecided."),
        "design/r1/fix/design": make_design("a", questions=OPEN_QUESTIONS, dispositions=DISPOSITIONS),
        "design/r2/answers/design": make_design("a"),
    }
)
def record_questions(recorder):
    recorder.add_point("architect", "design/design")
    recorder.add_point("explorer", "design/r1/*/explore")
    recorder.add_point("owner_ask_open", "hold:quota")
    recorder.add_point("owner_ask_answered", "design/r2/answers/design")
    recorder.finish_run(recorder.start_run("a", design=True))


@register_scenario(
    {
        "lane/a/t0/r0/check": make_rejection(),
        "lane/a/t0/r1/build": build_faulty,
        "lane/a/t0/r2/build": lambda call: build_corrected(call) | {"outcome": "not an outcome"},
        "lane/a/t0/r2/build/repair": make_build_report("budget_exhausted"),
    }
)
def record_fix_round(recorder):
    recorder.add_point("review", "lane/a/t0/r0/check")
    recorder.add_point("review_fix", "lane/a/t0/r1/build")
    recorder.add_point("verification_fix", "lane/a/t0/r2/build")
    recorder.add_point("answer_repair", "lane/a/t0/r2/build/repair")
    recorder.add_point("last_review", "lane/a/t0/r2/check")
    recorder.finish_run(recorder.start_run("a", verify=VERIFY))


@register_scenario({"lane/a/t0/r0/build": REQUEST_RESEARCH})
def record_research(recorder):
    recorder.add_point("explorer", "lane/a/t0/r0/research/explore")
    recorder.add_point("build", "lane/a/t0/r1/build")
    recorder.finish_run(recorder.start_run("a"))


@register_scenario({"lane/a/t0/r0/build": RawReply(status="overflow"), "lane/a/t0/*/check": make_rejection()})
def record_tier_step(recorder):
    recorder.add_point("last_review", "lane/a/t0/r2/check")
    recorder.add_point("build", "lane/a/t1/*/build")
    recorder.finish_run(recorder.start_run("a"))


SUB_TASKS = [
    {"id": name, "summary": name, "edit_regions": ["a.txt"], "done_condition": "It exists.", "after": after}
    for name, after in [("one", []), ("two", ["one"])]
]


@register_scenario(
    {"design/design": make_design(make_design_entry("a", size_fit="split", sub_tasks=SUB_TASKS))}
)
def record_split(recorder):
    recorder.add_point("second_sub_task", "lane/a/t0/r1/build")
    recorder.add_point("verification", "verify-node")
    recorder.add_point("review", "lane/a/t0/r1/check")
    recorder.finish_run(recorder.start_run("a", design=True, verify_node="checkpoint verify-node"))


@register_scenario({"lane/a/t0/r1/build": build_conflict_repair})
def record_conflict(recorder):
    recorder.add_action(
        "lane/a/t0/r0/build", lambda _: recorder.harness.commit_files({"a.txt": "owner\n"}, "bundle/plan")
    )
    recorder.add_point("repair", "lane/a/t0/r1/build")
    recorder.add_point("review", "lane/a/t0/r1/check")
    recorder.finish_run(recorder.start_run("a"))


@register_scenario()
def record_landing(recorder):
    """`b` is queued behind `a`, whose batch is the only one that reports the event `batch`."""
    first_batch_started = threading.Event()

    def wait_for_second_submission(_):
        first_batch_started.set()
        recorder.wait_for_row("land", "started", count=2)

    recorder.add_action("lane/b/*/check", lambda _: first_batch_started.wait())
    recorder.add_action("batch", wait_for_second_submission)
    recorder.add_point("batch_verification", "batch", after=("land", "started"))
    recorder.add_point("before_ref_move", "before-move", after=("turn", "move"))
    recorder.add_point("after_ref_move", "after-move", after=("turn", "move"))
    verify = "test ! -e a.txt || test -e b.txt || checkpoint batch"
    recorder.finish_run(recorder.start_run("a", "b", verify=verify, verify_node="true"))


@register_scenario(
    {
        "design/design": make_design("a", "b", "c"),
        "lane/[ab]/*/build": REPORT_MISMATCH,
        "signal/*/design": make_design(make_design_entry("c", approach="Use the other format.")),
    }
)
def record_replan(recorder):
    recorder.add_point("architect", "signal/*/design", "lane/b/t0/r0/check")
    recorder.add_point("audit", "signal/*/audit")
    recorder.add_point("build", "lane/c/t0/r0/build")
    recorder.finish_run(
        recorder.start_run("a", make_issue("b", after="a"), make_issue("c", after="b"), design=True)
    )


@register_scenario({"design/design": make_design("a"), "signal/*/design": make_design("b")})
def record_plan_update(recorder):
    def add_issue(_):
        recorder.client.update_plan(
            "plan", recorder.harness.write_plan("a", make_issue("b", after="a"), design=True)
        )

    recorder.add_action("lane/a/t0/r0/build", add_issue)
    recorder.add_point("architect", "lane/a/t0/r0/build", "signal/*/design")
    recorder.add_point("added_node", "lane/b/t0/r0/build")
    recorder.finish_run(recorder.start_run("a", design=True))


@register_scenario({"design/design": make_design("a"), "run/close/c0/crosscheck/bugs/*": make_rejection()})
def record_close(recorder):
    recorder.add_point("final_gate", "final-gate")
    recorder.add_point("qa_capture", "run/close/c0/qa/r0/capture")
    recorder.add_point("qa_judgments", "*/c0/qa/r0/function/judgment", "*/c0/qa/r0/appearance/judgment")
    recorder.add_point("crosscheck", "*/c0/crosscheck/criteria/*", "*/c0/crosscheck/bugs/*")
    recorder.add_point("correction", "run/close/c0/fix/r0/build")
    recorder.add_point("correction_crosscheck", "*/fix/crosscheck/criteria/*", "*/fix/crosscheck/bugs/*")
    recorder.add_point("before_ref_move", "before-move", after=("crosscheck", "completed"))
    recorder.add_point("after_ref_move", "after-move", after=("crosscheck", "completed"))
    recorder.add_point("reflection", "*/reflect")
    run = recorder.start_run(
        "a", design=True, surfaces="web", grade="C4", required_commands="checkpoint final-gate"
    )
    recorder.finish_run(run)
    recorder.finish_run(recorder.record_ended("succeeded", run))


MISALIGNMENT = {"decision_id": "d1", "observed": "It is binary.", "affected_nodes": ["a"], "evidence": []}


@register_scenario(
    {
        "design/design": make_design(
            make_design_entry("a", decision_refs=["d1"]), decisions=[make_decision("d1")]
        ),
        "*/reflect": {"verdict": "MISALIGNED", "misaligned": [MISALIGNMENT]},
        "*/replan/design": make_design(decisions=[make_decision("d2")]),
    }
)
def record_close_restart(recorder):
    """The owner commits to the target during the first close. The second ends misaligned."""
    recorder.add_action(
        "*/c0/qa/r0/capture", lambda _: recorder.harness.commit_files({"owner.txt": "x\n"}, "bundle/plan")
    )
    recorder.add_point("qa_self_judgment", "run/close/c1/qa/r0/judgment")
    recorder.add_point("proposal", "*/replan/design")
    recorder.finish_run(recorder.start_run("a", design=True, surfaces="tui"), "escalated")


@register_scenario(uses_github=True)
def record_pull_request(recorder):
    github = recorder.github
    github.check_runs = [("test", None)]
    github.before_response["pulls.list"] = partial(recorder.handle_event, "pulls.list")
    github.before_response["pulls.create"] = partial(recorder.handle_event, "pulls.create")
    recorder.add_point("push_in_flight", "after-push")
    recorder.add_point("pushed", "pulls.list")
    recorder.add_point("opened", "pulls.create")
    run = recorder.start_run(make_issue("a", closes=7), pr_base="main")
    recorder.wait_for_row("hold", "raised")
    recorder.record_point("checks_pending")
    github.check_runs = [("test", "success")]
    recorder.finish_run(run)
    recorder.finish_run(recorder.record_ended("merge_requested", run))


@register_scenario()
def record_land(recorder):
    head = recorder.harness.commit_files({"a.txt": "by hand\n", "other.txt": "by hand\n"}, "feature")
    recorder.add_point("verification", "verify")
    recorder.add_point("review", "lane/a/check")
    plan = recorder.harness.write_plan("a", verify=VERIFY)
    run = recorder.client.land(plan, "a", head, authors=["thread:author"], fix_round=1)["run"]
    recorder.finish_run(run)
    recorder.finish_run(recorder.record_ended("succeeded", run))


@register_scenario()
def record_sync(recorder):
    recorder.finish_run(recorder.start_run("a", verify=VERIFY))
    recorder.finish_run(recorder.client.sync("../plan.json")["run"])
    recorder.harness.commit_files({"base.txt": "new on main\n"})
    recorder.add_point("verification", "verify")
    run = recorder.client.sync("../plan.json")["run"]
    recorder.finish_run(run)
    recorder.finish_run(recorder.record_ended("succeeded", run))


@register_scenario(
    {
        "run/r1/draft": QUOTA,
        "run/r1/draft@2": create_draft("unknown-issue"),
        "run/r2/redraft": QUOTA,
        "run/r2/redraft@2": create_draft(),
    }
)
def record_draft(recorder):
    for pattern in ("run/r1/draft@2", "run/r2/redraft@2"):
        recorder.add_interruption(pattern, lambda _: recorder.client.cancel(recorder.get_newest_run()))
        recorder.finish_run(
            recorder.client.draft("Write a file.", verify="true", fresh=True)["run"], "cancelled"
        )
    recorder.add_point("draft", "run/r1/draft@2")
    recorder.add_point("redraft", "run/r2/redraft@2")
    run = recorder.client.draft("Write a file.", verify="true", fresh=True)["run"]
    recorder.finish_run(run)
    recorder.record_point("succeeded")
    recorder.finish_run(run)


def build_unless_blocked(call):
    """Blocked the first time. A retry starts from the saved work, which has the file."""
    if (call.cwd / "a.txt").exists():
        append_step(call, "other.txt")
        return build_node(call)
    return build_node(call, "blocked_scope", gap="It needs other.txt.")


@register_scenario({"design/design": make_design("a", "b", "c"), "lane/a/*/build": build_unless_blocked})
def record_retry(recorder):
    run = recorder.start_run(make_issue("a", after="c"), make_issue("b", after="a"), "c", design=True)
    recorder.finish_run(run, "escalated")
    recorder.add_point("build", "lane/a/t0/r0/build")
    recorder.finish_run(recorder.record_ended("escalated", run, "retry"))


@register_scenario(
    {
        "design/design": RawReply(status="completed", output=make_design("a", "b", "c"), tokens=5_000_000),
        "lane/[ab]/*/build": REPORT_MISMATCH,
        "signal/*/design": make_design("c"),
        "signal/*/audit": make_audit("The re-plan is wrong."),
    }
)
def record_replan_rejected(recorder):
    run = recorder.start_run("a", make_issue("b", after="a"), make_issue("c", after="b"), design=True)
    recorder.finish_run(run, "escalated")
    recorder.finish_run(recorder.record_ended("escalated", run))


@register_scenario(
    {"lane/a/t0/r0/build": build_until_quota, "lane/a/t0/r0/check": RawReply(status="refused")}
)
def record_holds(recorder):
    recorder.add_point("quota", "hold:quota")
    recorder.add_point("second_try", "lane/a/t0/r0/build@2")
    recorder.add_point("configuration_ask", "hold:unit_check_tool_failed")
    recorder.finish_run(recorder.start_run("a"))


@register_scenario()
def record_base_red(recorder):
    recorder.add_point("held", "hold:base_red")
    recorder.add_point("build", "lane/a/t0/r0/build")
    recorder.finish_run(recorder.start_run("a", verify="test -e a.txt"))
    recorder.record_resumed("resumed", "held")


@register_scenario()
def record_dispatch_unknown(recorder):
    for node in ("absent", ADOPTED_NODE):
        recorder.add_interruption(f"lane/{node}/t0/r0/build", kill_wrapper)
    recorder.add_point("held", "hold:dispatch_unknown")
    recorder.add_point("recovered", "lane/absent/t0/r0/build@2")
    recorder.finish_run(recorder.start_run("absent", ADOPTED_NODE))


@register_scenario()
def record_pause(recorder):
    def pause_run(_):
        recorder.client.pause("plan")

    recorder.add_interruption("lane/a/t0/r0/build", pause_run)
    run = recorder.start_run("a")
    recorder.wait_for_row("hold", "raised")
    recorder.add_point("paused", "hold:paused")
    recorder.finish_run(run)


@register_scenario({"design/design*": RawReply(status="completed", output=make_design("a"), tokens=1000)})
def record_budget(recorder):
    recorder.add_point("exhausted", "hold:budget_exhausted")
    recorder.add_point("raised", "lane/a/t0/r0/build")
    run = recorder.start_run("a", design=True, token_budget=1000)
    recorder.wait_for_row("hold", "raised")
    recorder.finish_run(run)


@register_scenario(
    {"lane/b/*/build": RawReply(status="quota", retry_at=datetime(2100, 1, 1, tzinfo=UTC).timestamp())}
)
def record_permit(recorder):
    """Another run exhausts the quota during a review. Only the review's `permit` file lets it be adopted."""

    def exhaust_quota(_):
        recorder.start_run("b", name="other")
        recorder.wait_for_row("hold", "raised")

    head = recorder.harness.commit_files({"a.txt": "by hand\n"}, "feature")
    recorder.add_action("lane/a/check", exhaust_quota)
    recorder.add_point("review", "lane/a/check")
    recorder.finish_run(recorder.client.land(recorder.harness.write_plan("a"), "a", head)["run"])


HELD_STEPS = [
    "design/background/*/explore",
    "design/design",
    "lane/a/t0/r0/research/explore",
    "*/c0/qa/r0/capture",
    "*/c0/qa/r0/judgment",
    "*/c0/crosscheck/bugs/opinion",
    "*/c0/reflection/reflect",
]


@register_scenario(
    {
        **dict.fromkeys(HELD_STEPS, QUOTA),
        "design/design@2": make_design("a"),
        "lane/a/t0/r0/build": REQUEST_RESEARCH,
    }
)
def record_held_steps(recorder):
    """Each kind of step that calls an agent or runs a command is held once."""
    for event in ("verify-node", "batch"):
        recorder.add_action(event, lambda _: NO_REPLY)
    recorder.add_point("reflection", "*/reflect@2")
    require_reply = 'test -n "$(checkpoint {})" || kill $$'.format
    run = recorder.start_run(
        "a",
        design=True,
        surfaces="web",
        verify=f"test ! -e a.txt || {require_reply('batch')}",
        verify_node=require_reply("verify-node"),
    )
    recorder.finish_run(run)


@register_scenario(
    {
        "design/design": make_design("a"),
        "lane/a/t0/r0/build": REQUEST_RESEARCH,
        "lane/nested/*/build": build_nested_repository,
    }
)
def record_cancellations(recorder):
    """One plan is cancelled during each kind of step in turn. Another has work that cannot be saved."""

    def cancel_run(_):
        recorder.client.cancel("plan")

    unsaveable = recorder.start_run("nested", name="other", target="bundle/plan")
    assert wait_until_settled(recorder.client, unsaveable)["reason"] == "work_unsaveable"
    overlapping = recorder.start_run("nested", name="overlapping", target="bundle/plan")
    recorder.wait_for_row("node", "waiting")
    recorder.client.cancel(overlapping)
    successor = recorder.start_run("b", name="other", target="bundle/plan", take_over=True)
    recorder.finish_run(unsaveable, "stopped")
    recorder.finish_run(successor)

    start_run = partial(
        recorder.start_run,
        make_issue("a", done_when="checkpoint done-when"),
        design=True,
        surfaces="web",
        verify="test ! -e a.txt || checkpoint batch",
        verify_node="true",
    )
    design_events = ["done-when", "design/design", "*/audit"]
    lane_events = ["*/research/explore", "lane/a/t0/r1/build", "*/check", "batch"]
    for pattern in [*design_events, *lane_events, "*/capture", "*/judgment", "*/opinion", "*/reflect"]:
        recorder.add_interruption(pattern, cancel_run)
        recorder.finish_run(run := start_run(), "cancelled")
    recorder.finish_run(recorder.record_ended("cancelled", run))
