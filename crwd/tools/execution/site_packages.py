"""Reads where the packages of a Python environment were installed from."""

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote


class PackageSource(NamedTuple):
    path: str
    # Whether Python imports from `path` itself, and not from a copy.
    is_editable: bool
    # The file that names `path`.
    record: Path


def list_package_sources(site_directory: Path) -> list[PackageSource]:
    sources: list[PackageSource] = []
    for file in site_directory.glob("*.pth"):
        with contextlib.suppress(OSError):
            sources += (
                PackageSource(line, True, file) for line in os.fsdecode(file.read_bytes()).splitlines()
            )
    # An installation that uses an import hook records its source only in this file (PEP 610).
    for file in site_directory.glob("*.dist-info/direct_url.json"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            origin = json.loads(file.read_bytes())
            is_editable = origin.get("dir_info", {}).get("editable", False)
            sources.append(PackageSource(unquote(origin["url"].removeprefix("file://")), is_editable, file))
    return sources
