"""`LocalRunner` with real checkouts and processes. Each `create_runner` stands for a new daemon."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from crwd.model.plan import Project
from crwd.tools.execution.environment import Environment
from crwd.tools.execution.local_runner import LocalRunner
from crwd.tools.execution.process import ProcessGroup
from crwd.tools.execution.runner import Job, Lifecycle, label_commands
from tests.support.fake_agent import TIMEOUT_SECONDS
from tests.support.processes import wait_for_exit


@pytest.fixture
def command_log(tmp_path):
    return tmp_path / "commands.log"


@pytest.fixture
def create_runner(tmp_path, user, repository, create_pool):
    def build_runner():
        project = Project(repo=str(user.path), target="bundle/plan", verify=("true",))
        processes = ProcessGroup(tmp_path / "processes")
        return LocalRunner(project, Environment(user.env), create_pool(repository), processes)

    return build_runner


@pytest.fixture
def make_job(user, command_log):
    def build_job(*commands, **fields):
        lifecycle = Lifecycle(
            [f"echo setup >>{command_log}"], [f"echo teardown >>{command_log}"], TIMEOUT_SECONDS
        )
        return Job(
            "job",
            user.run_script("git rev-parse HEAD"),
            lifecycle,
            label_commands("test", commands),
            **fields,
        )

    return build_job


@pytest.mark.parametrize(("stops_on_failure", "expected_lines"), [(True, ["a"]), (False, ["a", "b"])])
def test_job_runs_once_however_often_it_is_started(
    create_runner, make_job, command_log, stops_on_failure, expected_lines
):
    commands = f"cat a.txt >>{command_log}; false", f"cat src/b.txt >>{command_log}"
    job, results = make_job(*commands, stops_on_failure=stops_on_failure), []
    for _ in range(2):
        create_runner().start_job(job)
        create_runner().start_job(job)
        results.append(create_runner().wait_for_job(job))
    assert results[0] == results[1]
    assert results[0].failure.command == commands[0]
    assert command_log.read_text().split() == ["setup", *expected_lines, "teardown"]
    assert create_runner().list_unfinished_jobs() == []


def test_cancel_after_restart_kills_command_and_runs_teardown_once(
    tmp_path, create_runner, make_job, command_log
):
    os.mkfifo(pid_fifo := tmp_path / "pid")
    job, runner = make_job(f"echo $$ >{pid_fifo}; exec sleep 600"), create_runner()
    runner.start_job(job)
    # The first daemon is killed before it can run the teardown.
    with ThreadPoolExecutor(1) as pool:
        shell = runner._create_shell(job.id, runner.checkouts.find_checkout(job.id), job.lifecycle)
        results = pool.submit(list, shell.run_commands(job.commands))
        pid = int(pid_fifo.read_text())
        assert create_runner().list_unfinished_jobs() == [job.id]
        for _ in range(2):
            create_runner().cancel_job(job.id, job.lifecycle)
    wait_for_exit(pid)
    assert results.result()[0].was_stopped
    assert command_log.read_text().split() == ["teardown"]
    assert create_runner().list_unfinished_jobs() == []
