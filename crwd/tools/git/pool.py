"""A run's pool of checkouts. All state is in the file system, so leases survive a daemon restart.

A checkout's directory is named `PURPOSE-SLOT`, and contains a `holder` file while it is leased. A slot is
claimed by a symlink to that directory, in a directory that all runs share.
"""

import contextlib
import fcntl
import hashlib
import itertools
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args

from crwd.tools.git.checkout import Checkout, remove_path
from crwd.tools.git.repository import Repository
from crwd.tools.state_files import read_state_file, write_private_file

Purpose = Literal["agent", "read", "verify"]

_HOLDER_FILE = "holder"
_RETAINED_MARKER = "retained"
_MAX_REPOSITORY_NAME_LENGTH = 24


class CheckoutPool:
    def __init__(
        self, repository: Repository, directory: Path, slots_directory: Path, keep_paths: Sequence[str]
    ) -> None:
        self._repository = repository
        self._directory = directory.absolute()
        self._slots_directory = slots_directory
        self._keep_paths = keep_paths

    def lease_checkout(self, purpose: Purpose, holder: str) -> Checkout:
        """Return the checkout that `holder` already leases, unchanged, or lease one that needs a reset."""
        with _lock_directory(self._directory):
            if checkout := self.find_checkout(holder):
                return checkout
            free_directory = next(filter(self._is_free, self._list_directories(purpose)), None)
            checkout = self._open_checkout(free_directory or self._create_directory(purpose), holder)
            checkout.holder_state = ""
            # Durable, because losing the lease would let another holder reset unsaved work.
            write_private_file(checkout.directory / _HOLDER_FILE, json.dumps(holder).encode())
            return checkout

    def find_checkout(self, holder: str) -> Checkout | None:
        for directory, lease_holder in self._read_leases():
            if lease_holder == holder:
                return self._open_checkout(directory, holder)
        return None

    def list_leases(self) -> dict[str, Checkout]:
        """Return the leased checkouts by holder."""
        return {holder: self._open_checkout(directory, holder) for directory, holder in self._read_leases()}

    def release_checkout(self, checkout: Checkout) -> None:
        with _lock_directory(self._directory):
            # A repeated release must not end the next holder's lease.
            if _read_holder(checkout.directory) == checkout.holder:
                (checkout.directory / _HOLDER_FILE).unlink()

    def retain_checkout(self, checkout: Checkout) -> None:
        """Exempt `checkout`, which contains unsaved work, from later leases and from `remove_checkouts`."""
        write_private_file(checkout.directory / _RETAINED_MARKER, b"")

    def is_retained(self, checkout: Checkout) -> bool:
        return _is_retained(checkout.directory)

    def remove_checkouts(self, exclude: Collection[Checkout] = ()) -> None:
        """Free the slots of all checkouts, and delete those that are neither retained nor in `exclude`.

        A file that cannot be deleted is left for `gc` to report.
        """
        excluded_directories = {checkout.directory for checkout in exclude}
        with _lock_directory(self._directory):
            # Slots first: a checkout without a slot is never leased, so a partly deleted one is not either.
            with _lock_directory(self._slots_directory):
                for slot_link in list(self._slots_directory.iterdir()):
                    if slot_link.is_symlink() and slot_link.readlink().parent == self._directory:
                        slot_link.unlink()
            for directory in set(self._list_directories(*get_args(Purpose))) - excluded_directories:
                if not _is_retained(directory):
                    with contextlib.suppress(OSError):
                        (directory / _HOLDER_FILE).unlink(missing_ok=True)
                        remove_path(directory)

    def _create_directory(self, purpose: Purpose) -> Path:
        """Claim the lowest free slot, and create the directory of its checkout."""
        with _lock_directory(self._slots_directory):
            for slot in itertools.count():
                slot_link = self._slots_directory / str(slot)
                directory = self._directory / f"{purpose}-{slot}"
                if not slot_link.exists() and not directory.exists():
                    break
            slot_link.unlink(missing_ok=True)  # The link dangles if its run's directory was deleted.
            slot_link.symlink_to(directory)
            directory.mkdir()
        self._open_checkout(directory, "").create_working_directory(self._build_name(slot))
        return directory

    def _build_name(self, slot: int) -> str:
        """Return a Compose project name that no other checkout has, even one of another daemon."""
        git_dir = self._repository.git_dir
        name = git_dir.parent.name if git_dir.name.startswith(".") else git_dir.name.removesuffix(".git")
        words = re.findall(r"[a-z0-9]+", name[:_MAX_REPOSITORY_NAME_LENGTH].lower()) or ["repository"]
        daemon_id = hashlib.sha256(os.fsencode(self._slots_directory)).hexdigest()[:4]
        return "-".join([*words, daemon_id, str(slot)])

    def _list_directories(self, *purposes: Purpose) -> list[Path]:
        directories = (path for purpose in purposes for path in self._directory.glob(f"{purpose}-[0-9]*"))
        return sorted(directories, key=_parse_slot)

    def _read_leases(self) -> list[tuple[Path, str]]:
        directories = self._list_directories(*get_args(Purpose))
        return [(path, holder) for path in directories if (holder := _read_holder(path)) is not None]

    def _is_free(self, directory: Path) -> bool:
        slot_link = self._slots_directory / str(_parse_slot(directory))
        is_in_use = _read_holder(directory) is not None or _is_retained(directory)
        return not is_in_use and slot_link.is_symlink() and slot_link.readlink() == directory

    def _open_checkout(self, directory: Path, holder: str) -> Checkout:
        return Checkout(self._repository, directory, _parse_slot(directory), self._keep_paths, holder)


def _parse_slot(directory: Path) -> int:
    return int(directory.name.rpartition("-")[2])


def _is_retained(directory: Path) -> bool:
    return (directory / _RETAINED_MARKER).exists()


def _read_holder(directory: Path) -> str | None:
    holder: str | None = json.loads(read_state_file(directory / _HOLDER_FILE) or "null")
    return holder


@contextlib.contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child between fork and exec shares the descriptor.
        os.close(descriptor)
