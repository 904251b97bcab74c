"""Record a release: python -m tests.journal.formats.record COMMIT [--bin DIRECTORY] [--scenario NAME]...

Record each release once. To record it again with other code would defeat the tests.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.journal.formats.recorder import Recorder
from tests.journal.formats.recordings import DIRECTORY, RELEASES, write_archive
from tests.journal.formats.scenarios import SCENARIOS
from tests.support.github import FakeGitHub
from tests.support.harness import Harness


def install_release(commit, directory):
    """Install `commit` of this repository, with its locked dependencies. Returns the bin directory."""
    subprocess.run(["git", "clone", "--quiet", DIRECTORY.parents[2], directory], check=True)
    subprocess.run(["git", "-C", directory, "checkout", "--quiet", "--detach", commit], check=True)
    subprocess.run(["make", "-C", directory, f"PYTHON={sys.executable}", ".venv/.installed"], check=True)
    return directory / ".venv/bin"


@contextlib.contextmanager
def serve_github(harness):
    with FakeGitHub(harness) as github:
        threading.Thread(target=github.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield github
        finally:
            github.shutdown()
    assert not github.errors, github.errors[0]


def record_scenario(name, python, output_directory):
    scenario = SCENARIOS[name]
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        harness = stack.enter_context(contextlib.closing(Harness(root)))
        github = stack.enter_context(serve_github(harness)) if scenario.uses_github else None
        recorder = Recorder(harness, python, scenario.answers, github)
        scenario.record(recorder)
        recorder.check_completeness()
        log = harness.paths.log.read_text()
        assert "Traceback" not in log, log
    output_directory.mkdir(parents=True, exist_ok=True)
    write_archive(output_directory / f"{name}.tar.xz", recorder.members_by_point)
    (output_directory / f"{name}.json").write_text(json.dumps(recorder.expected_by_point, indent=1) + "\n")
    print(f"{name}: {', '.join(recorder.expected_by_point)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description="Write the recordings of a release to releases/COMMIT.")
    parser.add_argument("commit", help="the release's abbreviated commit or its tag")
    parser.add_argument("--bin", type=Path, help="the bin directory of an existing installation of COMMIT")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        bin_directory = options.bin or install_release(options.commit, Path(directory))
        for name in options.scenario or SCENARIOS:
            record_scenario(name, bin_directory.absolute() / "python", RELEASES / options.commit)


if __name__ == "__main__":
    main()
