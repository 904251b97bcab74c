"""Disk space that is held back, so that the journal can still record that the disk is full."""

from pathlib import Path

from crwd.errors import Refusal

RESERVE_BYTES = 4 * 2**20


class DiskReserve:
    def __init__(self, state_directory: Path) -> None:
        self._file = state_directory / "reserve"

    def allocate_space(self) -> None:
        """Create the reserve, or refuse. No run starts or resumes without it."""
        try:
            if not self._file.exists():
                self._file.write_bytes(bytes(RESERVE_BYTES))
        except OSError as error:
            self.release_space()
            message = f"Cannot reserve {RESERVE_BYTES:,} bytes in {self._file.parent} ({error.strerror})."
            raise Refusal("disk_full", f"{message} Free some space: crwctl gc") from error

    def release_space(self) -> bool:
        """Delete the reserve. Return False if it was already released."""
        existed = self._file.exists()
        self._file.unlink(missing_ok=True)
        return existed
