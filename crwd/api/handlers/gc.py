"""`gc`: frees what ended runs left behind."""

import threading
from collections.abc import Collection, Mapping
from pathlib import Path

from crwd.api.lookup import RunLookup
from crwd.api.registry import register_handler
from crwd.api.requests import EnvironmentRequest, Text
from crwd.errors import Refusal
from crwd.journal.state import RunState
from crwd.journal.store import RunRecord
from crwd.protocol import responses
from crwd.tools.git.checkout import remove_path
from crwd.tools.git.command import GitError
from crwd.tools.git.repository import Repository
from crwd.workflows.run import garbage

_GC_LOCK = threading.Lock()


class Gc(EnvironmentRequest):
    runs: tuple[Text, ...] = ()
    dry_run: bool = False
    unlanded: bool = False


@register_handler(Gc)
def collect_garbage(runs: RunLookup, request: Gc) -> responses.Collection:
    finished = {record.id: record for record in runs.journal.list_finished_runs()}
    ids = [runs.resolve_name(name, request.cwd) for name in request.runs] or finished
    if live := next((run for run in ids if run not in finished), None):
        raise Refusal("plan_live_run", f"Run {live} has not ended. Wait for it, or cancel it.")
    selected = {run: finished[run] for run in ids}
    with _GC_LOCK:
        reports = list(map(_Collector(runs, request, selected).collect_run, selected.values()))
    return {
        "dry_run": request.dry_run,
        "runs": [report for report in reports if report["freed"] or report["kept"] or report["problem"]],
    }


class _Collector:
    def __init__(self, runs: RunLookup, request: Gc, selected: Mapping[str, RunRecord]) -> None:
        self._journal, self._paths = runs.journal, runs.paths
        self._request, self._selected = request, selected
        self._referenced_by_plan: dict[tuple[str, str], set[str]] = {}

    def collect_run(self, run: RunRecord) -> responses.Collected:
        report = responses.Collected(
            run=run.id, plan=run.plan, freed_bytes=0, freed=[], kept=[], problem=None
        )
        try:
            self._collect_files(run, report)
            if Path(run.git_dir).exists():
                self._collect_refs(run, report)
        except (GitError, OSError) as error:
            report["problem"] = str(error)
        return report

    def _collect_files(self, run: RunRecord, report: responses.Collected) -> None:
        directory = self._paths.get_run_directory(run.id)
        if not directory.exists():
            return
        files = garbage.partition_files(directory, self._get_referenced_work(run))
        size = garbage.measure_disk_usage(files.removable)
        errors = {}
        for path in () if self._request.dry_run else files.removable:
            try:
                remove_path(Path(path))
            except OSError as error:
                errors[path] = f"Cannot delete {error.filename}: {error.strerror}."
        report["freed_bytes"] = size - garbage.measure_disk_usage(errors)
        report["freed"] = [path for path in files.removable if path not in errors]
        report["kept"], report["problem"] = files.retained, " ".join(errors.values()) or None

    def _collect_refs(self, run: RunRecord, report: responses.Collected) -> None:
        repository = Repository(Path(run.git_dir), self._request.variables)
        if not (pins := repository.list_pins(run.id)):
            return
        state, referenced = RunState(self._journal, run.id), self._get_referenced_work(run)
        refs = garbage.partition_refs(
            repository, pins, state, referenced, removes_unlanded=self._request.unlanded
        )
        if not self._request.dry_run:
            repository.delete_pins(refs.removable)
        report["freed"] += refs.removable
        report["kept"] += refs.retained

    def _get_referenced_work(self, run: RunRecord) -> Collection[str]:
        """Return what any run of the plan refers to, since a retry continues from an earlier run's refs."""
        plan = run.plan, run.git_dir
        if plan not in self._referenced_by_plan:
            discarded = self._selected if self._request.unlanded else ()
            states = (
                RunState(self._journal, other.id)
                for other in self._journal.list_plan_runs(*plan)
                if other.id not in discarded
            )
            self._referenced_by_plan[plan] = set().union(*map(garbage.collect_referenced_work, states))
        return self._referenced_by_plan[plan]
