"""The message of an issue's commit."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crwd.policy.commit_messages import (
    LINE_WIDTH,
    CommitConvention,
    build_commit_message,
    remove_directives,
    update_description,
)

CONVENTIONAL = ["feat: add a", "fix(core)!: handle b", "docs: explain c", "Merge it"]
AREAS = ["net/http: add a", "os: handle b", "cmd/go: explain c"]


@pytest.mark.parametrize(
    ("subjects", "title", "description", "expected_message"),
    [
        (["Add a", "Fix b", "Drop c"], "Add search", "Adds it.", "Add search\n\nAdds it."),
        (["feat: add a"], "Add search", "Add search.\n\nAdds it.", "Add search\n\nAdds it."),
        (AREAS, "Add search", "Summary: adds it.", "index: add search\n\nSummary: adds it."),
        (CONVENTIONAL, "Add search", "", "feat: add search"),
        (CONVENTIONAL, "Fix the API", "", "fix: fix the API"),
        (CONVENTIONAL, "API limits", "perf(api): caches them.", "perf(api): API limits\n\nCaches them."),
        (CONVENTIONAL, "docs: Add search", "", "docs: Add search"),
        (AREAS, "Add search", "", "index: add search"),
        (["[ui] Add a", "[db] Fix b", "[ui] Drop c"], "Add search", "", "[index] Add search"),
    ],
)
def test_subject_follows_convention_of_repository(subjects, title, description, expected_message):
    convention, paths = CommitConvention.from_subjects(subjects), ["tests/test_a.py", "src/index/a.py"]
    assert build_commit_message(title, description, convention, paths, ()) == expected_message


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("[skip ci] [CI SKIP] [no ci] [actions skip]", "(skip ci) (CI SKIP) (no ci) (actions skip)"),
        ("Fixes #7, closes acme/widget#8 and resolves: GH-9", "Refs #7, Refs acme/widget#8 and Refs GH-9"),
        ("Fixed https://forge.invalid/a/b/issues/9", "Refs https://forge.invalid/a/b/issues/9"),
        ("Thanks @pat, @acme/team", "Thanks `@pat`, `@acme/team`"),
        ("Fixes the parser; see #7, `@property`, a[0] and pat@example.invalid", None),
    ],
)
def test_directives_are_reworded(text, expected_text):
    assert remove_directives(text) == (expected_text or text)


@given(
    st.text(min_size=1),
    st.lists(st.sampled_from(["word ", "x" * 200, "\n", "- ", "\u200b", "\x1b", "\r"])),
    st.sampled_from([1, 5000]),
)
def test_message_is_wrapped_bounded_and_ends_with_trailers(title, fragments, repeat_count):
    description = ("".join(fragments) * repeat_count)[:20_000]
    message = build_commit_message(f"Title {title}", description, CommitConvention(), (), ["Trailer: value"])
    assert max(map(len, message.split("\n"))) <= LINE_WIDTH
    assert len(message) < 5000
    assert message.split("\n")[1] == ""
    assert message.endswith("\n\nTrailer: value")
    assert not {"\u200b", "\x1b", "\r"} & set(message)


@pytest.mark.parametrize(
    ("summary", "replaces"),
    [("Adds a search index that ignores case.", True), ("Resolved the conflict in the index.", False)],
)
def test_later_summary_replaces_description_only_if_it_revises_it(summary, replaces):
    description = "Adds a search index."
    assert update_description(description, summary) == (summary if replaces else description)
