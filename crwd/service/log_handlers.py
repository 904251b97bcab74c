"""Where the daemon's log goes."""

import logging
import os
import sys
from pathlib import Path
from typing import override

_SYSLOG_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
_TIMESTAMP_FORMATTER = logging.Formatter("%(asctime)s %(levelname)s %(message)s")


class _JournaldFormatter(logging.Formatter):
    """journald adds the time itself, and reads a priority at the start of each line."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_SYSLOG_PRIORITIES.get(record.levelno, 7)}>"
        return "\n".join(prefix + line for line in super().format(record).split("\n"))


def add_stderr_handler() -> None:
    stream = os.fstat(sys.stderr.fileno())
    is_journald = os.environ.pop("JOURNAL_STREAM", "") == f"{stream.st_dev}:{stream.st_ino}"
    handler = logging.StreamHandler()
    handler.setFormatter(_JournaldFormatter() if is_journald else _TIMESTAMP_FORMATTER)
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def add_file_handler(file: Path) -> None:
    """Log to `file` too, unless stderr is that file. Error messages refer users to it."""
    handler = logging.FileHandler(file, errors="backslashreplace")
    handler.setFormatter(_TIMESTAMP_FORMATTER)
    if not os.path.samestat(file.stat(), os.fstat(sys.stderr.fileno())):
        logging.getLogger().addHandler(handler)
