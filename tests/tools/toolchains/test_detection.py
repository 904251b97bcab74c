import json

import pytest

from crwd.tools.toolchains import detect_toolchains

PACKAGE_WITH_TESTS = json.dumps({"scripts": {"test": "node --test; touch pwned"}})
CREATE_VENV = "python3 -m venv .venv"
PIP_INSTALL = ".venv/bin/python -m pip install"
RUN_PYTEST = ".venv/bin/python -m pytest"
# By test id: the files, the expected `setup` and the expected `verify`.
PROJECTS = {
    "uv": (
        {
            "pyproject.toml": '[project.optional-dependencies]\ndev = ["ruff"]\ntest = ["pytest"]',
            "uv.lock": "",
        },
        ["uv sync --extra test"],
        ["uv run python -m pytest"],
    ),
    "uv without pytest": (
        {"pyproject.toml": "[tool.uv]", "tests/test_a.py": ""},
        ["uv sync"],
        ["uv run --with pytest python -m pytest"],
    ),
    "poetry": (
        {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\npytest = "*"'},
        [CREATE_VENV, ". .venv/bin/activate && poetry install"],
        [RUN_PYTEST],
    ),
    "pdm": (
        {"pyproject.toml": "[project]", "pdm.lock": ""},
        [CREATE_VENV, ". .venv/bin/activate && pdm install", f"{PIP_INSTALL} pytest"],
        [RUN_PYTEST],
    ),
    "pip, with a broken manifest": (
        {"pyproject.toml": "[", "setup.py": "", "requirements-dev.txt": ""},
        [CREATE_VENV, f"{PIP_INSTALL} -r requirements-dev.txt -e . pytest"],
        [RUN_PYTEST],
    ),
    "django": (
        {"requirements.txt": "django", "manage.py": "", "app/tests.py": ""},
        [CREATE_VENV, f"{PIP_INSTALL} -r requirements.txt"],
        [".venv/bin/python manage.py test"],
    ),
    "npm": ({"package.json": PACKAGE_WITH_TESTS}, ["npm install --no-package-lock"], ["npm test"]),
    "a pnpm workspace": (
        {
            "package.json": PACKAGE_WITH_TESTS,
            "pnpm-lock.yaml": "",
            "packages/a/package.json": PACKAGE_WITH_TESTS,
        },
        ["pnpm install --frozen-lockfile"],
        ["pnpm test"],
    ),
    "a workspace whose root has no tests": (
        {
            "package.json": '{"workspaces": ["a"]}',
            "package-lock.json": "",
            "a/package.json": PACKAGE_WITH_TESTS,
        },
        ["npm ci"],
        ["cd a && npm test"],
    ),
    "yarn": (
        {"package.json": PACKAGE_WITH_TESTS, "yarn.lock": "", ".yarnrc.yml": ""},
        ["yarn install --immutable"],
        ["yarn test"],
    ),
    "bun": (
        {"package.json": PACKAGE_WITH_TESTS, "bun.lock": ""},
        ["bun install --frozen-lockfile"],
        ["bun run test"],
    ),
    "mixed": (
        {
            **dict.fromkeys(
                ["Cargo.toml", "crates/a/Cargo.toml", "services/api/go.mod", "examples/go.mod"], ""
            ),
            "package.json": "{}",
            "web/package.json": PACKAGE_WITH_TESTS,
            "web/package-lock.json": "",
            "$(touch pwned)/go.mod": "",
            "-x/go.mod": "",
            "Makefile": "test:\n",
        },
        ["cd web && npm ci", "cargo fetch", "cd services/api && go mod download"],
        ["cd web && npm test", "cargo test --workspace", "cd services/api && go test ./..."],
    ),
    "make": (
        {"Makefile": "test: all\n", "package.json": "{}"},
        ["npm install --no-package-lock"],
        ["make test"],
    ),
    "nothing": ({"Makefile": "test := 1\n"}, [], []),
}


@pytest.mark.parametrize(("files", "expected_setup", "expected_verify"), PROJECTS.values(), ids=PROJECTS)
def test_project_files_select_setup_and_verify_commands(tmp_path, files, expected_setup, expected_verify):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    settings = detect_toolchains(tmp_path, files, files, {}).settings
    assert (settings["setup"], settings["verify"]) == (expected_setup, expected_verify)
    assert settings["sandbox"]["network"] is False
