"""The lifetime of the background processes that setup starts."""

import pytest

from tests.support.fake_agent import BlockingHandler, build_node
from tests.support.handlers import block_executors
from tests.support.processes import wait_for_exit

SETUP = "(setsid sh -c 'exec sleep 600' & echo $! >service.pid); touch log.$$; echo $$ >>README.md"
IS_ALIVE = "kill -0 $(cat service.pid)"


def read_service_pid(call):
    return int(call.read_file("service.pid"))


def list_services(harness):
    return [process.pid for process in harness.list_processes() if process.name() == "sleep"]


@pytest.mark.parametrize("has_teardown", [True, False])
def test_service_survives_daemon_restart_and_ends_after_teardown(harness, fake_agent, has_teardown):
    log, executor = harness.root / "log", block_executors(fake_agent, "a")["a"]
    teardown = [f"{IS_ALIVE}; echo $? >>{log}"] if has_teardown else []
    fake_agent.add_rule("build", second_executor := BlockingHandler(), node="b")
    issues = "a", {"id": "b", "title": "B", "after": "a"}
    run = harness.start_run(*issues, setup=SETUP, verify=IS_ALIVE, teardown=teardown)
    pid = read_service_pid(executor.wait_for_call())
    harness.kill_daemon()
    harness.client.show(run)
    assert list_services(harness) == [pid]
    executor.unblock_call()
    second_executor.wait_for_call()
    wait_for_exit(pid)
    second_executor.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert harness.list_processes() == []
    assert not has_teardown or set(log.read_text().split()) == {"0"}


def test_cancel_runs_teardown_while_service_is_alive(harness, fake_agent):
    log, executor = harness.root / "log", block_executors(fake_agent, "a")["a"]
    run = harness.start_run("a", setup=SETUP, teardown=f"{IS_ALIVE}; echo $? >>{log}")
    executor.wait_for_call()
    harness.client.cancel(run)
    assert harness.wait_for_run(run)["state"] == "cancelled"
    assert log.read_text().split() == ["0", "0"]  # The base's checkout, and the executor's.
    assert list_services(harness) == []


def test_pause_ends_service_and_resume_restarts_it_without_changing_work(harness, fake_agent):
    def check_service(call):
        assert list_services(harness) == [read_service_pid(call)]
        return build_node(call)

    fake_agent.add_rule("build", executor := BlockingHandler(), check_service)
    run = harness.start_run({"id": "a", "title": "A"}, setup=SETUP)
    executor.wait_for_call().write_file("before-pause.txt", "work\n")
    harness.client.pause(run)
    assert list_services(harness) == []
    harness.client.resume(run)
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert harness.run_git("diff", "--name-only", "main", "bundle/plan").split() == [
        "a.txt",
        "before-pause.txt",
    ]
