"""What the report tells a maintainer about work that passed its gates."""

from tests.support.fake_agent import build_node, make_approval, make_build_report, make_rejection


def get_section(report, title):
    return report.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def test_report_lists_gaps_and_unexpected_edits_of_issues_from_any_run(harness, fake_agent):
    def build_partially(call):
        for path in ("a.txt", "check.sh", "pkg/__init__.py"):
            call.write_file(path, "true\n")
        return make_build_report("failed", gap="No <b>export</b> | yet.")

    harness.commit_files({"check.sh": "test ! -e a.txt\n"})
    fake_agent.add_rule("build", build_partially, make_build_report(), node="a")
    fake_agent.add_rule("review", make_rejection(), make_approval(), node="a")
    for issues in (["a"], ["a", "b"]):
        assert harness.run_plan(*issues, verify="sh check.sh")["state"] == "succeeded"
        report = harness.client.report("plan")["markdown"]
        assert get_section(report, "Edits of what verification runs").endswith("\n- **a**: `check.sh`\n")
        assert (
            get_section(report, "Changes outside the regions") == "\n- **a**: `check.sh`, `pkg/__init__.py`\n"
        )
        gaps = get_section(report, "Gaps that executors reported")
        assert gaps.splitlines()[3:] == [r"| a | 1 of 2 | failed | No \<b>export\</b> \| yet. |"]


def test_correction_that_edits_gate_is_named_to_crosscheck_and_in_later_reports(harness, fake_agent):
    def edit_gate(call):
        call.write_file("check.sh", "exit 0\n")
        return make_build_report()

    harness.commit_files({"check.sh": "test -e a.txt\n"})
    fake_agent.add_rule("build", build_node, edit_gate)
    fake_agent.add_rule("crosscheck", make_rejection(), make_approval())
    for _ in range(2):
        assert harness.run_plan("a", required_commands="sh check.sh")["state"] == "succeeded"
        section = get_section(harness.client.report("plan")["markdown"], "Edits of what verification runs")
        assert section.endswith("\n- **the correction**: `check.sh`\n")
    sections = [
        get_section(call.prompt, "EDITS OF THE VERIFICATION") for call in fake_agent.list_calls("crosscheck")
    ]
    assert ["check.sh" in section for section in sections] == [False, False, True, True]
