"""`crwctl web` as a command and as an HTTP server."""

import http.client
import json
import signal
import socket

import pytest

from tests.support.fake_agent import TIMEOUT_SECONDS, BlockingHandler


def send_request(server, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=TIMEOUT_SECONDS)
    connection.request(method, path, headers=headers)
    return connection


def fetch_response(server, path, method="GET", **headers):
    connection = send_request(server, path, method, **headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def test_server_accepts_only_get_with_token_and_loopback_host(harness, start_web_server):
    run = harness.run_plan("a")["run"]
    server, other_server = start_web_server("plan"), start_web_server()
    base_path = server.base_path
    assert server.url == f"http://127.0.0.1:{server.port}{base_path}#run={run}"
    assert base_path != other_server.base_path

    page = fetch_response(server, base_path)
    assert page.status == 200
    assert page.getheader("Content-Security-Policy").startswith("default-src 'none'; script-src 'self';")
    assert page.getheader("Referrer-Policy") == "no-referrer"
    assert not page.getheader("Set-Cookie")

    wrong_token_paths = f"{other_server.base_path}api/runs", f"{base_path[:-2]}/", "/%C3%A9/"
    for path in ("/", "/api/runs", "/main.js", *wrong_token_paths):
        assert fetch_response(server, path).status == 403, path
    status_by_host = {"localhost:9000": 200, "[::1]:9000": 200, "localhost.example.test": 400}
    for host, expected_status in status_by_host.items():
        response = fetch_response(server, f"{base_path}api/runs", Host=host)
        assert (response.status, run in response.text) == (expected_status, expected_status == 200)
    for method in ("POST", "PUT", "DELETE", "OPTIONS"):
        assert fetch_response(server, f"{base_path}api/runs", method).status == 405

    assert fetch_response(server, f"{base_path}../app.py").status == 404
    for query, expected_reason in {
        "board": "bad_request",
        f"board?run={run}&since=-1": "bad_request",
        f"board?run={run}&since={2**70}": "bad_request",
        f"activity?run={run}&cursor=[": "bad_request",
        "board?run=nothing": "unknown_run",
        f"work?run={run}&node=nothing": "unknown_node",
    }.items():
        assert json.loads(fetch_response(server, f"{base_path}api/{query}").text)["reason"] == expected_reason


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_server_cleanly_during_long_poll(harness, fake_agent, start_web_server, signal_number):
    fake_agent.add_rule("build", build := BlockingHandler())
    run = harness.start_run("a")
    build.wait_for_call()
    server = start_web_server()
    long_poll = send_request(server, f"{server.base_path}api/board?run={run}&since={2**40}")
    assert fetch_response(server, f"{server.base_path}api/runs").status == 200

    server.process.send_signal(signal_number)
    assert long_poll.getresponse().status == 503
    long_poll.close()
    stdout, stderr = server.process.communicate(timeout=TIMEOUT_SECONDS)
    assert (server.process.returncode, stdout) == (0, "")
    assert len(stderr.splitlines()) == 1, stderr
    assert harness.client.show(run)["state"] == "running"


def test_port_in_use_and_unknown_run_exit_with_status_2(harness):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = harness.run_crwctl("web", "--port", str(port))
    assert result.returncode == 2
    assert f"127.0.0.1:{port}: Address already in use" in result.stderr

    result = harness.run_crwctl("web", "nothing", "--json")
    assert (result.returncode, json.loads(result.stdout)["reason"]) == (2, "unknown_run")
