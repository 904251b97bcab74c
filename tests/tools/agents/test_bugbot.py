"""Parsing of Bugbot's documented output formats. A script replaces Cursor's CLI."""

import json
import shlex
import sys
from dataclasses import replace

import pytest

from crwd.model.agent_outputs import Review
from crwd.model.roles import Role
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.execution.process import ExitStatus
from tests.support.fake_agent import RawReply
from tests.support.harness import make_issue

BASE, HEAD, OTHER = "1a" * 20, "2b" * 20, "3c" * 20
CLEAN = "Bugbot found no bugs."
HEADER = "| Severity | Location (file:line) | Finding |\n|---|:--|---|\n"
TABLE = HEADER + "| High | a.txt:1 | Off by one |\n"


def format_result(text, is_error=False):
    return json.dumps({"type": "result", "subtype": "success", "is_error": is_error, "result": text})


def make_bugbot_role(script):
    return Role(backend="bugbot", command=("sh", "-c", script, "cursor-agent"))


@pytest.fixture
def parse_result(start_turn):
    handle = start_turn(role=make_bugbot_role("true"), kind="review")
    handle.process.wait()

    def parse_result(text, **fields):
        handle.process.stdout.write_text(format_result(text))
        return handle.backend.read_reply(
            replace(handle.turn, **fields), handle.process, ExitStatus("exited", 0)
        )

    return parse_result


def test_only_explicit_no_bugs_verdict_passes(parse_result):
    for text in (
        CLEAN,
        "I will run the review.**Bugbot found no bugs**",
        "Read 3 files...\n\nBugbot found no bugs in the uncommitted changes.\n",
        "Bugbot found no bugs (uncommitted changes).",
    ):
        assert Review.model_validate(parse_result(text).output).passes, text
    for text in (
        "",
        "Looks fine to me.",
        "No diff to review.",
        HEADER,
        f"Two files were skipped.\n{CLEAN}",
        f"I couldn't compute the diff. {CLEAN}",
        f"{CLEAN} But look at a.txt.",
        f"It would be wrong to say: {CLEAN}",
        "Bugbot found no bugs in a.txt. The rest is broken.",
        "Bugbot found no bugs in a.txt, but b.txt crashes.",
        "Bugbot found no bugs in all files except b.txt.",
        f"Severity | Location | Finding\n---|---|---\nHigh | a.txt:1 | Wrong\n\n{CLEAN}",
        f"{HEADER}| Low | a.txt:1 | Untidy |\nb.txt was not reviewed.",
        f"{HEADER}| Dire | a.txt:1 | Wrong |\n{CLEAN}",
        f"{HEADER}| High | Wrong |\n{CLEAN}",
        f"| Bug | Where |\n|-|-|\n| Wrong | a.txt |\n{CLEAN}",
    ):
        reply = parse_result(text)
        assert (reply.status, reply.output) == ("completed", None), text
        assert "no verdict" in reply.detail


def test_table_rows_become_findings_despite_no_bugs_verdict(parse_result, checkout):
    rows = (
        f"| **Critical** | `{checkout}/src/a_b.py:12-14` | `a \\| b` could not be null |\n"
        "| medium | [b.py:3](b.py#L3) | Leaks |\n"
        "| Low | README.md | Untidy |\n"
    )
    review = Review.model_validate(parse_result(f"Found these:\n\n{HEADER}{rows}\n{CLEAN}").output)
    assert review.verdict == "needs_changes"
    assert [
        (finding.severity, finding.file, finding.line, finding.text, finding.blocks)
        for finding in review.findings
    ] == [
        ("P0", "src/a_b.py", 12, "`a | b` could not be null", True),
        ("P2", "b.py", 3, "Leaks", True),
        ("P3", "README.md", None, "Untidy", False),
    ]


def test_range_review_must_name_exactly_its_range(parse_result):
    for text in (
        f"Bugbot found no bugs in {BASE}..{HEAD}.",
        f"Working...done. Reviewed `{BASE[:7]}`...`{HEAD[:12]}`.\n{CLEAN}",
        f"Reviewed {BASE}..{HEAD}.\n{HEADER}| High | a.txt:1 | It loops over 0..n |",
    ):
        assert parse_result(text, base=BASE, head=HEAD).output, text
    for text in (
        CLEAN,
        TABLE,
        f"Bugbot found no bugs in {HEAD}..{BASE}.",
        f"Bugbot found no bugs in {OTHER}..{HEAD}.",
        f"Bugbot found no bugs in {BASE}..HEAD.",
        f"Bugbot found no bugs in {BASE}^..{HEAD}.",
        f"Bugbot found no bugs in {BASE[:2]}..{HEAD[:2]}.",
        f"Asked for {BASE}..{HEAD}, compared main...HEAD.\n{CLEAN}",
        f"Asked for {BASE}..{HEAD}, compared main..topic.\n{CLEAN}",
        f"Asked for {BASE}..{HEAD}, compared origin/main...topic.\n{CLEAN}",
    ):
        reply = parse_result(text, base=BASE, head=HEAD)
        assert (reply.output, "must name the range" in reply.detail) == (None, True), text


@pytest.mark.parametrize(
    ("script", "status", "detail"),
    [
        (f"echo {shlex.quote(format_result('You have hit your usage limit', True))}", "quota", "usage limit"),
        ("echo 'Error: Authentication required.' >&2; exit 1", "refused", "Authentication"),
        ("echo 'Connection lost' >&2; exit 1", "unavailable", "Connection lost"),
        (f'[ "$1" = --version ] && echo 2027.01.02-abc || echo {CLEAN}', "refused", "2027.01.02-abc"),
    ],
    ids=["quota", "authentication", "anything else", "unknown format"],
)
def test_failure_is_classified(run_turn, script, status, detail):
    reply = run_turn(role=make_bugbot_role(script), kind="review")
    assert reply.status == status
    assert detail in reply.detail


def test_oversized_prompt_is_passed_by_file(start_turn):
    handle = start_turn(
        role=make_bugbot_role(f"echo {shlex.quote(format_result(CLEAN))}"), kind="review", prompt="✓" * 50_000
    )
    assert handle.wait_for_reply().output["verdict"] == "verified"
    assert str(request := handle.process.directory / "request.md") in handle.spec.argv[-1]
    assert request.read_text() == handle.turn.prompt
    assert handle.list_activity() == [CLEAN]


def test_effort_is_rejected():
    assert BACKENDS["bugbot"].find_role_error(Role(backend="bugbot", effort="high"))[0] == "effort"


FAKE_CURSOR_SOURCE = """
import json, pathlib, re, sys
with open(sys.argv[1], "a") as log:
    print(json.dumps(sys.argv[2:]), file=log)
match = re.search(r"reviewed as (\\w+\\.\\.\\w+)", sys.argv[-1])
is_first = len(pathlib.Path(sys.argv[1]).read_text().splitlines()) == 1
text = {table!r} if is_first else f"Bugbot found no bugs in {{match[1] if match else 'the changes'}}."
print(json.dumps({{"type": "result", "is_error": False, "result": text}}))
"""


def test_bugbot_reviews_as_fallback_when_quota_is_exhausted(harness, fake_agent, tmp_path):
    log = tmp_path / "arguments.log"
    command = [sys.executable, "-S", "-c", FAKE_CURSOR_SOURCE.format(table=TABLE), str(log)]
    bugbot = {"backend": "bugbot", "model": "a-model", "command": command}
    harness.write_config({"unit-check-fallback": bugbot, "crosscheck": bugbot})
    fake_agent.add_rule("review", RawReply(status="quota"))
    run = harness.run_plan(make_issue("a", criteria=["It names the walrus"]))

    assert run["state"] == "succeeded", run["detail"]
    assert "Off by one" in fake_agent.list_calls("build")[1].prompt
    assert harness.run_git("show", "bundle/plan:a.txt") == fake_agent.list_calls("build")[1].step
    *options, prompt = json.loads(log.read_text().splitlines()[0])
    assert options == ["-p", "--mode", "ask", "--trust", "--model", "a-model", "--output-format", "json"]
    assert prompt.startswith("/review-bugbot ")
    assert "It names the walrus" in prompt
    assert (
        f"..{harness.run_git('rev-parse', 'bundle/plan')}, and no other" in log.read_text().splitlines()[-1]
    )
