"""Runs the proxy from the source that this daemon started with, whichever release is installed now."""

import sys
import zipfile
from pathlib import Path

from crwd.tools.package_files import read_package_files

# The proxy and the modules that it imports.
_SOURCES = read_package_files(
    "__init__.py",
    "errors.py",
    *(f"model/{name}.py" for name in ("__init__", "base", "usage")),
    "tools/__init__.py",
    *(f"tools/agents/{name}.py" for name in ("__init__", "coercion", "usage")),
    *(f"tools/agents/acp/{name}.py" for name in ("__init__", "client", "proxy", "request")),
)
_MAIN_SOURCE = "import runpy; runpy.run_module('crwd.tools.agents.acp.proxy', run_name='__main__')\n"


def write_proxy_archive(directory: Path) -> tuple[str, ...]:
    """Write the proxy to `directory` as a zip application, and return the command that runs it."""
    with zipfile.ZipFile(path := directory / "proxy.pyz", "w") as archive:
        # Unlike a name, a `ZipInfo` has a constant timestamp, which is valid whatever the clock is set to.
        archive.writestr(zipfile.ZipInfo("__main__.py"), _MAIN_SOURCE)
        for name, source in _SOURCES.items():
            archive.writestr(zipfile.ZipInfo(f"crwd/{name}"), source)
    # The proxy runs in the checkout with the user's environment. -P and -E keep both out of `sys.path`.
    return sys.executable, "-P", "-E", str(path)
