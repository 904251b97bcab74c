"""Infers a project's setup and test commands from its files.

Every command is a literal in this package. A project's files only select commands and supply directory names.
"""

from crwd.tools.toolchains.detection import detect_toolchains

__all__ = ["detect_toolchains"]
