"""Parametrizes every test by vendor, and overrides the `role` and `env` fixtures accordingly."""

import pytest

from crwd.model.roles import Role
from tests.tools.agents.conformance.vendors import list_vendors


@pytest.fixture(params=list_vendors(), ids=lambda vendor: vendor.name)
def vendor(request):
    return request.param


@pytest.fixture
def role(vendor):
    return Role(**vendor.role)


@pytest.fixture
def env(tmp_path, vendor, model):
    return vendor.create_env(tmp_path / "home", model.url)
