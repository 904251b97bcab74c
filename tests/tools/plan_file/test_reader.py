import pytest

from crwd.model.plan import Issue, Milestone, Plan, Project, Sandbox
from crwd.model.regions import Region
from tests.tools.plan_file.helpers import DOCUMENTED_PLAN, MINIMAL_PLAN, list_issues


def test_minimal_plan_gets_defaults(load_plan, tmp_path):
    assert load_plan(MINIMAL_PLAN) == Plan(
        id="search",
        project=Project(repo=str(tmp_path), target="bundle/search", verify=("make test",)),
        milestones=(Milestone(id="search", title="search", issues=(Issue(id="a", title="A"),)),),
    )


def test_every_field_is_read(load_plan, tmp_path):
    plan = load_plan("""\
        plan: v2
        repo: ../app
        base: main
        target: next
        pr_base: main
        verify: [lint, test]
        verify_node: lint
        verify_jobs: 1
        verify_retries: 2
        setup: up
        teardown: down
        copy: ./.env
        keep: [node_modules/]
        shared: uv.lock
        sandbox: {network: yes, writable: /var/cache}
        pass_env: NPM_TOKEN
        cap: 5
        design: false
        title: Version 2
        criteria: It ships
        surfaces: web
        grade: C4
        required_commands: e2e
        issues:
          id: a
          title: A
          description: |
            Keep #12: it matters.
          criteria: It works
          done_when: check   # a comment
        """)
    project = Project(
        repo=str(tmp_path.parent / "app"),
        base="main",
        target="next",
        pr_base="main",
        verify=("lint", "test"),
        verify_node=("lint",),
        verify_jobs=1,
        verify_retries=2,
        setup=("up",),
        teardown=("down",),
        copied=(".env",),
        keep=("node_modules",),
        shared=("uv.lock",),
        sandbox=Sandbox(network=True, writable=("/var/cache",)),
        pass_env=("NPM_TOKEN",),
    )
    issue = Issue(
        id="a", title="A", description="Keep #12: it matters.\n", criteria=("It works",), done_when=("check",)
    )
    milestone = Milestone(
        id="v2",
        title="Version 2",
        criteria=("It ships",),
        surfaces=("web",),
        grade="C4",
        required_commands=("e2e",),
        issues=(issue,),
    )
    assert plan == Plan(id="v2", project=project, cap=5, design=False, milestones=(milestone,))


def test_documented_example_is_valid(load_plan):
    plan = load_plan(DOCUMENTED_PLAN)
    assert [issue.after for issue in list_issues(plan)] == [(), ("totals",)]


def test_repo_expands_home_directory(load_plan, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert load_plan(MINIMAL_PLAN + "repo: ~/app").project.repo == str(tmp_path / "home/app")


@pytest.mark.parametrize("empty_value", ["", "~", "null", '""', "[]"])
def test_empty_optional_field_is_unset(load_plan, empty_value):
    fields = ("  description", "  after", "  group", "  regions", "base", "cap", "design", "sandbox", "setup")
    assert load_plan(MINIMAL_PLAN + "".join(f"{field}: {empty_value}\n" for field in fields)) == load_plan(
        MINIMAL_PLAN
    )


@pytest.mark.parametrize(
    ("source", "expected_region"),
    [
        ("./src//a.py", Region(path="src/a.py")),
        ("src/", Region(path="src", kind="tree")),
        ("a.py#A.b", Region(path="a.py", kind="symbol", symbol="A.b")),
        (".github/", Region(path=".github", kind="tree")),
        ("{path: C#/a.cs, change: delete}", Region(path="C#/a.cs", change="delete")),
        ("{path: a.py, symbol: f}", Region(path="a.py", kind="symbol", symbol="f")),
        ("{path: db, kind: tree}", Region(path="db", kind="tree")),
        ("{path: db/, exclusive: true}", Region(path="db", kind="tree", exclusive=True)),
    ],
)
def test_region_forms_are_parsed(load_plan, source, expected_region):
    assert list_issues(load_plan(f"{MINIMAL_PLAN}  regions: {source}"))[0].regions == (expected_region,)


def test_milestones_are_read_with_defaults(load_plan):
    plan = load_plan("""\
        verify: x
        milestones:
        - {id: one, grade: C3, issues: [{id: a, title: A}]}
        - {id: two, title: Two, issues: [{id: b, title: B, after: a}]}
        """)
    assert [(milestone.id, milestone.title, milestone.grade) for milestone in plan.milestones] == [
        ("one", "one", "C3"),
        ("two", "Two", "C2"),
    ]
