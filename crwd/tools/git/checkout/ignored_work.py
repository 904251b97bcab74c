"""Finds the files that an agent wrote in its regions, and that the tree's own ignore rules hide."""

import itertools
import os
from collections.abc import Iterator

from crwd.tools.git.checkout.baseline import Baseline
from crwd.tools.git.checkout.by_products import ByProducts
from crwd.tools.git.checkout.files import is_real_directory
from crwd.tools.git.checkout.scope import Scope
from crwd.tools.git.checkout.snapshot_index import SnapshotIndex
from crwd.tools.git.paths import list_prefixes

MAX_TOTAL_BYTES = 10 * 2**20
# An ignored directory with more files is generated output, unless a region names it.
MAX_FILES_PER_DIRECTORY = 200


class IgnoredWorkFinder:
    def __init__(self, index: SnapshotIndex, baseline: Baseline, scope: Scope) -> None:
        self._index, self._scope, self._root = index, scope, index.work_tree
        self._by_products = ByProducts(self._root)
        self._prepared_paths = {*baseline.setup_artifacts, *baseline.copied_files}

    def find_files(self) -> list[str]:
        """Return the smallest files that fit in `MAX_TOTAL_BYTES`. Call this after a snapshot."""
        region_paths = self._scope.region_paths
        if region_paths and not any(is_real_directory(self._root / path) for path in region_paths):
            return []  # The snapshot contains every file that a region names.
        paths = self._index.list_ignored_paths("--others", "--directory")
        sizes = {
            file: (self._root / file).lstat().st_size for path in paths for file in self._list_files(path)
        }
        files = sorted(sizes, key=lambda file: (sizes[file], file))
        totals = itertools.accumulate(sizes[file] for file in files)
        return sorted(file for file, total in zip(files, totals, strict=True) if total <= MAX_TOTAL_BYTES)

    def _list_files(self, ignored_path: str) -> list[str]:
        path = ignored_path.removesuffix("/")
        files = self._iter_files(path)
        if self._scope.has_region_under(path):
            return list(files)
        first_files = list(itertools.islice(files, MAX_FILES_PER_DIRECTORY + 1))
        return first_files if len(first_files) <= MAX_FILES_PER_DIRECTORY else []

    def _iter_files(self, path: str) -> Iterator[str]:
        is_named = self._scope.has_region_under(path)
        if not (is_named or self._scope.contains_path(path)) or self._is_prepared(path):
            return
        if not is_real_directory(self._root / path):
            if not self._is_generated(os.path.dirname(path)) and not self._by_products.is_by_product(path):
                yield path
        elif not self._is_generated(path) and os.access(self._root / path, os.R_OK | os.X_OK):
            for name in os.listdir(self._root / path):
                if name != ".git":
                    yield from self._iter_files(f"{path}/{name}")

    def _is_prepared(self, path: str) -> bool:
        """Return whether `path` is from `setup`, `copy` or `keep`."""
        if path in self._prepared_paths or f"{path}/" in self._prepared_paths:
            return True
        return any(prefix in self._index.keep_paths for prefix in list_prefixes(path))

    def _is_generated(self, directory: str) -> bool:
        """Return whether `directory` is, or is inside, a tool or build directory that no region names."""
        return any(
            self._by_products.is_tool_directory(prefix) or self._by_products.is_build_directory(prefix)
            for prefix in list_prefixes(directory)
            if prefix and not self._scope.has_region_under(prefix)
        )
