"""The `crwctl pr` subcommands: `branch`, `open`, `comments` and `decide`."""

import json
from pathlib import Path

from tests.support.fake_agent import BlockingHandler, make_approval, make_build_report, make_rejection
from tests.support.github import CODEX, DEVIN, SLUG, TOKEN, Failure
from tests.support.runs import get_refusal_reason


def commit_and_push(harness, branch, files):
    head = harness.commit_files(files, branch)
    harness.run_git("push", "--quiet", "origin", branch)
    return head


def test_branch_creates_branch_once_and_never_moves_it(harness):
    created = harness.client.pr_branch("m1")
    assert (created["created"], harness.run_git("rev-parse", "bundle/m1")) == (
        True,
        harness.run_git("rev-parse", "main"),
    )
    branch_tip = harness.commit_files({"a.txt": "A\n"}, "bundle/m1")
    assert harness.client.pr_branch("m1") == created | {"created": False, "tip": branch_tip}

    dev_tip = harness.commit_files({"b.txt": "B\n"}, "dev")
    result = harness.run_crwctl(
        "pr", "branch", "--checkout", str(harness.repo), "--milestone", "m1", "--json"
    )
    assert (result.returncode, json.loads(result.stdout)["reason"]) == (2, "branch_behind")
    assert harness.run_git("rev-parse", "bundle/m1") == branch_tip
    assert harness.client.pr_branch("m1", name="next")["tip"] == dev_tip
    assert get_refusal_reason(harness.client.pr_branch, "m1", base="gone") == "base_missing"
    for name in ("--force", "a..b", "dev"):
        assert get_refusal_reason(harness.client.pr_branch, "m1", name=name) == "bad_branch"


def test_open_from_run_pushes_only_crosschecked_tip(harness, github, client, fake_agent):
    fake_agent.add_rule(
        "build", blocked_build := BlockingHandler(make_build_report("blocked_scope", gap="b.txt"))
    )
    unfinished_run = harness.start_run("a")
    blocked_build.wait_for_call()
    assert get_refusal_reason(client.pr_open_run, unfinished_run) == "plan_live_run"
    client.cancel(unfinished_run)
    assert get_refusal_reason(client.pr_open_run, unfinished_run) == "crosscheck_missing"

    fake_agent.add_rule("build", lambda call: call.write_file("a.txt", "A\n") or make_build_report())
    fake_agent.add_rule("crosscheck", make_rejection())
    assert get_refusal_reason(client.pr_open_run, harness.run_plan("a")["run"]) == "milestone_not_closed"
    fake_agent.add_rule("crosscheck", make_approval())
    run = harness.run_plan("a")["run"]
    assert (github.requests, list(github.list_branches())) == ([], ["main"])

    tip = harness.run_git("rev-parse", "bundle/plan")
    harness.commit_files({"late.txt": "Unchecked.\n"}, "bundle/plan")
    result = harness.run_crwctl("pr", "open", "--run", run, "--push", ".", **github.env)
    assert result.stdout == f"Opened {github.pulls[0].url} at {tip}\n", result.stderr
    assert github.list_branches()["bundle/plan"] == tip
    assert client.pr_open_run(run)["reused"]
    github.pulls[0].state = "merged"
    assert get_refusal_reason(client.pr_open_run, run) == "pr_not_open"
    assert len(github.pulls) == 1

    harness.run_git("init", "--quiet", str(harness.root / "other"))
    assert get_refusal_reason(client.pr_open_run, run, checkout="../other") == "head_unresolved"
    for private_id in (run, fake_agent.calls[-1].step, f"thread:{fake_agent.calls[-1].step}"):
        assert (
            get_refusal_reason(client.pr_open_text, "#1", f"See {private_id}", branch="bundle/plan")
            == "text_leaks"
        )


def test_open_from_text_sends_text_verbatim_or_rejects_it(harness, github, client):
    head = harness.commit_files({"a.txt": "A\n"}, "topic")
    for title, body in ((f"Fix {harness.repo}", ""), ("Fix", "See /home/pat/notes"), ("Fix", f"Use {TOKEN}")):
        assert get_refusal_reason(client.pr_open_text, "#1", title, body, branch="topic") == "text_leaks"
    assert get_refusal_reason(client.pr_open_text, "#1", "x" * 257, branch="topic") == "bad_request"
    assert get_refusal_reason(client.pr_open_text, "#1", "Fix") == "same_branch"
    assert get_refusal_reason(client.pr_open_text, "#1", "Fix", branch="gone") == "bad_branch"
    assert list(github.list_branches()) == ["main"]

    (body_path := harness.root / "notes.md").write_text("Closes #1, @pat.\n")
    text_options = "--issue", "#1", "--issue", "ENG-2", "--title", "Fix it", "--body-file", str(body_path)
    result = harness.run_crwctl("pr", "open", *text_options, "--branch", "topic", "--json", **github.env)
    assert json.loads(result.stdout)["head"] == head == github.list_branches()["topic"]
    (pull,) = github.pulls
    assert (pull.base, pull.title, pull.body) == ("main", "Fix it", "Closes #1, @pat.\n\nIssues: #1, ENG-2")
    assert harness.run_crwctl("pr", "open", "--run", "plan", *text_options).returncode == 2


def test_comments_collects_three_surfaces_over_two_rounds(harness, github, client):
    first_head, pull = commit_and_push(harness, "topic", {"a.txt": "A\n"}), github.add_pull("topic")
    record_path = harness.root / "review.json"

    def collect_comments(head, round, *keyed_dispositions):
        dispositions = [
            {"key": key, "disposition": disposition, "reason": "Looked at it."}
            for key, disposition in keyed_dispositions
        ]
        return client.pr_comments(
            f"{SLUG}#1", head, record=record_path, round=round, dispositions=dispositions
        )

    empty_record = client.pr_comments("1", first_head, bots="not_connected")
    assert (empty_record["bots"], empty_record["state"], empty_record["items"]) == (
        "not_connected",
        "complete",
        [],
    )

    for author in ("pat", "chatgpt-codex-connector", "renovate[bot]"):
        github.add_comment(pull, "issue", author, "Not from a review bot.")
    github.add_comment(pull, "issue", DEVIN, "No test covers\nthis. <!-- 41 -->")
    github.add_comment(pull, "review", CODEX, "No test covers this.")
    github.add_comment(pull, "inline", CODEX, "Off by one.\x1b[2J", path="a.txt", line=1)
    record = collect_comments(first_head, 1)
    assert (record["state"], record["bots"]) == ("pending", "connected")
    surfaces = [[comment["surface"] for comment in item["comments"]] for item in record["items"]]
    assert surfaces == [["issue", "review"], ["inline"]]
    missing_test_key, off_by_one_key = record["unresolved"]

    (dispositions_path := harness.root / "decided.json").write_text(
        json.dumps([{"key": missing_test_key, "disposition": "rejected", "reason": "One does."}])
    )
    flags = "--head", first_head, "--record", str(record_path), "--bots", "connected", "--round", "1"
    result = harness.run_crwctl(
        "pr", "comments", "--pr", pull.url, *flags, "--dispositions", str(dispositions_path), **github.env
    )
    assert "2 items, 1 undecided" in result.stdout, result.stderr
    assert "\x1b" not in result.stdout
    blank_reason = {"key": off_by_one_key, "disposition": "applied", "reason": " "}
    assert (
        get_refusal_reason(
            client.pr_comments, "1", first_head, record=record_path, dispositions=[blank_reason]
        )
        == "bad_request"
    )
    assert get_refusal_reason(collect_comments, first_head, 1, ("unknown", "applied")) == "bad_dispositions"

    second_head = commit_and_push(harness, "topic", {"a.txt": "B\n"})
    pull.comments["inline"].clear()
    assert get_refusal_reason(collect_comments, first_head, 1) == "head_moved"
    assert get_refusal_reason(collect_comments, second_head, 1) == "wrong_round"
    record = collect_comments(second_head, 2)
    assert (record["state"], record["unresolved"]) == ("round_limit", [off_by_one_key])
    assert get_refusal_reason(collect_comments, second_head, 3) == "round_limit"
    assert collect_comments(second_head, 2, (off_by_one_key, "applied"))["state"] == "complete"
    stored_record = json.loads(record_path.read_text())
    assert (stored_record["schema"], stored_record["pr"], stored_record["head"]) == (
        "crw-pr-review/1",
        pull.url,
        second_head,
    )

    third_head = commit_and_push(harness, "topic", {"a.txt": "C\n"})
    assert get_refusal_reason(collect_comments, third_head, None) == "round_limit"
    # The default record has no items for `first_head`, so that head did not count as a review round.
    assert client.pr_comments("1", third_head)["round"] == 1
    github.add_pull("topic", base="dev")
    assert (
        get_refusal_reason(client.pr_comments, "2", third_head, record=record_path) == "review_record_invalid"
    )
    assert (
        get_refusal_reason(client.pr_comments, "1", third_head, record=record_path / "below")
        == "review_record_invalid"
    )

    request_count = len(github.requests)
    assert (
        get_refusal_reason(client.pr_comments, f"https://other.invalid/{SLUG}/pull/1", third_head)
        == "remote_missing"
    )
    assert get_refusal_reason(client.pr_comments, "the first", third_head) == "bad_request"
    assert len(github.requests) == request_count


def test_decide_updates_stale_base_checks_ci_and_enqueues(harness, github, client):
    harness.run_git("switch", "--quiet", "--create", "rename")
    harness.run_git("mv", "README.md", "ABOUT.md")
    harness.run_git("commit", "--quiet", "--message=Rename")
    harness.run_git("switch", "--quiet", "main")
    harness.run_git("push", "--quiet", "origin", "rename")
    commit_and_push(harness, "apart", {"apart.txt": "Apart.\n"})
    stale_head = commit_and_push(harness, "topic", {"a.txt": "A\n", "b.txt": "B\n", "README.md": "More.\n"})
    rename_pull, _, pull, _ = (github.add_pull(branch) for branch in ("rename", "apart", "topic", "topic"))

    def decide_merge(head, **options):
        return client.pr_decide("3", head, "Minor, thanks @pat", **options)

    # Advance the base branch on the remote only.
    base = harness.run_git(
        "commit-tree", "-p", "main", "-m", "Elsewhere", "main^{tree}", cwd=github.get_bare_path()
    )
    harness.run_git("update-ref", "refs/heads/main", base, cwd=github.get_bare_path())
    assert get_refusal_reason(decide_merge, base) == "head_moved"
    assert (decide_merge(stale_head)["decision"], github.list_branches()["topic"]) == (
        "needs_base",
        stale_head,
    )
    update_decision = decide_merge(stale_head, update_base=True)
    head = github.list_branches()["topic"]
    assert (update_decision["decision"], update_decision["reason"], update_decision["new_head"]) == (
        "needs_ci",
        "base_updated",
        head,
    )
    assert harness.run_git("rev-parse", f"{head}^@").split() == [stale_head, base]
    assert harness.run_git("rev-parse", "topic") == stale_head

    for check_runs, reason in (
        ([], "none"),
        ([("test", None)], "pending"),
        ([("test", "timed_out")], "failed"),
    ):
        github.check_runs = check_runs
        assert decide_merge(head).items() >= {"decision": "needs_ci", "reason": f"checks_{reason}"}.items()
    assert decide_merge(head, allow_no_checks=True)["reason"] == "checks_failed"
    github.check_runs = []
    order_decision = decide_merge(head, allow_no_checks=True)
    assert (order_decision["decision"], order_decision["waits_for"]) == ("hold_order", [1])
    assert (pull.comments["issue"], github.queue) == ([], [])

    rename_pull.draft, github.check_runs, github.has_queue = True, [("test", "success")], False
    assert get_refusal_reason(client.pr_decide, "3", head, f"See {harness.repo}") == "text_leaks"
    assert (decide_merge(head)["decision"], github.queue) == ("ready", [])
    github.has_queue = True
    decision = decide_merge(head)
    assert Path(decision["record"]).name == f"pr-3-{head}.json"
    flags = (
        "--pr",
        "3",
        "--head",
        head,
        "--release-impact",
        "Minor, thanks @pat",
        "--record",
        "../decided.json",
    )
    assert harness.run_crwctl("pr", "decide", *flags, **github.env).stdout.startswith("enqueued: ")
    stored_record = json.loads((harness.root / "decided.json").read_text())
    assert stored_record.items() >= {"decision": "enqueued", "release_impact": "Minor, thanks @pat"}.items()
    assert github.queue == [(3, head)]
    (comment,) = pull.comments["issue"]
    assert head in comment["body"]
    assert "Release impact: Minor, thanks @\u200bpat" in comment["body"]
    assert get_refusal_reason(decide_merge, head, record=harness.repo) == "record_unwritable"


def test_decide_neither_pushes_nor_enqueues_after_head_moves(harness, github, client):
    head, _ = commit_and_push(harness, "topic", {"a.txt": "A\n"}), github.add_pull("topic")
    base, remote_path = harness.run_git("rev-parse", "main"), github.get_bare_path()

    def reset_remote_branch():
        harness.run_git("update-ref", "refs/heads/topic", base, cwd=remote_path)

    def get_decide_refusal_reason(**options):
        harness.run_git("update-ref", "refs/heads/topic", head, cwd=remote_path)
        return get_refusal_reason(client.pr_decide, "1", head, "None", **options)

    github.before_response["graphql"] = reset_remote_branch
    assert (get_decide_refusal_reason(), github.queue) == ("github_refused", [])
    commit_and_push(harness, "main", {"b.txt": "B\n"})
    github.before_response["pulls.get"] = reset_remote_branch
    assert (get_decide_refusal_reason(update_base=True), github.list_branches()["topic"]) == (
        "head_moved",
        base,
    )
    commit_and_push(harness, "main", {"a.txt": "Another A\n"})
    assert (get_decide_refusal_reason(update_base=True), github.list_branches()["topic"]) == (
        "base_conflict",
        head,
    )

    github.failures["pulls.get"] = [Failure(503, "Down")]
    result = harness.run_crwctl(
        "pr", "decide", "--pr=1", f"--head={head}", "--release-impact=None", **github.env
    )
    assert (result.returncode, "github_unavailable" in result.stderr) == (1, True)
