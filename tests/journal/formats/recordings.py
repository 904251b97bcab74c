"""Recordings: the files that a released daemon left on disk, and how that release finished the run.

`releases/COMMIT/SCENARIO.tar.xz` has one directory for each recording, with the repository, the configuration
and the state directory. `SCENARIO.json` has the expected results. `tests.journal.formats.record` writes both.
`1.sql` and `1.bundle` are one more recording, which has only a journal and a repository.
"""

import contextlib
import functools
import hashlib
import io
import json
import os
import re
import shutil
import sqlite3
import stat
import tarfile
from dataclasses import dataclass
from pathlib import Path

DIRECTORY = Path(__file__).parent
RELEASES = DIRECTORY / "releases"
JOURNAL = "crw/state/journal.sqlite"
JOURNAL_DUMP = "journal.sql"
ROOT_PLACEHOLDER = "@ROOT@"
GITHUB_URL_PLACEHOLDER = "@GITHUB_API_URL@"
# Stands for the digest of a step whose input is its own result, if that result contains the root directory.
DIGEST_PLACEHOLDER = "@DIGEST@"
DEFAULT_ROOT = Path("/nonexistent")


@dataclass(frozen=True)
class Recording:
    release: str
    scenario: str
    point: str

    @property
    def name(self):
        return f"{self.release}/{self.scenario}/{self.point}"

    @property
    def expected(self):
        return json.loads((RELEASES / self.release / f"{self.scenario}.json").read_text())[self.point]

    @property
    def journal_format(self):
        return self.expected["journal_format"]

    def write_journal(self, path, root=DEFAULT_ROOT):
        """Create the SQLite file `path`, in which every absolute path is below `root`."""
        _, dump = self._read_members()[JOURNAL_DUMP]
        return _load_journal(dump.decode(), path, root)

    def restore_files(self, root, github_url=""):
        """Replace the recorded top-level directories and files of `root`."""
        members = self._read_members()
        for name in members:
            if "/" not in name and (root / name).is_dir():
                shutil.rmtree(root / name)
        for name, (member, content) in members.items():
            path = root / name
            if member.isdir():
                path.mkdir(member.mode)
            elif member.isfifo():
                os.mkfifo(path, member.mode)
            elif member.issym():
                path.symlink_to(member.linkname.replace(ROOT_PLACEHOLDER, str(root)))
            elif name != JOURNAL_DUMP:
                content = content.replace(ROOT_PLACEHOLDER.encode(), bytes(root))
                path.write_bytes(content.replace(GITHUB_URL_PLACEHOLDER.encode(), github_url.encode()))
                path.chmod(member.mode)
        self.write_journal(root / JOURNAL, root)

    def _read_members(self):
        return _read_archive(RELEASES / self.release / f"{self.scenario}.tar.xz")[self.point]


class JournalOnlyRecording:
    """`1.sql` and `1.bundle`.

    `landed` has landed, `fixed` has its fix built but not checked, `held` is held, and `last` is pending.
    """

    name = "1.sql"
    journal_format = 1
    bundle = DIRECTORY / "1.bundle"

    def write_journal(self, path, root=DEFAULT_ROOT):
        """Create the SQLite file `path`, in which every absolute path is below `root`."""
        dump = (DIRECTORY / self.name).read_text()
        return _load_journal(dump.replace("@AGENT@", f'["{ROOT_PLACEHOLDER}/bin/agent"]'), path, root)


def list_recordings():
    """The recordings that have a complete state directory."""
    return [
        Recording(file.parent.name, file.stem, point)
        for file in sorted(RELEASES.glob("*/*.json"))
        for point in json.loads(file.read_text())
    ]


def list_journals(journal_format):
    """The recordings in `journal_format`, each with `name` and `write_journal(path)` for its SQLite file."""
    recordings = [JournalOnlyRecording(), *list_recordings()]
    return [recording for recording in recordings if recording.journal_format == journal_format]


def query_journal(path, query, *parameters):
    with contextlib.closing(sqlite3.connect(path)) as journal:
        return journal.execute(query, parameters).fetchall()


def capture_files(root, names, github_url):
    """The archive members for the entries `names` of `root`, with placeholders, as (TarInfo, content)."""
    members = [(tarfile.TarInfo(JOURNAL_DUMP), _dump_journal(root / JOURNAL, root).encode())]
    for path in sorted(path for name in names for path in (root / name, *(root / name).rglob("*"))):
        name, mode, content = str(path.relative_to(root)), path.lstat().st_mode, b""
        if stat.S_ISSOCK(mode) or re.fullmatch(
            rf"{JOURNAL}.*|crw/state/(reserve|crwd\.log)|.*\.sample", name
        ):
            continue
        member = tarfile.TarInfo(name)
        member.mode = stat.S_IMODE(mode)
        if stat.S_ISDIR(mode):
            member.type = tarfile.DIRTYPE
        elif stat.S_ISFIFO(mode):
            member.type = tarfile.FIFOTYPE
        elif stat.S_ISLNK(mode):
            member.type = tarfile.SYMTYPE
            member.linkname = os.readlink(path).replace(str(root), ROOT_PLACEHOLDER)
        else:
            content = path.read_bytes().replace(bytes(root), ROOT_PLACEHOLDER.encode())
            if github_url:
                content = content.replace(github_url.encode(), GITHUB_URL_PLACEHOLDER.encode())
        members.append((member, content))
    return members


def write_archive(path, members_by_point):
    with tarfile.open(path, "w:xz", format=tarfile.GNU_FORMAT, preset=9) as archive:
        for point, members in members_by_point.items():
            for member, content in members:
                member = member.replace(name=f"{point}/{member.name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


@functools.lru_cache(maxsize=1)
def _read_archive(path):
    members_by_point = {}
    with tarfile.open(path) as archive:
        for member in archive:
            point, _, name = member.name.partition("/")
            content = archive.extractfile(member).read() if member.isfile() else b""
            members_by_point.setdefault(point, {})[name] = member, content
    return members_by_point


def _compute_digest(data):
    """The format 1 digest of one input whose JSON is `data`. It must not follow the current code."""
    return hashlib.sha256(f"[{data}]".encode()).hexdigest()[:24]


def _dump_journal(path, root):
    with contextlib.closing(sqlite3.connect(path)) as journal:
        [(journal_format,)] = journal.execute("PRAGMA user_version")
        dump = "\n".join([*journal.iterdump(), f"PRAGMA user_version = {journal_format};\n"])
        for digest, data in journal.execute(
            "SELECT digest, data FROM rows WHERE instr(data, ?)", [str(root)]
        ):
            if digest == _compute_digest(data):
                dump = dump.replace(f"'{digest}'", f"'{DIGEST_PLACEHOLDER}'")
    return dump.replace(str(root), ROOT_PLACEHOLDER)


def _load_journal(dump, path, root):
    with contextlib.closing(sqlite3.connect(path)) as journal:
        journal.executescript(dump.replace(ROOT_PLACEHOLDER, str(root)))
        journal.create_function("compute_digest", 1, _compute_digest)
        with journal:
            journal.execute(
                "UPDATE rows SET digest = compute_digest(data) WHERE digest = ?", [DIGEST_PLACEHOLDER]
            )
        journal.execute("PRAGMA journal_mode = WAL")
    return path
