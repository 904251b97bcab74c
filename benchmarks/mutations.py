"""Mutation testing: `python -m benchmarks.mutations [PATTERN ...]`, where a pattern matches source paths.

mutmut runs in a copy of the source, with the configuration in pyproject.toml.
"""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from fnmatch import fnmatch
from pathlib import Path

import tomlkit

ROOT = Path(__file__).parents[1]
OUTPUT_DIRECTORY = ROOT / ".mutations"
MUTMUT = [sys.executable, "-m", "mutmut"]
COLUMNS = ("killed", "timeout", "survived", "no tests")


def select_modules(scope: list[str], patterns: list[str]) -> list[str]:
    """Return the paths in `scope` that match one of `patterns`, or are in a directory that does."""
    paths = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("crwd/**/*.py"))
    return [
        path
        for path in paths
        if any(fnmatch(path, pattern) for pattern in scope)
        and any(fnmatch(path, pattern) or fnmatch(path, f"{pattern.rstrip('/')}/*") for pattern in patterns)
    ]


def rewrite_properties(source: str) -> str:
    """Replace each `@property` with `name = property(name)`, because mutmut skips decorated methods."""
    lines = source.splitlines()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.FunctionDef(decorator_list=[ast.Name("property") as decorator]):
                lines[decorator.lineno - 1] = ""
                lines[node.end_lineno - 1] += f"\n{' ' * node.col_offset}{node.name} = property({node.name})"
    return "\n".join(lines) + "\n"


def copy_source(paths: list[str]) -> None:
    """Recreate `OUTPUT_DIRECTORY`, since mutmut would reuse its earlier results after a test has changed."""
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    for name in ("crwd", "tests"):
        shutil.copytree(ROOT / name, OUTPUT_DIRECTORY / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in paths:
        (OUTPUT_DIRECTORY / path).write_text(rewrite_properties((ROOT / path).read_text()))


def count_results() -> dict[str, Counter[str]]:
    output = subprocess.check_output([*MUTMUT, "results", "--all=true"], cwd=OUTPUT_DIRECTORY, text=True)
    counts = defaultdict(Counter)
    for line in output.splitlines():
        mutant, _, status = line.strip().partition(": ")
        counts[mutant.rpartition(".")[0]][status] += 1
    return dict(sorted(counts.items())) | {"total": sum(counts.values(), Counter())}


def main() -> None:
    patterns = sys.argv[1:] or ["*"]
    project = tomlkit.parse((ROOT / "pyproject.toml").read_text())
    if not (paths := select_modules(project["tool"]["mutmut"]["only_mutate"], patterns)):
        sys.exit(f"No module in tool.mutmut.only_mutate of pyproject.toml matches {' '.join(patterns)}.")
    copy_source(paths)
    project["tool"]["mutmut"]["only_mutate"] = paths
    (OUTPUT_DIRECTORY / "pyproject.toml").write_text(tomlkit.dumps(project))
    # mutmut's workers exit without running pytest's cleanup of `tmp_path`.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        env = os.environ | {"TMPDIR": temporary_directory}
        if exit_status := subprocess.call([*MUTMUT, "run"], cwd=OUTPUT_DIRECTORY, env=env):
            sys.exit(exit_status)
    counts = count_results()
    columns = list(dict.fromkeys([*COLUMNS, *counts["total"]]))
    print(f"\n{'module':36}", *(f"{column:>9}" for column in columns))
    for module, count in counts.items():
        print(f"{module:36}", *(f"{count[column]:9}" for column in columns))
    print(f"\nIn {OUTPUT_DIRECTORY}, `mutmut results` lists the survivors and `mutmut show NAME` prints one.")


if __name__ == "__main__":
    main()
