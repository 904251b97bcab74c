"""Pull request delivery: the push, the pull request, its merge blockers and the merge request."""

import json
import re
import socket

import pytest
from markdown_it import MarkdownIt

from crwd.model.stop_reasons import StopReason
from tests.support.fake_agent import (
    BlockingHandler,
    make_approval,
    make_build_report,
    make_decision,
    make_design,
    make_minor_finding,
    make_question,
)
from tests.support.github import CODEX, TOKEN, Failure
from tests.support.harness import make_issue
from tests.support.runs import get_refusal_reason

pytestmark = pytest.mark.usefixtures("client")
TARGET = "bundle/plan"


def iter_raised_holds(harness, run):
    """Yield each hold of `run` with its duration in `seconds`. Blocks only when the next one is requested."""
    for row in harness.create_client().log(run, follow=True):
        if (row["op"], row["status"]) == ("hold", "raised"):
            hold = row["data"]
            yield hold | {"seconds": hold["until"] and hold["until"] - row["at"]}


def list_merge_requests(view):
    return [ask["text"] for ask in view["asks"] if ask["kind"] == "merge_request"]


def test_plan_opens_one_sanitized_pull_request_and_one_merge_request(harness, github, fake_agent):
    text_with_markup = (
        "Fixes #7, closes GH-8 and https://github.invalid/acme/widget/issues/9 <img src=x> @acme/team\n# Hi"
    )

    hostname = socket.gethostname()

    def approve_with_private_data(call):
        summary = f"Read {call.cwd}/a.txt in {call.step} of {run} with {TOKEN}. Host: {hostname}"
        return make_approval() | {"summary": summary}

    fake_agent.add_rule(
        "design",
        make_design("a", "b", decisions=[make_decision("d1", "Keep `it` [plain](http://x.invalid)")]),
    )
    fake_agent.add_rule("review", make_approval(make_minor_finding(text_with_markup)), node="a")
    fake_agent.add_rule("crosscheck", approve_with_private_data)
    harness.run_git("tag", "--annotate", "--message=Private", "private")
    harness.run_git("config", "push.followTags", "true")
    initial_branches = github.list_branches()
    run = harness.start_run(
        "a",
        make_issue("b", title=text_with_markup.split("\n")[0]),
        pr_base="main",
        design=True,
        title="Ship @it",
    )
    view = harness.wait_for_run(run)

    assert view["state"] == "succeeded", view["detail"]
    tip, (pull,) = harness.run_git("rev-parse", TARGET), github.pulls
    assert github.list_branches() == initial_branches | {TARGET: tip}
    assert (pull.branch, pull.base, pull.state, github.queue) == (TARGET, "main", "open", [])
    assert view["pull_request"] == {"number": 1, "url": pull.url, "head": tip}
    (request,) = list_merge_requests(view)
    assert f"{pull.url} at {tip}" in request

    assert pull.title == "Ship @\u200bit"
    for expected in (tip, "a: Write a", "Passed the final gate: true", "In a.txt: Fixes", "Decision d1"):
        assert expected in pull.body
    assert "Read (host path) in (id) of (id) with \\[redacted\\]." in pull.body
    assert f"Host: {hostname if hostname == 'localhost' else '(host name)'}" in pull.body
    html = MarkdownIt().render(pull.body)
    assert set(re.findall(r"<(\w+)", html)) == {"p", "h2", "ul", "li"}
    assert not re.search(r"[@#]\w|GH-\d|://", html)

    request_count = len(github.requests)
    for _ in range(100):
        harness.client.ps()
        harness.client.show(run)
    assert len(github.requests) == request_count
    assert TOKEN not in json.dumps(view) + harness.paths.log.read_text()

    fake_agent.add_rule("crosscheck", make_approval())
    rerun = harness.run_plan(
        "a", make_issue("b", title=text_with_markup.split("\n")[0]), pr_base="main", title="Ship @it"
    )
    assert (rerun["state"], rerun["pull_request"]) == ("succeeded", view["pull_request"])
    assert not list_merge_requests(rerun)
    assert harness.list_rows(rerun["run"], "merge_request", "completed")[0]["data"]["repeated"]
    assert (len(github.pulls), pull.comments["issue"]) == (1, [])


def test_crash_after_create_request_opens_no_duplicate_pull_request(harness, github):
    blocked_response = BlockingHandler(reply=True)
    github.before_response["pulls.create"] = lambda: blocked_response(None)
    run = harness.start_run("a", pr_base="main")
    blocked_response.wait_for_call()
    assert harness.list_rows(run, "open_pr")[-1]["status"] == "started"
    harness.kill_daemon()
    blocked_response.unblock_call()
    view = harness.wait_for_run(run)
    assert (view["state"], len(list_merge_requests(view))) == ("succeeded", 1)
    assert github.requests.count("pulls.create") == 1


def test_transient_error_and_pending_check_holds_clear_automatically(harness, github):
    github.failures["pulls.list"] = [Failure(403, "You have exceeded a secondary rate limit", retry_after=1)]
    github.failures["pulls.create"] = [Failure(502, "Bad Gateway")]
    github.failures["pulls.get"] = [Failure(429, "Slow down", retry_after=900)]
    github.statuses = [("deploy", "pending")]
    run = harness.start_run("a", pr_base="main")
    holds = iter_raised_holds(harness, run)
    assert next(holds)["reason"] == "github_rate_limited"
    assert next(holds)["reason"] == "github_unavailable"
    assert next(holds)["seconds"] > 800
    harness.client.resume(run)
    pending_hold = next(holds)
    assert (pending_hold["reason"], pending_hold["detail"].split()[-1]) == ("checks_pending", "deploy.")
    view = harness.client.show(run)
    assert (view["state"], view["asks"]) == ("running", [])
    github.statuses = [("deploy", "success")]
    assert len(list_merge_requests(harness.wait_for_run(run))) == 1
    assert harness.list_rows(run, "hold", "lifted")[-1]["data"]["by"] == "timer"


def test_missing_checks_are_polled_then_require_manual_resume(harness, github):
    github.check_runs = []
    run = harness.start_run("a", pr_base="main")
    for hold in iter_raised_holds(harness, run):
        assert hold["reason"] == "checks_none"
        if not hold["seconds"]:
            break
        harness.client.resume(run)
    assert (
        len(harness.list_rows(run, "hold", "raised")) == len(StopReason.CHECKS_NONE.policy.retry.delays) + 1
    )
    view = harness.wait_for_run(run)
    assert (view["state"], view["asks"]) == ("held", [])
    assert "no CI" in view["detail"]
    harness.client.resume(run)
    view = harness.wait_for_run(run)
    assert (view["state"], view["warnings"], len(list_merge_requests(view))) == (
        "succeeded",
        ["checks_none"],
        1,
    )


def test_each_merge_blocker_holds_merge_request_until_resolved(harness, github, fake_agent):
    def resume_and_wait():
        harness.client.resume(run)
        return harness.wait_for_run(run)

    github.check_runs = [("test", "success"), ("docs", None), ("lint", "failure")]
    run = harness.start_run("a", pr_base="main")
    view = harness.wait_for_run(run)
    assert (view["state"], view["reason"]) == ("held", "checks_failed")
    assert "lint" in view["detail"]
    (pull,) = github.pulls

    # A commit pushed directly to the pull request gets no merge request until it has passed a close.
    fix_commit = harness.commit_files({"fix.txt": "Fixed.\n"}, "fix", start=TARGET)
    harness.run_git("push", "--quiet", "origin", f"fix:{TARGET}")
    github.check_runs = [("test", "success")]
    assert resume_and_wait()["reason"] == "head_moved"
    harness.run_git("update-ref", f"refs/heads/{TARGET}", fix_commit)
    github.add_comment(pull, "inline", CODEX, "This leaks a handle.", path="a.txt", line=1)
    view = resume_and_wait()
    assert (view["reason"], view["pull_request"]["head"]) == ("comments_unresolved", fix_commit)
    assert fake_agent.list_calls("crosscheck")[-1].head == fix_commit
    assert fix_commit in pull.comments["issue"][0]["body"]

    record = harness.client.pr_comments(pull.url, fix_commit)
    record_path = harness.paths.state / record["record"]
    record_path.write_text(
        json.dumps(json.loads(record_path.read_text()) | {"head": "an earlier one", "round": 2})
    )
    assert resume_and_wait()["reason"] == "round_limit"
    record_path.write_text(json.dumps({"bots": "not_connected", "unresolved": 0}))
    assert resume_and_wait()["reason"] == "review_record_invalid"
    record_path.unlink()
    rejection = {"key": record["unresolved"][0], "disposition": "rejected", "reason": "It is closed below."}
    harness.client.pr_comments(pull.url, fix_commit, dispositions=[rejection])
    view = resume_and_wait()
    assert view["state"] == "succeeded"
    assert fix_commit in list_merge_requests(view)[0]
    assert (len(github.pulls), len(pull.comments["issue"])) == (1, 1)


def test_pull_request_accepts_repeated_fixes_and_reset_to_reviewed_head(harness, github, fake_agent):
    fake_agent.add_rule("review", make_approval(make_minor_finding("Left by the first run.")))
    harness.run_plan("a")
    github.check_runs = [("test", "failure")]
    run, original_tip = harness.run_plan("a", pr_base="main")["run"], harness.run_git("rev-parse", TARGET)
    assert "Left by the first run." in github.pulls[0].body
    for index in range(4):
        fix_commit = harness.commit_files({"fix.txt": str(index)}, TARGET)
        harness.client.resume(run)
        assert (harness.wait_for_run(run)["reason"], github.list_branches()[TARGET]) == (
            "checks_failed",
            fix_commit,
        )

    call_count, github.check_runs = len(fake_agent.calls), [("test", "success")]
    harness.run_git("update-ref", f"refs/heads/{TARGET}", original_tip)
    harness.run_git("push", "--quiet", "--force", "origin", TARGET)
    harness.client.resume(run)
    view = harness.wait_for_run(run)
    assert (view["state"], view["pull_request"]["head"], len(fake_agent.calls)) == (
        "succeeded",
        original_tip,
        call_count,
    )


def test_rejected_push_is_not_forced_and_closed_pull_request_escalates(harness, github, fake_agent):
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    run = harness.start_run("a", pr_base="main")
    blocked_build.wait_for_call()
    remote_commit = harness.commit_files({"theirs.txt": "Theirs.\n"}, "theirs")
    harness.run_git("push", "--quiet", "origin", f"theirs:{TARGET}")
    blocked_build.unblock_call()
    assert harness.wait_for_run(run)["reason"] == "push_rejected"
    assert (github.list_branches()[TARGET], github.pulls) == (remote_commit, [])

    harness.run_git("push", "--quiet", "origin", f":{TARGET}")
    github.before_response["pulls.create"] = lambda: setattr(github.pulls[0], "stale_head", remote_commit)
    harness.client.resume(run)
    assert (
        "does not show the push yet"
        in next(hold for hold in iter_raised_holds(harness, run) if hold["seconds"])["detail"]
    )
    github.pulls[0].state = "closed"
    harness.client.resume(run)
    view = harness.wait_for_run(run)
    assert (view["state"], view["reason"], view["asks"]) == ("escalated", "pr_not_open", [])


def test_fork_receives_push_and_upstream_receives_pull_request(harness, github):
    github.add_remote("mine", "me/widget")
    harness.run_git("config", "remote.pushDefault", "mine")
    assert harness.run_plan("a", pr_base="main")["state"] == "succeeded"
    assert TARGET not in github.list_branches()
    assert github.list_branches("me/widget")[TARGET] == harness.run_git("rev-parse", TARGET)
    assert [(pull.source, pull.branch) for pull in github.pulls] == [("me/widget", TARGET)]


def test_preflight_rejects_unusable_token_base_or_remote_before_any_agent_call(harness, github, fake_agent):
    def get_start_refusal_reason(base="main", **env):
        return get_refusal_reason(
            harness.create_client(**github.env | env).run, harness.write_plan("a", pr_base=base)
        )

    assert get_start_refusal_reason(GH_TOKEN="") == "github_token_missing"
    assert get_start_refusal_reason(GH_TOKEN="expired") == "github_token_refused"
    assert get_start_refusal_reason("dev") == "base_missing"
    assert "no branch dev" in harness.client.check(harness.write_plan("a", pr_base="dev"))["warnings"][0]
    harness.commit_files({"theirs.txt": "Theirs.\n"}, "theirs")
    harness.run_git("push", "--quiet", "origin", f"theirs:{TARGET}")
    assert get_start_refusal_reason() == "push_rejected"
    github.failures["repos.get"] = [Failure(404, "Not Found")]
    assert get_start_refusal_reason() == "github_refused"
    harness.run_git("config", "remote.origin.receivepack", "false")
    assert get_start_refusal_reason() == "remote_refused"
    harness.run_git("remote", "set-url", "origin", str(github.get_bare_path()))
    assert get_start_refusal_reason() == "remote_not_github"
    harness.run_git("remote", "remove", "origin")
    assert get_start_refusal_reason() == "remote_missing"
    assert (fake_agent.calls, harness.client.ps(all=True)["runs"]) == ([], [])
    assert not harness.run_git("branch", "--list", TARGET)


def test_description_names_gaps_unanswered_questions_and_unexpected_edits(harness, github, fake_agent):
    def build_partially(call):
        call.write_file("check.sh", "exit 0\n")
        return make_build_report("failed", gap="No export yet.\n# <img src=x>")

    harness.commit_files({"check.sh": "true\n"})
    harness.run_git("push", "--quiet", "origin", "main")
    fake_agent.add_rule("design", make_design("a", questions=[make_question("licence", "authority: legal")]))
    fake_agent.add_rule("build", build_partially)
    assert harness.run_plan("a", pr_base="main", design=True, verify="sh check.sh")["state"] == "succeeded"
    body = github.pulls[0].body
    for expected in (
        "## Edits of what verification runs\n\n- In a: check.sh",
        "- In a, turn 1 of 1 (failed): No export yet.",
        "- Built on an assumption: What of licence?",
        "## Changes outside the regions\n\n- In a: check.sh",
    ):
        assert expected in body
    assert set(re.findall(r"<(\w+)", MarkdownIt().render(body))) == {"p", "h2", "ul", "li"}
