"""A real browser, for the pages of `framebus view`."""

import re

import pytest

from tests.support.processes import program


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright  # slow, and most tests need none

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        page, troubles = browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page(), []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or troubles.append(request.url))
        expect.set_options(timeout=60_000)
        yield page
        browser.close()
    assert troubles == []


def address_of(view):
    return re.search(r"open (http\S+)", view.wait_for_log("open http").log)[1].removesuffix("?token=…")
