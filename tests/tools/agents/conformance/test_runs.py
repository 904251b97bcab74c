"""Each real program as the executor under a real daemon. The fake agent fills the other roles."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.support.fake_agent import (
    make_approval,
    make_build_report,
    make_finding,
    make_rejection,
)
from tests.support.harness import make_issue
from tests.support.model_server import TURN_TIMEOUT_SECONDS, BlockingScript, ModelServer
from tests.tools.agents.conformance.vendors import list_vendors

RESET_TIME = 4_000_000_000
# A run starts one program up to three times, so the harness's timeout for the fake agent is too short.
RUN_TIMEOUT_SECONDS = 3 * TURN_TIMEOUT_SECONDS

pytestmark = pytest.mark.timeout(RUN_TIMEOUT_SECONDS + TURN_TIMEOUT_SECONDS)


class StagedScript:
    """Returns the steps of the last stage whose key occurs in the request. A stage's last step repeats."""

    def __init__(self, stages):
        self._stages = stages

    def __call__(self, body):
        steps = [steps for key, steps in self._stages.items() if key in json.dumps(body)][-1]
        step = steps.pop(0) if len(steps) > 1 else steps[0]
        return step(body) if callable(step) else step


def install_vendor(harness, vendor, model):
    harness.env |= vendor.create_env(harness.root / "home", model.url, path=harness.env["PATH"])
    harness.client = harness.create_client()


@pytest.fixture(autouse=True)
def _configure_executor(harness, vendor, model):
    install_vendor(harness, vendor, model)
    harness.write_config({"executor": vendor.role})


def wait_for_success(harness, run_id):
    [run] = harness.client.wait([run_id], timeout=RUN_TIMEOUT_SECONDS)["runs"]
    assert run["state"] == "succeeded", f"state is {run['state']}: {run['detail']}"
    return run


def assert_token_total(run, fake_agent, vendor, model):
    assert run["tokens"] == 10 * len(fake_agent.calls) + (
        0 if "tokens" in vendor.unsupported else model.tokens
    )


def test_repair_and_fix_round_resume_executor_thread(harness, fake_agent, vendor, model):
    report_step = vendor.make_output_step(make_build_report())
    stages = {
        "": [vendor.make_write_step("a.txt", "built"), {"text": "All done, says the walrus."}],
        "was not valid": [report_step],
        "Off by one": [vendor.make_write_step("b.txt", "fixed") | {"usage": (700, 0, 7)}, report_step],
    }
    model.load_script(StagedScript(stages))
    fake_agent.add_rule("review", make_rejection(make_finding("Off by one")), make_approval())
    run = wait_for_success(harness, harness.start_run(make_issue("a", regions=["a.txt", "b.txt"])))

    assert [harness.run_git("show", f"bundle/plan:{file}") for file in ("a.txt", "b.txt")] == [
        "built",
        "fixed",
    ]
    assert all(text in str(model.requests[-1]) for text in ("walrus", "was not valid", "Off by one"))
    assert_token_total(run, fake_agent, vendor, model)


def test_quota_holds_run_and_keeps_thread(harness, fake_agent, vendor, model):
    model.load_script(
        StagedScript({"": [vendor.make_write_step("a.txt", "begun"), vendor.make_quota_step(RESET_TIME)]})
    )
    run = harness.start_run("a")
    hold = harness.wait_for_row(run, "hold")["data"]
    assert hold["reason"] == "quota"
    assert hold.get("until") == (None if "quota_reset_time" in vendor.unsupported else RESET_TIME)
    assert hold["thread"]
    assert not harness.list_processes()


def test_cancel_kills_process_tree_within_timeout(harness, vendor, model):
    model.load_script(
        StagedScript({"": [blocker := BlockingScript(final_step=vendor.make_shell_step("cat pipe"))]})
    )
    run = harness.start_run("a")
    blocker.wait_until_blocked()
    os.mkfifo(pipe := Path(harness.list_processes()[0].cwd(), "pipe"))
    blocker.release_requests()
    with pipe.open("w"):  # Blocks until `cat` opens the FIFO, then keeps `cat` running.
        wrapper = min(harness.list_processes(), key=psutil.Process.create_time)
        process_tree = {*harness.list_processes(), *wrapper.children(recursive=True)}
        assert "cat" in [process.name() for process in process_tree]
        with ThreadPoolExecutor() as executor:  # `cancel` blocks until every process has exited.
            cancel_future = executor.submit(harness.client.cancel, run)
            assert not psutil.wait_procs(process_tree - {wrapper}, timeout=5)[1]
    assert cancel_future.result()["state"] == "cancelled"
    assert not harness.list_processes()


def test_turn_survives_daemon_kill_without_repeated_request(harness, fake_agent, vendor, model):
    blocker = BlockingScript(final_step=vendor.make_write_step("a.txt", "made once"))
    model.load_script(StagedScript({"": [blocker, vendor.make_output_step(make_build_report())]}))
    run = harness.start_run("a")
    blocker.wait_until_blocked()
    harness.kill_daemon()
    harness.client.ps()
    blocker.release_requests()

    finished = wait_for_success(harness, run)
    assert harness.run_git("show", "bundle/plan:a.txt") == "made once"
    assert len(model.requests) == 2
    assert_token_total(finished, fake_agent, vendor, model)
    assert not harness.list_processes()


def test_review_by_another_vendor_triggers_fix_round(harness, fake_agent, vendor, model):
    vendors = list_vendors()
    review_vendor = vendors[vendors.index(vendor) - 1]
    report_step = vendor.make_output_step(make_build_report())
    stages = {
        "": [vendor.make_write_step("a.txt", "built"), report_step],
        "Off by one": [vendor.make_write_step("b.txt", "fixed"), report_step],
    }
    model.load_script(StagedScript(stages))
    with ModelServer(
        [review_vendor.make_review_step("a.txt", "Off by one"), review_vendor.make_review_step()]
    ) as review_model:
        install_vendor(harness, review_vendor, review_model)
        harness.write_config({"executor": vendor.role, "unit-check": review_vendor.role})
        issue = make_issue("a", regions=["a.txt", "b.txt"], criteria=["It names the walrus"])
        run = wait_for_success(harness, harness.start_run(issue))

    assert harness.list_files() == {"a.txt", "b.txt"}
    assert "It names the walrus" in str(review_model.requests[0])
    servers = ((vendor, model), (review_vendor, review_model))
    measured_tokens = sum(server.tokens for program, server in servers if "tokens" not in program.unsupported)
    assert run["tokens"] == 10 * len(fake_agent.calls) + measured_tokens
