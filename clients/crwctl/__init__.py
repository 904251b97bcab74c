"""The command line and the Python client of crwd."""

from crwctl.client import Client, NotRunning, Refusal, Unreachable

__all__ = ["Client", "NotRunning", "Refusal", "Unreachable"]
