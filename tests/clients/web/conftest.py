import json
import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.fake_agent import TIMEOUT_SECONDS
from tests.support.programs import require_program

CHROMIUM_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


class WebServer:
    """A running `crwctl web --json` process, and the URL that it printed."""

    def __init__(self, process):
        self.process = process
        self.url = json.loads(process.stdout.readline())["url"]
        self.port, self.base_path = urlsplit(self.url).port, urlsplit(self.url).path


@pytest.fixture
def start_web_server(spawn_crwctl):
    """Return a function that starts `crwctl web` with `arguments`, adding `env` to the harness's."""
    return lambda *arguments, **env: WebServer(spawn_crwctl("web", "--json", *arguments, **env))


@pytest.fixture
def page(tmp_path):
    """Open a page in headless Chromium. A script error or a CSP violation fails the test."""
    require_program("chromium")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    errors = []

    def record_console_message(message):
        # Chromium also logs failed requests, which some tests cause on purpose.
        if "Failed to load" not in message.text:
            errors.append(message.text)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or "chromium",
            args=CHROMIUM_OFFLINE_FLAGS,
            env={"PATH": os.defpath, "HOME": str(tmp_path)},
        )
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page.on("pageerror", errors.append)
        page.on("console", record_console_message)
        yield page
        browser.close()
    assert not errors
