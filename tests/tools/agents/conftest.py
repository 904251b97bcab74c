"""Turns run on Codex, unless a test module overrides the `role` and `env` fixtures."""

import pytest

from crwd.model.roles import Role
from tests.support.codex import create_codex_env
from tests.support.turns import TurnRunner


@pytest.fixture
def role():
    return Role(backend="codex")


@pytest.fixture
def env(tmp_path, model):
    return create_codex_env(tmp_path / "home", model.url)


@pytest.fixture
def turn_runner(tmp_path, role, env):
    with TurnRunner(tmp_path, role, env) as runner:
        yield runner


@pytest.fixture
def checkout(turn_runner):
    return turn_runner.checkout


@pytest.fixture
def start_turn(turn_runner):
    return turn_runner.start_turn


@pytest.fixture
def run_turn(turn_runner):
    return turn_runner.run_turn
