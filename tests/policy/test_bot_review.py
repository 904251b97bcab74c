import pytest

from crwd.errors import Refusal
from crwd.policy.bot_review import (
    Comment,
    Disposition,
    RoundLimitError,
    collect_review_items,
    find_review_blocker,
)
from tests.support.github import CODEX


def make_comment(body, id=1, **location):
    return Comment(surface="review", id=id, author=CODEX, url="", body=body, **location)


def collect_items(previous_record, *comments, decisions=(), head="h", round=1):
    dispositions = [
        Disposition(key=comment.key, disposition=disposition, reason="A reason.")
        for comment, disposition in decisions
    ]
    return collect_review_items(
        previous_record, comments, dispositions, pr="pr", head=head, round=round, bots="not_connected"
    )


def test_bot_status_message_is_ignored_unless_it_contains_a_finding():
    review_header = (
        "\n### 💡 Codex Review\n\nHere are some automated review suggestions for this pull request.\n\n"
        "**Reviewed commit:** `18c39e625d`\n\n"
        "<details> <summary>\u2139 About Codex in GitHub</summary>\nHelp</details>"
    )
    status_messages = (
        review_header,
        "",
        "## ✅ Devin Review: No Issues Found\nMore.",
        "Codex Review: Didn't find any major issues. Nice!",
    )
    record = collect_items(None, *map(make_comment, status_messages))
    assert (record.bots, record.items) == ("connected", ())
    findings = f"{review_header}\n**P1** It leaks.", "Usage limit reached."
    assert len(collect_items(None, *map(make_comment, findings)).unresolved) == 2


def test_repeated_finding_reopens_applied_item_but_not_rejected_item():
    applied, rejected = make_comment("Leak.", 1, path="a", line=1), make_comment("Leak.", 2, path="b", line=1)
    first_record = collect_items(
        None, applied, rejected, decisions=[(applied, "applied"), (rejected, "rejected")]
    )
    assert collect_items(first_record, applied, rejected).state == "complete"
    repeated_comments = make_comment("Leak.", 3, path="a", line=9), make_comment("Leak.", 4, path="b", line=9)
    second_record = collect_items(first_record, *repeated_comments, head="next", round=2)
    assert second_record.unresolved == [applied.key]
    items = [(item.path, len(item.comments), bool(item.reason)) for item in second_record.items]
    assert items == [("a", 2, False), ("b", 2, True)]
    with pytest.raises(Refusal, match="has 2 dispositions"):
        collect_items(first_record, decisions=[(applied, "applied"), (applied, "rejected")])
    with pytest.raises(Refusal, match="round 1"):
        collect_items(None, round=2)


def test_unresolved_item_blocks_merge_even_after_its_comment_is_deleted():
    comment = make_comment("Leak.")
    first_record = collect_items(None, comment)
    second_record = collect_items(first_record, head="next", round=2)
    assert (first_record.state, second_record.state) == ("pending", "round_limit")
    assert second_record.bots == "connected"
    assert find_review_blocker(second_record).reason == "comments_unresolved"
    assert not find_review_blocker(collect_items(first_record, decisions=[(comment, "rejected")]))


def test_comment_of_user_is_no_review_item():
    record = collect_items(None, make_comment("Leak.").model_copy(update={"author": "pat"}))
    assert (record.bots, record.items) == ("not_connected", ())


def test_new_head_needs_next_round_within_limit():
    first_record = collect_items(None)
    with pytest.raises(Refusal) as raised:
        collect_items(first_record, head="second", round=1)
    assert raised.value.reason == "wrong_round"
    with pytest.raises(RoundLimitError):
        collect_items(collect_items(first_record, head="second", round=2), head="third", round=2)


def test_disposition_applies_only_to_known_item_with_same_text():
    with pytest.raises(Refusal) as raised:
        collect_items(None, make_comment("Leak."), decisions=[(make_comment("Race."), "rejected")])
    assert raised.value.reason == "bad_dispositions"
