"""Recognizes the files that tools create, as distinct from those that an agent writes."""

import fnmatch
import os
import re
from pathlib import Path

from crwd.tools.git.paths import list_prefixes

_BINARY_PROBE_BYTES = 8000  # git searches the same prefix for a NUL byte.
# ELF, a static library, Mach-O, a Java class and CPython bytecode.
_COMPILED_FILE_HEADER = re.compile(
    rb"(?s)\x7fELF|!<arch>\n|\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe|..\r\n[\0-\3]\0\0\0"
)


def _compile_globs(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs.split())))


_TOOL_DIRECTORY_PATTERN = _compile_globs("""
    __pycache__ .*cache .hypothesis .tox .nox .eggs *.egg-info *.dist-info .ipynb_checkpoints __pypackages__
    .venv .direnv .devenv .pixi .bundle node_modules bower_components .npm .pnpm-store .turbo .nyc_output
    .gradle .kotlin .dart_tool .terraform .stack-work .bloop .bsp .metals .elixir_ls .clangd .ruby-lsp
    .idea .vscode .vs .fleet .zed .history .settings xcuserdata __MACOSX .aider*
""")
# A cache (https://bford.info/cachedir/), a virtualenv, a conda environment and a CMake build directory.
_TOOL_DIRECTORY_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta", "CMakeCache.txt")
_BY_PRODUCT_FILE_PATTERN = _compile_globs("""
    .*cache *.cache *.py[cod] *.tsbuildinfo .coverage .coverage.* coverage.xml coverage.out lcov.info
    *~ .*.sw? #*# .#* *.bak *.orig *.rej *.tmp *.iml *.sublime-* *.code-workspace .project .classpath
    tags TAGS Session.vim .netrwhist .aider* .*_history compile_commands.json
    .DS_Store ._* Thumbs.db [Dd]esktop.ini .directory *.log *.log.[0-9]* nohup.out *.pid
    .env .env.* *.env .envrc *.local *.local.* local.properties local_settings.py *.override.*
    .python-version .tool-versions .npmrc .netrc *.pem *.key *.tfstate *.tfstate.*
""")
# Templates such as .env.example are source files.
_TEMPLATE_FILE_PATTERN = _compile_globs("*.example *.sample *.template *.dist")

_BUILD_DIRECTORY_PATTERN = _compile_globs("""
    _build _site .build .next .nuxt .output .svelte-kit .angular .astro .docusaurus htmlcov dist-newstyle
    cmake-build-* zig-out DerivedData Pods storybook-static playwright-report test-results
""")
# These are also names of source directories, so they count only at the root of a project.
_PROJECT_BUILD_DIRECTORY_PATTERN = _compile_globs(
    "build build-* dist out target bin obj coverage site vendor deps tmp log logs"
)
_MANIFEST_PATTERN = _compile_globs("""
    package.json pyproject.toml setup.py Cargo.toml go.mod pom.xml build.gradle* build.sbt *.??proj Gemfile
    composer.json mix.exs pubspec.yaml Makefile CMakeLists.txt meson.build
""")


class ByProducts:
    """Classifies paths that are relative to `root`. An instance caches its results for directories."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._results_by_directory: dict[str, bool] = {}

    def is_by_product(self, path: str) -> bool:
        """Return whether `path` is a cache, dependency, log, binary, or a file of an editor or the host."""
        name = os.path.basename(path)
        if _BY_PRODUCT_FILE_PATTERN.match(name) and not _TEMPLATE_FILE_PATTERN.match(name):
            return True
        return self.is_in_tool_directory(path) or not self._is_portable_text(self._root / path)

    def is_compiled(self, path: str) -> bool:
        return bool(_COMPILED_FILE_HEADER.match(_read_head(self._root / path) or b""))

    def is_in_tool_directory(self, path: str) -> bool:
        return any(map(self.is_tool_directory, list_prefixes(path)[:-1]))

    def is_tool_directory(self, directory: str) -> bool:
        if directory not in self._results_by_directory:
            markers = (f"{self._root}/{directory}/{marker}" for marker in _TOOL_DIRECTORY_MARKERS)
            has_tool_name = bool(_TOOL_DIRECTORY_PATTERN.match(os.path.basename(directory)))
            self._results_by_directory[directory] = has_tool_name or any(map(os.path.lexists, markers))
        return self._results_by_directory[directory]

    def is_build_directory(self, directory: str) -> bool:
        parent, name = os.path.split(directory)
        if _PROJECT_BUILD_DIRECTORY_PATTERN.match(name):
            return not parent or any(map(_MANIFEST_PATTERN.match, os.listdir(self._root / parent)))
        return bool(_BUILD_DIRECTORY_PATTERN.match(name))

    @staticmethod
    def _is_portable_text(path: Path) -> bool:
        """Return whether `path` is a readable text file or a relative symlink."""
        if path.is_symlink():
            return not path.readlink().is_absolute()
        return (head := _read_head(path)) is not None and b"\0" not in head


def _read_head(path: Path) -> bytes | None:
    """Return the start of a readable regular file, or None."""
    if path.is_symlink() or not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        return file.read(_BINARY_PROBE_BYTES)
