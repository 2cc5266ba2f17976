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


def pasted(text, hint, yaml):
    """site.yaml, after someone has done just what the editor's hint says. A key's lines end where its indent does."""
    hint, lines = hint.replace("`", ""), text.splitlines(keepends=True)
    for number in sorted(map(int, re.findall(r"\(line (\d+)\)", hint)), reverse=True):
        indent = re.match(" *", lines.pop(number - 1))[0]
        while lines[number - 1 :] and lines[number - 1].startswith(indent + " "):
            del lines[number - 1]
    index = int(re.search(r"(?:on|below) line (\d+)", hint)[1]) - 1
    before, rest = "".join(lines[:index]), "".join(lines[index:])
    key = '"?' + re.search(r"([\w.-]+):", hint.rpartition("site.yaml")[2])[1] + '"?:'
    patterns = {
        "just below line": (r"(.*\n)()", ""),
        "just after the {": (rf"({key}\s*\{{)()", ""),
        "the cursor just after": (rf"({key})()", ""),
        "just before the value": (rf"({key}\s*)('.*?'|\S+)", "}"),
    }
    pattern, end = next(each for words, each in patterns.items() if words in hint)
    return before + re.sub(pattern, lambda match: match[1] + yaml + match[2] + end, rest, count=1)
