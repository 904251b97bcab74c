"""Third-party programs: each is installed in its own venv, and runs in isolated namespaces."""

import json
import subprocess
import sys
import tempfile

import platformdirs

from tests.support.project import PROJECT_ROOT

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
UNSHARE_COMMAND = "unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"


def install_package(package, version, python=sys.executable):
    """Install `package` from PyPI in a cached venv, if necessary, and return the venv's `bin` directory."""
    venv = platformdirs.user_cache_path("crwd-benchmarks") / f"{package}-{version}"
    if not (venv / ".installed").exists():
        print(f"Installing {package} {version} in {venv}", file=sys.stderr)
        subprocess.run([python, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", f"{package}=={version}"], check=True)
        (venv / ".installed").touch()
    return venv / "bin"


def run_isolated_module(python, module, *arguments):
    """Run `module` as PID 1 of new namespaces, with a temporary HOME, and return the JSON that it prints.

    The only network is a private loopback. All descendants die with PID 1, so none has to be stopped.
    """
    with tempfile.TemporaryDirectory() as home:
        loopback_wrapper = "sh", "-c", 'ip link set lo up && exec "$@"', "sh"
        command = *UNSHARE_COMMAND, *loopback_wrapper, python, "-m", module, *map(str, arguments)
        env = {"PATH": SYSTEM_PATH, "HOME": home, "TMPDIR": home}
        output = subprocess.check_output(command, cwd=PROJECT_ROOT, env=env, stdin=subprocess.DEVNULL)
        return json.loads(output)
