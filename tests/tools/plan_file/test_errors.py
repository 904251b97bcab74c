import os

import pytest

from crwd.errors import PlanError
from crwd.tools.plan_file import read_plan
from tests.tools.plan_file.helpers import MINIMAL_PLAN


def test_all_errors_are_reported_in_line_order(collect_errors):
    assert collect_errors("""\
        verfy: make
        issues:
        - id: tokenizer
          title:
          after: index
        - id: index
          title: Index
          after: [tokenizer, tokeniser]
          title: Again
        cap: 0
        """) == [
        "1: unknown field `verfy`; did you mean `verify`?",
        "1: the plan is missing `verify`; add it",
        "4: `title` is empty; the issue needs it",
        "5: a cycle, each waiting for the next: tokenizer -> index -> tokenizer; remove an `after`",
        "8: `after` names the unknown issue `tokeniser`; did you mean `tokenizer`?",
        "9: duplicate key `title`, first on line 7; keep one",
        "10: `cap` must be an integer of at least 1, not `0`",
    ]


def test_unknown_surface_is_reported_on_its_own_line(collect_errors):
    assert collect_errors("""\
        verify: make
        issues: {id: a, title: A}
        surfaces:
        - Web
        - destkop
        - browser
        """) == [
        "5: unknown surface `destkop`; did you mean `desktop`?",
        "6: unknown surface `browser`; use one of desktop, tui, web, logic",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("  after: b, c", "write several ids as a list"),
        ("  criteria: [Returns: 404]", "YAML reads `Returns: ...` as a mapping; put the text in quotes"),
        ("  criteria: [ok, '']", "blank entry"),
        ("  description: Closes #12 at last", "loses `#12 at last`"),
        ("  description: #12 again", "loses `#12 again`"),
        ("  description: Note: this", "quote any text that contains `: `"),
        ("  description: [WIP]", "not a list"),
        ('  description: "a\\0"', "cannot contain U+0000"),
        ('  description: "\\ud83d"', "cannot contain U+D83D"),
        ('  description: "C:\\data"', "double the backslash"),
        ("  description: é\x1b", "does not allow the character U+001B"),
        ("  description: *bold*", "alias `*bold*`"),
        ("  done_when: ! grep TODO", "reads `!` as a tag"),
        ("  regions: /etc/app", "is absolute"),
        ("  regions: src/../../x", "leaves the repository"),
        ("  regions: src/*.py", "is a pattern"),
        ("  regions: sub/.GIT/config", "inside .git"),
        ('  regions: "a\\nb"', "`a\\nb` spans several lines"),
        ("  regions: {change: edit}", "missing `path`"),
        ("  regions: {path: ../a}", "leaves the repository"),
        ("  regions: {path: a, change: deleted}", "did you mean `delete`?"),
        ("  regions: {path: a, kind: symbol}", "missing `symbol`"),
        ("  regions: {path: a, kind: tree, symbol: f}", "has no `symbol`"),
        ("  <<: text", "merges only mappings"),
        ("\tgroup: g", "use spaces, not tabs"),
        ("- just text", "the issue must be a mapping"),
        ("- {id: ' ', title: B}", "`id` is empty"),
        ('- {id: "b\\tc", title: B}', "control character"),
        (f"- {{id: {'b' * 201}, title: B}}", "has 201 characters, over the limit of 200"),
        ("cap: 2.5", "must be an integer"),
        ("cap: [2]", "must be an integer"),
        (f"cap: {2**63}", "64 bits"),
        ("verify_jobs: 0", "at least 1"),
        ("verify_retries: -1", "at least 0"),
        ("verify_node: [a, ' ']", "blank entry"),
        ("design: maybe", "true or false"),
        ("grade: c3", "did you mean `C3`?"),
        ("pr_base: bundle/search", "is the target"),
        ("copy: ~/.npmrc", "is absolute"),
        ("keep: ./", "whole repository"),
        ("shared: ../lock", "leaves the repository"),
        ("pass_env: TOKEN=abc", "bare names"),
        ("sandbox: true", "must be a mapping"),
        ("sandbox: {netwrk: true}", "did you mean `network`?"),
        ("setup: &again [*again]", "inside its own anchor"),
        ("setup: " + "[" * 5000, "nested more than"),
        ("setup: [a, b", "not valid YAML"),
        ("--- {verify: x}", "second YAML document"),
        ("```", "Markdown fence"),
    ],
    ids=lambda text: text[:30].strip(),
)
def test_error_includes_line_number(collect_errors, line, message):
    [error] = collect_errors(f"{MINIMAL_PLAN}{line}\n")
    assert error.startswith("5: ")
    assert message in error


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "1: the plan is empty"),
        ("- a\n", "1: a plan must be a mapping"),
        ("verify: x\nissues: []\n", "2: `issues` is empty"),
        ("verify: ' '\nissues: {id: a, title: A}", "1: `verify` is empty"),
        ('{"verify": "x", "issues": [{"id": "a", "title": null}]}', "1: `title` is empty"),
        (
            MINIMAL_PLAN + "milestones: {id: m, issues: {id: b, title: B}}",
            "2: a plan cannot have both `issues`",
        ),
        (f"{MINIMAL_PLAN}  description: café".encode("latin-1"), "5: the file is not UTF-8 (byte 0xE9)"),
        ('verify: "\\UFFFFFFFF"', "not valid YAML"),
    ],
)
def test_invalid_document_gives_one_error(collect_errors, content, message):
    [error] = collect_errors(content)
    assert message in error


@pytest.mark.parametrize(
    ("create_path", "message"),
    [(str, "No such file"), (os.mkdir, "not a regular"), (os.mkfifo, "not a regular")],
)
def test_missing_or_non_regular_file_is_rejected(tmp_path, create_path, message):
    create_path(tmp_path / "plan")
    with pytest.raises(PlanError, match=message):
        read_plan(tmp_path / "plan")


@pytest.mark.parametrize(
    ("source", "message"),
    [("#12", "loses `#12`"), ("12 and 13", "takes an issue's number"), ('"a/b#1 @pat"', "takes an issue's")],
)
def test_closes_accepts_only_issue_references(collect_errors, source, message):
    [error] = collect_errors(f"{MINIMAL_PLAN}  closes: {source}\n")
    assert error.startswith(f"5: `closes` {message}")
