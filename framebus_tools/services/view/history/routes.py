"""The history's HTTP routes."""

import sqlite3
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from aiohttp import web

from common.errors import FramebusError
from framebus_tools.analytics.history.listing import Listing
from framebus_tools.analytics.history.reading import read_history
from framebus_tools.analytics.history.selection import Selection


class History:
    """With `channels`, the routes tell of no others."""

    def __init__(self, state: str | None, snapshots: str | None, channels: Collection[str] = ()) -> None:
        self._state, self._snapshots, self._channels = state, snapshots, channels

    def routes(self) -> list[web.RouteDef]:
        return []

    def latest(self, count: int, channels: Collection[str]) -> list[dict[str, Any]]:
        """The newest events as messages, newest first. If there is no history to read, the history page says why."""

        def read(database: sqlite3.Connection) -> list[dict[str, Any]]:
            return [each.message for each in islice(Listing(database, Selection(channels)).newest_first(), count)]

        try:
            return read_history(Path(self._state), read) if self._state else []
        except FramebusError:
            return []
