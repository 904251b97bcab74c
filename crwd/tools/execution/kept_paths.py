"""Empties a checkout's `keep` paths unless everything that produced them is unchanged."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from crwd.model.base import compute_digest
from crwd.model.plan import Project
from crwd.tools.execution.open_files import OpenObserver
from crwd.tools.git.checkout import Checkout
from crwd.tools.git.paths import list_prefixes
from crwd.tools.state_files import read_state_file, write_private_file

# Inputs even if setup does not open them, since a verify command such as `uv run` also installs dependencies.
_MANIFEST_NAME = re.compile(
    r".*[.-]lock(\.\w+|b)?|(requirements|constraints).*\.txt|pyproject\.toml|setup\.(py|cfg)|tox\.ini|Pipfile"
    r"|package\.json|Cargo\.toml|go\.(mod|sum)|Gemfile|composer\.json|mix\.exs|pom\.xml|build\.gradle(\.kts)?"
)


@dataclass(frozen=True)
class _Record:
    """What the kept paths were made from."""

    # The object id of each tracked path.
    tracked: dict[str, str]
    copy_fingerprint: str
    # What setup has opened since the kept paths were empty. None stands for every path.
    inputs: list[str] | None
    is_reused: bool
    is_setup_complete: bool

    def list_directories(self) -> set[str]:
        return {"", *(prefix for path in self.tracked for prefix in list_prefixes(path)[:-1])}

    def is_valid_for(self, tracked: Mapping[str, str], work_tree: Path) -> bool:
        if not self.tracked.keys() <= tracked.keys():  # The build output of a deleted file may remain.
            return False
        changed = [path for path, object_id in tracked.items() if self.tracked.get(path) != object_id]
        if self.inputs is None:
            return not changed
        inputs, directories = set(self.inputs), self.list_directories()

        def is_input(path: str) -> bool:
            # Neither a symlink that setup follows nor the content of a submodule is observed.
            if (work_tree / path).is_symlink() or (work_tree / path).is_dir():
                return True
            if _MANIFEST_NAME.fullmatch(os.path.basename(path)):
                return True
            if path in self.tracked:
                return path in inputs
            # A new file changes the listing of the nearest directory that existed.
            return [prefix for prefix in ("", *list_prefixes(path)) if prefix in directories][-1] in inputs

        return not any(map(is_input, changed))


class KeptPaths:
    """The record is stored beside the checkout, so it survives a daemon restart."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout, self._file = checkout, checkout.directory / "kept"

    @property
    def were_reused(self) -> bool:
        """Whether the last `remove_if_stale` left the kept paths in place."""
        record = self._load_record()
        return record is not None and record.is_reused

    def remove_if_stale(self, project: Project, *, may_reuse: bool) -> None:
        """Call this directly after `Checkout.reset_files`."""
        tracked, copy_fingerprint = self._checkout.list_tracked_paths(), compute_copy_fingerprint(project)
        previous = self._load_record()
        record = _Record(tracked, copy_fingerprint, [], is_reused=False, is_setup_complete=not project.setup)
        if (
            may_reuse
            and previous
            and previous.is_setup_complete
            and previous.copy_fingerprint == copy_fingerprint
            and previous.is_valid_for(tracked, self._checkout.path)
        ):
            record = replace(record, inputs=previous.inputs, is_reused=True)
        else:
            self._file.unlink(missing_ok=True)
            self._checkout.remove_kept_paths()
        self._store_record(record)

    @contextlib.contextmanager
    def observe_setup(self, *, is_started: bool) -> Iterator[Callable[[], None]]:
        """Yield the function that records setup's success. If setup `is_started`, every path is an input."""
        if not (record := self._load_record()):
            yield lambda: None
            return
        if record.is_setup_complete:
            self._store_record(replace(record, is_setup_complete=False))
        directories = record.list_directories()

        def record_success() -> None:
            opened, inputs = observer.read_opened_paths(), None
            if not is_started and opened is not None and record.inputs is not None:
                inputs = sorted(opened.union(record.inputs) & (record.tracked.keys() | directories))
            self._store_record(replace(record, inputs=inputs, is_setup_complete=True))

        with OpenObserver(self._checkout.path, directories) as observer:
            yield record_success

    def _load_record(self) -> _Record | None:
        stored = read_state_file(self._file)
        return _Record(**json.loads(stored)) if stored else None

    def _store_record(self, record: _Record) -> None:
        write_private_file(self._file, json.dumps(vars(record)).encode(), durable=False)


def compute_copy_fingerprint(project: Project) -> str:
    """Return a digest that changes with any of the files that `copy` names."""
    roots = [Path(project.repo, path) for path in project.copied]
    files = sorted(file for root in roots for file in (root, *root.rglob("*")) if file.is_file())
    return compute_digest(
        ascii([(str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in files])
    )
