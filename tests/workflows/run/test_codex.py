"""End-to-end runs with the real Codex and the real daemon. Only the model is scripted."""

import json
from collections import Counter

import pytest

from tests.support.codex import make_codex_finding, make_output_step, make_review_step, make_write_step
from tests.support.codex_roles import ScriptedRoles, use_codex
from tests.support.fake_agent import BlockingHandler, make_design, make_design_entry
from tests.support.harness import make_issue
from tests.support.processes import wait_for_exit


@pytest.fixture
def model(harness, model):
    use_codex(harness, model)
    return model


def test_plan_completes_design_build_review_and_landing(harness, model):
    files = {"core": "core.txt", "user": "user.txt", "left": "both.txt", "right": "both.txt"}

    def edit_file(request):
        is_fix = "Off by one" in request.prompt
        return make_write_step(files[request.node], f"{request.node} fixed" if is_fix else request.node)

    def review_node(request):
        is_first_core_review = request.node == "core" and len(roles.list_requests("review", "core")) == 1
        return (
            make_review_step(make_codex_finding("core.txt", "Off by one"))
            if is_first_core_review
            else make_review_step()
        )

    entries = [
        make_design_entry(node, edit_regions=[file], approach=f"Rewrite {file}.")
        for node, file in files.items()
    ]
    model.load_script(
        roles := ScriptedRoles(
            edit_file, review=review_node, design=lambda _: make_output_step(make_design(*entries))
        )
    )
    issues = [make_issue(node, regions=[file], criteria=[f"It names {node}"]) for node, file in files.items()]
    issues[1] |= {"after": "core", "done_when": "grep fixed core.txt && test -s user.txt"}
    result = harness.run_crwctl("run", harness.write_plan(*issues, design=True), "--json")

    run = json.loads(result.stdout)
    assert (result.returncode, run["state"]) == (0, "succeeded"), result.stderr
    landed_files = {file: harness.run_git("show", f"bundle/plan:{file}") for file in harness.list_files()}
    assert landed_files == {"core.txt": "core fixed", "user.txt": "user", "both.txt": "right"}
    heads = {name: node["head"] for name, node in run["nodes"].items()}
    harness.run_git("merge-base", "--is-ancestor", heads["core"], heads["user"])
    harness.run_git("merge-base", "--is-ancestor", heads["left"], heads["right"])

    assert [request.kind for request in roles.requests[:6]] == ["explore"] * 4 + ["design", "audit"]
    assert Counter(request.node for request in roles.list_requests("review") if request.node) == Counter(
        [*files, "core"]
    )
    assert [request.kind for request in roles.requests[6:] if not request.node] == [
        "review",
        "review",
        "reflect",
    ]
    assert roles.list_requests("reflect")[0].thread == roles.list_requests("design")[0].thread
    assert len({request.thread for request in roles.list_requests("build", "core")}) == 1
    assert len({request.thread for request in roles.list_requests("build")}) == len(files)
    for node, file in files.items():
        assert f"Rewrite {file}." in roles.list_requests("build", node)[0].prompt
        assert f"It names {node}" in roles.list_requests("review", node)[0].prompt
    assert run["tokens"] == model.tokens
    assert not harness.list_processes()


@pytest.mark.parametrize("exits_before_restart", [False, True], ids=["agent still running", "agent exited"])
def test_daemon_kill_repeats_no_model_request(harness, model, exits_before_restart):
    blocked_request = BlockingHandler(make_write_step("a.txt", "made once"))
    model.load_script(roles := ScriptedRoles(blocked_request))
    run = harness.start_run("a")
    blocked_request.wait_for_call()
    harness.kill_daemon()
    if exits_before_restart:
        blocked_request.unblock_call()
        while processes := harness.list_processes():
            wait_for_exit(processes[0].pid)
    assert run in harness.run_crwctl("ps").stdout
    assert harness.client.status()["running"]
    blocked_request.unblock_call()

    final_view = harness.wait_for_run(run)
    assert final_view["state"] == "succeeded", final_view["detail"]
    assert harness.run_git("show", "bundle/plan:a.txt") == "made once"
    assert [request.kind for request in roles.requests if request.node] == ["build", "build", "review"]
    assert [request.tool_result is None for request in roles.list_requests("build")] == [True, False]
    assert final_view["tokens"] == model.tokens
    assert not harness.list_processes()
