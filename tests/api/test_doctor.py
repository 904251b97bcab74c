"""`crwctl doctor`."""

import json
import os
import shutil

from crwd.api import doctor
from tests.support.codex import KEY_VARIABLE, create_codex_env
from tests.support.fake_agent import BlockingHandler
from tests.support.model_server import ModelServer
from tests.support.programs import write_program


def run_doctor(harness, **env):
    result = harness.run_crwctl("doctor", "--json", **env)
    report = json.loads(result.stdout)
    assert result.returncode == min(report["faults"], 1)
    return {check["subject"]: check for check in report["checks"]}


def find_failed_subjects(checks):
    return {subject for subject, check in checks.items() if check["remedy"]}


def test_healthy_host_passes_all_checks_without_agent_calls(harness, fake_agent):
    with ModelServer() as model:
        result = harness.run_crwctl(
            "doctor", **create_codex_env(harness.root / "home", model.url, path=harness.env["PATH"])
        )
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "No faults.")
    assert harness.run_git("version").split()[-1] in result.stdout
    assert "codex, for no role" in result.stdout
    assert f"as pid {harness.client.status()['pid']}" in result.stdout
    assert (model.requests, fake_agent.calls) == ([], [])


def test_all_failures_are_reported_when_daemon_cannot_start(harness):
    bin_directory = harness.root / "tools"
    write_program(bin_directory / "git", "echo git version 2.20.1")
    failing_agent = write_program(bin_directory / "agent", "exit 3")
    harness.write_config(
        {"critic": {"backend": "acp", "command": [failing_agent]}, "explorer": {"command": ["absent"]}}
    )
    harness.paths.config.write_text(f'notify = ["./absent"]\n{harness.paths.config.read_text()}')
    harness.paths.state.mkdir()
    harness.paths.journal.write_text("This is no database, and it is long enough to tell." * 10)

    checks = run_doctor(harness, PATH=f"{bin_directory}{os.pathsep}{harness.env['PATH']}")
    assert find_failed_subjects(checks) == {"git", "configuration", "acp", "notify", "daemon"}
    assert "2.20.1" in checks["git"]["detail"]
    assert "`absent` is not on PATH" in checks["configuration"]["detail"]
    assert failing_agent in checks["acp"]["remedy"]
    assert "is damaged" in checks["daemon"]["detail"]


def test_doctor_does_not_resume_runs_of_stopped_daemon(harness, fake_agent):
    fake_agent.add_rule("build", build_handler := BlockingHandler())
    harness.start_run("a")
    build_handler.wait_for_call()
    harness.client.stop()
    harness.paths.config.write_text("[roles")

    checks = run_doctor(harness)
    assert find_failed_subjects(checks) == {"configuration", "daemon"}
    assert "not valid TOML" in checks["configuration"]["detail"]
    assert "1 unfinished run" in checks["daemon"]["detail"]
    assert harness.run_crwctl("daemon", "status").returncode == 4


def test_logged_out_agent_fails_check_only_if_assigned_to_role(tmp_path):
    with ModelServer() as model:
        env = create_codex_env(tmp_path, model.url)
    del env[KEY_VARIABLE]
    config = tmp_path / "config.toml"
    _, required_check = doctor.check_roles(config, env)
    assert "not logged in" in required_check.detail
    assert KEY_VARIABLE in required_check.remedy

    config.write_text('[roles.default]\nbackend = "command"\ncommand = ["true"]\n')
    optional_check = next(check for check in doctor.check_roles(config, env) if check.subject == "codex")
    assert "not logged in" in optional_check.detail
    assert not optional_check.remedy


def test_low_disk_space_fails_check(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "MIN_FREE_BYTES", shutil.disk_usage(tmp_path).total + 1)
    assert "crwctl gc" in doctor.check_disk(tmp_path / "not/yet/made").remedy
