"""Runs, take-overs, cancels, pauses and answers in random order, checked against a model of the journal."""

import contextlib
import queue
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from crwctl.client import Refusal
from crwd.protocol.responses import FINAL_STATES
from tests.support.fake_agent import (
    TIMEOUT_SECONDS,
    RawReply,
    build_node,
    make_design,
    make_design_entry,
    parse_issues_to_plan,
)
from tests.support.handlers import report_mismatch
from tests.support.harness import Harness, make_issue

MAX_LANES, MAX_LANES_PER_RUN, MAX_VERIFY_JOBS = 3, 2, 2
# Plans "a" and "b" share a target branch. Their regions overlap both within a plan and between the plans.
REGION_BY_NODE = {"a1": "x", "a2": "y", "a3": "x", "a4": "z", "b1": "y", "b2": "w", "b3": "z"}
PLANS = st.sampled_from("ab")
BUILD_REPLIES = st.sampled_from(
    [
        build_node,
        build_node,
        report_mismatch,
        report_mismatch,
        RawReply(status="refused"),
        RawReply(status="quota"),
    ]
)


class JournalModel:
    """Asserts invariants over the rows of all runs, in order. It shares no code with crwd's reducers."""

    def __init__(self):
        self.plan_by_live_run = {}
        self.revision_by_run = {}
        self.runs_with_pending_signal = set()
        self.lane_holders = set()  # (run, node)
        self.region_holders = set()  # (run, node)
        self.slots = {}  # (run, node, step) -> (slot type, run)
        self.landed_commits = []

    def apply_row(self, row):
        run, node_key, event = row["run"], (row["run"], row["node"]), (row["op"], row["status"])
        if event == ("run", "started"):
            plan = row["data"]["plan"]
            assert plan not in self.plan_by_live_run.values(), f"plan {plan} has two live runs"
            self.plan_by_live_run[run] = plan
        elif run not in self.plan_by_live_run:
            is_cleanup = row["op"] in ("call", "saved", "sweep") or row["status"] == "superseded"
            assert is_cleanup, f"run {run} wrote {event} after it had ended"
        elif row["op"] == "run" and row["status"] in (*FINAL_STATES, "paused"):
            assert ("move", run) not in self.slots.values(), f"run {run} stopped during a ref update"
            has_ended = row["status"] != "paused"
            self._release_resources(lambda key: key[0] == run, include_regions=has_ended)
            if has_ended:
                del self.plan_by_live_run[run]
        elif row["op"] == "release":
            self._acquire_lane(node_key, row)
        elif event in (("hold", "raised"), ("node", "landed"), ("node", "escalated")):
            self._release_resources(lambda key: key[:2] == node_key, include_regions=row["op"] == "node")
            if event == ("node", "landed") and not row["data"]["source_run"]:
                self.landed_commits.append(row["data"]["commit"])
        elif row["op"] == "turn":
            self._update_slot((*node_key, row["step"]), row["status"])
        elif row["op"] == "ledger":
            self.revision_by_run[run] = row["data"]["number"]
        elif row["op"] == "bind":
            self.runs_with_pending_signal.add(run)
        elif row["op"] == "signal":
            self.runs_with_pending_signal.remove(run)

    def _acquire_lane(self, node_key, row):
        run, node = node_key
        if row["status"] == "granted":
            assert run not in self.runs_with_pending_signal, f"node {node} started while a signal was pending"
            assert row["data"]["revision"] == self.revision_by_run.get(run)
            held_regions = {REGION_BY_NODE[holder] for _, holder in self.region_holders}
            assert REGION_BY_NODE[node] not in held_regions, f"node {node} started while its region was held"
        self.region_holders.add(node_key)
        self.lane_holders.add(node_key)
        assert len(self.lane_holders) <= MAX_LANES
        assert sum(holder_run == run for holder_run, _ in self.lane_holders) <= MAX_LANES_PER_RUN

    def _update_slot(self, slot_key, status):
        self.slots.pop(slot_key, None)
        if status != "returned":
            self.slots[slot_key] = status, slot_key[0]
        slot_counts = Counter(slot_type for slot_type, _ in self.slots.values())
        assert slot_counts["verify"] + slot_counts["spare"] <= MAX_VERIFY_JOBS
        assert slot_counts["spare"] < MAX_VERIFY_JOBS
        assert slot_counts["move"] <= 1

    def _release_resources(self, matches_key, *, include_regions):
        self.lane_holders = {key for key in self.lane_holders if not matches_key(key)}
        if include_regions:
            self.region_holders = {key for key in self.region_holders if not matches_key(key)}
        self.slots = {key: slot for key, slot in self.slots.items() if not matches_key(key)}


def build_design(call):
    nodes = parse_issues_to_plan(call)
    return make_design(*(make_design_entry(node, edit_regions=[REGION_BY_NODE[node]]) for node in nodes))


class ConcurrentRunsMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.harness = Harness(Path(tempfile.mkdtemp()))
        self.harness.write_config(lanes=MAX_LANES, verify_jobs=MAX_VERIFY_JOBS)
        self.client = self.harness.client
        self.runs = {}  # Used as an ordered set.
        self.pending_builds = queue.Queue()  # The reply queue of each blocked build call.
        self.harness.fake_agent.add_rule("build", self._wait_for_reply)
        self.harness.fake_agent.add_rule("design", build_design)

    def _wait_for_reply(self, call):
        self.pending_builds.put(reply_queue := queue.Queue())
        reply = reply_queue.get()
        is_agent_alive = any(process.pid == call.pid for process in self.harness.list_processes())
        return reply if is_agent_alive else RawReply(status="quota")

    def _start_run(self, plan, take_over):
        issues = [
            make_issue(node, regions=[region]) for node, region in REGION_BY_NODE.items() if node[0] == plan
        ]
        path = self.harness.write_plan(
            *issues, name=plan, target="bundle/both", cap=MAX_LANES_PER_RUN, design=plan == "a"
        )
        run = self.client.run(path, take_over=take_over)["run"]
        self.runs[run] = None
        return run

    @initialize()
    def start_both_plans(self):
        self.start_plan("a", take_over=False)
        self.start_plan("b", take_over=False)

    @rule(plan=PLANS, take_over=st.booleans())
    def start_plan(self, plan, take_over):
        self._start_run(plan, take_over)

    @rule(replies=st.lists(BUILD_REPLIES, min_size=1, max_size=4))
    def reply_to_builds(self, replies):
        # The timeout affects only which interleavings are explored.
        with contextlib.suppress(queue.Empty):
            for reply in replies:
                self.pending_builds.get(timeout=0.5).put(reply)

    @rule(plan=PLANS, command=st.sampled_from(["cancel", "pause", "resume", "resume"]))
    def send_command(self, plan, command):
        with contextlib.suppress(Refusal):
            getattr(self.client, command)(plan)

    @rule(plan=PLANS)
    def answer_open_asks(self, plan):
        for ask in self.client.show(plan)["asks"]:
            with contextlib.suppress(Refusal):
                self.client.answer(plan, ask["id"])

    def _replay_journal(self):
        # The runs' logs are read sequentially, so only the rows written before the first read are complete.
        max_seq = max((self.client.show(run)["seq"] for run in self.runs), default=0)
        model, rows = JournalModel(), [row for run in self.runs for row in self.client.log(run)]
        for row in sorted(rows, key=lambda row: row["seq"]):
            if row["seq"] <= max_seq:
                model.apply_row(row)
        return model

    @invariant()
    def check_journal_against_model(self):
        self._replay_journal()

    def teardown(self):
        try:
            self._assert_runs_finish_without_leaks()
        finally:
            self.harness.close()
            shutil.rmtree(self.harness.root)

    def _assert_runs_finish_without_leaks(self):
        for plan in "ab" if self.runs else ():
            self.send_command(plan, "cancel")
        self.harness.fake_agent.add_rule("build", build_node)
        final_runs = [self._start_run(plan, take_over=False) for plan in "ab"]
        views = self.client.wait(list(self.runs), timeout=TIMEOUT_SECONDS)["runs"]
        # Each landing of the slower run restarts the close of the faster run.
        outcomes = {view["reason"] or view["state"] for view in views if view["run"] in final_runs}
        assert outcomes - {"final_gate_unsettled"} == {"succeeded"}
        model = self._replay_journal()
        assert not any([model.plan_by_live_run, model.lane_holders, model.region_holders, model.slots])
        reflog_commits = self.harness.run_git("reflog", "--format=%H", "bundle/both").split()
        assert reflog_commits[-2::-1] == list(dict.fromkeys(model.landed_commits))
        assert self.harness.list_files("bundle/both") == {f"{node}.txt" for node in REGION_BY_NODE}
        assert not self.harness.list_processes()
        assert not list(self.harness.paths.slots.iterdir())
        assert "Traceback" not in self.harness.paths.log.read_text()


# The daemon's threads make examples nondeterministic, so a failing example is reported without shrinking.
ConcurrentRunsMachine.TestCase.settings = settings(
    max_examples=3, stateful_step_count=20, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
TestConcurrentRuns = pytest.mark.timeout(300)(ConcurrentRunsMachine.TestCase)
