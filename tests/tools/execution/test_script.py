import subprocess

import pytest

from crwd.tools.execution.script import SHELL, build_script


def run_script(command):
    return subprocess.run([SHELL, "-c", build_script(command)], capture_output=True, text=True)


@pytest.mark.parametrize("command", ["false; true", "! false", "false | true", "false; true\n"])
def test_one_line_command_is_unchanged(command):
    assert build_script(command) == command


@pytest.mark.parametrize(
    "failing_lines",
    [
        "false",
        "! true",
        "! true  # A comment.",
        "! echo '#' | grep -q ' #\\|#'",
        "false && true",
        "false &&\n  true",
        "! true \\\n  argument",
        "! cat <<END\nEND",
        "for name in a b; do\n  ! true\n  true\ndone",
        "if true; then\n  false && true\n  true\nfi",
        "case a in\n  a)\n    ! true\n    true\n    ;;\nesac",
    ],
)
def test_failing_line_ends_script(failing_lines):
    result = run_script(f"true\n{failing_lines}\necho reached\n")
    assert result.returncode == 1
    assert "reached" not in result.stdout


@pytest.mark.parametrize(
    "command",
    [
        "cd /usr\nNAME=value\n! false\necho $PWD $NAME",
        "cat <<END\n! true # a\na && b\nEND\necho '! a\n\nb #c'",
        "if ! true\nthen echo a\nelse\n  echo b\nfi\n# It's && a comment!\necho c",
        "for n in 1 2 3; do\n  [ $n = 2 ] && break\n  echo $n\ndone\nfalse && exit 1\necho end",
        "false && { echo bad; exit 1; }\necho end",
        "set +e\n! true\necho $?",
        "sleep 0 &\nwait $!\necho a \\\n  b |\n  cat",
        "yes | head -1\n! false | grep x\necho $((1 &&\n 1))",
        "check() {\n  ! true\n  echo inside\n}\ncheck || true\necho end",
    ],
)
def test_passing_script_keeps_its_meaning(command):
    expected = subprocess.run([SHELL, "-c", command], capture_output=True, text=True, check=True)
    result = run_script(command)
    assert (result.returncode, result.stdout) == (0, expected.stdout)
