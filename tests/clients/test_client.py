import re
import subprocess
import sys

from tests.support.fake_agent import BlockingHandler, make_design, make_question
from tests.support.project import PROJECT_ROOT

MANUAL_PATH = PROJECT_ROOT / "docs/parents.md"


def test_documented_example_delivers_plan(harness, fake_agent):
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL_PATH.read_text(), re.DOTALL)
    fake_agent.add_rule(
        "design",
        make_design("a", questions=[make_question(f"q{number}") for number in range(7)]),
        make_design("a"),
    )
    fake_agent.add_rule("build", blocked_build := BlockingHandler())
    harness.client.start()
    command = [sys.executable, "-c", example, harness.write_plan("a", design=True)]

    with subprocess.Popen(command, env=harness.env, stdout=subprocess.PIPE, text=True) as parent:
        blocked_build.wait_for_call()
        harness.wait_for_row("plan", "ask", "answered")
        blocked_build.unblock_call()
        assert parent.communicate()[0] == "ask design_question\nending succeeded\n"

    assert parent.returncode == 0
    assert harness.list_files() == {"a.txt"}
