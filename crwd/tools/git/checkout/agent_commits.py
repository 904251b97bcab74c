"""Copies the commits and stashes that an agent made in a checkout into the user's repository.

git runs with the user's git directory and the checkout's object directory, so it loads no agent's config.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from crwd.tools.git.checkout.files import is_real_directory
from crwd.tools.git.checkout.git_directory import GitDirectory
from crwd.tools.git.repository import Repository

type CommitKind = Literal["stashed", "committed"]


class AgentCommits:
    def __init__(self, repository: Repository, git_directory: GitDirectory) -> None:
        self._repository, self._git_directory = repository, git_directory
        self._objects = git_directory.path / "objects"
        variables = {**repository.git.location_variables, "GIT_OBJECT_DIRECTORY": self._objects}
        self._git = replace(repository.git, location_variables=variables)

    def find_tips(self) -> dict[str, CommitKind]:
        """Return the agent's commits that are not ancestors of each other. Without objects, run no git."""
        if not is_real_directory(self._objects) or os.listdir(self._objects) == ["info"]:
            return {}
        stashes = self._git_directory.read_stash_ids()
        if not (ids := self._filter_local_objects(stashes | self._git_directory.read_tip_ids())):
            return {}
        self._git_directory.write_alternates()  # The agent may have removed the file.
        ids -= self._repository.filter_on_branches(ids)  # `git repack -a` also makes these local.
        lines = self._git(
            "cat-file", "--batch-check=%(objectname) %(objecttype)", stdin="\n".join(ids).encode()
        )
        commits = [line.split()[0] for line in lines.text.splitlines() if line.endswith(" commit")]
        tips = self._git("merge-base", "--independent", *commits).text.split() if commits else []
        return {tip: "stashed" if tip in stashes else "committed" for tip in sorted(tips)}

    def import_commits(self, tips: Collection[str], head: str) -> None:
        """Copy the objects that `tips` reach and `head`, a commit of the user's repository, does not."""
        revisions = "".join(f"{revision}\n" for revision in (*tips, f"^{head}")).encode()
        pack = self._git("pack-objects", "-q", "--revs", "--local", "--stdout", stdin=revisions).stdout
        self._repository.git("unpack-objects", "-q", stdin=pack)
        self._import_lfs_objects()

    def _filter_local_objects(self, ids: set[str]) -> set[str]:
        """Return the `ids` that the checkout stores itself, and does not read through its alternates."""
        local_ids = {name for name in ids if (self._objects / name[:2] / name[2:]).exists()}
        for pack_index in filter(os.path.isfile, self._objects.glob("pack/*.idx")):
            object_format = self._repository.get_config().get("extensions.objectformat", "sha1")
            result = self._git(
                "show-index", f"--object-format={object_format}", stdin=pack_index.read_bytes()
            )
            local_ids |= ids.intersection(result.text.split())
        return local_ids

    def _import_lfs_objects(self) -> None:
        storage = self._repository.git_dir / self._repository.get_config().get("lfs.storage", "lfs")
        for file in filter(os.path.isfile, self._git_directory.path.glob("lfs/objects/??/??/*")):
            destination = storage / "objects" / file.name[:2] / file.name[2:4] / file.name
            if destination.exists():
                continue
            with file.open("rb") as content:
                if hashlib.file_digest(content, "sha256").hexdigest() != file.name:
                    continue
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, destination.with_name(uuid.uuid4().hex)).replace(destination)
