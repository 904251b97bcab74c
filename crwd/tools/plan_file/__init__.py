"""Reads and writes plan files.

Reading has three stages: `parser` turns text into a node tree, `reader` turns the tree into a `Plan`, and
`dependencies` validates the issues' dependency graph.
"""

from crwd.tools.plan_file.reader import read_plan, read_plan_settings

__all__ = ["read_plan", "read_plan_settings"]
