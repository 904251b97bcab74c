import re

from tests.support.project import PROJECT_ROOT

# Appended text starts on line 5, and can be a field of the issue, another issue, or a field of the plan.
MINIMAL_PLAN = "verify: make test\nissues:\n- id: a\n  title: A\n"
MANUAL = (PROJECT_ROOT / "docs/plan.md").read_text()
DOCUMENTED_PLAN = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]


def list_issues(plan):
    return [issue for milestone in plan.milestones for issue in milestone.issues]
