"""Random agents and a random user, checked against git alone.

Every file that anyone writes has unique content, so its blob shows where it ended up.
"""

import itertools
import random
import subprocess
import tempfile

import pytest

from tests.support.fake_agent import make_approval, make_build_report, make_finding, make_rejection
from tests.support.harness import make_issue

ISSUES = [
    make_issue("a", regions=["a/"]),
    make_issue("b", regions=["b/"]),
    make_issue("c", regions=["c/"], after="a"),
]
# A file named `needs-NAME` stands for code that requires the file NAME beside it.
VERIFY = (
    'for file in */needs-*; do test ! -e "$file" || test -e "${file%%/*}/${file#*needs-}" || exit 1; done'
)
TARGET = "bundle/plan"
RUN_COUNT = 4


class Simulation:
    def __init__(self, harness, run_shell, seed):
        self.harness, self.run_shell, self.seed = harness, run_shell, seed
        self.user_rng, self.numbers = random.Random(seed), itertools.count()
        self.approved_changes, self.written_blobs, self.user_files = set(), set(), set()
        self.removed_nodes, self.run_index = set(), 0
        harness.commit_files({".gitignore": "*.log\n*.ignored\n"})
        (harness.repo / ".git/info/exclude").write_text("*.sql\n")
        harness.fake_agent.add_rule("build", self.build_node)
        harness.fake_agent.add_rule("review", self.review_change)

    def create_rng(self, call):
        """Seed by the call, so that the order of concurrent calls changes no choice."""
        return random.Random(f"{self.seed} {self.run_index} {call.step}")

    def write_work(self, call, suffix):
        path = f"{call.node}/{next(self.numbers)}.{suffix}"
        call.write_file(path, f"{path}\n")
        self.written_blobs.add(self.harness.run_git("hash-object", path, cwd=call.cwd))
        return path

    def build_node(self, call):
        rng = self.create_rng(call)
        for file in call.cwd.glob(f"{call.node}/needs-*"):
            file.unlink()
        match rng.choice(
            ["none", "none", "stash", "commit", "excluded", "ignored", "dependency", "stop", "cancel"]
        ):
            case "stash":
                self.run_shell(f"git stash -qu -- {self.write_work(call, 'txt')}", call.cwd)
            case "commit":
                path = self.write_work(call, "txt")
                self.run_shell(
                    f"git add {path}; git commit -qm own {path}; git reset -q HEAD~; rm {path}", call.cwd
                )
            case "excluded":
                self.write_work(call, "sql")
            case "ignored":
                self.write_work(call, "ignored")
            case "dependency":
                call.write_file(f"{call.node}/local.log", "")
                call.write_file(f"{call.node}/needs-local.log", "")
            case "stop":
                self.write_work(call, "txt")
                return make_build_report("blocked_scope")
            case "cancel":
                self.write_work(call, "txt")
                self.harness.create_client().cancel("plan")
                return make_build_report()
        self.write_work(call, "txt")
        return make_build_report()

    def review_change(self, call):
        rng, git = self.create_rng(call), lambda *arguments: self.harness.run_git(*arguments, cwd=call.cwd)
        assert git("ls-files", "--others", "--modified") == "", "the files differ from the staged tree"
        if rng.random() < 0.25:
            return make_rejection(make_finding(f"Finding {next(self.numbers)}."))
        self.approved_changes.add(git("diff-index", "--cached", "HEAD"))
        return make_approval()

    def commit_as_user(self, script):
        self.run_shell(f"git switch -q {TARGET}; {script}; git switch -q main")

    def act_as_user(self):
        delivered = sorted(self.list_delivered_nodes())
        match self.user_rng.choice(["commit", "revert", "squash", "rebase", "reset", "gc"]):
            case "commit":
                self.user_files.add(name := f"user-{next(self.numbers)}")
                self.commit_as_user(f"echo {name} >{name}; git add {name}; git commit -qm mine")
            case "revert" if delivered:
                self.removed_nodes.add(node := self.user_rng.choice(delivered))
                self.commit_as_user(f"git rm -qr {node}; git commit -qm remove")
            case "squash" if delivered and not self.removed_nodes:
                self.run_shell(f"git merge -q --squash {TARGET}; git commit -q --allow-empty -m squash")
                self.run_shell(f"git branch -qf {TARGET} main")
            case "rebase":
                self.run_shell(
                    f"git commit --allow-empty -m new; git rebase -q main {TARGET}; git switch -q main"
                )
            case "reset" if not (self.removed_nodes or self.user_files):
                self.run_shell(f"git branch -qf {TARGET} main")
            case "gc":
                self.run_shell("git gc -q --prune=now")

    def list_delivered_nodes(self):
        return {path.partition("/")[0] for path in self.harness.list_files() if "/" in path}

    def continue_plan(self, previous):
        self.run_index += 1
        states = {name: node["state"] for name, node in previous["nodes"].items()} if previous else {}
        if stopped := [name for name, state in states.items() if state == "escalated"]:
            return self.harness.wait_for_run(self.harness.client.retry(previous["run"], stopped)["run"])
        return self.harness.run_plan(*ISSUES, verify=VERIFY)

    def check_run(self, view, old_tip, already_delivered, old_call_count):
        git = self.harness.run_git
        assert view["state"] in ("succeeded", "escalated", "cancelled"), view["detail"]
        for commit in git("rev-list", f"{old_tip}..{TARGET}").split():
            assert git("diff-tree", "-r", f"{commit}^", commit) in self.approved_changes
        with tempfile.TemporaryDirectory() as clone:
            git("clone", "--quiet", "--branch", TARGET, ".", clone)
            assert subprocess.run(VERIFY, shell=True, cwd=clone).returncode == 0
        reachable = {line.split()[0] for line in git("rev-list", "--objects", "--all").splitlines()}
        assert self.written_blobs <= reachable
        assert self.user_files <= self.harness.list_files()

        delivered = self.list_delivered_nodes()
        built = {call.node for call in self.harness.fake_agent.list_calls("build")[old_call_count:]}
        assert not built & (already_delivered | self.removed_nodes)
        assert not delivered & self.removed_nodes
        states = {name: node["state"] for name, node in view["nodes"].items()}
        assert {name for name, state in states.items() if state == "landed"} == delivered
        assert {name for name, state in states.items() if state == "reverted"} == self.removed_nodes
        assert view["state"] != "succeeded" or delivered | self.removed_nodes == states.keys()


@pytest.mark.parametrize("seed", range(6))
def test_invariants_hold_for_random_agents_and_user(harness, fake_agent, run_shell, seed):
    simulation, view = Simulation(harness, run_shell, seed), None
    harness.run_git("branch", TARGET)
    for _ in range(RUN_COUNT):
        before = harness.run_git("rev-parse", TARGET), simulation.list_delivered_nodes()
        call_count = len(fake_agent.list_calls("build"))
        view = simulation.continue_plan(view)
        simulation.check_run(view, *before, call_count)
        simulation.act_as_user()
