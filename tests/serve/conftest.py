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


def sign_of_x(events, reasons):
    """A model that knows one field."""
    for number, event in enumerate(events, start=1):
        if isinstance(event.get("x"), str):
            raise ValueError(f"event {number}: x is no number.")
    explained = {"reasons": reasons} if reasons else {}
    return SimpleNamespace(
        predictions=[{"prediction": event.get("x", 0) > 0, **explained} for event in events],
        known=[int("x" in event) for event in events],
        unknown=[[name for name in event if name != "x"] for event in events],
        learned=9_900,
        missing=[[] for _ in events],
    )


@pytest.fixture
def site():
    """A server at `site.url`, which shows whatever a test puts in `site.snapshot`."""
    site = SimpleNamespace(snapshot=snapshot_of(binary_summary()), predict=sign_of_x)
    with serving("127.0.0.1", 0, lambda: site.snapshot, lambda *asked: site.predict(*asked)) as url:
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
    page = browser.new_page(has_touch=True)
    page.errors = []
    page.set_default_timeout(120_000)  # a job may have to compile before it answers
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("dialog", lambda dialog: page.errors.append(f"dialog: {dialog.message}"))
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    yield page
    page.close()
    assert page.errors == []
