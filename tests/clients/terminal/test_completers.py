import subprocess
import sys
from pathlib import Path
from typing import get_args

import click
import psutil
import pytest

from crwctl.commands.role import BACKENDS
from crwd.model.roles import BackendName
from tests.clients.helpers import iter_commands
from tests.support.fake_agent import TIMEOUT_SECONDS, RawReply
from tests.support.harness import make_issue
from tests.support.programs import require_program

MAIN_WITH_TIMEOUT = """
from crwctl import cli
from crwctl.terminal import completers
completers.COMPLETION_TIMEOUT_SECONDS = {}
cli.main()
"""


def get_completions(harness, line, timeout_seconds=TIMEOUT_SECONDS):
    """Return zsh's completions for the command `line`, as descriptions by candidate."""
    words = f"crwctl {line}"
    completion_env = {
        "_CRWCTL_COMPLETE": "zsh_complete",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    # On a busy machine, the daemon can exceed the default completion timeout.
    command = [sys.executable, "-c", MAIN_WITH_TIMEOUT.format(timeout_seconds)]
    result = subprocess.run(
        command, cwd=harness.repo, env=harness.env | completion_env, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    fields = result.stdout.split("\n")
    return dict(zip(fields[1::3], fields[2::3], strict=False))


def test_runs_nodes_asks_issues_and_roles_are_completed(harness, fake_agent):
    fake_agent.add_rule("review", RawReply(status="refused", detail="Not logged in."), node="index")
    unsafe_issue = make_issue("$(reboot)", regions=["x.txt"])
    plan = harness.write_plan(
        make_issue("index", title="Two\nlines \x1b]0;title\x07\x9b\u202ehere"), "search", unsafe_issue
    )
    held = harness.wait_for_run(harness.client.run(plan)["run"])

    assert get_completions(harness, "show ") == {"plan": "its newest run", held["run"]: "plan: held"}
    assert get_completions(harness, "why plan ") == {
        "index": "held: Two lines here",
        "search": "landed: Write search",
    }
    assert list(get_completions(harness, "log plan --node s")) == ["search"]
    assert list(get_completions(harness, "retry plan index ")) == ["search"]
    assert list(get_completions(harness, "answer plan ")) == [held["asks"][0]["id"]]
    assert list(get_completions(harness, f"land {plan} --issue i")) == ["index"]
    assert list(get_completions(harness, "role set exe")) == ["executor", "executor-t1"]
    assert get_completions(harness, "why no-such-run ") == {}


def test_completion_starts_no_daemon_and_times_out(harness):
    assert get_completions(harness, "show ") == {}
    assert not harness.paths.state.exists()

    daemon = psutil.Process(harness.client.start()["pid"])
    daemon.suspend()
    try:
        assert get_completions(harness, "role set ", timeout_seconds=1) == {}
    finally:
        daemon.resume()


def test_invalid_earlier_argument_causes_no_error(harness):
    assert "show" in get_completions(harness, "shw ")
    assert list(get_completions(harness, "pr comments --dispositions missing.json --che")) == ["--checkout"]


@pytest.mark.parametrize(
    ("shell", "script", "expected"),
    [
        (
            "bash",
            'eval "$(crwctl completion bash)"; COMP_WORDS=(crwctl da) COMP_CWORD=1; '
            '_crwctl_completion crwctl; echo "${COMPREPLY[@]}"',
            "daemon\n",
        ),
        (
            "fish",
            "crwctl completion fish | source; complete --do-complete 'crwctl da'",
            "daemon\tStart, stop, install or inspect the daemon.\n",
        ),
        (
            "zsh",
            'autoload compinit; compinit -u; eval "$(crwctl completion zsh)"; echo $_comps[crwctl]',
            "_crwctl_completion\n",
        ),
    ],
    ids=["bash", "fish", "zsh"],
)
def test_completion_script_works_in_shell(harness, shell, script, expected):
    require_program(shell)
    env = harness.env | {"PATH": f"{Path(sys.executable).parent}:{harness.env['PATH']}"}
    result = subprocess.run([shell, "-c", script], env=env, capture_output=True, text=True)

    assert (result.stdout, result.stderr) == (expected, "")


def test_every_run_and_plan_argument_is_completed():
    for command in iter_commands():
        for param in command.params:
            if isinstance(param, click.Argument) and param.name in ("run", "runs", "plan"):
                assert param._custom_shell_complete, f"{command.name} {param.name}"


def test_backend_completions_match_backend_names():
    assert set(BACKENDS) == set(get_args(BackendName))
