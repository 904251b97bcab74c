from tests.tools.plan_file.helpers import MINIMAL_PLAN, list_issues


def test_group_adds_one_dependency_on_previous_member(load_plan):
    plan = load_plan(
        MINIMAL_PLAN
        + "  group: core\n"
        + "- {id: b, title: B}\n"
        + "- {id: c, title: C, group: core, after: b}\n"
        + "- {id: d, title: D, group: core, after: [c, c]}\n"
    )
    assert [issue.after for issue in list_issues(plan)] == [(), (), ("b", "a"), ("c",)]


def test_ids_and_references_are_checked_across_milestones(collect_errors):
    assert collect_errors("""\
        verify: x
        milestones:
        - {id: one, issues: [{id: a, title: A, after: b}]}
        - {id: two, issues: [{id: b, title: B}, {id: a, title: A}]}
        - {id: two}
        """) == [
        "3: `after` names `b` of a later milestone; move one of the issues",
        "4: duplicate id `a`, first on line 3; rename one",
        "5: duplicate id `two`, first on line 4; rename one",
        "5: the milestone is missing `issues`; add it",
    ]


def test_each_cycle_is_reported_with_its_path(collect_errors):
    group_cycle, self_cycle = collect_errors(
        MINIMAL_PLAN
        + "  after: c\n  group: g\n"
        + "- {id: b, title: B, group: g}\n"
        + "- {id: c, title: C, after: b}\n"
        + "- {id: d, title: D, after: d}\n"
    )
    assert "a -> c -> b -> a (b follows a in their group)" in group_cycle
    assert "d -> d" in self_cycle


def test_misspelled_id_gets_suggestion_in_chain_over_recursion_limit(collect_errors):
    chain = "".join(f"- {{id: step-{index}, title: T, group: g}}\n" for index in range(1500))
    first, second = collect_errors(f"{MINIMAL_PLAN}  after: [xtep-1234, step-777x]\n{chain}")
    assert first.endswith("did you mean `step-1234`?")
    assert second.endswith("did you mean `step-777`?")
