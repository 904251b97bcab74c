"""The locations of the configuration, the state and the socket."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
lazy import hashlib

lazy import platformdirs

MAX_SOCKET_PATH_BYTES = 107


class Paths(NamedTuple):
    config: Path
    state: Path

    @property
    def socket(self) -> Path:
        return self.state / "crwd.sock"

    @property
    def lock(self) -> Path:
        return self.state / "crwd.lock"

    @property
    def probe_address(self) -> str:
        """An address in Linux's abstract socket namespace, which no deletion of a file affects."""
        return f"\0crwd/{os.getuid()}/{hashlib.sha256(os.fsencode(self.state)).hexdigest()}"

    @property
    def log(self) -> Path:
        return self.state / "crwd.log"

    @property
    def journal(self) -> Path:
        return self.state / "journal.sqlite"

    @property
    def slots(self) -> Path:
        return self.state / "slots"

    def get_run_directory(self, run: str) -> Path:
        return self.state / "runs" / run

    def get_environment_file(self, run: str) -> Path:
        return self.get_run_directory(run) / "environment"

    def get_secrets_file(self, run: str) -> Path:
        """Return a path outside the run's directory: like the run's commits, the file outlasts `gc`."""
        return self.state / "secrets" / run

    @contextlib.contextmanager
    def open_endpoint(self) -> Iterator[Path]:
        """Yield a path to the socket that is short enough to bind or connect to.

        ZeroMQ connects in the background, so stay inside the block while the socket is open.
        """
        name = str(self.socket)
        # ZeroMQ accepts only UTF-8, which a path need not be.
        if sys.platform == "linux" and (len(name) > MAX_SOCKET_PATH_BYTES or not name.isascii()):
            descriptor = os.open(self.state, os.O_PATH | os.O_DIRECTORY)
            try:
                yield Path(f"/proc/self/fd/{descriptor}", self.socket.name)
            finally:
                os.close(descriptor)
        else:
            yield self.socket


def resolve_paths(environ: Mapping[str, str] = os.environ) -> Paths:
    if home := environ.get("CRW_HOME"):
        root = Path(home).expanduser().resolve()
        return Paths(config=root / "config.toml", state=root / "state")
    return Paths(
        config=platformdirs.user_config_path("crwd") / "config.toml",
        state=platformdirs.user_state_path("crwd").resolve(),
    )
