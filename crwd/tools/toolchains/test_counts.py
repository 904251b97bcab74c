"""Recognizes the output of a test runner that ran no test. Many exit with status 0 then."""

import re

_COLOR_CODE = re.compile(r"\x1b\[[\d;]{0,20}m")
_NO_TESTS_PATTERNS = (
    r"^(=+ )?no tests ran\b",  # pytest
    r"^(=+ )?(\d+ (skipped|deselected|warnings?),? )+in [\d.]+s",  # pytest
    r"^Ran 0 tests |^OK \(skipped=",  # unittest and bun
    r"\[no tests to run\]|\[no test files\]|^testing: warning: no tests to run",  # go
    r"^test result: ok\. 0 passed|^ *Summary .* 0 tests run",  # cargo and nextest
    r"^[#\u2139] pass 0$|^1\.\.0\b",  # node --test, and TAP
    r"^ *Tests:? +(\d+ (skipped|todo)[ ,|]*)+(\d+ total|\(\d+\))",  # jest and vitest
    r"^ *0 (passing|examples,|runs,|tests,|specs,)",  # mocha, rspec, minitest, mix and jasmine
    r"^ok \| 0 passed",  # deno
    r"^(\[\w+\] )?Tests run: 0,",  # maven
    r"^(\[\w+\] |Error: )?No tests? (files )?(were )?(found|to run|executed|matches|is available)",
)
_SOME_TESTS_PATTERNS = (
    r"\b[1-9]\d* (passed|failed|xfailed|xpassed|passing|pass$)",
    r"^Ran (?P<count>[1-9]\d*) tests? in .*\s+(?!OK \(skipped=(?P=count)\))(OK|FAILED)",  # unittest
    r"^ok +\t\S+\t(?!.*\[no tests to run\])|^ *--- PASS: ",  # go
    r"^[#\u2139] pass [1-9]|^ok \d+ (?!.*# (skip|SKIP))",  # node --test, and TAP
    r"^ *[1-9]\d* (examples?|runs?|tests?|specs?),",
    r"Tests run: [1-9]|Passed: +[1-9]|^OK \([1-9]\d* tests?|tests passed, .* out of [1-9]",
)
_NO_TESTS = re.compile("|".join(_NO_TESTS_PATTERNS), re.MULTILINE)
_SOME_TESTS = re.compile("|".join(_SOME_TESTS_PATTERNS), re.MULTILINE)

_NODE_FILTER = re.compile(r"--test-(name-pattern|skip-pattern|only)\b")
_NODE_PASS = re.compile(r"^ *(?:\u2714|ok \d+ -) ([^#\n]+?)(?: \([\d.]+ms\))?$", re.MULTILINE)
_NODE_FILE = re.compile(r"\S+\.[cm]?[jt]s")


def is_empty_test_run(command: str, output: str) -> bool:
    """Return whether a runner reports in `output` that it ran no test, and none reports that it ran one."""
    output = _COLOR_CODE.sub("", output)
    # node --test reports each file in which its filter selects nothing as one test that passed.
    if _NODE_FILTER.search(f"{command}\n{output}") and (names := _NODE_PASS.findall(output)):
        return all(map(_NODE_FILE.fullmatch, names))
    return bool(_NO_TESTS.search(output)) and not _SOME_TESTS.search(output)
