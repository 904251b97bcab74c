"""Drives a release through a scenario, and at each point kills its daemon and captures the files.

It reaches the release only through the release's own `Client`, the `command` agent protocol, the programs
that the daemon starts, and SQL on the journal.
"""

import functools
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import psutil

from tests.journal.formats import driver
from tests.journal.formats.recordings import (
    JOURNAL,
    JOURNAL_DUMP,
    ROOT_PLACEHOLDER,
    capture_files,
    query_journal,
)
from tests.support.fake_agent import NO_REPLY, TIMEOUT_SECONDS
from tests.support.processes import wait_for_exit

CLIENT_PROGRAM = """
import json, sys
from crwctl.client import Client, Unreachable
options, method, arguments, keywords = json.load(sys.stdin)
try:
    with Client(**options) as client:
        json.dump({"result": getattr(client, method)(*arguments, **keywords)}, sys.stdout)
except Unreachable as error:
    json.dump({"unreachable": str(error)}, sys.stdout)
"""
LONG_POLLS = ("wait", "board")
# `checkpoint NAME` reports an event through the agent's socket. It prints nothing if the daemon was killed.
CHECKPOINT_REQUEST = json.dumps(
    dict.fromkeys(["role", "model", "effort", "node", "thread", "prompt", "schema", "base", "head"])
    | {"kind": "checkpoint", "step": "%s"}
)
GIT_WRAPPER = """
case "$*" in
*" update-ref "*" refs/heads/"*) event=move ;;
*" push "*--dry-run*) exec {git} "$@" ;;
*" push "*) event=push ;;
*) exec {git} "$@" ;;
esac
[ -n "$(checkpoint before-$event)" ] || exit 1
{git} "$@" || exit
checkpoint after-$event >/dev/null
"""


class ReleaseClient:
    """Calls the methods of the release's `Client`, each in a process of the release's interpreter."""

    def __init__(self, python, env, cwd):
        self._python, self._env, self._cwd = python, env, cwd
        # Held while the daemon is dead, and during each request that is not safe to send twice.
        self.lock = threading.RLock()

    def __getattr__(self, method):
        return functools.partial(self._call_method, method)

    def _call_method(self, method, /, *arguments, **keywords):
        if method not in LONG_POLLS:
            with self.lock:
                reply = self._send_request(method, arguments, keywords)
            assert "result" in reply, reply
            return reply["result"]
        while "unreachable" in (reply := self._send_request(method, arguments, keywords)):
            self.status()
        return reply["result"]

    def _send_request(self, method, arguments, keywords):
        options = {"env": self._env, "cwd": str(self._cwd), "start_daemon": method == "start"}
        process = subprocess.run(
            [self._python, "-I", "-B", "-c", CLIENT_PROGRAM],
            input=json.dumps([options, method, arguments, keywords]),
            env={"PATH": os.defpath},
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)


@dataclass
class Trigger:
    """Records `point` once an event has matched each of `patterns`. Those events block until then."""

    point: str
    patterns: list[str]
    required_row: tuple[str, str] | None
    daemon_killed: threading.Event = field(default_factory=threading.Event)


class Recorder:
    """An event is the step of an agent call, the argument of `checkpoint`, or `hold:REASON`."""

    def __init__(self, harness, python, answers, github=None):
        self.harness, self.github, self._answers = harness, github, answers
        self.members_by_point, self.expected_by_point = {}, {}
        self._journal = harness.root / JOURNAL
        self._triggers, self._actions, self._calls, self._holds = [], {}, [], []
        self._unfinished = {}  # By point: the counts of calls and holds when it was recorded.
        self._executor, self._futures, self._lock = ThreadPoolExecutor(1), [], threading.Lock()
        self._private_texts = [
            harness.root,
            python.parent,
            sys.prefix,
            Path(harness.fake_agent.server_address).parent,
        ]
        self._private_texts += [tempfile.gettempdir() + "/", f"{Path.home()}/", f"@{socket.gethostname()}"]

        harness.write_config(
            {"default": {"backend": "command", "command": [str(driver.install_agent(harness))]}}
        )
        driver.install_program(
            harness, "checkpoint", f'printf {shlex.quote(CHECKPOINT_REQUEST)} "$1" | agent'
        )
        driver.install_program(
            harness, "git", GIT_WRAPPER.format(git=shutil.which("git", path=harness.env["PATH"]))
        )
        harness.fake_agent.add_rule(None, self._handle_call)
        env = harness.env | driver.build_environment(harness, github)
        harness.client = self.client = ReleaseClient(python, env, harness.repo)
        self.client.start()

    def add_point(self, point, *patterns, after=None):
        """Record `point` while events matching all `patterns` are in flight, and the row `after` exists."""
        self._triggers.append(Trigger(point, list(patterns), after))

    def add_action(self, pattern, action):
        """Call `action(call)` at the next event matching `pattern`. A result of NO_REPLY replaces the answer.

        The tests do not repeat actions, so a run's points must all come after its actions.
        """
        self._actions[pattern] = action

    def add_interruption(self, pattern, interrupt):
        """At the next event matching `pattern`, call `interrupt(call)`, which must end the call's process."""

        def interrupt_call(call):
            if call.kind == "build":
                driver.append_step(call)
            interrupt(call)
            wait_for_exit(call.pid)
            return NO_REPLY

        self.add_action(pattern, interrupt_call)

    def handle_event(self, event):
        """Returns whether the daemon was killed at `event`."""
        with self._lock:
            matches = (
                (trigger, pattern)
                for trigger in self._triggers
                for pattern in trigger.patterns
                if fnmatchcase(event, pattern)
                if not trigger.required_row or self._has_row(*trigger.required_row)
            )
            trigger, pattern = next(matches, (None, None))
            if not trigger:
                return False
            trigger.patterns.remove(pattern)
            if not trigger.patterns:
                self._futures.append(
                    self._executor.submit(self.record_point, trigger.point, trigger.daemon_killed)
                )
        assert trigger.daemon_killed.wait(TIMEOUT_SECONDS), (
            f"{trigger.point} still waits for {trigger.patterns}"
        )
        return True

    def record_point(self, point, daemon_killed=None):
        """Kill the daemon, let its processes finish, capture the files, and start the daemon again."""
        with self.client.lock:
            os.kill(pid := self.client.status()["pid"], signal.SIGKILL)
            wait_for_exit(pid)
            if daemon_killed:
                daemon_killed.set()
            while pids := self._list_daemon_processes():
                wait_for_exit(pids[0])
            names = [path.name for path in self.harness.root.iterdir() if path.name != "bin"]
            github_url = self.github.env["GITHUB_API_URL"] if self.github else ""
            self.members_by_point[point] = capture_files(self.harness.root, names, github_url)
            pulls = self.github.pulls if self.github else []
            self.expected_by_point[point] = {
                "journal_format": query_journal(self._journal, "PRAGMA user_version")[0][0],
                "pulls": [{"branch": pull.branch, "title": pull.title, "body": pull.body} for pull in pulls],
            }
            self._unfinished[point] = len(self._calls), len(self._holds)
            self.client.start()

    def record_resumed(self, point, held_point):
        """Record the files of `held_point`, with the rows that `resume` then committed and no later row."""
        (dump_member, dump), *members = self.members_by_point[held_point]
        assert dump_member.name == JOURNAL_DUMP
        statements = query_journal(
            self._journal,
            """
            SELECT printf('INSERT INTO rows VALUES(%d,%f,%Q,%Q,%Q,%Q,%Q,%Q,%Q,%Q);',
                          seq, at, run, node, op, status, path, step, digest, data)
            FROM rows
            WHERE seq > (SELECT min(seq) FROM rows WHERE op = 'run' AND status = 'stalled')
              AND seq <= (SELECT min(seq) FROM rows WHERE op = 'hold' AND status = 'lifted')
            """,
        )
        suffix = "".join(f"{statement}\n" for (statement,) in statements)
        dump += suffix.replace(str(self.harness.root), ROOT_PLACEHOLDER).encode()
        self.members_by_point[point] = [(dump_member, dump), *members]
        expected = self.expected_by_point[held_point]
        self.expected_by_point[point] = expected | {"holds": expected["holds"][1:]}

    def wait_for_row(self, op, status, count=1):
        while True:
            [(run, seq)] = query_journal(self._journal, "SELECT run, max(seq) FROM rows")
            if self._has_row(op, status, count):
                return
            self.client.board(run, since=seq, seconds=5)

    def get_newest_run(self):
        return query_journal(self._journal, "SELECT id FROM runs ORDER BY rowid")[-1][0]

    def start_run(self, *issues, name="plan", take_over=False, token_budget=None, **fields):
        plan = self.harness.write_plan(*issues, name=name, **fields)
        return self.client.run(plan, take_over=take_over, token_budget=token_budget)["run"]

    def finish_run(self, run, expected_state="succeeded"):
        """Finish `run`, and store the results as those expected of each point recorded since the last run."""
        driver.finish_run(self.client, run, self._handle_hold)
        for future in self._futures:
            future.result()
        view = self.client.show(run)
        assert view["state"] == expected_state, (view["state"], view["reason"], view["detail"])
        if not self._unfinished:
            return
        runs = [run for (run,) in query_journal(self._journal, "SELECT id FROM runs ORDER BY rowid")]
        results = {
            "runs": [driver.summarize_run(self.client, run) for run in runs],
            "trees": driver.read_target_trees(self.harness),
        }
        for point, (call_count, hold_count) in self._unfinished.items():
            calls = driver.describe_calls(self._calls[call_count:])
            assert len(calls) == len(set(calls)), f"the release repeated a call after {point}: {calls}"
            remainder = {"calls": calls, "holds": self._holds[hold_count:], **results}
            self.expected_by_point[point] = {"run": run} | self.expected_by_point[point] | remainder
        self._unfinished.clear()

    def record_ended(self, point, run, command="run"):
        """Record `point` after `run` has ended. Returns the run that `command` then starts."""
        self.record_point(point)
        self.expected_by_point[point] |= {"run": run, "command": command}
        return driver.start_next_run(self.client, run, command)

    def check_completeness(self):
        self._executor.shutdown()
        missed = [*(trigger.point for trigger in self._triggers if trigger.patterns), *self._actions]
        assert not missed, f"no event matched {missed}; the calls were {[call.step for call in self._calls]}"
        for point in self.members_by_point:
            self._check_portability(point)
        assert not self._unfinished, f"no run was finished after {list(self._unfinished)}"
        assert not self.harness.fake_agent.errors, self.harness.fake_agent.errors

    def _handle_call(self, call):
        with self._lock:
            if call.kind != "checkpoint":
                self._calls.append(call)
            pattern = next((pattern for pattern in self._actions if fnmatchcase(call.step, pattern)), None)
            action = self._actions.pop(pattern, None)
        if action and action(call) is NO_REPLY:
            return NO_REPLY
        was_killed = self.handle_event(call.step)
        if call.kind == "checkpoint":
            return NO_REPLY if was_killed else {}
        return driver.resolve_answer(self._answers, call)

    def _handle_hold(self, reason):
        if self.handle_event(f"hold:{reason}"):
            self._futures[-1].result()
        self._holds.append(reason)

    def _has_row(self, op, status, count=1):
        return (
            len(query_journal(self._journal, "SELECT 1 FROM rows WHERE op = ? AND status = ?", op, status))
            >= count
        )

    def _list_daemon_processes(self):
        """The calls and git commands that outlive the daemon. Nothing but `ReleaseClient` has this PATH."""
        prefix = f"{self.harness.root / 'bin'}{os.pathsep}"
        processes = psutil.process_iter(["environ"], ad_value={})
        return [
            each.pid for each in processes if (each.info["environ"] or {}).get("PATH", "").startswith(prefix)
        ]

    def _check_portability(self, point):
        for member, content in self.members_by_point[point]:
            if content and fnmatchcase(member.name, "*objects/??/*"):
                content = zlib.decompress(content)
            for text in map(str, self._private_texts):
                assert text.encode() not in content + member.linkname.encode(), (
                    f"{member.name} contains {text}"
                )
