"""Access control of the daemon's socket, and isolation of clients from a misbehaving one."""

import contextlib
import os
import pwd
import shutil
import socket
import tempfile
from pathlib import Path

import psutil
import pytest
import zmq

from crwctl.client import Refusal
from crwd import __version__
from crwd.api.limiter import MAX_UNITS
from crwd.protocol import framing
from tests.support.fake_agent import TIMEOUT_SECONDS, BlockingHandler
from tests.support.harness import Harness
from tests.support.processes import get_peak_memory_bytes

MIB = 2**20
ZMTP_GREETING = (b"\xff" + bytes(8) + b"\x7f\3\0NULL").ljust(64, b"\0")
ZMTP_READY = b"\4\x1c\5READY\x0bSocket-Type\0\0\0\6DEALER"


def pack_request(request_type, body=(), **header):
    return framing.pack_frame(
        {"protocol": framing.PROTOCOL, "id": 1, "type": request_type, "body": dict(body), **header}
    )


@pytest.fixture
def send_frames(harness):
    """Return a function that sends frames through a ZeroMQ DEALER socket, and returns the reply."""
    with zmq.Context() as context:

        def send_and_receive(*frames):
            with harness.paths.open_endpoint() as path, context.socket(zmq.DEALER) as dealer:
                dealer.linger, dealer.rcvtimeo = 0, TIMEOUT_SECONDS * 1000
                dealer.connect(f"ipc://{path}")
                dealer.send_multipart(frames, copy=False)
                return framing.unpack_frame(dealer.recv())

        yield send_and_receive


@pytest.fixture
def send_raw_bytes(harness):
    """Return a function that opens a raw socket, and sends `payload` until the daemon disconnects."""
    with contextlib.ExitStack() as stack:

        def connect_and_send(payload):
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            with harness.paths.open_endpoint() as path:
                connection.connect(str(path))
            connection.settimeout(TIMEOUT_SECONDS)
            with contextlib.suppress(ConnectionError):
                connection.sendall(payload)
            return connection

        yield connect_and_send


@pytest.fixture
def send_frames_raw(send_raw_bytes):
    """Return a function that opens a raw socket, completes the ZMTP 3.0 handshake, and sends `frames`."""

    def connect_and_send(*frames):
        connection = send_raw_bytes(ZMTP_GREETING + ZMTP_READY)
        received = b""
        while b"READY" not in received:
            received += connection.recv(MIB)
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"".join(map(encode_frame, frames)))
        return connection

    return connect_and_send


def encode_frame(body):
    return b"\2" + len(body).to_bytes(8) + body


def read_until_eof(connection):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while chunk := connection.recv(MIB):
            received += chunk
    return received


def is_denied_to_other_user(operation):
    if not (child_pid := os.fork()):
        try:
            nobody = pwd.getpwnam("nobody")
            os.setgroups([])
            os.setgid(nobody.pw_gid)
            os.setuid(nobody.pw_uid)
            operation()
            os._exit(0)
        except BaseException as error:
            os._exit(1 if isinstance(error, PermissionError) else 2)
    return [False, True][os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become a second user")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_other_user_cannot_access_socket_or_state():
    # Not `tmp_path`: its parent's permissions would deny access regardless of the daemon's.
    root = Path(tempfile.mkdtemp())
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, root)
        stack.callback(os.umask, os.umask(0))
        root.chmod(0o755)
        harness = stack.enter_context(contextlib.closing(Harness(root)))
        paths = harness.paths
        paths.state.mkdir(mode=0o777)
        harness.client.start()

        assert not is_denied_to_other_user(paths.config.read_bytes)
        assert is_denied_to_other_user(lambda: socket.socket(socket.AF_UNIX).connect(str(paths.socket)))
        assert is_denied_to_other_user(lambda: os.listdir(paths.state))
        assert is_denied_to_other_user(paths.journal.read_bytes)
        assert is_denied_to_other_user(paths.log.read_bytes)
        assert is_denied_to_other_user(paths.lock.touch)


def test_malformed_requests_are_rejected_with_bounded_memory(
    harness, send_frames, send_raw_bytes, send_frames_raw
):
    pid = harness.client.start()["pid"]
    initial_peak_bytes, max_body_bytes = get_peak_memory_bytes(pid), framing.MAX_REQUEST_BYTES - 5
    for frames, expected_message in [
        ([b"", pack_request("Status")], "2 frames. Expected 1"),
        ([b""], "Invalid request frame"),
        ([b"\xc1"], "Invalid request frame"),
        ([pack_request("Status")[:-1]], "Invalid request frame"),
        ([b"\x91" * max_body_bytes], "Invalid request frame"),  # Deeply nested arrays.
        # Nested array headers that each declare four million items.
        ([b"\xdd\0\x3f\0\0" * (max_body_bytes // 5)], "Invalid request frame"),
        ([b"\xdc\1\0" + (b"\xdc\x3f\0" + b"\x80" * 0x3F00) * 256], "at most 50,000 values"),
        ([pack_request("AppendRows")], "no request 'AppendRows'"),  # An internal actor message.
        ([pack_request("Show", {"cwd": "/", "run": 7})], "run: Input should be a valid string"),
        ([pack_request("Ps", {"x" * MIB: 1})], "x: Extra inputs"),
    ]:
        error = send_frames(*frames)["error"]
        assert error["reason"] == "bad_request"
        assert expected_message in error["message"]
        assert len(error["message"]) < 200
    for invalid_text in ("\0", "\udcff"):
        for request_type, fields in [
            ("Show", {"run": invalid_text}),
            ("Check", {"plan": invalid_text, "env": {}}),
        ]:
            error = send_frames(pack_request(request_type, {"cwd": str(harness.repo), **fields}))["error"]
            assert error["reason"] != "internal_error", error
    # The daemon disconnects as soon as it has read the length of an oversized frame.
    read_until_eof(send_frames_raw(bytes(128 * MIB)))
    send_raw_bytes(b"GET / HTTP/1.1\r\n\r\n")

    assert harness.client.status()["pid"] == pid
    assert get_peak_memory_bytes(pid) - initial_peak_bytes < 80 * MIB
    assert psutil.Process(pid).net_connections("inet") == []


def test_stalled_disconnected_and_flooding_clients_do_not_affect_others(
    harness, fake_agent, send_raw_bytes, send_frames_raw
):
    fake_agent.add_rule("build", build_handler := BlockingHandler())
    run = harness.start_run("a")
    build_handler.wait_for_call()
    pid = harness.client.status()["pid"]
    for _ in range(MAX_UNITS + 20):
        send_frames_raw(pack_request("Wait", {"cwd": "/", "runs": [run], "seconds": 30})).close()
    send_raw_bytes(ZMTP_GREETING[:5])
    send_frames_raw(*[pack_request("Ps")] * 2000)

    # This client never reads, and its sequential requests produce far more than the socket buffers hold.
    unread_connection = send_frames_raw()
    log_frame = encode_frame(pack_request("Log", {"cwd": "/", "run": run}))
    for _ in range(100):
        with contextlib.suppress(ConnectionError):
            unread_connection.sendall(log_frame)
        assert harness.client.show(run)["state"] == "running"

    build_handler.unblock_call()
    assert harness.wait_for_run(run)["state"] == "succeeded"
    assert (harness.list_files(), harness.client.status()["pid"]) == ({"a.txt"}, pid)


def test_version_mismatch_is_reported_with_both_versions(harness, send_frames, monkeypatch, caplog):
    pid = harness.client.start()["pid"]
    expected_prefix = f"The daemon is crwd {__version__}, and this client is 99.0. After `crwctl daemon stop`"
    for unknown_request in (
        pack_request("Newer", version="99.0"),
        pack_request("Ps", {"newer": 1}, version="99.0"),
    ):
        assert send_frames(unknown_request)["error"]["message"].startswith(expected_prefix)

    monkeypatch.setattr("crwctl.connection.__version__", "99.0")
    newer_client = harness.create_client()
    assert newer_client.ps() == newer_client.ps() == {"runs": []}
    [warning] = caplog.messages
    assert warning.startswith(expected_prefix)

    monkeypatch.setattr(framing, "PROTOCOL", framing.PROTOCOL + 1)
    with pytest.raises(Refusal, match=expected_prefix) as exc_info:
        newer_client.ps()
    assert exc_info.value.reason == "protocol_mismatch"
    assert newer_client.stop() == {"pid": pid}
