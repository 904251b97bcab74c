"""The built wheel. `make installs` also covers other Pythons and installers, and the newest dependencies."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.project import PROJECT_ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    build_command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", dist]
    subprocess.run(build_command, cwd=PROJECT_ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        yield wheel


def test_wheel_contains_exactly_the_files_of_both_packages(wheel):
    sources = {
        str(path.relative_to(package.parent)): path.read_bytes()
        for package in (PROJECT_ROOT / "crwd", PROJECT_ROOT / "clients/crwctl")
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    packed = {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}

    assert packed.keys() == sources.keys()
    assert [name for name in packed if packed[name] != sources[name]] == []
    assert {".j2", ".html", ".js", ".service", ".toml"} <= {Path(name).suffix for name in packed}


def test_demo_runs_from_wheel_without_checkout(wheel, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    [site_packages] = tmp_path.glob("venv/lib/*/site-packages")
    wheel.extractall(site_packages)
    # Expose the dependencies but not the editable install: .pth files in that directory are not processed.
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def run_python(*arguments):
        env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
        command = [tmp_path / "venv/bin/python", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    assert str(PROJECT_ROOT / "clients") not in run_python("-c", "import sys; print(sys.path)")
    assert "5 of 5 landed" in run_python("-m", "crwctl", "demo", "--instant")
