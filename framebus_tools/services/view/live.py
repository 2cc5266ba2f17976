"""The live page's routes.

The page polls, and nothing is pushed to it. So nothing old can queue up on a slow link or in a proxy, and the page
knows that a response is no older than its request.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Annotated, NamedTuple, NoReturn

import msgspec
from aiohttp import web

from framebus import Subscriber
from framebus_tools.services.listening import messages_for
from framebus_tools.services.view.overview import Overview
from framebus_tools.services.view.pictures import Picture, Pictures
from framebus_tools.site.watching import RuleWatcher

MAX_VIEWERS = 64
_ROUND_SECONDS = 0.25
_POLL_SECONDS, _WAIT_SECONDS = 0.03, 1.0


class _Summary(NamedTuple):
    made_at: float
    json: bytes
    channels: frozenset[str]


class _Wanted(msgspec.Struct):
    """`shown` has each channel in sight with the id of the picture that the page has, the most urgent first."""

    shown: list[tuple[str, str]]
    most: Annotated[int, msgspec.Meta(ge=1, le=1024)]


class LiveRoutes:
    def __init__(self, overview: Overview, pictures: Pictures, site: RuleWatcher, follows_edits: bool) -> None:
        self._follows_edits = follows_edits
        self._overview, self._pictures, self._site = overview, pictures, site
        self._viewers = asyncio.Semaphore(MAX_VIEWERS)
        self._overview.set_site(site.rules)
        self._site_read_at = time.time()
        self._summary = self._summarise([])

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/overview", self._send_overview),
            web.post("/pictures", self._send_pictures),
            web.get("/stream", self._stream),
        ]

    def follow(self, subscriber: Subscriber) -> NoReturn:
        """Runs in a thread of its own, and only ever replaces the summary whole."""
        while True:
            for message in messages_for(subscriber, _ROUND_SECONDS):
                self._overview.note(message)
            self._summary = self._summarise(subscriber.silent)
            if self._site.has_changed():
                self._take_edit()

    def _take_edit(self) -> None:
        self._site_read_at = time.time()
        if self._follows_edits:
            self._site.reread()
            self._overview.set_site(self._site.rules)
        else:
            self._site.rejected_edit = "a run with --output-dir takes edits only when it is started again"

    def _summarise(self, silent: list[str]) -> _Summary:
        made_at = time.monotonic()
        summary = {**self._overview.summary(silent, self._site.rejected_edit), "site_read_at": self._site_read_at}
        return _Summary(made_at, msgspec.json.encode(summary), frozenset(each["name"] for each in summary["channels"]))

    async def _send_overview(self, request: web.Request) -> web.Response:
        summary = self._summary
        response = _json({"ago": time.monotonic() - summary.made_at, "overview": msgspec.Raw(summary.json)})
        response.enable_compression()
        return response

    async def _send_pictures(self, request: web.Request) -> web.Response:
        """Waits a little for newer pictures than the page has."""
        asked_at = time.monotonic()
        try:
            wanted = msgspec.json.decode(await request.read(), type=_Wanted)
        except msgspec.DecodeError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        shown = dict(wanted.shown)
        async with self._admitted():
            while not (newer := self._newer_than(shown)) and time.monotonic() - asked_at < _WAIT_SECONDS:
                await asyncio.sleep(_POLL_SECONDS)
        sent = islice(newer.values(), wanted.most)
        return _json([{"id": one.id, "ago": asked_at - one.taken_at, "shot": msgspec.Raw(one.json)} for one in sent])

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        """Server-sent events, for programs: the newest overview and every channel's picture, as fast as they read."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        summary, sent = None, dict[str, str]()
        async with self._admitted():
            with suppress(ConnectionError):
                await response.prepare(request)
                while True:
                    if summary is not self._summary:
                        summary = self._summary
                        await response.write(b"event: overview\ndata: %b\n\n" % summary.json)
                    for name, picture in self._newer_than(dict.fromkeys(summary.channels, "") | sent).items():
                        sent[name] = picture.id
                        await response.write(b"event: picture\ndata: %b\n\n" % picture.json)
                    await asyncio.sleep(_POLL_SECONDS)
        return response

    def _newer_than(self, shown: Mapping[str, str]) -> dict[str, Picture]:
        self._pictures.want(shown.keys() & self._summary.channels)
        latest = self._pictures.latest
        return {name: latest[name] for name, has in shown.items() if name in latest and latest[name].id != has}

    @asynccontextmanager
    async def _admitted(self) -> AsyncIterator[None]:
        if self._viewers.locked():
            raise web.HTTPServiceUnavailable(text=f"The limit is {MAX_VIEWERS} viewers.")
        async with self._viewers:
            yield


def _json(body: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), content_type="application/json")
