"""What exits with status 0, and is still no pass or no reliable pass."""

import sys

from tests.support.fake_agent import make_approval, make_build_report, make_rejection
from tests.support.handlers import make_file_writer
from tests.support.harness import make_issue


def test_verify_that_edits_tracked_file_fails_but_setup_may_edit(harness, fake_agent):
    fake_agent.add_rule("build", make_file_writer({"a.txt": "TEXT\n"}), make_file_writer({"a.txt": "text\n"}))
    verify = "test ! -e a.txt || sed -i 's/.*/\\L&/' a.txt"
    run = harness.run_plan("a", setup="echo generated >>README.md", verify=verify)
    assert run["state"] == "succeeded"
    assert harness.run_git("show", "bundle/plan:a.txt") == "text"
    prompt = fake_agent.list_calls("build")[1].prompt
    assert "changed or deleted tracked files: a.txt" in prompt
    assert "keep their edits" in prompt


def test_done_condition_that_runs_no_test_fails(harness, fake_agent):
    template = "import unittest\nclass Case(unittest.TestCase):\n    {}def test_a(self): pass\n"
    skipped, enabled = (template.format(decorator) for decorator in ('@unittest.skip("")\n    ', ""))
    fake_agent.add_rule("build", *(make_file_writer({"test_a.py": text}) for text in (skipped, enabled)))
    issue = make_issue("a", regions=["test_a.py"], done_when=f"{sys.executable} -B -m unittest || true")
    assert harness.run_plan(issue)["state"] == "succeeded"
    assert "ran no test" in fake_agent.list_calls("build")[1].prompt


def test_pass_after_failure_in_earlier_round_warns_once(harness, fake_agent):
    fake_agent.add_rule("build", make_file_writer({"a.txt": "a\n"}), make_build_report())
    marker = harness.root / "failed"
    run = harness.run_plan("a", verify=f"test ! -e a.txt || test -e {marker} || ! touch {marker}")
    assert (run["state"], run["warnings"]) == ("succeeded", ["flaky"])
    assert len(harness.list_rows(run["run"], "warning")) == 1


def test_final_gate_starts_from_empty_kept_paths(harness):
    harness.commit_files({".gitignore": "out/\n"})
    # After the base, it passes only with what an earlier verification left.
    verify = "mkdir -p out; test -e a.txt || touch out/built; test -e out/built"
    run = harness.run_plan("a", verify=verify, keep="out")
    assert (run["state"], run["reason"]) == ("escalated", "final_gate_test_failed")


def test_final_gate_checks_done_conditions_with_one_setup(harness, fake_agent):
    fake_agent.add_rule("build", make_file_writer({"a.txt": "replaced\n"}), node="b")
    issues = make_issue("a", done_when="grep lane a.txt"), make_issue("b", after="a", regions=["a.txt"])
    log = harness.root / "log"
    commands = {name: f"echo {name} >>{log}" for name in ("setup", "verify", "required_commands")}
    run = harness.run_plan(*issues, **commands)
    assert (run["state"], run["reason"]) == ("escalated", "final_gate_test_failed")
    assert "grep lane a.txt" in run["detail"]
    assert log.read_text().split()[-3:] == ["setup", "required_commands", "verify"]


def test_correction_that_fails_verify_does_not_land(harness, fake_agent):
    fake_agent.add_rule("build", make_file_writer({"broken": ""}))
    for node in "ab":
        fake_agent.add_rule("build", make_file_writer({f"{node}.txt": node}), node=node)
    fake_agent.add_rule("crosscheck", make_rejection(), make_approval())
    run = harness.run_plan("a", "b", verify="test ! -e broken", required_commands="true")
    assert (run["state"], run["reason"]) == ("escalated", "crosscheck_pending")
    assert harness.list_files() == {"a.txt", "b.txt"}
