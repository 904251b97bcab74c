"""The background processes that setup left running in a checkout."""

from pathlib import Path

from crwd.tools.execution.process import Process
from crwd.tools.git.checkout import Checkout


class CheckoutServices:
    """A symlink beside the checkout names each setup process, so whoever next holds the checkout finds it."""

    def __init__(self, checkout: Checkout) -> None:
        self._directory = checkout.directory / "services"
        # Exists from the start of a restart until setup has run again.
        self.restart_marker = checkout.directory / "restarting"

    @property
    def need_restart(self) -> bool:
        """Whether a pause, or a restart of the host, has ended a service."""
        processes = (Process(link.readlink()) for link in self._list_links())
        return self.restart_marker.exists() or any(process.has_lost_services for process in processes)

    def add_process(self, process: Process) -> None:
        self._directory.mkdir(exist_ok=True)
        link = self._directory / process.directory.name
        if not link.is_symlink():
            link.symlink_to(process.directory)

    def stop_services(self) -> None:
        for link in self._list_links():
            process = Process(link.readlink())
            process.stop()
            process.wait_for_exit(None)
            process.stop_services()
            link.unlink()

    def _list_links(self) -> list[Path]:
        return list(self._directory.glob("*"))
