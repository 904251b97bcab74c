"""The data that the daemon serves to the dashboard: the timeline, and a node's diff and reviews."""

import json
import shutil

from crwd.api.handlers.dashboard import MAX_DIFF_BYTES
from tests.support.fake_agent import (
    BlockingHandler,
    RawReply,
    build_node,
    make_approval,
    make_finding,
    make_rejection,
)
from tests.support.handlers import make_file_writer
from tests.support.harness import make_issue


def list_span_outcomes(board, node, *, is_background=False):
    spans = (span for span in board["spans"] if node in span["nodes"] and span["beside"] == is_background)
    return [(span["op"], span["outcome"]) for span in spans]


def test_timeline_spans_match_journal_rows(harness, fake_agent):
    fake_agent.add_rule("build", RawReply(status="refused"), build_node, node="a")
    fake_agent.add_rule("review", make_rejection(), review_handler := BlockingHandler(), node="a")
    run = harness.start_run("a")
    held_board = harness.client.board(harness.wait_for_run(run)["run"])
    assert list_span_outcomes(held_board, "a") == [("build", "held")]
    assert list_span_outcomes(held_board, "a", is_background=True) == [("hold", None)]

    [answer_action] = held_board["asks"][0]["next"]
    assert harness.run_crwctl(*answer_action["command"].split()[1:]).returncode == 0
    review_handler.wait_for_call()
    assert list_span_outcomes(harness.client.board(run), "a")[-1] == ("check", None)
    # Advance the target, so that the merge produces a new tree to verify.
    harness.commit_files({"other.txt": "Meanwhile.\n"}, branch="bundle/plan")
    review_handler.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"

    board = harness.client.board(run)
    assert [step for step in list_span_outcomes(board, "a") if step[0] != "verify"] == [
        *[("build", "held"), ("build", "done"), ("check", "failed")],
        *[("build", "done"), ("check", "done"), ("land", "done")],
    ]
    rows = harness.list_rows(run, node="a")
    for op in ("build", "check", "land"):
        times = [span[bound] for span in board["spans"] if span["op"] == op for bound in ("start", "end")]
        assert times == [row["at"] for row in rows if row["op"] == op]
    *speculative_spans, batch_span = (
        span for span in board["spans"] if span["beside"] and span["op"] == "verify"
    )
    assert [(span["start"], span["nodes"]) for span in speculative_spans] == [
        (row["at"], ["a"]) for row in harness.list_rows(run, "turn", "spare")
    ]
    verify_times = [row["at"] for row in rows if row["op"] == "verify"]
    assert [batch_span["start"], batch_span["end"]] == verify_times[-2:]
    assert all(span["end"] for span in board["spans"])
    assert [span["op"] for span in board["spans"] if not span["nodes"]].count("crosscheck") == 1


def test_diff_contains_only_changes_of_node_in_every_state(harness, fake_agent):
    harness.run_git("config", "diff.external", f"touch {harness.root}/ran")
    fake_agent.add_rule("review", review_handler := BlockingHandler(), node="reviewed")
    fake_agent.add_rule("review", lambda call: make_rejection(make_finding(call.step)), node="stuck")
    fake_agent.add_rule(
        "build", make_file_writer({f"big/{index}": "a line\n" * 50_000 for index in range(2)}), node="big"
    )
    plan = harness.write_plan(
        "first", make_issue("reviewed", after=["first"]), "stuck", make_issue("big", regions=["big/"])
    )
    run = harness.client.run(plan)["run"]

    def list_patched_files(run, node):
        patch = harness.client.work(run, node)["diff"]["patch"]
        return [line.removeprefix("+++ b/") for line in patch.splitlines() if line.startswith("+++")]

    review_handler.wait_for_call()
    assert list_patched_files(run, "reviewed") == ["reviewed.txt"]
    review_handler.unblock_call()
    assert harness.wait_for_run(run)["state"] == "escalated"
    assert list_patched_files(run, "reviewed") == ["reviewed.txt"]
    assert list_patched_files(run, "stuck") == ["stuck.txt"]
    stuck_work = harness.client.work(run, "stuck")
    assert [review["findings"][0]["text"] for review in stuck_work["reviews"]] == [
        call.step for call in fake_agent.list_calls("review", "stuck")
    ]
    [ask] = harness.client.board(run)["asks"]
    assert ask["next"][0]["command"] == f"crwctl retry {run} stuck"

    big_diff = harness.client.work(run, "big")["diff"]
    assert (big_diff["cut"], big_diff["patch"][-8:]) == (True, "+a line\n")
    assert MAX_DIFF_BYTES - 8 <= len(big_diff["patch"]) <= MAX_DIFF_BYTES
    assert not (harness.root / "ran").exists()

    fake_agent.add_rule("review", make_approval())
    head = harness.commit_files({"stuck.txt": "By hand.\n"}, branch="mine")
    land_run = harness.wait_for_run(harness.client.land(plan, "stuck", head)["run"])["run"]
    assert list_patched_files(land_run, "stuck") == ["stuck.txt"]
    second_run = harness.wait_for_run(harness.client.run(plan)["run"])["run"]
    assert list_patched_files(second_run, "first") == ["first.txt"]

    shutil.rmtree(harness.repo / ".git")
    assert "No such file or directory" in harness.client.work(run, "first")["diff"]["problem"]


def test_diff_redacts_multiline_and_truncated_secrets(harness, fake_agent):
    key_lines = ["first-line-of-a-key", "second-line-of-a-key"]
    secrets = {"DEPLOY_KEY": "\n".join(key_lines), "APP_TOKEN": "long-secret-" * 10}
    # By default, git copies a truncated first line into the header of the hunk that changes the last line.
    original_text = f"token = {secrets['APP_TOKEN']}\n" + "\n" * 9
    harness.commit_files({"a.txt": original_text})
    fake_agent.add_rule("build", make_file_writer({"a.txt": f"{original_text}{secrets['DEPLOY_KEY']}\n"}))
    fake_agent.add_rule("review", review_handler := BlockingHandler())
    owner = harness.create_client(**secrets)
    run = owner.run(harness.write_plan("a"))["run"]

    review_handler.wait_for_call()
    work_during_run = harness.client.work(run, "a")
    review_handler.unblock_call()
    harness.wait_for_run(run)
    harness.client.gc()
    secrets_file_text = harness.paths.get_secrets_file(run).read_text()
    assert "long-secret" not in secrets_file_text
    for work in (work_during_run, harness.client.work(run, "a")):
        assert work["diff"]["patch"].endswith("+[redacted]\n+[redacted]\n")
        assert "long-secret" not in json.dumps(work)
