import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crwd.policy.publishing import (
    ZERO_WIDTH_SPACE,
    PrivateDataScanner,
    escape_markdown,
    parse_issue_reference,
    to_single_line,
)

SCANNER = PrivateDataScanner(
    paths={"/srv/work", "/", ""}, host_names={"build-7.lan", "build-7", "vm"}, ids={"0a1b2c3d", "7"}
)


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("See /srv/work/src/a.py.", "See (host path)."),
        ("(file:///srv/work)", "(file://(host path))"),
        ("in `/Users/pat/.ssh/id` and /home/pat/x", "in `(host path)` and (host path)"),
        ("pat@BUILD-7.lan or build-7", "pat@(host name) or (host name)"),
        ("a VM named vm", "a VM named (host name)"),
        ("refs/crwd/0a1b2c3d/a, run_0a1b2c3d", "refs/crwd/(id)/a, run_(id)"),
        ("/srv/workshop, src/home/page/a.js, GET /home, build-70, 0a1b2c3d4e, 7", None),
    ],
)
def test_scanner_detects_and_scrubs_private_data(text, scrubbed):
    assert SCANNER.scrub_text(text) == (scrubbed or text)
    assert bool(SCANNER.find_leak(text)) == bool(scrubbed)


FRAGMENTS = [
    *"\\`*_~[]()<>&|!#@:/\n\r\u202e ",
    "pat",
    "12",
    "&#64;",
    "<b>",
    "<!--",
    "GH-",
    "https://",
    "www.",
]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_escaped_markdown_renders_literally_without_autolinks(text):
    line = f"start {to_single_line(text)} end"
    (paragraph,) = MarkdownIt("commonmark").enable("strikethrough").parseInline(escape_markdown(line))
    assert {token.type for token in paragraph.children} == {"text"}
    rendered = "".join(token.content for token in paragraph.children)
    assert rendered.replace(ZERO_WIDTH_SPACE, "") == line
    # "GH-" and "www." are not autolinked in the middle of a word.
    assert not re.search(r"@pat|#12|\bGH-12|://|(?<![^\W_])www\.", rendered)


@pytest.mark.parametrize(("text", "expected"), [("12", "#12"), ("a/b#12", "a/b#12"), ("#12 and #13", None)])
def test_issue_reference_is_normalized(text, expected):
    assert parse_issue_reference(text) == expected


def test_value_that_contains_another_is_scrubbed_whole():
    scanner = PrivateDataScanner(paths=["/srv", "/srv/my work"], host_names=["node", "ci.node"], ids=[])
    assert (
        scanner.scrub_text("/srv/my work /srv ci.node NODE")
        == "(host path) (host path) (host name) (host name)"
    )


def test_single_line_has_no_control_characters():
    assert to_single_line("a\u202eb\r\n c") == "ab c"
