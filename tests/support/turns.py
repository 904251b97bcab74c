"""Runs turns of an agent program through its backend, as the daemon does, but without a daemon."""

import subprocess

from crwd.model.agent_outputs import BuildReport
from crwd.tools.agents.backend import Turn
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.agents.schema import build_output_schema
from crwd.tools.execution.process import Process
from tests.support.model_server import TURN_TIMEOUT_SECONDS


class TurnHandle:
    """A started turn."""

    def __init__(self, turn, directory):
        self.turn, self.process, self.backend = turn, Process(directory), BACKENDS[turn.role.backend]
        directory.mkdir(parents=True)
        self.spec = self.backend.build_process_spec(turn, directory)
        self.process.start(self.spec, TURN_TIMEOUT_SECONDS)

    def wait_for_reply(self):
        return self.backend.read_reply(self.turn, self.process, self.process.wait())

    def count_spent_tokens(self):
        return self.backend.count_spent_tokens(self.turn, self.process)

    def list_activity(self):
        lines = self.process.stdout.read_bytes().splitlines()
        return [message for line in lines for message in self.backend.describe_activity(line)]


class TurnRunner:
    """Starts one test's turns in an empty repository. Keyword arguments override the fields of `Turn`."""

    def __init__(self, root, role, env):
        self.checkout, self._root, self._handles = root / "check out", root, []
        subprocess.run(["git", "init", "--quiet", self.checkout], env=env, check=True)
        self._defaults = {
            "kind": "build",
            "role_name": "executor",
            "role": role,
            "step": "build/1",
            "node": "index",
            "thread": None,
            "prompt": "Do the work.",
            "schema": build_output_schema(BuildReport),
            "checkout": self.checkout,
            "env": env,
        }

    def start_turn(self, **fields):
        directory = self._root / "calls" / str(len(self._handles))
        self._handles.append(TurnHandle(Turn(**self._defaults | fields), directory))
        return self._handles[-1]

    def run_turn(self, **fields):
        return self.start_turn(**fields).wait_for_reply()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for handle in self._handles:
            handle.process.stop()
            handle.process.wait()
