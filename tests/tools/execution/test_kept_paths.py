"""When a checkout's `keep` paths survive a reset."""

import uuid
from pathlib import Path

import pytest

from crwd.model.plan import Project
from crwd.tools.execution.environment import Environment
from crwd.tools.execution.process import ProcessGroup
from crwd.tools.execution.runner import Lifecycle
from crwd.tools.execution.shell import CheckoutShell, populate_checkout
from crwd.tools.git.pool import CheckoutPool
from tests.support.fake_agent import TIMEOUT_SECONDS

SETUP = "mkdir -p deps; test -e deps/all || cat list patches/* linked >deps/all"


@pytest.fixture
def project(user):
    user.run_script("mkdir patches; touch list patches/1 local.env; ln -s list linked")
    user.run_script("git add list patches linked; git commit -qm inputs")
    return Project(repo=str(user.path), target="t", verify=("true",), keep=("deps",), copied=("local.env",))


@pytest.fixture
def reset_checkout(tmp_path, user, repository, project):
    """Return a function that commits a change, resets the checkout to it, and returns a shell there."""
    pool = CheckoutPool(repository, tmp_path / "checkouts", tmp_path / "slots", project.keep)
    checkout, processes = pool.lease_checkout("verify", "job"), ProcessGroup(tmp_path / "calls")

    def reset_checkout(change="true", setup=SETUP):
        user.run_script(f"{change}; git add -A -- . :!local.env; git commit -qm change --allow-empty")
        populate_checkout(checkout, project, user.run_script("git rev-parse HEAD"))
        lifecycle = Lifecycle([setup], [], TIMEOUT_SECONDS)
        return CheckoutShell(uuid.uuid4().hex, checkout, lifecycle, project, Environment(user.env), processes)

    return reset_checkout


def has_kept_files(shell):
    return (shell.checkout.path / "deps/all").exists()


@pytest.mark.parametrize(
    ("change", "is_kept"),
    [
        ("echo more >>a.txt; touch new.txt src/new.txt", True),
        ("echo more >>list", False),
        ("touch patches/2", False),
        ("ln -sf a.txt linked", False),
        ("git mv src/b.txt src/c.txt", False),
        ("echo more >>local.env", False),
        ("touch src/uv.lock", False),
    ],
)
def test_kept_paths_survive_only_unrelated_changes(reset_checkout, change, is_kept):
    for _ in range(2):  # The second setup finds its work done, and opens nothing.
        assert reset_checkout().run_setup() is None
    assert has_kept_files(reset_checkout(change)) == is_kept


def test_failed_setup_invalidates_kept_paths(reset_checkout):
    assert reset_checkout(setup=f"{SETUP}; false").run_setup()
    assert not has_kept_files(reset_checkout())


def test_adopted_setup_makes_every_file_an_input(reset_checkout):
    shell = reset_checkout()
    list(shell.run_commands({"setup-0": SETUP}))
    assert shell.run_setup() is None
    shell = reset_checkout()
    assert has_kept_files(shell)
    assert shell.run_setup() is None
    assert not has_kept_files(reset_checkout("echo more >>a.txt"))


def test_event_queue_overflow_makes_every_file_an_input(reset_checkout):
    count = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    setup = f"for n in $(seq {count}); do : <a.txt; : <src/b.txt; done; {SETUP}"
    assert reset_checkout(setup=setup).run_setup() is None
    assert not has_kept_files(reset_checkout("echo more >>list"))
