"""Simulates a file that a container wrote as root."""

import contextlib
import shutil
import subprocess

import pytest


@contextlib.contextmanager
def make_undeletable(path):
    """Set the immutable attribute of `path`, which also binds root. Skip the test without the privilege."""
    if not shutil.which("chattr") or subprocess.run(["chattr", "+i", path], capture_output=True).returncode:
        pytest.skip("needs chattr and CAP_LINUX_IMMUTABLE")
    try:
        yield
    finally:
        subprocess.run(["chattr", "-i", path], check=True)
