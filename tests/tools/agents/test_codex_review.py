"""Codex's built-in review, against a scripted model."""

import pytest

from crwd.model.agent_outputs import Review
from crwd.model.roles import Role
from crwd.model.usage import Usage
from tests.support.codex import (
    create_codex_env,
    get_user_text,
    is_review,
    make_codex_finding,
    make_output_step,
    make_quota_step,
    make_review_step,
    make_shell_step,
)
from tests.support.model_server import BlockingScript

BASE, HEAD = "a" * 40, "b" * 40


@pytest.mark.parametrize(
    ("scope", "expected_text"),
    [({}, "uncommitted changes"), ({"base": BASE, "head": HEAD}, f"git diff {BASE} {HEAD}")],
)
def test_review_prompt_contains_scope_and_criteria(start_turn, model, scope, expected_text):
    model.load_script([make_shell_step("git status"), make_review_step(explanation="Fine.")])
    handle = start_turn(kind="review", prompt="Lookups ignore case.", **scope)
    reply = handle.wait_for_reply()
    assert reply.output == {"verdict": "verified", "findings": [], "summary": "Fine."}
    assert (reply.status, reply.thread, reply.tokens) == ("completed", None, model.tokens)
    assert is_review(model.requests[0])
    assert expected_text in get_user_text(model.requests[0])
    assert "Lookups ignore case." in get_user_text(model.requests[0])
    assert "Lookups" not in str(handle.spec.argv)


def test_findings_are_converted_to_review_model(run_turn, model, checkout):
    severe_finding = make_codex_finding(
        checkout / "src/a.py", "Crashes", priority=1, line=7, body="On empty input."
    )
    model.load_script([make_review_step(severe_finding, make_codex_finding("./b.py", priority=3))])
    review = Review.model_validate(run_turn(kind="review").output)
    assert review.verdict == "needs_changes"
    assert [(item.severity, item.file, item.line, item.blocks) for item in review.findings] == [
        ("P1", "src/a.py", 7, True),
        ("P3", "b.py", 1, False),
    ]
    assert review.findings[0].text == "Crashes\nOn empty input."


@pytest.mark.parametrize(("priority", "passes"), [(0, False), (2, False), (3, True)])
def test_correct_patch_passes_only_with_minor_findings(run_turn, model, priority, passes):
    model.load_script([make_review_step(make_codex_finding("a.py", priority=priority), correct=True)])
    assert Review.model_validate(run_turn(kind="review").output).passes == passes


INVALID_REVIEWS = {
    "prose": ({"text": "Looks good to me."}, "Looks good to me."),
    "nothing": ({"empty": True}, "empty"),
    "another schema": (
        make_output_step({"verdict": "verified", "findings": [], "summary": ""}),
        "not structured",
    ),
    "no finding": (make_review_step(correct=False), "no finding"),
    "unknown priority": (make_review_step(make_codex_finding("a.py", priority=7)), "findings.0.priority"),
}


@pytest.mark.parametrize(("step", "expected_detail"), INVALID_REVIEWS.values(), ids=INVALID_REVIEWS)
def test_invalid_review_has_no_verdict(run_turn, model, step, expected_detail):
    model.load_script([step])
    reply = run_turn(kind="review")
    assert (reply.status, reply.output, reply.tokens) == ("completed", None, model.tokens)
    assert expected_detail in reply.detail
    assert "Codex 0." in reply.detail


def test_quota_during_review_has_reset_time(run_turn, model):
    model.load_script([make_shell_step("true"), make_quota_step(4_000_000_000)])
    reply = run_turn(kind="review")
    assert (reply.status, reply.retry_at, reply.tokens) == ("quota", 4_000_000_000, model.tokens)


def test_role_model_overrides_configured_review_model(run_turn, model, tmp_path):
    env = create_codex_env(tmp_path / "home", model.url, review_model="theirs")
    run_turn(kind="review", env=env, role=Role(backend="codex", model="ours", effort="low"))
    assert (model.requests[0]["model"], model.requests[0]["reasoning"]["effort"]) == ("ours", "low")


def test_review_usage_is_attributed_to_review_model(run_turn, model, tmp_path):
    reply = run_turn(
        kind="review", env=create_codex_env(tmp_path / "home", model.url, review_model="reviewer")
    )
    assert reply.usage == (Usage(model="reviewer", input_tokens=100, cached_tokens=40, output_tokens=10),)


def test_stopped_review_excludes_tokens_of_concurrent_review(start_turn, run_turn, model):
    with BlockingScript(make_shell_step("true") | {"usage": (5, 0, 2)}) as script:
        model.load_script(script)
        handle = start_turn(kind="review")
        script.wait_until_blocked()
        model.load_script([make_review_step()])
        assert run_turn(kind="review").tokens == model.tokens
        assert handle.count_spent_tokens() == 7
        handle.process.stop()
        reply = handle.wait_for_reply()
    assert (reply.status, reply.thread, reply.tokens) == ("unavailable", None, 7)
