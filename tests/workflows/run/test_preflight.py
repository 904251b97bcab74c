"""Preflight checks: an unusable plan, repository, agent or `verify` command is reported early."""

import shutil

import pytest

from tests.support.harness import make_issue


@pytest.fixture
def get_refusal_message(harness, fake_agent):
    """Return a function that runs `plan`, asserts a refusal without side effects, and returns stderr."""

    def get_refusal_message(plan):
        refs = harness.run_git("for-each-ref")
        result = harness.run_crwctl("run", plan)
        assert (result.returncode, result.stdout) == (2, ""), result.stderr
        assert "Traceback" not in result.stderr
        assert (fake_agent.calls, harness.client.ps()["runs"], harness.run_git("for-each-ref")) == (
            [],
            [],
            refs,
        )
        return result.stderr

    return get_refusal_message


def test_invalid_plan_reports_every_error_with_line_number(harness, get_refusal_message):
    plan = harness.repo / "plan.yaml"
    assert "plan.yaml" in get_refusal_message("plan.yaml")
    plan.write_text("verify: [unclosed\n")
    assert "plan.yaml:" in get_refusal_message("plan.yaml")
    plan.write_text(
        "verify: 'true'\n"
        "issues:\n"
        "  - {id: a, title: A, after: b, critera: x}\n"
        "  - {id: b, title: B, after: a}\n"
        "  - {id: c, title: C, after: nobody}\n"
        "  - {id: d, title: D, regions: ../elsewhere}\n"
    )
    errors = get_refusal_message("plan.yaml").splitlines()
    for line_number, expected in [(3, "criteria"), (5, "nobody"), (6, "leaves the repository")]:
        assert any(f"plan.yaml:{line_number}" in error and expected in error for error in errors), errors
    assert any("cycle" in error for error in errors)


def test_invalid_base_copy_target_or_repo_is_refused(harness, get_refusal_message):
    assert "'nowhere' is not a branch" in get_refusal_message(harness.write_plan("a", base="nowhere"))
    assert "`copy` names .env" in get_refusal_message(harness.write_plan("a", copy=".env"))
    assert "Set `target`" in get_refusal_message(harness.write_plan("a", target="a..b"))
    assert "git repository" in get_refusal_message(harness.write_plan("a", repo="home"))


def test_missing_agent_error_names_role_and_program(harness, get_refusal_message):
    plan = harness.write_plan("a", design=True)
    for role in ("executor", "executor-t1", "critic", "unit-check", "crosscheck"):
        harness.write_config({role: {"command": ["no-such-agent"]}})
        message = get_refusal_message(plan)
        assert role in message
        assert "no-such-agent" in message


def test_error_suggests_agent_when_none_is_installed(harness, get_refusal_message):
    (bin_directory := harness.root / "bin").mkdir()
    (bin_directory / "git").symlink_to(shutil.which("git", path=harness.env["PATH"]))
    harness.env["PATH"] = str(bin_directory)
    harness.paths.config.unlink()
    assert "codex" in get_refusal_message(harness.write_plan("a"))


def test_checked_out_target_detached_head_empty_repository_or_missing_identity_is_refused(
    harness, get_refusal_message
):
    plan = harness.write_plan("a")
    harness.run_git("switch", "--quiet", "--create", "bundle/plan")
    assert "bundle/plan is checked out" in get_refusal_message(plan)

    harness.run_git("switch", "--quiet", "--detach")
    harness.run_git("branch", "--delete", "bundle/plan")
    assert "Set `base`" in get_refusal_message(plan)

    harness.run_git("init", "--quiet", str(harness.root / "empty"))
    assert "commit" in get_refusal_message(harness.write_plan("a", name="empty", repo="empty"))

    harness.run_git("switch", "--quiet", "main")
    (harness.root / "home/.gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    assert "user.name" in get_refusal_message(plan)


def test_missing_verify_command_holds_run_until_installed(harness, fake_agent):
    command = harness.root / "run-the-tests"
    result = harness.run_crwctl("run", harness.write_plan("a", verify=str(command)))
    run = harness.client.show("plan")
    assert (result.returncode, run["state"], run["reason"]) == (3, "held", "verify_unavailable")
    assert str(command) in result.stdout
    assert f"crwctl resume {run['run']}" in result.stdout
    assert (fake_agent.calls, harness.run_git("rev-parse", "bundle/plan")) == (
        [],
        harness.run_git("rev-parse", "main"),
    )

    command.symlink_to(shutil.which("true"))
    harness.client.resume("plan")
    assert harness.wait_for_run("plan")["state"] == "succeeded"
    assert harness.list_files() == {"a.txt"}


def test_missing_verify_node_command_holds_node_without_fix_round(harness, fake_agent):
    run = harness.run_plan("a", make_issue("b", after="a"), verify_node="no-such-command")
    assert (run["state"], run["reason"]) == ("held", "verify_unavailable")
    assert [node["state"] for node in run["nodes"].values()] == ["held", "pending"]
    assert [call.kind for call in fake_agent.calls] == ["build", "review"]
    assert harness.run_git("rev-parse", "bundle/plan") == harness.run_git("rev-parse", "main")
