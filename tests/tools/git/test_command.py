import pytest

from crwd.tools.git import command_group
from crwd.tools.git.command import Git, GitTimeoutError
from crwd.tools.git.command_group import GitCommandGroup, GitInterruptedError
from crwd.tools.git.repository import Repository
from tests.support.processes import wait_for_exit


def test_git_uses_run_environment_instead_of_daemon_environment(user, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Daemon")
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", "/nonexistent")
    env = user.env | {"GIT_COMMITTER_NAME": "Shell", "GIT_DIR": "/nonexistent"}
    repository = Repository.from_directory(user.path, env)

    commit = repository.create_commit(repository.get_tree("main"), [], "-m\0 caf\udce9")

    assert user.run_script(f"git log --format=%an/%cn/%B {commit}") == "Ada/Shell/-m caf?"


def test_git_fsyncs_objects_and_refs(user, tmp_shell):
    repository = Repository(user.path / ".git", user.env | {"GIT_TRACE2": str(tmp_shell.path / "trace")})
    repository.pin_object("run", "base", "main")
    assert "core.fsync=committed,reference" in (tmp_shell.path / "trace").read_text()


def test_hooks_defined_in_configuration_do_not_run(user, tmp_shell):
    """git 2.54 added them, so with an older git this passes trivially."""
    marker = tmp_shell.path / "hook-ran"
    user.run_script(
        f"""git init --quiet --bare ../remote.git && git config hook.probe.command 'touch {marker} #'
        for event in post-index-change pre-push reference-transaction; do
            git config --add hook.probe.event $event
        done"""
    )
    repository = Repository(user.path / ".git", user.env)

    repository.pin_object("run", "base", "main")
    repository.git.with_work_tree(user.path, tmp_shell.path / "index")("read-tree", "main")
    repository.git("push", str(user.path.parent / "remote.git"), "main")

    assert not marker.exists()


def run_alias(user, group, script, **options):
    return Git(user.env, user.path, settings={"alias.probe": f"!{script}"}, group=group)("probe", **options)


def test_default_timeout_terminates_descendants_that_ignore_sigterm_or_left_the_session(user):
    script = "trap '' TERM; setsid sleep 600 & echo $$ $! > pids; wait"

    with pytest.raises(GitTimeoutError, match=r"git probe exceeded its timeout of 1 s"):
        run_alias(user, GitCommandGroup(timeout=1), script)

    for pid in (user.path / "pids").read_text().split():
        wait_for_exit(int(pid))


def test_halt_interrupts_a_blocked_command_but_not_a_ref_update(user, monkeypatch):
    monkeypatch.setattr(command_group, "HALT_POLL_SECONDS", 0.0001)
    group = GitCommandGroup()
    group.is_halted = True

    with pytest.raises(GitInterruptedError):
        run_alias(user, group, "sleep 600")
    Git(user.env, user.path, group=group)("update-ref", "refs/heads/other", "main")


def test_input_is_complete_after_several_polls(user, monkeypatch):
    monkeypatch.setattr(command_group, "HALT_POLL_SECONDS", 0.01)

    assert run_alias(user, GitCommandGroup(), "sleep 0.1; wc -c", stdin=bytes(2**20)).text == str(2**20)
