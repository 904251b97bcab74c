import json

from tests.support.harness import make_issue


def test_graph_lists_issues_and_dependencies_and_escapes_markup(harness):
    issue_with_markup = make_issue("end", title='1. "Say" <b>hi</b>;\n%% direction LR\x1b[2J', after="a")
    milestones = [
        {"id": "one", "issues": [make_issue("a"), issue_with_markup, make_issue("x", after="a")]},
        {"id": "two", "title": "`Two`", "issues": [make_issue("c", after="end")]},
    ]
    plan_path = harness.write_plan(milestones=milestones)
    stdout = harness.run_crwctl("check", plan_path, "--graph").stdout

    assert stdout.splitlines() == [
        "flowchart LR",
        '  subgraph m1 ["one"]',
        '    n1["a<br>Write a"]',
        '    n2["end<br>1#46; #34;Say#34; #60;b#62;hi#60;/b#62;#59; #37;#37; direction#32;LR"]',
        '    n3["x<br>Write x"]',
        "  end",
        '  subgraph m2 ["#96;Two#96;"]',
        '    n4["c<br>Write c"]',
        "  end",
        "  n1 ==> n2",
        "  n1 --> n3",
        "  n2 --> n4",
    ]
    document = json.loads(harness.run_crwctl("check", plan_path, "--graph", "--json").stdout)
    assert document["mermaid"] == stdout.removesuffix("\n")
    assert document["milestones"][1]["issues"] == [{"id": "c", "title": "Write c", "after": ["end"]}]
