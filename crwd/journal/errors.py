"""Why a journal cannot be used."""

from pathlib import Path

from crwd.errors import CrwdError


class JournalError(CrwdError):
    pass


class JournalTooNewError(JournalError):
    reason = "journal_too_new"

    def __init__(self, path: Path, version: int, max_version: int) -> None:
        super().__init__(
            f"{path} has format {version}, and this crwd reads up to {max_version}. Upgrade crwd."
        )


class JournalDamagedError(JournalError):
    reason = "journal_damaged"

    def __init__(self, path: Path, symptom: str) -> None:
        super().__init__(
            f"{path} is damaged ({symptom}), and was left unchanged. Restore it, or move {path.name}* away "
            "to start with no runs. Landed work is on its branches, and other work under refs/crwd/."
        )


class MigrationError(JournalError):
    def __init__(self, path: Path, version: int, cause: Exception) -> None:
        super().__init__(f"{path} could not be upgraded from format {version}, and is unchanged: {cause}")


class UnknownEventError(JournalError):
    def __init__(self, op: str, status: str) -> None:
        super().__init__(f"No event type has the op {op!r} and the status {status!r}.")
