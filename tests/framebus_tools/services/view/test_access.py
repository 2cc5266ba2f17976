"""Who gets the pages, and what programs get."""

import http.client
import json
import urllib.request
from urllib.parse import quote, quote_plus, urlsplit

import pytest
import zmq

from common.publish.publisher import Publisher
from tests.support.browser import address_of
from tests.support.processes import FRAMEBUS, listening_addresses, program
from tests.support.scenes import det, status

TOKEN = "a+b/c=&d%41"


def answer(url, body=None, **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=30)
    connection.request("GET" if body is None else "POST", url.partition(address.netloc)[2], body, headers)
    with connection.getresponse() as response:
        connection.close()
        return response


def test_strangers_get_nothing(start, bus):
    views = [start("view", f"ipc://{bus}/none", "--http", 0, *more) for more in ([], ["--token", TOKEN])]
    plain, guarded = map(address_of, views)
    assert listening_addresses(views[0].pid) == {"127.0.0.1"}
    assert [answer(plain).status, answer(plain, Host="other.example").status] == [200, 403]
    assert [answer(plain + path, "[").status for path in ("pictures", "snippet/gate")] == [400, 400]
    paths = "", "overview", "stream", "history", "main.js", "?token=a", "?token="
    assert {answer(guarded + path).status for path in paths} | {answer(guarded + "pictures", "{}").status} == {401}

    for written in (TOKEN, quote(TOKEN), quote_plus(TOKEN)):
        welcome = answer(f"{guarded}history?channel=gate&token={written}")
        assert (welcome.status, welcome.headers["Location"]) == (303, "./history?channel=gate")
    assert answer(guarded, Cookie=welcome.headers["Set-Cookie"].partition(";")[0]).status == 200


def test_beyond_loopback_a_token_is_made_up(spawn, bus):
    """In a network namespace of its own, so that nothing can reach it."""
    isolated = program("unshare"), "--map-root-user", "--net", FRAMEBUS
    if spawn(*isolated, "--version").popen.wait():
        pytest.skip("needs user namespaces")
    assert "/?token=" in address_of(spawn(*isolated, "view", f"ipc://{bus}/none", "--http", "0.0.0.0:0"))


def test_the_stream_has_the_overview_and_the_pictures(start, bus):
    address, seen = address_of(start("view", f"ipc://{bus}/in", "--http", 0)), {}
    with (
        zmq.Context() as context,
        Publisher(context, f"ipc://{bus}/in") as publisher,
        urllib.request.urlopen(address + "stream", timeout=30) as stream,
    ):
        for number in range(200):
            publisher.publish("status", "gate", status("online").raw)
            publisher.publish("preview", "gate", {"epoch": "a", "frame": number, "jpeg": b"jpeg"})
            publisher.publish("det", "gate", det(number, []).raw)
            event, data, _ = (stream.readline().decode().strip().partition(": ")[2] for _ in range(3))
            seen[event] = json.loads(data)
            if "picture" in seen:
                break
    assert seen["picture"].keys() == {"channel", "frame", "width", "height", "objects", "jpeg"}
    assert seen["overview"].keys() >= {"channels", "events", "silent"}
    keys = {"name", "state", "dozing", "reason", "rate", "age", "shapes", "count"}
    assert seen["overview"]["channels"][0].keys() >= keys
