from types import SimpleNamespace

import pytest

from tests.serve.clients import program
from tests.serve.snapshots import binary_summary, snapshot_of
from unflip.serve.server import serving

OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def sign_of_x(events):
    for number, event in enumerate(events, start=1):
        if "x" not in event:
            raise ValueError(f"event {number}: no x.")
    return [{"prediction": event["x"] > 0} for event in events]


@pytest.fixture
def site():
    """A server at `site.url`, which shows whatever a test puts in `site.snapshot`."""
    site = SimpleNamespace(snapshot=snapshot_of(binary_summary()), predict=sign_of_x)
    with serving("127.0.0.1", 0, lambda: site.snapshot, lambda events: site.predict(events)) as url:
        site.url = url
        yield site


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser):
    """A browser tab. The test fails if anything is left in `page.errors`."""
    page = browser.new_page()
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("dialog", lambda dialog: page.errors.append(f"dialog: {dialog.message}"))
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    yield page
    page.close()
    assert page.errors == []
