import stat

import pytest

from crwd.tools.execution.environment import Environment


def test_from_shell_removes_paths_into_worktrees(tmp_path):
    worktree, link = tmp_path / "my tree", tmp_path / "link"
    worktree.mkdir()
    link.symlink_to(worktree)
    (worktree / ".venv").symlink_to(tmp_path / "external")
    unchanged = {
        "HOME": str(worktree),
        "CODEX_HOME": f"{worktree}/.codex",
        "SIBLING": f"{worktree}-two",
        "URL": f"https://example.com:1{link}",
        "EMPTY": "",
    }
    removed = {
        "VIRTUAL_ENV": f"{worktree}/.venv",
        "LDFLAGS": f"-O2 -L{link}/lib",
        "DATABASE_URL": f"sqlite:///{link}/db",
        "NODE_PATH": f"{link}/node_modules",
        **dict.fromkeys(["PWD", "_", "CRW_SLOT", "GIT_DIR", "GIT_INDEX_FILE", "NOTIFY_SOCKET"], "x"),
    }
    path_lists = {"PATH": f"{worktree}/.venv/bin:/usr/bin:bin:{link}/bin", "PYTHONPATH": f"src:{worktree}"}

    variables = Environment.from_shell(unchanged | removed | path_lists, [link]).variables

    assert variables == unchanged | {"PATH": "/usr/bin:bin", "PYTHONPATH": "src"}


@pytest.mark.parametrize(
    ("file", "text", "is_removed"),
    [
        ("easy-install.pth", "import sys\n{root}/my tree/src\n", True),
        ("mine-1.dist-info/direct_url.json", '{"dir_info": {}, "url": "file://{root}/my%20tree"}', True),
        ("other.pth", "{root}/other/src\n", False),
        ("other-1.dist-info/direct_url.json", '{"url": "https://example.com{root}/my%20tree"}', False),
        ("damaged-1.dist-info/direct_url.json", "{", False),
    ],
)
def test_from_shell_removes_external_virtualenv_that_installs_project(tmp_shell, file, text, is_removed):
    root = tmp_shell.path
    text = text.replace("{root}", str(root))
    tmp_shell.write_files(
        {f"{prefix}/lib/python3.11/site-packages/{file}": text for prefix in ("venv", "conda")}
    )
    tmp_shell.write_files({"venv/pyvenv.cfg": ""})
    shell_variables = {"PATH": f"{root}/venv/bin:{root}/conda/bin:/usr/bin", "CONDA_PREFIX": f"{root}/conda"}

    variables = Environment.from_shell(shell_variables, [root / "my tree"]).variables

    assert variables == ({"PATH": "/usr/bin"} if is_removed else shell_variables)


def test_save_to_file_round_trips_with_mode_0600(tmp_path):
    path, variables = tmp_path / "run/env", {"NAME": "caf\udce9\n"}
    Environment(variables).save_to_file(path)

    assert Environment.from_file(path).variables == variables
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(path.parent.iterdir()) == [path]


def test_command_variables_exclude_credentials_except_pass_env():
    non_credentials = {
        "PATH": "/bin",
        "GITHUB_REPOSITORY": "a/b",
        "AWS_SECRET_ACCESS_KEY": "x",
        "HIGH_KEY": "x",
    }
    names = ["OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "GH_TOKEN", "GITHUB_PAT"]
    environment = Environment(non_credentials | dict.fromkeys(names, "x") | {"CUSTOM": "ghp_" + "a" * 36})

    assert environment.get_command_variables([]) == non_credentials
    assert environment.get_command_variables(["GH_TOKEN", "UNSET"]) == non_credentials | {"GH_TOKEN": "x"}


def test_command_variables_exclude_cloud_key_of_model_provider():
    environment = Environment({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_SECRET_ACCESS_KEY": "x"})
    assert "AWS_SECRET_ACCESS_KEY" not in environment.get_command_variables([])


def test_git_runs_after_git_config_entry_is_excluded(user):
    url = f"url.https://x:ghp_{'a' * 36}@example.com/.insteadOf"
    config_variables = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": url,
        "GIT_CONFIG_VALUE_0": "https://example.com/",
    }
    user.env = Environment(user.env | config_variables).get_command_variables([])
    assert "ghp_" not in user.run_script("git config --list")
