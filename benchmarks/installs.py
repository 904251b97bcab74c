"""Install the committed tree as users do, outside the checkout and without a lock file, and smoke-test it."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from benchmarks.report import print_table_header, print_table_row
from benchmarks.timing import measure_seconds
from tests.support.project import PROJECT_ROOT

MCP_INITIALIZE_REQUEST = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "x", "version": "1"},
    },
}


def run_command(*command, **options):
    """Return the stdout of `command`, or exit with its output if it fails."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode:
        command_line = " ".join(map(str, command))
        sys.exit(f"{command_line} exited with status {result.returncode}\n{result.stdout}{result.stderr}")
    return result.stdout


def build_distributions(temporary_directory):
    """Return the installable sources by type."""
    clone = temporary_directory / "clone"
    run_command("git", "clone", "--quiet", PROJECT_ROOT, clone)
    run_command(sys.executable, "-m", "hatchling", "build", cwd=clone)
    [wheel], [sdist] = clone.glob("dist/*.whl"), clone.glob("dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git URL": f"git+{PROJECT_ROOT.as_uri()}"}


def install_with_pip(python, source, prefix):
    run_command(python, "-m", "venv", prefix)
    run_command(prefix / "bin/pip", "install", source, cwd=prefix)


def install_with_uv(python, source, prefix):
    env = os.environ | {"UV_TOOL_DIR": str(prefix / "tools"), "UV_TOOL_BIN_DIR": str(prefix / "bin")}
    run_command("uv", "tool", "install", "--python", python, source, env=env, cwd=prefix)


@contextlib.contextmanager
def start_server(*command, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes, **options) as server:
        try:
            yield server
        except Exception as error:
            server.terminate()
            error.add_note(server.stderr.read())
            raise
        finally:
            server.terminate()


def run_smoke_test(prefix):
    """Exercise the installation in `prefix`, and return the duration of `crwctl demo` in seconds."""
    env = {"PATH": f"{prefix / 'bin'}:{os.defpath}", "HOME": str(prefix), "CRW_HOME": str(prefix / "crw")}
    options = {"env": env, "cwd": prefix}
    client_version = run_command("crwctl", "--version", **options).split()[1]
    assert client_version == run_command("crwd", "--version", **options).split()[1]
    demo_seconds = measure_seconds(run_command, "crwctl", "demo", **options)
    try:
        with start_server("crwctl", "web", "--json", **options) as web_server:
            url = json.loads(web_server.stdout.readline())["url"]
            assert "<html" in httpx2.get(url, follow_redirects=True, trust_env=False).raise_for_status().text
        with start_server("crwctl", "mcp", **options) as mcp_server:
            print(json.dumps(MCP_INITIALIZE_REQUEST), file=mcp_server.stdin, flush=True)
            assert "tools" in json.loads(mcp_server.stdout.readline())["result"]["capabilities"]
    finally:
        run_command("crwctl", "daemon", "stop", **options)
    return demo_seconds


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.installs", description=__doc__)
    parser.add_argument("pythons", metavar="PYTHON", nargs="+")
    pythons = [
        shutil.which(name) or parser.error(f"interpreter {name!r} was not found on PATH")
        for name in parser.parse_args().pythons
    ]
    methods = [("pip", install_with_pip, source_type) for source_type in ("wheel", "sdist", "git URL")]
    if shutil.which("uv"):
        methods.append(("uv tool", install_with_uv, "git URL"))
    print_table_header("Python", "Installer", "From", "Install", "Demo")
    with tempfile.TemporaryDirectory(prefix="crwd-installs-") as temporary_directory:
        sources = build_distributions(Path(temporary_directory))
        for python in pythons:
            version = run_command(python, "--version").split()[1]
            for installer, install, source_type in methods:
                prefix = Path(tempfile.mkdtemp(dir=temporary_directory))
                install_seconds = measure_seconds(install, python, sources[source_type], prefix)
                durations = f"{install_seconds:.0f} s", f"{run_smoke_test(prefix):.1f} s"
                print_table_row(version, installer, source_type, *durations)


if __name__ == "__main__":
    main()
