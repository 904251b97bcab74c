"""The parts of a change that its reviewer and its owner must be shown."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from posixpath import basename, dirname, normpath

MAX_LISTED_PATHS = 200
MAX_SCRIPT_DEPTH = 3

# The files from which a program takes the commands that it runs.
_TASK_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "rake": ("Rakefile",),
    "pre-commit": (".pre-commit-config.yaml",),
} | dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",))
# The files that decide which tests a runner collects, and how it judges them.
_RUNNER_SETTINGS = re.compile(
    r"conftest\.py|pytest\.(ini|toml)|pyproject\.toml|setup\.cfg|tox\.ini|\.coveragerc|sitecustomize\.py"
    r"|\.?(mypy\.ini|ruff\.toml|flake8)|package\.json|tsconfig.*\.json|\.(mocharc|eslintrc).*"
    r"|(jest|vitest|vite|playwright|eslint|karma)\.conf(ig)?\.\w+|Cargo\.toml|build\.rs|\.golangci\.\w+"
    r"|pom\.xml|build\.gradle(\.kts)?|CMakeLists\.txt|meson\.build|phpunit\.xml(\.dist)?|\.rspec"
)
_SCRIPT = re.compile(r"(.*/)?[^./]+|.*\.(sh|bash|mk)|(\.?ci|bin|scripts?|tools)/.*")


def find_verify_edits(
    changed_paths: Sequence[str],
    commands: Iterable[str],
    tracked_files: Collection[str],
    read_files: Callable[[Sequence[str]], Iterable[str]],
) -> tuple[str, ...]:
    """Return the `changed_paths` that `commands` run, directly or through scripts, or that configure them."""
    named = {path for command in commands for path in _list_named_paths(command)}
    unread = named
    for _ in range(MAX_SCRIPT_DEPTH):
        scripts = sorted(path for path in unread if path in tracked_files and _is_script(path))
        texts = zip(scripts, read_files(scripts), strict=True)
        unread = {path for script, text in texts for path in _list_named_paths(text, dirname(script))}
        unread = set(filter(_is_script, unread)) - named
        named |= unread
    return tuple(
        path for path in changed_paths if path in named or _RUNNER_SETTINGS.fullmatch(basename(path))
    )


def fold_paths(paths: Sequence[str]) -> tuple[str, ...]:
    """Shorten `paths` towards `MAX_LISTED_PATHS`. A directory stands for its files, so none is left out."""
    listed = set(paths)
    # The fullest directories first, and only their own files, so that a lone edit stays visible.
    files_by_directory = defaultdict(set)
    for path in filter(dirname, paths):
        files_by_directory[f"{dirname(path)}/"].add(path)
    for directory, files in sorted(files_by_directory.items(), key=lambda item: -len(item[1])):
        if len(listed) > MAX_LISTED_PATHS and len(files) > 1:
            listed -= files
            listed.add(directory)
    while len(listed) > MAX_LISTED_PATHS:
        counts = Counter(path[: match.end()] for path in listed for match in re.finditer("/(?=.)", path))
        excess = len(listed) - MAX_LISTED_PATHS
        # The deepest directory that is enough, or else the one that saves most.
        directory = max(counts, key=lambda name: (min(counts[name], excess + 1), len(name)), default="")
        if counts[directory] < 2:
            break
        listed = {path for path in listed if not path.startswith(directory)} | {directory}
    return tuple(sorted(listed))


def _list_named_paths(text: str, directory: str = "") -> set[str]:
    words = set(re.findall(r"[\w.@+-][\w./@+-]*", text))
    paths = {normpath(f"{parent}/{word}".lstrip("/")) for word in words for parent in {"", directory}}
    return paths.union(*(_TASK_FILES.get(word, ()) for word in words))


def _is_script(path: str) -> bool:
    return bool(_SCRIPT.fullmatch(path)) or any(path in names for names in _TASK_FILES.values())
