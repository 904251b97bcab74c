import os
import socket
import subprocess

import pytest

from crwd.tools.git.pool import CheckoutPool
from crwd.tools.git.repository import Repository

GLOBAL_GIT_CONFIG = """\
[user]
name = Ada
email = ada@example.com
useConfigOnly
[init]
defaultBranch = main
[protocol "file"]
allow = always
"""


class Shell:
    """A working directory and an environment, in which a test acts as a user or an agent."""

    def __init__(self, path, env):
        self.path = path
        self.env = env

    def enter_directory(self, path):
        return Shell(self.path / path, self.env)

    def run_script(self, script):
        result = subprocess.run(["sh", "-ec", script], cwd=self.path, env=self.env, capture_output=True)
        assert result.returncode == 0, result.stderr
        return os.fsdecode(result.stdout).strip()

    def write_files(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(text.encode())

    def commit_files(self, files=None):
        """Write `files`, commit every change in the working tree, and return the commit."""
        self.write_files(files or {})
        return self.run_script("git add -A; git commit -q --allow-empty -m change; git rev-parse HEAD")

    def read_files(self):
        files = (path for path in self.path.rglob("*") if path.is_file())
        return {str(path.relative_to(self.path)): path.read_bytes() for path in files}

    def open_repository(self):
        return Repository.from_directory(self.path, self.env)


@pytest.fixture
def tmp_shell(tmp_path):
    """A shell in `tmp_path`, with its own home directory and git configuration."""
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "GIT_CONFIG_NOSYSTEM": "1"}
    shell = Shell(tmp_path, env)
    shell.write_files({"home/.gitconfig": GLOBAL_GIT_CONFIG})
    return shell


@pytest.fixture
def user(tmp_shell):
    """A shell in the user's repository, which has one commit."""
    tmp_shell.run_script("git init -q --template= user; mkdir user/.git/info")
    shell = tmp_shell.enter_directory("user")
    shell.commit_files({"a.txt": "a\n", "src/b.txt": "b\n", ".gitignore": "*.log\n"})
    return shell


@pytest.fixture
def repository(user):
    return Repository(user.path / ".git", user.env)


@pytest.fixture
def create_pool(tmp_path):
    def create_pool(repository, run_id="run", keep_paths=()):
        return CheckoutPool(repository, tmp_path / "state" / run_id, tmp_path / "state/slots", keep_paths)

    return create_pool


@pytest.fixture
def closed_port():
    """A loopback port that the test has bound but does not listen on, so that connections are refused."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]
