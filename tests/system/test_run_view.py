"""`framebus run --view`."""

import json
import re
import signal
import socket
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, build_opener

import pytest

from common.errors import AddressInUse
from framebus import Subscriber
from framebus_tools.cli.keygen import generate
from framebus_tools.run.view import with_fixed_address
from framebus_tools.settings import ViewSettings
from testkit.cameras import free_port
from tests.support.processes import alive, get, wait_for

VIEW = "framebus_tools.services.view"


def sees(browser, address, text):
    with suppress(OSError), browser.open(address, timeout=5) as stream:
        return any(text in line.decode() for line, _ in zip(stream, range(20), strict=False))
    return False


def test_one_command_serves_counts_and_history_beside_an_encrypted_endpoint(start, site, listen, tmp_path):
    (tmp_path / "allowed").mkdir()
    generate(tmp_path / "node"), generate(tmp_path / "allowed/us")
    listener = listen(["det"], secret_key=tmp_path / "allowed/us.key_secret", server_key=tmp_path / "node.key")
    top = {"track": True, "view": True, "view_http": 0, "secret_key": "node.key_secret", "allowed_keys": "allowed"}
    path = site(top, gate={"zones": {"everywhere": [[0, 0], [1, 0], [1, 1], [0, 1]]}})
    run = start("run", "-c", path, "--publish", listener.endpoint, env={"FRAMEBUS_TOKEN": "sesame"})
    address = re.search(r"open (http[^?]+)", run.wait_for_log("open http").log)[1]
    browser = build_opener(HTTPCookieProcessor())
    with pytest.raises(HTTPError, match="401") as refusal:
        browser.open(address)
    refusal.value.close()
    browser.open(f"{address}?token=sesame").close()
    wait_for(lambda: sees(browser, f"{address}history/events.csv", "everywhere"))

    (view,) = run.children(VIEW)
    assert "sesame" not in json.dumps([view.cmdline(), view.environ()])
    view.suspend()
    listener.wait_for_frames("gate")
    path.write_text("cameras: [")
    view.kill()
    with Subscriber(listener.endpoint) as stranger:
        wait_for(lambda: sees(browser, f"{address}stream", '"inside"'))
        wait_for(lambda: sees(browser, f"{address}overview", "this is not YAML"))
        with pytest.raises(TimeoutError):
            stranger.receive(0.2)

    (view,) = run.children(VIEW)
    run.signal(signal.SIGTERM)
    run.wait()
    assert not alive(view)


def test_it_is_not_the_subscriber_that_a_run_waits_for(start, model, clip, listen):
    port, endpoint = free_port(), f"tcp://127.0.0.1:{free_port()}"
    options = "--view", "--view-http", port, "--publish", endpoint, "--wait-for-subscriber"
    run = start("run", "-i", clip(), "--loop", "--live", "-m", model, *options)
    run.wait_for_log("waiting for a subscriber")
    wait_for(lambda: get(port, "/")[0] == 200)
    assert "ready" not in run.log
    listener = listen(["det"], endpoint)
    wait_for(lambda: sees(build_opener(), f"http://127.0.0.1:{port}/stream", "event: picture"))
    listener.wait_for_frames(0, 1)
    assert listener.frames[0]["seq"] == 0


def test_the_page_says_that_a_run_which_stores_results_takes_no_edit(start, site):
    port, browser = free_port(), build_opener()
    start("run", "-c", site(gate=0), "--view", "--view-http", port, "--output-dir", "results", "-fr", 100_000)
    wait_for(lambda: get(port, "/")[0] == 200)
    site(gate={"lines": {"door": [[0.5, 0], [0.5, 1]]}})
    wait_for(lambda: sees(browser, f"http://127.0.0.1:{port}/overview", "takes edits only when"))
    assert "door" not in get(port, "/overview")[1]


def test_a_busy_port_is_an_error_before_any_work(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = start("run", "-i", "a.mp4", "-m", "a.xml", "--view", "--view-http", taken.getsockname()[1]).wait(2)
    assert re.fullmatch(r"framebus: error: cannot serve HTTP on \d+: Address already in use.*\n", run.log)
    with pytest.raises(AddressInUse):
        with_fixed_address(ViewSettings(http=(port := str(free_port()))), metrics=port)
