import re
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from crwctl.display.text import strip_control_characters
from crwd.tools.plan_file.reader import parse_plan
from crwd.tools.plan_file.writer import IssueDraft, PlanDraft, render_plan

PLAN_PATH = Path("/project/plan.yaml")
EDGE_CASE_FRAGMENTS = [
    *re.findall(r"\S+", "# #12 1.10 007 no null ~ true 1:30 2027-01-01 = << - ? : | > ' \" \\ ! & * % @"),
    *("`", "[", "{", ",", "---", "..."),
    *(" ", "  ", "\t", "\n", "\n\n", "\r\n", "\r", ": ", " #", "\nverify: rm x\n"),
    *("word", "é", "日本語", "🎉"),
    *("\x01", "\x1b[2J", "\x7f", "\x85", "\xa0", "\u200d", "\u2028", "\u202e", "\ufeff", "\uffff"),
]
random_fragments = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=4)
texts = (
    st.lists(st.sampled_from(EDGE_CASE_FRAGMENTS) | random_fragments, min_size=1, max_size=6)
    .map("".join)
    .filter(str.strip)
)


@settings(max_examples=150)
@given(texts, texts)
@example("a\r\nb", "keeps\n  its indent\n\n\n")
@example("Fix #12 🎉", "Two\nlines\n")
def test_any_text_round_trips(first, second):
    first_issue = IssueDraft("1.10", first, second, [first, second], comments=[first])
    draft = PlanDraft(
        [first_issue, IssueDraft("no", second, first, after=["1.10"])], "a", second, [first], [second]
    )
    text = render_plan({"verify": [first]}, draft, PLAN_PATH)

    plan = parse_plan(text, PLAN_PATH)
    (milestone,) = plan.milestones
    assert (plan.project.verify, milestone.title, milestone.criteria) == ((first,), second, (first,))
    assert [
        (issue.id, issue.title, issue.description, issue.criteria, issue.after) for issue in milestone.issues
    ] == [
        ("1.10", first, second, (first, second), ()),
        ("no", second, first, (), ("1.10",)),
    ]
    assert YAML(typ="safe").load(text)["issues"][0]["criteria"] == [first, second]
    assert strip_control_characters(text) == text


def test_forbidden_characters_are_replaced_and_blank_values_omitted():
    text = render_plan(
        {"verify": "true"}, PlanDraft([IssueDraft("a", "a\0b\ud800", " \n", ["", "c"])]), PLAN_PATH
    )
    issue = parse_plan(text, PLAN_PATH).milestones[0].issues[0]
    assert (issue.title, issue.description, issue.criteria) == ("a\ufffdb\ufffd", "", ("c",))
