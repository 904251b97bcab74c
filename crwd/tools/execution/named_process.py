"""The process of a step, found by name, so that a replay adopts it instead of starting another."""

from crwd.model.base import compute_digest
from crwd.protocol.paths import Paths
from crwd.tools.execution.process import Process, ProcessGroup
from crwd.tools.git.repository import to_ref_component

MAX_READABLE_CHARACTERS = 80


def get_run_processes(paths: Paths, run: str) -> ProcessGroup:
    return ProcessGroup(paths.get_run_directory(run) / "calls")


def get_named_process(processes: ProcessGroup, name: str) -> Process:
    """Map `name` to a directory. A run in flight during an upgrade depends on this mapping."""
    readable = "-".join(map(to_ref_component, name.split("/")))
    return processes[f"{readable[:MAX_READABLE_CHARACTERS]}-{compute_digest(name)[:10]}"]
