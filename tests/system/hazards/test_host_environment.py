"""A run's use of host resources: the user's Python environment and disk space."""

import os
import venv
from pathlib import Path

import pytest

from tests.support.fake_agent import build_node
from tests.support.handlers import block_executors, make_file_writer
from tests.support.harness import make_issue
from tests.support.runs import get_status

MIB = 2**20


def test_editable_install_does_not_shadow_code_in_checkout(harness, fake_agent, run_shell):
    harness.commit_files({"src/project.py": "WORKS = True\n"})
    venv.create(prefix := harness.root / "home/.virtualenvs/project", symlinks=True)
    [site_packages] = prefix.glob("lib/*/site-packages")
    (site_packages / "__editable__.project-1.pth").write_text(f"{harness.repo}/src\n")
    venv_env = {"VIRTUAL_ENV": str(prefix), "PATH": f"{prefix}/bin:{harness.env['PATH']}"}
    # Simulates a test suite that prefers an installed copy of the project to the one in src/.
    verify = "python3 -c 'import sys; sys.path.append(\"src\"); import project; assert project.WORKS'"
    assert run_shell(f"cd /; {prefix}/bin/python3 -c 'import project; print(project.WORKS)'") == "True"

    fake_agent.add_rule(
        "build",
        make_file_writer({"src/project.py": "WORKS = 0\n"}),
        make_file_writer({"src/project.py": "WORKS = 1\n"}),
    )
    plan = harness.write_plan(make_issue("a", regions=["src/"]), verify=verify)
    run = harness.create_client(**venv_env).run(plan)["run"]
    assert get_status(harness.wait_for_run(run)) == ("succeeded", None)
    assert harness.run_git("show", "bundle/plan:src/project.py") == "WORKS = 1"


def get_directory_size(directory):
    return sum(
        os.lstat(f"{parent}/{name}").st_size for parent, _, names in os.walk(directory) for name in names
    )


def test_ignored_files_do_not_accumulate_and_are_deleted_after_run(harness, fake_agent):
    def write_ignored_files(call):
        stale_output_counts.append(len(list(harness.paths.state.rglob("output"))))
        for directory in ("build", "cache"):
            call.write_file(f"{directory}/{call.node}", "x" * 4 * MIB)
        call.write_file(f"build/{call.node}.d/output", "")
        (call.cwd / f"build/{call.node}.d").chmod(0o500)  # Read-only, like Go's module cache.
        return build_node

    stale_output_counts = []
    harness.commit_files({".gitignore": "build/\ncache/\n"})
    fake_agent.add_rule("build", write_ignored_files)
    verify = f"test ! -e build && mkdir build && head -c {4 * MIB} /dev/zero > build/large"
    run = harness.run_plan(*"abcd", cap=1, keep=["cache"], verify=verify)

    assert get_status(run) == ("succeeded", None)
    assert stale_output_counts == [0] * 4
    assert (
        get_directory_size(harness.paths.get_run_directory(run["run"])) + get_directory_size(harness.repo)
        < MIB
    )
    assert not list(harness.paths.slots.iterdir())


def install_editable_for_user(harness, run_shell):
    script = f"HOME={harness.env['HOME']} /usr/bin/python3 -m site --user-site"
    (site_packages := Path(run_shell(script))).mkdir(parents=True)
    (site_packages / "project.pth").write_text(f"{harness.repo}/src\n")


def test_editable_install_for_user_is_refused_unless_plan_has_virtualenv(harness, fake_agent, run_shell):
    install_editable_for_user(harness, run_shell)
    process = harness.run_crwctl("run", harness.write_plan("a", verify="make test"))
    assert "project.pth" in process.stderr
    assert (process.returncode != 0, fake_agent.calls) == (True, [])
    run = harness.run_plan("a", setup="python3 -m venv --without-pip .venv", verify=".venv/bin/python -V")
    assert run["state"] == "succeeded"


@pytest.mark.parametrize(
    ("script", "fields", "expected"),
    [
        ("mkdir env; touch env/pyvenv.cfg", {"copy": "env"}, "includes the virtualenv"),
        ("mkdir modules; ln -s $PWD modules/self", {"copy": "modules"}, "an absolute link"),
        ("touch cli; chmod +x cli; ln -s $PWD/cli ../global/tool", {"verify": "A=1 tool x"}, "`tool` is"),
        ("mkdir ../global/@me; ln -s $PWD ../global/@me/package", {}, "NODE_PATH includes"),
    ],
)
def test_link_into_working_tree_is_refused(harness, fake_agent, run_shell, script, fields, expected):
    (directory := harness.root / "global").mkdir()
    run_shell(f"cd {harness.repo}; {script}")
    variables = {"NODE_PATH" if "NODE_PATH" in expected else "PATH": f"{directory}:{harness.env['PATH']}"}
    process = harness.run_crwctl("run", harness.write_plan("a", **fields), **variables)
    assert expected in " ".join(process.stderr.split())
    assert (process.returncode != 0, fake_agent.calls) == (True, [])


def test_checkouts_share_neither_compose_project_nor_build_directory(harness, fake_agent):
    executors = block_executors(fake_agent, "a", "b").values()
    client = harness.create_client(COMPOSE_PROJECT_NAME="shop", CARGO_TARGET_DIR="/var/cache/target")
    client.run(harness.write_plan("a", "b", setup="echo $COMPOSE_PROJECT_NAME$CARGO_TARGET_DIR >name"))
    calls = [executor.wait_for_call() for executor in executors]
    names = [call.env["COMPOSE_PROJECT_NAME"] for call in calls]
    assert [call.read_file("name").strip() for call in calls] == names
    assert len(set(names)) == 2
    assert all(name.startswith("shop-") for name in names)
