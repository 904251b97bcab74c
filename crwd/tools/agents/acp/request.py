"""The proxy's input, which the backend writes to its stdin."""

import os
from collections.abc import Collection
from pathlib import Path

from crwd.model.base import Model


class AccessPolicy(Model):
    """Decides an agent's permission requests."""

    checkout: Path
    # Empty for a read-only role, which may not run commands either.
    writable: tuple[str, ...] = ()
    network: bool = False

    def is_allowed(self, tool_kind: str | None, paths: Collection[str]) -> bool:
        match tool_kind:
            case "read" | "search" | "think":
                return True
            case "edit" | "delete" | "move":
                return bool(paths) and all(map(self._is_writable, paths))
            case "execute":
                return bool(self.writable)
            case "fetch":
                return self.network
        return False

    def _is_writable(self, path: str) -> bool:
        try:
            resolved = (self.checkout / path).resolve()
        except OSError, RuntimeError, ValueError:
            return False
        roots = (self.checkout / os.path.expanduser(root) for root in self.writable)
        is_under_root = any(resolved.is_relative_to(root.resolve()) for root in roots)
        return is_under_root and not resolved.is_relative_to(self.checkout.resolve() / ".git")


class ProxyRequest(Model):
    command: tuple[str, ...]
    access: AccessPolicy
    # None requests a health check, which opens no session.
    prompt: str | None = None
    session: str | None = None
    model: str | None = None
    effort: str | None = None
