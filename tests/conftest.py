import contextlib
import signal
import subprocess
import threading

import pytest
from hypothesis import settings

from crwctl.systemd_unit import DAEMON_COMMAND

pytest.register_assert_rewrite("tests.system.crash", "tests.support")

from tests.support.fork_server import use_fork_server  # noqa: E402
from tests.support.github import FakeGitHub  # noqa: E402
from tests.support.harness import CRWCTL, Harness  # noqa: E402
from tests.support.model_server import ModelServer  # noqa: E402
from tests.support.responses import enable_response_validation  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and the subprocesses that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def fork_server():
    with use_fork_server():
        yield


@pytest.fixture
def harness(tmp_path, fork_server, monkeypatch):
    enable_response_validation(monkeypatch)
    harness = Harness(tmp_path)
    yield harness
    harness.close()
    log = harness.paths.log.read_text() if harness.paths.log.exists() else ""
    assert "Traceback" not in log, log
    assert not harness.fake_agent.errors


@pytest.fixture
def fake_agent(harness):
    return harness.fake_agent


@pytest.fixture
def run_shell(harness):
    """Return a function that runs a shell script in `cwd`, by default the user's repository."""

    def run_script(script, cwd=None):
        result = subprocess.run(
            ["sh", "-ec", script], cwd=cwd or harness.repo, env=harness.env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run_script


@pytest.fixture
def spawn_crwctl(harness):
    """Return a function that starts crwctl in the background. Teardown kills the processes."""
    with contextlib.ExitStack() as stack:

        def start_process(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **env):
            command = [*CRWCTL, *arguments]
            process = subprocess.Popen(
                command, cwd=harness.repo, env=harness.env | env, stdout=stdout, stderr=stderr, text=True
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start_process


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def github(harness):
    with FakeGitHub(harness) as github:
        threading.Thread(target=github.serve_forever, args=[0.05], daemon=True).start()
        yield github
        github.shutdown()
    assert not github.errors, github.errors[0]


@pytest.fixture
def client(harness, github):
    """Return a client with the fake GitHub's URL and token, after starting the daemon without them."""
    harness.client.start()
    harness.client = harness.create_client(**github.env)
    return harness.client


@pytest.fixture
def spawn_daemon(harness):
    """Return a function that starts the daemon as a foreground process, as systemd does."""
    with contextlib.ExitStack() as stack:

        def start_process(*arguments, command=DAEMON_COMMAND, stderr=subprocess.DEVNULL, **env):
            daemon = subprocess.Popen([*command, *arguments], cwd="/", env=harness.env | env, stderr=stderr)
            stack.enter_context(daemon)
            stack.callback(daemon.kill)
            return daemon

        yield start_process
