"""End-to-end runs in which an agent leaves work where a snapshot would not find it."""

from tests.support.fake_agent import BlockingHandler, make_build_report
from tests.support.handlers import make_file_writer
from tests.support.harness import make_issue
from tests.support.runs import get_node_statuses, get_status
from tests.support.undeletable import make_undeletable

SUCCEEDED = "succeeded", None


def test_stash_and_ignored_file_are_saved_once_when_node_lands(harness, fake_agent, run_shell):
    def build(call):
        run_shell("mkdir src; echo stashed >src/a; git stash -u", call.cwd)
        return make_file_writer({"src/a": "bad", "src/001.sql": "ignored", "src/x.log": ""})

    harness.commit_files({".gitignore": "*.sql\n*.log\n"})
    fake_agent.add_rule("build", build, make_file_writer({"src/a": "good"}))
    run = harness.run_plan(make_issue("a", regions=["src/"]), verify="! grep -s bad src/a")

    assert get_status(run) == SUCCEEDED
    assert harness.list_files() == {".gitignore", "src/a"}
    assert list(run["warnings"]) == ["ignored_work"]
    harness.client.gc()
    stash, ignored = run["nodes"]["a"]["saved"]
    assert run_shell(f"git gc -q --prune=now; git show {stash}^3:src/a") == "stashed"
    assert harness.list_files(ignored) == {"src/001.sql"}


def test_cancel_saves_commits_and_applies_regions(harness, fake_agent, run_shell):
    harness.commit_files({".gitignore": "*.sql\n"})
    fake_agent.add_rule("build", handler := BlockingHandler())
    run = harness.start_run(make_issue("a", regions=["named.sql", "src/"]))
    script = """
        touch own; git add own; git commit -m own; git reset --hard HEAD~
        mkdir src; touch named.sql src/in-scope.sql out-of-scope.sql
    """
    run_shell(script, handler.wait_for_call().cwd)

    saved = harness.client.cancel(run)["nodes"]["a"]["saved"]

    saved_files = [harness.list_files(ref) - {".gitignore"} for ref in saved]
    assert saved_files == [{"own"}, {"src/in-scope.sql"}, {"named.sql"}]


def test_committed_file_is_dropped_once_ignored(harness, fake_agent):
    first, second = {"a.txt": "bad", ".env": "KEY=x"}, {"a.txt": "good", ".gitignore": ".env\n"}
    fake_agent.add_rule("build", make_file_writer(first), make_file_writer(second))
    assert get_status(harness.run_plan("a", verify="! grep -s bad a.txt")) == SUCCEEDED
    assert harness.list_files() == {"a.txt", ".gitignore"}


def test_retry_continues_from_unsaveable_work(harness, fake_agent, run_shell):
    def create_nested_repository(call):
        run_shell("echo a >a.txt; git init -q tool; echo precious >tool/f", call.cwd)
        return make_build_report()

    fake_agent.add_rule("build", create_nested_repository, make_build_report())
    run = harness.run_plan("a")
    assert get_node_statuses(run) == {"a": ("held", "work_unsaveable")}
    harness.client.cancel(run["run"])
    harness.client.gc()
    assert fake_agent.calls[0].read_file("tool/f") == "precious\n"

    assert get_status(harness.wait_for_run(harness.client.retry(run["run"], ["a"])["run"])) == SUCCEEDED
    assert harness.list_files() == {"a.txt", "tool/f"}


def test_read_only_role_gets_copied_files(harness, fake_agent):
    (harness.repo / "local.cfg").write_text("setting")
    fake_agent.add_rule("crosscheck", handler := BlockingHandler())
    run = harness.start_run("a", "b", copy="local.cfg")
    assert handler.wait_for_call().read_file("local.cfg") == "setting"
    handler.unblock_call()
    result = harness.wait_for_run(run)
    assert (get_status(result), list(result["warnings"])) == (SUCCEEDED, [])


def test_undeletable_file_holds_no_run_and_gc_reports_it(harness, fake_agent):
    fake_agent.add_rule("build", handler := BlockingHandler(), node="a")
    harness.commit_files({".gitignore": "data\n"})
    run = harness.start_run("a", make_issue("b", after=["a"]))
    call = handler.wait_for_call()
    call.write_file("data/table", "")
    with make_undeletable(call.cwd / "data/table"):
        handler.unblock_call()
        assert get_status(harness.wait_for_run(run)) == SUCCEEDED
        assert not harness.paths.get_environment_file(run).exists()
        [report] = harness.client.gc()["runs"]
        assert f"Cannot delete {call.cwd}/data/table" in report["problem"]
        assert report["freed_bytes"]
    assert not harness.client.gc()["runs"][0]["problem"]
