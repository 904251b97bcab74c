"""Lane behaviour that needs a real agent program: token usage reported mid-call, and deleted sessions."""

import shutil

import pytest

from tests.support.codex import (
    create_codex_env,
    get_tool_result,
    get_user_text,
    make_output_step,
    make_shell_step,
    make_write_step,
)
from tests.support.fake_agent import make_approval, make_build_report, make_rejection
from tests.support.runs import get_status


@pytest.fixture
def client(harness, model):
    harness.write_config({"executor": {"backend": "codex"}})
    return harness.create_client(**create_codex_env(harness.root / "home", model.url))


def test_token_budget_interrupts_endless_call(harness, model, client):
    model.load_script([make_shell_step("true")])
    run = harness.wait_for_run(client.run(harness.write_plan("a"), token_budget=200)["run"])
    assert get_status(run) == ("paused", "budget_exhausted")
    harness.wait_for_row(run["run"], "hold", "raised", "a")
    assert not harness.list_processes()
    assert harness.client.show(run["run"])["tokens"] >= 200


def test_deleted_session_is_replaced_by_new_thread_with_full_context(harness, fake_agent, model, client):
    def delete_sessions_and_reject(_):
        shutil.rmtree(harness.root / "home/codex-home/sessions")
        return make_rejection()

    prompts = []

    def reply_as_executor(body):
        if get_tool_result(body):
            return make_output_step(make_build_report(summary=f"Draft {len(prompts)}."))
        prompts.append(get_user_text(body))
        return make_write_step("a.txt", f"draft {len(prompts)}")

    model.load_script(reply_as_executor)
    fake_agent.add_rule("review", delete_sessions_and_reject, make_approval())
    assert get_status(harness.wait_for_run(client.run(harness.write_plan("a"))["run"])) == ("succeeded", None)
    assert harness.run_git("show", "bundle/plan:a.txt") == "draft 2"
    assert all(expected in prompts[1] for expected in ("Write a", "Draft 1.", "It is wrong."))
