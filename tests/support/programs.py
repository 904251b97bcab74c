"""External programs that tests require or replace with stubs."""

import os
import shutil

import pytest


def require_program(program, path=None):
    """Skip the test if `program` is not on `path`, except in CI, where the test runs and fails."""
    if not shutil.which(program, path=path) and not os.environ.get("CI"):
        pytest.skip(f"needs {program}")


def write_program(file, script):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    return str(file)
