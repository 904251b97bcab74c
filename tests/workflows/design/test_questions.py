"""A design's open questions: routing to explorers or the owner, limits, and delivery of the answers."""

from itertools import accumulate

import pytest

from crwd.errors import Refusal
from tests.support.fake_agent import (
    BlockingHandler,
    RawReply,
    make_audit,
    make_design,
    make_exploration,
    make_question,
)
from tests.support.handlers import get_thread
from tests.support.runs import get_refusal_reason


def parse_question(call):
    return call.prompt.partition("## QUESTION\n<data>\n")[2].partition("\n")[0]


def list_explored_questions(fake_agent):
    return sorted(parse_question(call) for call in fake_agent.list_calls("explore") if not call.node)


def test_explorers_answer_questions_up_to_limit_and_owner_receives_remainder(harness, fake_agent):
    questions = [make_question(f"q{number}") for number in range(1, 8)]
    fake_agent.add_rule("explore", lambda call: make_exploration(f"Found for {parse_question(call)}"))
    fake_agent.add_rule("design", make_design("a", questions=questions))
    fake_agent.add_rule("audit", make_audit("Too vague."), blocked_audit := BlockingHandler())
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    run = harness.start_run("a", design=True)

    assert "Found for What of q6?" in blocked_audit.wait_for_call().prompt
    assert not harness.client.show(run)["asks"]
    assert list_explored_questions(fake_agent) == [f"What of q{number}?" for number in range(1, 7)]
    explore_rows = [row for row in harness.list_rows(run, "explore") if "/background/" not in row["step"]]
    assert max(accumulate(1 if row["status"] == "started" else -1 for row in explore_rows)) <= 3
    initial_call, answers_call, _, second_answers_call = fake_agent.list_calls("design")
    assert answers_call.thread == get_thread(initial_call)
    assert "Found for What of q1?" in answers_call.prompt
    assert second_answers_call.prompt == answers_call.prompt

    blocked_audit.unblock_call()
    blocked_build.wait_for_call()
    (ask,) = harness.client.show(run)["asks"]
    assert (ask["kind"], list(ask["questions"].values())) == ("design_question", ["What of q7?"])


def test_unanswered_question_is_reported_and_late_question_adds_audit_round(harness, fake_agent):
    fake_agent.add_rule(
        "explore",
        lambda call: RawReply(status="overflow") if "q2" in parse_question(call) else make_exploration(),
    )
    fake_agent.add_rule(
        "design",
        make_design("a", questions=[make_question("q1"), make_question("q2")]),
        make_design("a", questions=[make_question("late")]),
        make_design("a", questions=[make_question("late")]),
        make_design("a"),
    )
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    harness.start_run("a", design=True)
    blocked_build.wait_for_call()

    assert list_explored_questions(fake_agent) == [
        "What of late?",
        "What of q1?",
        "What of q2?",
        "What of q2?",
    ]
    _, answers_call, revision_call, late_answers_call = fake_agent.list_calls("design")
    assert "What of q2?" in answers_call.prompt.split("## NOT ANSWERED")[1]
    assert "asked twice and did not answer" in fake_agent.list_calls("audit")[0].prompt
    assert "r1.1 P1 on late" in revision_call.prompt
    assert "What of late?" in late_answers_call.prompt


def test_owner_questions_are_deduplicated_and_do_not_block_design(harness, fake_agent):
    licence, name, price = (
        make_question(topic, "authority: product") for topic in ("licence", "name", "price")
    )
    fake_agent.add_rule(
        "design",
        make_design("a", questions=[licence, name]),
        make_design("a", questions=[name, price]),
        make_design("a", questions=[licence, name, price]),
    )
    fake_agent.add_rule(
        "audit",
        first_audit := BlockingHandler(make_audit("Too vague.")),
        second_audit := BlockingHandler(make_audit("Still vague.")),
        make_audit(),
    )
    run = harness.start_run("a", design=True)

    first_audit.wait_for_call()
    (superseded_ask,) = harness.client.show(run)["asks"]
    first_audit.unblock_call()
    second_audit.wait_for_call()
    (current_ask,) = harness.client.show(run)["asks"]
    digests = {text: digest for digest, text in current_ask["questions"].items()}
    assert list(digests) == ["What of licence?", "What of name?", "What of price?"]
    with pytest.raises(Refusal, match="replaced"):
        harness.client.answer(run, superseded_ask["id"], "Too late.")
    price_answer = f"{digests['What of price?']}=Ten pounds."
    assert (
        harness.run_crwctl(
            "answer", run, current_ask["id"], "As you like.", "--answer-for", price_answer
        ).returncode
        == 0
    )
    second_audit.unblock_call()

    assert harness.wait_for_run(run)["state"] == "succeeded"
    *_, answers_call = design_calls = fake_agent.list_calls("design")
    assert len(design_calls) == 4
    assert "What of price?\nthe owner answered: Ten pounds." in answers_call.prompt
    assert "What of licence?\nthe owner answered: As you like." in answers_call.prompt
    assert len(harness.list_rows(run, "ask", "opened")) == 2
    assert not list_explored_questions(fake_agent)
    assert "| What of price? | Ten pounds. |" in harness.client.design(run)["markdown"]


def test_ask_stays_open_with_remaining_questions_after_partial_answer(harness, fake_agent):
    questions = [make_question(topic, "authority: product") for topic in ("licence", "name", "price")]
    fake_agent.add_rule("design", make_design("a", questions=questions))
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    run = harness.start_run("a", design=True)
    blocked_build.wait_for_call()
    licence, name, price = harness.client.show(run)["asks"][0]["questions"]

    [ask] = harness.client.answer(run, "ask-1", parts={licence: "MIT."})["asks"]
    assert (ask["id"], list(ask["questions"])) == ("ask-1", [name, price])
    assert "licence" not in ask["text"]
    assert list(harness.client.notices({run: 0})["notices"][0]["questions"]) == [name, price]
    refusal = get_refusal_reason(harness.client.answer, run, "ask-1", parts={licence: "GPL.", name: "Ada."})
    assert refusal == "already_applied"
    assert not harness.client.answer(run, "ask-1", "You choose.", parts={name: "Bo."})["asks"]
    assert not harness.client.answer(run, "ask-1", parts={licence: "MIT."})["asks"]

    design = harness.client.design(run)["markdown"]
    for row in ("licence? | MIT. |", "name? | Bo. |", "price? | You choose. |"):
        assert row in design
