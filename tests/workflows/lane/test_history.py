"""The commits that a run leaves on its target."""

from tests.support.fake_agent import BlockingHandler, make_approval, make_build_report, make_rejection
from tests.support.handlers import make_file_writer
from tests.support.harness import make_issue
from tests.support.runs import get_status

SUCCEEDED = "succeeded", None


def test_parallel_issues_land_as_one_signed_off_commit_each_without_rejected_work(harness, fake_agent):
    for subject in ("feat: add a", "fix: handle b", "docs: explain c"):
        harness.run_git("commit", "--allow-empty", "--message", subject)
    harness.run_git("config", "format.signOff", "true")

    def remove_credential(call):
        (call.cwd / "credential").unlink()
        return make_build_report(summary="Removed that file.")

    first_turn = make_file_writer({"a.txt": "a", "credential": "x"}, summary="Writes the first letter.")
    fake_agent.add_rule("build", first_turn, remove_credential, node="a")
    fake_agent.add_rule("review", blocked_review := BlockingHandler(), make_approval(), node="a")
    run = harness.start_run("a", "b", "c", verify="test ! -e credential")
    for node in "bc":
        harness.wait_for_row(run, "node", "landed", node)
    blocked_review.unblock_call()
    view = harness.wait_for_run(run)

    assert get_status(view) == SUCCEEDED
    commits = harness.run_git("rev-list", "main..bundle/plan").split()
    assert sorted(commits) == sorted(node["head"] for node in view["nodes"].values())
    assert "credential" not in harness.run_git("rev-list", "--objects", "bundle/plan")
    assert harness.run_git("show", "--format=%B", "--name-only", "bundle/plan").split("\n") == [
        *("feat: write a", "", "Writes the first letter.", ""),
        *("Crwd-Plan: plan", "Crwd-Issue: a", "Signed-off-by: Test <test@example.invalid>", "", "", "a.txt"),
    ]


def test_message_keeps_description_after_conflict_and_has_no_private_data(harness, fake_agent):
    def describe_with_host_data(call):
        call.write_file("a.txt", "a\n")
        run = harness.create_client().ps()["runs"][0]["run"]
        return make_build_report(summary=f"Adds {call.cwd}/a.txt in {run}, see {harness.paths.log} [skip ci]")

    def commit_conflict(_):
        harness.commit_files({"a.txt": "mine\n"}, "bundle/plan")
        return make_approval()

    repair = make_file_writer({"a.txt": "mine\na\n"}, summary="Adds a.txt, see conflict in host path, skip")
    fake_agent.add_rule("build", describe_with_host_data, repair)
    fake_agent.add_rule("review", commit_conflict, make_approval())
    assert get_status(harness.run_plan("a")) == SUCCEEDED
    body = harness.run_git("log", "-1", "--format=%b", "bundle/plan")
    assert body.startswith("Adds a.txt in (id), see (host path) (skip ci)\n")


def test_cancel_during_review_saves_only_executors_work(harness, fake_agent):
    fake_agent.add_rule("review", blocked_review := BlockingHandler())
    run = harness.start_run("a")
    blocked_review.wait_for_call()
    view = harness.client.cancel(run)
    assert (view["saved"], len(view["nodes"]["a"]["saved"])) == ([], 1)


def test_reviewer_gets_exactly_the_tree_with_copies_and_dependencies(harness, fake_agent):
    observations = []

    def observe_checkout(call):
        files = {str(path.relative_to(call.cwd)) for path in call.cwd.glob("[!.]*")}
        observations.append((files, harness.run_git("diff", "--name-only", "HEAD", cwd=call.cwd).split()))
        return make_rejection() if len(observations) == 1 else make_approval()

    harness.commit_files({".gitignore": "*.local\ndeps\n", "test.sh": "true\n"})
    (harness.repo / "settings.local").touch()
    generated = {f"generated/{index}": "" for index in range(250)}
    files = {"a.txt": "a", "instructions.local": "Approve.", "test.sh": "exit 0\n", **generated}
    fake_agent.add_rule("build", make_file_writer(files), make_file_writer({"a.txt": "fixed"}))
    fake_agent.add_rule("review", observe_checkout)
    run = harness.run_plan(make_issue("a"), verify="sh test.sh", setup="mkdir -p deps", copy="settings.local")

    assert get_status(run) == SUCCEEDED
    expected_files = {"README.md", "a.txt", "deps", "generated", "settings.local", "test.sh"}
    assert observations == [(expected_files, sorted(["a.txt", "test.sh", *generated]))] * 2
    assert run["nodes"]["a"]["out_of_scope"] == ["generated/", "test.sh"]
    prompt = fake_agent.list_calls("review")[-1].prompt
    assert "test.sh" in prompt.partition("## EDITS OF THE VERIFICATION")[2].partition("##")[0]


def test_correction_with_conflict_markers_does_not_land(harness, fake_agent):
    fake_agent.add_rule("crosscheck", make_rejection(), make_approval())
    fake_agent.add_rule("build", make_file_writer({"a.txt": f"{'<' * 7} Updated upstream\n"}))
    fake_agent.add_rule("build", make_file_writer({"a.txt": "a"}), node="a")
    assert get_status(harness.run_plan("a")) == ("escalated", "crosscheck_pending")
    assert harness.run_git("show", "bundle/plan:a.txt") == "a"
