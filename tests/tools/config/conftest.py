import pytest

from crwd.tools.agents.registry import BACKENDS


@pytest.fixture
def config_path(tmp_path):
    return tmp_path / "config.toml"


@pytest.fixture
def codex_rejecting_effort(monkeypatch):
    def find_role_error(self, role):
        return ("effort", "it has no such effort") if role.effort == "unsupported" else None

    monkeypatch.setattr(type(BACKENDS["codex"]), "find_role_error", find_role_error)
