import pytest
from playwright.sync_api import expect

from tests.review.rig import Tab, chromium, write_people

WAIT_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=WAIT_MS)
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_tab(browser):
    """No test may load anything from elsewhere, or raise an error in a script."""
    context, requests, errors, addresses = browser.new_context(viewport={"width": 1280, "height": 720}), [], [], []
    context.set_default_timeout(WAIT_MS)
    context.on("request", lambda request: requests.append(request.url))
    context.on("weberror", lambda error: errors.append(error.error))
    yield lambda running: addresses.append(running.address) or Tab(context, running.address)
    context.close()
    assert [url for url in requests if not url.startswith(tuple(addresses))] == [] and errors == []


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Of people.csv, in the working folder."""
    monkeypatch.chdir(tmp_path)
    return write_people("people.csv")
