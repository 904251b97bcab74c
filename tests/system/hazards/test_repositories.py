"""End-to-end runs on unusual repositories: each succeeds, or reports the problem before any agent call."""

import hashlib
import os

import pytest

from crwctl.client import Refusal
from tests.support.fake_agent import BlockingHandler, make_build_report
from tests.support.handlers import make_file_writer
from tests.support.harness import make_issue
from tests.support.programs import require_program, write_program
from tests.support.runs import get_node_statuses, get_status, resume_run

SUCCEEDED = "succeeded", None
CLONE_TEMPLATE = "git clone -q --no-local {} repo variant"
SETUP_SCRIPTS = {
    "bare": CLONE_TEMPLATE.format("--bare"),
    "shallow": CLONE_TEMPLATE.format("--depth 1"),
    "sparse": CLONE_TEMPLATE.format("--sparse") + "; git -C variant sparse-checkout set --sparse-index docs",
    "linked worktree": "git -C repo worktree add -q -b side ../variant",
    "sha256": (
        "git init -q --object-format=sha256 variant; cp -R repo/* variant; "
        "cd variant; git add .; git commit -m start"
    ),
}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def exclude_objects_and_refs(files):
    return {path: data for path, data in files.items() if not {"objects", "refs"} & set(path.parts)}


@pytest.mark.parametrize("repository_type", SETUP_SCRIPTS)
def test_symlinks_modes_and_binary_files_land_in_every_repository_type(
    harness, fake_agent, run_shell, repository_type
):
    def change_links_and_modes(call):
        binary_handler.wait_for_call()
        run_shell("ln -s ../README.md src/link; ln -s /nowhere src/dangling; chmod +x src/tool", call.cwd)
        binary_handler.unblock_call()
        return make_build_report()

    def change_binary_files(call):
        run_shell(r"printf '\0\377\r\n' > data/blob; git mv data/old data/new", call.cwd)
        return make_build_report()

    harness.commit_files(
        {"src/tool": "true\n", "data/blob": "\0", "data/old": "moved\n", "docs/page": "page\n"}
    )
    run_shell(SETUP_SCRIPTS[repository_type], harness.root)
    repo = harness.root / "variant"
    before = exclude_objects_and_refs(read_files(repo) | read_files(harness.repo))
    fake_agent.add_rule("build", change_links_and_modes, node="a")
    fake_agent.add_rule("build", binary_handler := BlockingHandler(change_binary_files), node="b")

    issues = make_issue("a", regions=["src/"]), make_issue("b", regions=["data/"])
    verify = 'test -e src/tool -a -e data/blob && git log > /dev/null && test -z "$(git status --porcelain)"'
    assert get_status(harness.run_plan(*issues, repo="variant", verify=verify)) == SUCCEEDED

    assert exclude_objects_and_refs(read_files(repo) | read_files(harness.repo)) == before
    assert run_shell("git fsck --no-dangling; git rev-list --count HEAD..bundle/plan", repo) == "2"
    run_shell("git clone -q --no-local --branch bundle/plan variant landed", harness.root)
    landed_clone = harness.root / "landed"
    link_targets = [os.readlink(landed_clone / "src" / name) for name in ("link", "dangling")]
    assert link_targets == ["../README.md", "/nowhere"]
    assert os.access(landed_clone / "src/tool", os.X_OK)
    assert read_files(landed_clone / "data") == {
        landed_clone / "data/blob": b"\0\xff\r\n",
        landed_clone / "data/new": b"moved\n",
    }
    assert (landed_clone / "docs/page").exists()


def test_partial_clone_is_rejected_before_any_call_with_working_remedy(harness, fake_agent, run_shell):
    harness.commit_files({"README.md": "Newer.\n"})
    run_shell(
        "git -C repo config uploadpack.allowFilter true; " + CLONE_TEMPLATE.format("--filter=blob:none"),
        harness.root,
    )
    with pytest.raises(Refusal, match="partial clone") as exc_info:
        harness.start_run("a", repo="variant")
    assert (fake_agent.calls, run_shell("git branch --list bundle/plan", harness.root / "variant")) == (
        [],
        "",
    )

    run_shell(str(exc_info.value).split("`")[1], harness.root / "variant")
    assert get_status(harness.run_plan("a", repo="variant")) == SUCCEEDED


@pytest.fixture
def submodule(harness, run_shell):
    """Add a submodule with a relative URL, as is usual on a shared host, and return its commit."""
    run_shell("git config --global protocol.file.allow always")
    run_shell("git init -q library; cd library; echo x > f; git add f; git commit -m f", harness.root)
    run_shell("git submodule add ../library lib; git commit -m lib; git config submodule.recurse true")
    return harness.run_git("rev-parse", "main:lib")


@pytest.mark.parametrize("setup", [[], ["git submodule update --init"]])
def test_submodule_persists_across_rounds_and_lands_unchanged(
    harness, fake_agent, run_shell, submodule, setup
):
    def fix_build(call):
        shell_outputs.append(run_shell("git status --porcelain; git -C lib rev-parse HEAD", call.cwd))
        return make_file_writer({"a.txt": "good"})

    shell_outputs = []
    fake_agent.add_rule("build", make_file_writer({"a.txt": "bad"}), fix_build)
    run = harness.run_plan("a", setup=setup, verify="test -e lib/f && ! grep -s bad a.txt")
    assert get_status(run) == SUCCEEDED, run["detail"]
    assert shell_outputs == [submodule]
    assert harness.run_git("diff", "--name-only", "main", "bundle/plan") == "a.txt"
    assert harness.run_git("status", "--porcelain") == ""


def test_edited_submodule_holds_run_without_losing_work(harness, fake_agent, submodule):
    fake_agent.add_rule("build", make_file_writer({"a.txt": "a", "lib/f": "edited"}))
    run = harness.run_plan("a")
    assert get_node_statuses(run) == {"a": ("held", "work_unsaveable")}
    assert fake_agent.calls[0].read_file("lib/f") == "edited"
    assert harness.run_git("rev-parse", "bundle/plan") == harness.run_git("rev-parse", "main")


@pytest.mark.parametrize("scope", ["", "--local"])
def test_lfs_files_are_smudged_in_checkouts_and_pointers_in_commits(harness, fake_agent, run_shell, scope):
    require_program("git-lfs", harness.env["PATH"])

    def add_large_file(call):
        shell_outputs.append(run_shell("cat old.bin; touch old.bin; git status --porcelain", call.cwd))
        shell_outputs.append(run_shell("rm old.bin; git checkout -q old.bin; cat old.bin", call.cwd))
        return make_file_writer({"new.bin": "new content"})

    shell_outputs = []
    run_shell(f"git lfs install {scope}; git lfs track '*.bin'; printf 'old content' > old.bin")
    run_shell("git add .; git commit -m large")
    fake_agent.add_rule("build", add_large_file)
    verify = "grep 'old content' old.bin && { test ! -e new.bin || grep 'new content' new.bin; }"
    assert get_status(harness.run_plan(make_issue("a", regions=["new.bin"]), verify=verify)) == SUCCEEDED

    assert shell_outputs == ["old content"] * 2
    assert harness.run_git("diff", "--name-only", "main", "bundle/plan") == "new.bin"
    assert hashlib.sha256(b"new content").hexdigest() in harness.run_git("show", "bundle/plan:new.bin")
    assert run_shell("git switch -q bundle/plan; git lfs fsck > /dev/null; cat new.bin") == "new content"


def test_missing_git_filter_holds_run_before_any_call(harness, fake_agent, run_shell):
    harness.commit_files({".gitattributes": "*.bin filter=large\n", "old.bin": "pointer"})
    run_shell("git config filter.large.process no-such-filter; git config filter.large.required true")
    run = harness.run_plan("a", design=True)
    assert (*get_status(run), fake_agent.calls) == ("held", "host_error", [])
    assert "no-such-filter" in run["detail"]


@pytest.fixture
def signing_lock(harness, run_shell):
    """Enable commit signing, and return a lock file. Signing blocks indefinitely while that file exists."""
    lock_file, signer = harness.root / "locked", harness.root / "signer"
    lock_file.touch()
    write_program(signer, f'if test -e {lock_file}; then tail -f {lock_file}; fi\nexec ssh-keygen "$@"')
    run_shell(f"""ssh-keygen -q -t ed25519 -N '' -f ~/key; git config user.signingKey ~/key
           echo "test@example.invalid $(cat ~/key.pub)" > ~/signers
           git config gpg.ssh.allowedSignersFile ~/signers; git config gpg.ssh.program {signer}
           git config gpg.format ssh; git config commit.gpgSign true""")
    return lock_file


def test_signing_timeout_holds_node_and_resume_repeats_no_call(
    harness, fake_agent, signing_lock, start_daemon, find_processes
):
    start_daemon("from crwd.tools.git import repository; repository.SIGNING_TIMEOUT_SECONDS = 0.3")
    run = harness.run_plan("a")
    assert get_node_statuses(run) == {"a": ("held", "host_error")}
    assert "passphrase" in run["nodes"]["a"]["detail"]
    assert not find_processes(signing_lock)

    harness.client.stop()
    signing_lock.unlink()
    start_daemon()
    assert get_status(resume_run(harness, run)) == SUCCEEDED
    assert [len(fake_agent.list_calls(kind)) for kind in ("build", "review")] == [1, 1]
    assert harness.run_git("log", "--format=%G?", "main..bundle/plan") == "G"


def test_cancel_saves_work_without_signing_key(harness, fake_agent, signing_lock):
    fake_agent.add_rule("build", build_handler := BlockingHandler())
    run = harness.start_run("a")
    build_handler.wait_for_call().write_file("a.txt", "unfinished")
    [saved] = harness.client.cancel(run)["nodes"]["a"]["saved"]
    assert harness.list_files(saved) == {"a.txt"}


def test_shell_and_git_metacharacters_in_names_are_treated_literally(harness, fake_agent, run_shell):
    metacharacters = "$(>pwned);`>pwned`'\"&{{7}}%s"
    repo = harness.root / f"-a b{metacharacters}"
    base, target = f"-base{metacharacters}", f"to/-{metacharacters}"
    harness.run_git("clone", "--quiet", ".", str(repo))
    harness.run_git("update-ref", f"refs/heads/{base}", "HEAD", cwd=repo)
    ids = ["-f", "../../..", "a", "a/head", "x.lock", metacharacters]
    paths = dict(zip(ids, ["-f", "--/-", "a b", ":(top)x", "é", metacharacters], strict=True))
    for name, path in paths.items():
        fake_agent.add_rule("build", make_file_writer({path: name}), node=name)
    issues = [
        make_issue(name, title=f"--{metacharacters}", regions=[{"path": path}])
        for name, path in paths.items()
    ]
    milestones = [{"id": f"../-{metacharacters}", "title": metacharacters, "issues": issues}]
    fields = {"repo": repo.name, "base": base, "plan": f"../-{metacharacters}", "milestones": milestones}

    for invalid_target in ("-f", "a..b", "../../config"):
        with pytest.raises(Refusal, match="branch"):
            harness.start_run(**fields, target=invalid_target)
    run = harness.run_plan(**fields, target=target)

    assert get_status(run) == SUCCEEDED
    assert {name: harness.run_git("show", f"{target}:{path}", cwd=repo) for name, path in paths.items()} == {
        name: name for name in ids
    }
    refs = harness.run_git("for-each-ref", "--format=%(refname)", "refs/heads", "refs/crwd", cwd=repo).split()
    branches = {ref for ref in refs if not ref.startswith(f"refs/crwd/{run['run']}/")}
    assert branches == {f"refs/heads/{name}" for name in ("main", base, target)}
    assert not list(harness.root.rglob("pwned"))
