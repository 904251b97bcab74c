import json

import pytest

from crwd.model.plan import MAX_BYTES, MAX_ISSUES, MAX_REGIONS, Issue
from tests.tools.plan_file.helpers import DOCUMENTED_PLAN, MINIMAL_PLAN, list_issues


@pytest.mark.parametrize("text", ["1.10", "007", "no", "true", "null", "2024-01-02", "../x", "-rf", "$(x);y"])
def test_scalars_are_not_converted(load_plan, text):
    plan = load_plan(
        f"verify: x\nissues:\n- id: {text}\n  title: {text}\n- {{id: b, title: B, after: [{text}]}}"
    )
    first, second = list_issues(plan)
    assert (first.id, first.title, second.after) == (text, text, (text,))


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + MINIMAL_PLAN.encode(),
        MINIMAL_PLAN.replace("\n", "\r\n"),
        f"---\n{MINIMAL_PLAN}---\n",
        '{"verify":"make test","base":null,"issues":[{"id":"a","title":"A"}]}',
        json.dumps({"verify": "make test", "issues": [{"id": "a", "title": "A"}]}, indent="\t"),
    ],
)
def test_equivalent_encodings_give_equal_plan(load_plan, content):
    assert load_plan(content) == load_plan(MINIMAL_PLAN)


def test_json_surrogate_pair_is_joined(load_plan):
    plan = load_plan(json.dumps({"verify": "x", "issues": [{"id": 7, "title": "Ship 🚀"}]}))
    assert list_issues(plan) == [Issue(id="7", title="Ship 🚀")]


def test_plain_scalar_in_flow_sequence_may_contain_colon(load_plan):
    assert load_plan(MINIMAL_PLAN + "setup: [npm run db:up]").project.setup == ("npm run db:up",)


def test_aliases_and_merge_keys_are_resolved(load_plan):
    plan = load_plan("""\
        verify: &check make test
        issues:
        - &first {id: a, title: A, done_when: *check}
        - &second {id: b, title: B, description: Second}
        - {id: c, <<: [*first, *second]}
        """)
    assert list_issues(plan)[2] == Issue(id="c", title="A", description="Second", done_when=("make test",))


def test_file_over_size_limit_is_rejected(collect_errors):
    assert collect_errors(b"#" * (MAX_BYTES + 1)) == [
        " the plan is larger than the limit of 16 MiB; split it"
    ]


def test_size_limit_applies_to_expanded_aliases(collect_errors):
    levels = "".join(f"- &l{level + 1} [{f'*l{level}, ' * 10}]\n" for level in range(12))
    [error] = collect_errors(f"{MINIMAL_PLAN}setup:\n- &l0 x\n{levels}")
    assert "aliases expand the plan past the limit" in error


def test_parsing_stops_at_issue_limit(collect_errors):
    [error] = collect_errors("verify: x\nissues:\n" + "- x\n" * (MAX_ISSUES + 1) + "- y\n- z\n- 'never read")
    assert error == "3: a plan is limited to 20,000 issues; split it"


def test_region_limit_is_inclusive(load_plan, collect_errors):
    regions = f"{MINIMAL_PLAN}  regions:\n" + "".join(f"  - f{index}\n" for index in range(MAX_REGIONS))
    assert len(list_issues(load_plan(regions))[0].regions) == MAX_REGIONS
    assert "limited to 1,000 regions" in collect_errors(regions + "  - one-more\n")[0]


@pytest.mark.parametrize(
    ("source", "expected_commands"),
    [
        ("[ping, ::1]", ("ping", "::1")),
        ("[&db.up start, *db.up]", ("start", "start")),
        ("|\n  \tindented\n", ("\tindented\n",)),
    ],
)
def test_yaml_1_2_syntax_that_libyaml_rejects_is_accepted(load_plan, source, expected_commands):
    assert load_plan(f"{MINIMAL_PLAN}setup: {source}").project.setup == expected_commands


@pytest.mark.parametrize("has_libyaml", [True, False])
def test_both_parsers_find_suspect_comment_after_non_ascii_text(collect_errors, monkeypatch, has_libyaml):
    monkeypatch.setattr("crwd.tools.plan_file.parser.HAS_LIBYAML", has_libyaml)
    [error] = collect_errors(f"{MINIMAL_PLAN}  criteria: Café 日本語 🚀\n  description: Closes #12\n")
    assert error.startswith("6: `description` loses `#12`")


def test_common_syntax_does_not_need_pure_python_parser(load_plan, monkeypatch):
    monkeypatch.delattr("ruamel.yaml.YAML")
    plan = load_plan(f"{DOCUMENTED_PLAN}teardown: [npm run db:down, curl http://localhost/?stop]\n")
    assert len(list_issues(plan)) == 2
