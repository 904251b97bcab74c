"""The set-up of a benchmark: a temporary harness, shell agents, and generated issues and source files."""

import contextlib
import json
import tempfile
from pathlib import Path

from tests.support.fake_agent import make_approval, make_build_report
from tests.support.harness import Harness, make_issue

# Reads the node's id from the request on stdin.
WRITE_NODE_FILE_COMMAND = """node=$(sed 's/.*"node": "//; s/".*//'); echo "$node" > "$node.txt" """
LARGE_PLAN_ISSUE_COUNT = 10_000
LARGE_REPOSITORY_FILE_COUNT = 5000
FILES_PER_DIRECTORY, LINES_PER_FILE = 20, 150


@contextlib.contextmanager
def open_harness():
    with tempfile.TemporaryDirectory() as root, contextlib.closing(Harness(Path(root))) as harness:
        yield harness


def make_shell_role(output, command=":"):
    """Return a role whose agent runs the shell `command` and then replies with `output`."""
    reply = json.dumps({"status": "completed", "output": output, "thread": "thread", "tokens": 1})
    return {"backend": "command", "command": ["sh", "-c", f'{command}; printf "%s\\n" "$0"', reply]}


def use_shell_agents(harness, build_command=":", review_command=":", **limits):
    """Configure agents that approve every review. Each build writes NODE.txt, so no two trees are equal."""
    roles = {
        "default": make_shell_role(make_approval()),
        "executor": make_shell_role(make_build_report(), f"{build_command}; {WRITE_NODE_FILE_COMMAND}"),
        "unit-check": make_shell_role(make_approval(), review_command),
    }
    harness.write_config(roles, **limits)


def make_ids(count, prefix="t"):
    return [f"{prefix}{index:02}" for index in range(count)]


def make_overlapping_issue(index):
    """Return an issue that edits two of 24 shared files. Every tenth issue also edits a whole directory."""
    regions = [f"src/{index % 7}/core.py", f"src/{index % 17}/api.py"]
    return make_issue(f"n{index}", regions=regions + [f"src/{index % 3}/"] * (index % 10 == 0))


def commit_source_files(harness, file_count):
    def generate_source(index):
        return "".join(f"VALUE_{line} = {index * line}\n" for line in range(LINES_PER_FILE))

    files = {
        f"src/{index // FILES_PER_DIRECTORY}/module_{index}.py": generate_source(index)
        for index in range(file_count)
    }
    harness.commit_files(files)
    harness.run_git("gc", "--quiet")  # Pack the objects, as in a fresh clone.
