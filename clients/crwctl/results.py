"""The types of `Client`'s results. The daemon builds its responses from the same definitions."""

from crwd.protocol.responses import *  # noqa: F403
