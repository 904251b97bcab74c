"""Deliver one release of a real project as a plan, starting from the previous release.

The real Codex CLI runs every role. Its scripted model applies the new release's changes one issue at a time,
and the project's own test suite verifies each. This tests the orchestration, not the quality of a model.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
from collections import Counter

from benchmarks.fixtures import open_harness
from benchmarks.report import describe_machine
from benchmarks.runs import measure_run
from tests.support.codex import make_output_step, make_shell_step
from tests.support.codex_roles import ScriptedRoles, use_codex
from tests.support.fake_agent import make_design, make_design_entry
from tests.support.model_server import ModelServer

PACKAGE, OLD_VERSION, NEW_VERSION = "cachetools", "5.5.2", "6.0.0"
PYTEST_COMMAND = f"PYTHONPATH=src {shlex.quote(sys.executable)} -m pytest -q"
ISSUES = [
    {
        "id": "retire-tests",
        "title": "Stop testing the MRU cache",
        "regions": ["tests/test_mru.py", "tests/test_func.py"],
    },
    {
        "id": "library",
        "title": "Remove the MRU cache, and let the decorators wait on a condition",
        "regions": ["src/cachetools/", "tests/test_cachedmethod.py"],
        "after": "retire-tests",
    },
    {
        "id": "condition-tests",
        "title": "Test `cached` with a condition",
        "regions": ["tests/test_cached.py"],
        "after": "library",
        "done_when": f"{PYTEST_COMMAND} tests/test_cached.py -k condition",
    },
    {
        "id": "manual",
        "title": "Bring the manual up to date",
        "regions": ["docs/", "README.rst", "CHANGELOG.rst"],
    },
    {"id": "pythons", "title": "Require Python 3.9", "regions": ["setup.cfg", "tox.ini"]},
    {"id": "metadata", "title": "Refresh the metadata", "regions": ["PKG-INFO", "src/cachetools.egg-info/"]},
]
REGIONS_BY_NODE = {issue["id"]: issue["regions"] for issue in ISSUES}


def download_sdist(version, output_directory):
    """Download and unpack the sdist of `version`, and return its directory."""
    pip_command = sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", f"--no-binary={PACKAGE}"
    subprocess.run([*pip_command, f"--dest={output_directory}", f"{PACKAGE}=={version}"], check=True)
    shutil.unpack_archive(output_directory / f"{PACKAGE}-{version}.tar.gz", output_directory)
    return output_directory / f"{PACKAGE}-{version}"


def commit_release(harness, release, repo):
    """Commit the directory `release` as the entire contents of `repo`, and return the commit's tree id."""
    harness.run_git(f"--work-tree={release}", "add", "--all", "--force", cwd=repo)
    harness.run_git("commit", "--quiet", "--message", release.name, cwd=repo)
    return harness.run_git("rev-parse", "HEAD^{tree}", cwd=repo)


def build_patch_tool_call(harness, history_repo, node):
    """Return a `git apply` tool call for `node`. Codex's own patch tool would add missing final newlines."""
    patch = harness.root / f"{node}.patch"
    pathspecs = REGIONS_BY_NODE[node]
    harness.run_git("diff", "--binary", f"--output={patch}", "HEAD~..", "--", *pathspecs, cwd=history_repo)
    return make_shell_step(shlex.join(["git", "apply", str(patch)]))


def main():
    argparse.ArgumentParser(prog="python -m benchmarks.real_project", description=__doc__).parse_args()
    with open_harness() as harness, ModelServer() as model:
        old_release, new_release = (
            download_sdist(version, harness.root / "sdists") for version in (OLD_VERSION, NEW_VERSION)
        )
        commit_release(harness, old_release, harness.repo)
        harness.run_git("reset", "--quiet", "--hard")
        # Use a separate repository, so that only the run can bring the new files into the project's.
        harness.run_git("init", "--quiet", str(history_repo := harness.root / "history"))
        commit_release(harness, old_release, history_repo)
        expected_tree = commit_release(harness, new_release, history_repo)

        design = make_design(
            *(make_design_entry(node, edit_regions=regions) for node, regions in REGIONS_BY_NODE.items())
        )
        patches = {node: build_patch_tool_call(harness, history_repo, node) for node in REGIONS_BY_NODE}
        model.load_script(
            roles := ScriptedRoles(
                lambda request: patches[request.node], design=lambda _: make_output_step(design)
            )
        )
        use_codex(harness, model)
        run = measure_run(harness, harness.write_plan(*ISSUES, verify=PYTEST_COMMAND, design=True))

        if (tree := harness.run_git("rev-parse", "bundle/plan^{tree}")) != expected_tree:
            sys.exit(f"The target's tree is {tree}, expected {expected_tree} ({new_release.name}).")
        request_counts = Counter(request.kind for request in roles.requests)
        pass_count = sum((row["op"], row["status"]) == ("pass", "remembered") for row in run.rows)
        print(describe_machine())
        diff_stat = harness.run_git("diff", "--shortstat", "main", "bundle/plan")
        print(f"{PACKAGE} {OLD_VERSION} to {NEW_VERSION}: {diff_stat}")
        print(f"{len(ISSUES)} issues landed in {run.seconds:.1f} s, and the suite passed {pass_count} times.")
        request_summary = ", ".join(f"{count} {kind}" for kind, count in request_counts.items())
        print(f"Model requests: {request_summary}.")
        print(f"The target's tree is that of the {NEW_VERSION} sdist: {expected_tree}.")


if __name__ == "__main__":
    main()
