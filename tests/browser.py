"""Headless Chromium, from the PATH or from DISPATCHER_TEST_CHROMIUM."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=20_000)


@contextmanager
def browser_page():
    """Fails if the page throws, or asks anything of another server."""
    names = os.environ.get("DISPATCHER_TEST_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no Chromium: `apt-get install chromium`, or name one in DISPATCHER_TEST_CHROMIUM")
    # It runs an event loop in this thread, so it must not outlast a test.
    with sync_playwright() as playwright:
        as_root = os.geteuid() == 0  # Chromium refuses to start as root with its sandbox.
        browser = playwright.chromium.launch(
            executable_path=program, args=_FLAGS, chromium_sandbox=not as_root
        )
        page, faults = browser.new_page(viewport={"width": 1440, "height": 860}, locale="en-US"), []
        page.on("pageerror", faults.append)
        page.on("request", lambda each: each.url.startswith("http://127.0.0.1:") or faults.append(each.url))
        yield page
        browser.close()
    assert not faults
