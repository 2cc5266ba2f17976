"""The history page, in a real browser."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from PIL import Image
from playwright.sync_api import expect

from framebus_tools.analytics.store import open_store
from tests.support.browser import address_of
from tests.support.history import Footage, Visitor, query, unix

HERE, GONE = (f"20251026T000000.000Z_cam2_{digit * 16}.jpg" for digit in "01")
LINE = "<b>door" + "_and_a_very_long_name" * 4


def test_an_operator_looks_through_a_night_in_which_the_clocks_change(page, start, bus, tmp_path):
    state, view_of = tmp_path / "state", ["view", f"ipc://{bus}/none", "--state", "state", "--snapshots", tmp_path]
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Europe/Berlin"})
    page.clock.install()
    page.set_viewport_size({"width": 360, "height": 700})
    view = start(*view_of, "--http", 0)
    page.goto(address_of(view) + "history?channel=cam2")
    failure, events = page.get_by_role("alert"), page.locator("#list article")
    expect(failure).to_contain_text("There is no history in state yet")

    with open_store(str(state)) as store:  # from 02:00 summer time, and from 02:00 again
        crowd = [Visitor(number, number + 1) for number in range(20)]
        Footage(crowd, unix("2025-10-26T00:00Z"), 30, "cam2", line=LINE).count(store, range(120))
        Footage([Visitor(1, 2, "dog")], unix("2025-10-26T01:00Z"), 30, "cam2", "f", line=LINE).count(store, range(120))
        Footage([], unix("2025-10-26T02:00Z"), 30, "cam10").count(store, range(120))
    query(state, f"UPDATE events SET snapshot = iif(what = 'in', '{HERE}', '{GONE}') WHERE label = 'dog'")
    Image.new("RGB", (64, 48)).save(tmp_path / HERE)
    page.clock.fast_forward(15_000)
    page.get_by_text("Look through all time").click()
    expect(page.locator("#list-title")).to_have_text("63 events")
    expect(failure).to_be_hidden()
    expect(page.locator("#timezone")).to_contain_text("Europe/Berlin")
    expect(page.locator("[name=channel] option")).to_have_text(["All", "cam2", "cam10"])
    expect(page.locator("#list h3")).to_have_text([re.compile(r"Oct 26.*GMT\+1"), re.compile(r"Oct 26.*GMT\+2")])
    expect(events.first).to_contain_text("02:01:00 cam2dog #0 left hall after 30.0 sThe snapshot has gone")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_label(f"Enlarge the snapshot of cam2: dog #0 crossed {LINE}").press("Enter")
    expect(page.locator("#snapshot img")).to_have_js_property("naturalWidth", 64)
    page.keyboard.press("Escape")
    page.get_by_text("Older").click()
    expect(events).to_have_count(13)

    chart = page.locator(".chart").first
    expect(chart.locator("figcaption")).to_have_text(f"cam2: line {LINE}in 21out 0")
    expect(chart.locator("rect.unwatched")).to_have_count(1)
    for key, words in ("End", "03:00 GMT+1: not watched"), ("Home", "02:00 GMT+2: in 20"), ("ArrowRight", "+1: in 1,"):
        chart.get_by_role("slider").press(key)
        expect(chart.locator(".readout")).to_contain_text(words)
    page.keyboard.press("Enter")
    expect(events).to_have_count(1)
    page.reload()
    expect(events).to_have_count(1)
    expect(page.locator("[name=since]")).to_have_value("2025-10-26T02:00")
    page.get_by_text("Apply").click()  # it is still the second 02:00
    with page.expect_download() as download:
        page.get_by_text("Events as CSV").click()
    [_, row] = Path(download.value.path()).read_text().splitlines()
    assert row.startswith(f"2025-10-26 02:00:30,2025-10-26T02:00:30.000+01:00,cam2,{LINE},dog,cross,in")
    page.go_back()
    expect(events).to_have_count(13)
    page.locator("[name=label]").select_option("dog")
    expect(events).to_have_count(3)

    view.kill()
    page.clock.fast_forward(15_000)
    expect(failure).to_contain_text("No answer from framebus view. This is the history as it was at")
    expect(page.locator("#read")).to_contain_text("Out of date")
    page.locator("[name=label]").select_option("person")
    expect(page.locator("#results")).to_be_hidden()  # the dogs are no answer to this
    address_of(start(*view_of, "--http", urlsplit(page.url).port))
    page.clock.fast_forward(15_000)
    expect(page.locator("#list-title")).to_have_text("60 events")
    expect(page.locator("#read")).to_contain_text("Read at")
