from textwrap import dedent

import pytest

from crwd.errors import PlanError
from crwd.tools.plan_file import read_plan


@pytest.fixture
def load_plan(tmp_path):
    def load_plan(content):
        path = tmp_path / "search.yaml"
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return read_plan(path)

    return load_plan


@pytest.fixture
def collect_errors(load_plan, tmp_path):
    def collect_errors(content):
        """Return the errors of an invalid plan, each without its path prefix."""
        with pytest.raises(PlanError) as raised:
            load_plan(content)
        assert raised.value.reason == "bad_plan"
        return [line.removeprefix(f"{tmp_path}/search.yaml:") for line in str(raised.value).splitlines()]

    return collect_errors
