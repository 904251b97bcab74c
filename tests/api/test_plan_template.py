import pytest

from crwctl.client import Client, Refusal
from crwd.tools.plan_file import read_plan


def test_init_writes_valid_plan_at_any_path_and_overwrites_only_with_force(harness):
    harness.commit_files({"api/go.mod": "", "pyproject.toml": "", ".gitignore": "ignored/\n"})
    for path in ("uv.lock", "test_a.py", "ignored/Cargo.toml"):
        (harness.repo / path).parent.mkdir(exist_ok=True)
        (harness.repo / path).touch()
    plan_path = harness.repo / "plan.yaml"
    with Client(harness.env | {"GOCACHE": "/caches/go"}, harness.repo / "api") as client:
        init_result = client.init()
    project = read_plan(plan_path).project
    assert (project.keep, project.shared) == ((".venv",), ("uv.lock", "api/go.sum"))
    assert project.sandbox.writable == ("~/.cache/uv", "/caches/go")
    assert "uv.lock is not committed, and crwd's checkouts hold only what is." in init_result["warnings"]
    assert "repo:" not in plan_path.read_text()
    assert "Add __pycache__/ to .gitignore" in init_result["warnings"][-1]
    for pattern in ("__pycache__/", "*.py[cod]"):
        harness.commit_files({".gitignore": f"ignored/\n{pattern}\n"})
        assert harness.client.init(output="-")["warnings"] == init_result["warnings"][:-1]

    plan_path.write_text("Mine.")
    refused_process = harness.run_crwctl("init")
    assert (refused_process.returncode, plan_path.read_text()) == (2, "Mine.")
    assert "--force" in refused_process.stderr
    for output in ("missing/plan.yaml", "api"):
        with pytest.raises(Refusal) as raised:
            harness.client.init(output=output, force=True)
        assert raised.value.reason == "bad_output"
    harness.client.init(force=True, verify=["make check"])
    assert read_plan(plan_path).project.verify == ("make check",)

    stdout_process = harness.run_crwctl("init", "-o", "-")
    (harness.root / "printed.yaml").write_text(stdout_process.stdout)
    assert "crwctl check" in stdout_process.stderr
    harness.client.init(output="../my plan.yaml")
    check_results = [harness.client.check(f"../{name}.yaml") for name in ("printed", "my plan")]
    assert [(result["repo"], result["target"]) for result in check_results] == [
        (str(harness.repo), "bundle/printed"),
        (str(harness.repo), "bundle/my-plan"),
    ]


def test_plan_with_placeholder_verify_cannot_run(harness, fake_agent):
    assert "Set `verify`" in harness.client.init()["warnings"][0]
    assert "placeholder" in harness.client.check("plan.yaml")["warnings"][0]
    with pytest.raises(Refusal, match="placeholder"):
        harness.client.run("plan.yaml")
    assert (fake_agent.calls, harness.run_git("branch", "--list", "bundle/*")) == ([], "")


def test_init_warns_that_async_tests_can_hang_in_sandbox(harness):
    harness.commit_files({"requirements.txt": "FastAPI\npytest\n"})
    assert any("FastAPI can hang" in warning for warning in harness.client.init(output="-")["warnings"])
