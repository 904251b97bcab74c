"""The cache of passed verifications: a pass is reused only in its run, and only for the same inputs."""

from tests.support.fake_agent import make_approval
from tests.support.handlers import make_file_writer


def count_verifications(harness, log_path):
    """Return how often `verify` has run on the target's tree."""
    return log_path.read_text().split().count(harness.run_git("rev-parse", "bundle/plan^{tree}"))


def test_pass_is_reused_within_run_but_not_by_next_run(harness):
    verify = f"git rev-parse HEAD^{{tree}} >> {(log_path := harness.root / 'log')}"
    for expected_count in (1, 2):
        assert harness.run_plan("a", verify=verify)["state"] == "succeeded"
        assert count_verifications(harness, log_path) == expected_count


def test_pass_is_not_reused_after_copied_file_changes(harness, fake_agent):
    def change_copied_file(call):
        copied_path.write_text("KEY=22\n")
        return make_approval()

    (copied_path := harness.repo / ".env").write_text("KEY=1\n")
    # The second issue restores the tree that the base's verification passed.
    fake_agent.add_rule("build", make_file_writer({"README.md": "A project.\n"}), node="b")
    fake_agent.add_rule("build", make_file_writer({"README.md": "Changed.\n"}), node="a")
    fake_agent.add_rule("review", change_copied_file, node="a")
    issues = {"id": "a", "title": "A"}, {"id": "b", "title": "B", "after": "a"}
    verify = f"git rev-parse HEAD^{{tree}} >> {(log_path := harness.root / 'log')}"
    assert harness.run_plan(*issues, verify=verify, copy=".env")["state"] == "succeeded"
    assert count_verifications(harness, log_path) == 2
