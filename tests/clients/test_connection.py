"""Timeouts and size limits of requests."""

import psutil
import pytest

from crwctl.client import Refusal, Unreachable


def test_suspended_daemon_causes_handshake_timeout(harness, monkeypatch):
    daemon = psutil.Process(harness.client.start()["pid"])
    daemon.suspend()
    try:
        with monkeypatch.context() as patch:
            patch.setattr("crwctl.connection.HANDSHAKE_TIMEOUT_SECONDS", 1)
            with pytest.raises(Unreachable, match="has not replied"):
                harness.create_client().ps()
    finally:
        daemon.resume()


def test_oversized_request_is_refused(harness):
    with pytest.raises(Refusal, match="larger than"):
        harness.client.answer("run", "ask", "x" * 2**23)
