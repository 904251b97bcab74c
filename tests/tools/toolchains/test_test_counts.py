import os
import shutil
import subprocess
import sys

import pytest

from crwd.tools.toolchains.test_counts import is_empty_test_run

UNITTEST_FILE = """
import unittest
class Case(unittest.TestCase):
    def test_present(self): pass
    @unittest.skip("")
    def test_skipped(self): pass
"""
NODE_FILE = 'const test = require("node:test"); test("present", () => {}); test.skip("skipped");'
GO_EMPTY = "ok  \tm/a\t0.002s [no tests to run]\n?   \tm/b\t[no test files]\n"
CARGO_EMPTY = "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored; 3 filtered out\n"


@pytest.mark.parametrize("name", ["present", "absent", "skipped"])
@pytest.mark.parametrize(
    "runner",
    [
        f"{sys.executable} -m pytest --color=yes -p no:cacheprovider -k ",
        f"{sys.executable} -m unittest -k ",
        "node --test --test-name-pattern=",
        "node --test --test-reporter=tap --test-name-pattern=",
    ],
    ids=["pytest", "unittest", "node", "node-tap"],
)
def test_real_runner_output_is_classified(tmp_path, runner, name):
    if not shutil.which(runner.split()[0]):
        pytest.skip("the runner is not installed")
    (tmp_path / "test_a.py").write_text(UNITTEST_FILE)
    (tmp_path / "a.test.js").write_text(NODE_FILE)
    env = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(runner + name, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert is_empty_test_run(runner + name, result.stdout + result.stderr) == (name != "present")


@pytest.mark.parametrize(
    ("empty_output", "other_output"),
    [
        (GO_EMPTY, "ok  \tm/c\t(cached)\n"),
        (CARGO_EMPTY, "test result: ok. 2 passed; 0 failed; 0 ignored; 0 filtered out\n"),
        ("Tests:       3 skipped, 3 total\n", "Tests:       2 skipped, 1 passed, 3 total\n"),
        ("No tests found, exiting with code 0\n", "Tests:       1 passed, 1 total\n"),
        ("      Tests  2 skipped (2)\n", "      Tests  1 passed | 1 skipped (2)\n"),
        ("No test files found, exiting with code 0\n", "      Tests  1 passed (1)\n"),
        ("  0 passing (1ms)\n", "  10 passing (1ms)\n"),
        ("0 examples, 0 failures\n", "1 example, 0 failures\n"),
        ("[INFO] No tests to run.\n", "[INFO] Tests run: 4, Failures: 0\n"),
        ("No tests were found!!!\n", "100% tests passed, 0 tests failed out of 2\n"),
    ],
)
def test_run_is_empty_only_if_no_part_ran_a_test(empty_output, other_output):
    assert is_empty_test_run("make test", empty_output)
    assert not is_empty_test_run("make test", other_output)
    assert not is_empty_test_run("make test", other_output + empty_output)
