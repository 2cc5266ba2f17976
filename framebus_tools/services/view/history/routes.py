"""The history's HTTP routes. An error's body is one sentence, which the page shows."""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Collection
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from common.errors import FramebusError
from common.sanitize import printable
from framebus.cluster.address import is_cluster
from framebus_tools.analytics.history.listing import Listing
from framebus_tools.analytics.history.reading import NoHistory
from framebus_tools.analytics.history.schema import SNAPSHOT_NAME
from framebus_tools.analytics.history.selection import Selection
from framebus_tools.cluster.opening import history_at
from framebus_tools.services.view.history import content
from framebus_tools.services.view.history.downloads import counts_csv, events_csv
from framebus_tools.services.view.history.query import BadQuery, Query
from framebus_tools.settings import NatsSettings

_NO_STATE = (
    "this view has no history. Give the tracker a folder for it, with --state DIR or the key state of site.yaml, "
    "and start the view with the same. For pictures of the events, add --snapshots DIR and --previews"
)

Reader = Callable[[sqlite3.Connection, Query], bytes]


class HistoryRoutes:
    """`state` is a folder, or a cluster's address. With `channels`, the routes show no other channel."""

    def __init__(
        self, state: str | None, snapshots: str | None, channels: Collection[str] = (), nats: NatsSettings | None = None
    ) -> None:
        self._history = history_at(state, nats or NatsSettings()) if state else None
        self._state, self._snapshots, self._channels = state, snapshots, channels

    def routes(self) -> list[web.RouteDef]:
        pages = partial(self._answer, ThreadPoolExecutor(2), "application/json")
        downloads = partial(self._answer, ThreadPoolExecutor(1), "text/csv")  # a long one holds no page up
        return [
            web.get("/history/content", partial(pages, self._content)),
            web.get("/history/events.csv", partial(downloads, lambda db, query: events_csv(db, query.question))),
            web.get("/history/counts.csv", partial(downloads, lambda db, query: counts_csv(db, query.question))),
            web.get("/snapshots/{name}", self._snapshot),
        ]

    def latest(self, count: int) -> list[dict[str, Any]]:
        """The latest events, newest first. A cluster gives none, since fetching its history would delay the start."""

        def read(database: sqlite3.Connection) -> list[dict[str, Any]]:
            listing = Listing(database, Selection(self._channels))
            return [each.message for each in islice(listing.newest_first(), count)]

        try:
            return self._history.read(read) if self._history and not is_cluster(self._state) else []
        except FramebusError:  # the history page says why
            return []

    async def _answer(self, threads: Executor, media_type: str, read: Reader, request: web.Request) -> web.Response:
        if not self._history:
            raise web.HTTPNotFound(text=_NO_STATE)
        try:
            query = Query.parse(request.query.items(), self._channels)
            reading = threads.submit(self._history.read, lambda database: read(database, query))
            return web.Response(body=await asyncio.wrap_future(reading), content_type=media_type, charset="utf-8")
        except BadQuery as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except NoHistory as error:
            text = f"there is no history in {self._state} yet. It begins when a tracker has that folder as its --state"
            raise web.HTTPNotFound(text=printable(str(error) if is_cluster(self._state) else text)) from None
        except FramebusError as error:
            raise web.HTTPServiceUnavailable(text=printable(str(error))) from None

    def _content(self, database: sqlite3.Connection, query: Query) -> bytes:
        page = {
            "since": query.question.since,
            "until": query.question.until,
            "serves_snapshots": bool(self._snapshots),
            "choices": content.choices(database, self._channels, query.question.selection),
            "events": content.events(database, query, lambda name: bool(self._snapshot_file(name))),
            "charts": content.charts(database, query.question, query.charts),
        }
        return msgspec.json.encode(page)

    async def _snapshot(self, request: web.Request) -> web.FileResponse:
        if path := await asyncio.to_thread(self._snapshot_file, request.match_info["name"]):
            return web.FileResponse(path)
        raise web.HTTPNotFound(text="there is no such snapshot")

    def _snapshot_file(self, name: str) -> Path | None:
        match = SNAPSHOT_NAME.fullmatch(name)
        if not (self._snapshots and match and Selection(self._channels).has_channel(match["channel"])):
            return None
        path = Path(self._snapshots, name)
        return path if os.path.isfile(path) and not os.path.islink(path) else None
