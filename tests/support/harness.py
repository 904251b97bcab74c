"""A temporary home directory, repository and daemon, isolated from the host's environment variables."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import tomlkit

from crwctl.client import Client
from crwd.protocol.paths import resolve_paths
from tests.support.fake_agent import TIMEOUT_SECONDS, FakeAgent
from tests.support.processes import kill_processes, list_call_processes, wait_for_exit

AGENT = Path(__file__).with_name("agent.py")
CRWCTL = [sys.executable, "-m", "crwctl"]


def make_issue(name, **fields):
    return {"id": name, "title": f"Write {name}", "regions": [f"{name}.txt"], **fields}


class Harness:
    def __init__(self, root):
        self.root, self.repo = root, root / "repo"
        self.repo.mkdir()
        (root / "home").mkdir()
        (root / "home/.gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
        self.env = {
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(root / "home"),
            "CRW_HOME": str(root / "crw"),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.paths = resolve_paths(self.env)
        self.run_git("init", "--quiet", "--initial-branch=main")
        self.commit_files({"README.md": "A project.\n"})

        # `root` can exceed the length limit of a Unix socket path.
        self._socket_directory = tempfile.TemporaryDirectory()
        self.fake_agent = FakeAgent(Path(self._socket_directory.name, "agent"))
        threading.Thread(target=self.fake_agent.serve_forever, args=[0.05], daemon=True).start()
        self.agent_command = [sys.executable, "-I", "-S", str(AGENT), self.fake_agent.server_address]
        self.write_config()
        self._client_stack = contextlib.ExitStack()
        self.client = self.create_client()

    def create_client(self, **env):
        return self._client_stack.enter_context(Client(env=self.env | env, cwd=self.repo))

    def write_config(self, roles=(), **limits):
        roles = {"default": {"backend": "command", "command": self.agent_command}, **dict(roles)}
        self.paths.config.parent.mkdir(exist_ok=True)
        self.paths.config.write_text(
            tomlkit.dumps({"roles": roles, "limits": {"retry_delays": [], **limits}})
        )

    def run_git(self, *arguments, cwd=None):
        result = subprocess.run(
            ["git", *arguments], cwd=cwd or self.repo, env=self.env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def commit_files(self, files, branch=None, start="main"):
        """Commit `files` on the checked-out branch, or on `branch` through a temporary worktree.

        If `branch` does not exist, it is created from `start`.
        """
        worktree = self.root / "temporary-worktree" if branch else self.repo
        if branch:
            branch_exists = self.run_git("branch", "--list", branch)
            self.run_git(
                "worktree", "add", "--quiet", "--detach", str(worktree), branch if branch_exists else start
            )
        for name, text in files.items():
            (worktree / name).parent.mkdir(parents=True, exist_ok=True)
            (worktree / name).write_text(text)
        self.run_git("add", "--", *files, cwd=worktree)
        self.run_git("commit", "--quiet", "--message", "A change", cwd=worktree)
        commit = self.run_git("rev-parse", "HEAD", cwd=worktree)
        if branch:
            self.run_git("update-ref", f"refs/heads/{branch}", commit)
            self.run_git("worktree", "remove", str(worktree))
        return commit

    def list_files(self, revision="bundle/plan"):
        paths = self.run_git("ls-tree", "-r", "--name-only", "-z", revision).split("\0")
        return set(paths) - {"README.md", ""}

    def write_plan(self, *issues, name="plan", **fields):
        """Write a plan file and return its path. An issue is a dict or an id. `design` defaults to False."""
        plan = {"repo": "repo", "verify": "true", "design": False}
        if issues:
            plan["issues"] = [make_issue(issue) if isinstance(issue, str) else issue for issue in issues]
        path = self.root / f"{name}.json"
        path.write_text(json.dumps(plan | fields))
        return str(path)

    def start_run(self, *issues, **fields):
        return self.client.run(self.write_plan(*issues, **fields))["run"]

    def wait_for_run(self, run):
        result = self.client.wait([run], timeout=TIMEOUT_SECONDS)
        assert result["done"], result["runs"][0]
        return result["runs"][0]

    def run_plan(self, *issues, **fields):
        return self.wait_for_run(self.start_run(*issues, **fields))

    def list_rows(self, run, op=None, status=None, node=None):
        rows = self.client.log(run, node=node)
        return [row for row in rows if op in (None, row["op"]) and status in (None, row["status"])]

    def wait_for_row(self, run, op, status=None, node=None):
        rows = self.client.log(run, node=node, follow=True)
        return next(row for row in rows if row["op"] == op and status in (None, row["status"]))

    def run_crwctl(self, *arguments, **env):
        command = [*CRWCTL, *arguments]
        return subprocess.run(command, cwd=self.repo, env=self.env | env, capture_output=True, text=True)

    def kill_daemon(self):
        os.kill(pid := self.client.status()["pid"], signal.SIGKILL)
        wait_for_exit(pid)

    def list_processes(self):
        return list_call_processes(self.paths.state)

    def close(self):
        self.client.stop()
        self._client_stack.close()
        kill_processes(self.list_processes())
        self.fake_agent.shutdown()
        self.fake_agent.server_close()
        self._socket_directory.cleanup()
