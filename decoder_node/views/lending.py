"""Lends a frame whose full-size picture is kept until its result is out."""

from functools import partial
from typing import Self

from msgspec import UNSET, structs

from common.bus.protocol import Ready
from common.bus.views import max_kept
from common.errors import UsageError
from common.tiles import Tiling
from decoder_node.bus.buffers import Allocate
from decoder_node.bus.link import Link
from decoder_node.bus.pool import Pool
from decoder_node.picture.picture import Picture
from decoder_node.position import Position
from decoder_node.views.cutter import Cutter
from decoder_node.views.tiles import Tiles


class Views:
    """Owns a channel's tiles and its cutter, which starts with the first frame that needs it."""

    def __init__(self, link: Link, pool: Pool, allocate: Allocate, tiling: Tiling | None) -> None:
        self._link, self._pool, self._allocate = link, pool, allocate
        self._cutter: Cutter | None = None
        self.tiles = Tiles(tiling, pool) if tiling else None
        if tiling and not link.welcome.stages:
            raise UsageError("the node is of an earlier release, which has no tiles: upgrade it")
        self.follow_node()

    @property
    def failure(self) -> Exception | None:
        """Why the cutter has broken the link off, if it has."""
        return self._cutter.failure if self._cutter else None

    def follow_node(self) -> None:
        """Stops the old cutter, and decides whether pictures are kept. Call it after each new `Welcome`."""
        self._stop()
        self._pool.keeps_pictures = len(self._link.welcome.stages) > 1 or self.tiles is not None

    def lend(self, ready: Ready, position: Position, picture: Picture, unchanged: list[int]) -> None:
        """`unchanged` are the tiles that need no inference."""
        cutter = self._cutter = self._cutter or Cutter(self._link, self._allocate, self._pool.live)
        if kept := picture.keep and picture.keep():
            number, whole = cutter.keep(kept), kept.placement
            most = max_kept(whole.width, whole.height, self._pool.live)
            self._pool.keep(ready.slot, partial(cutter.release, number), most)
            regions = self.tiles.regions(whole) if self.tiles else ()
            ready = structs.replace(ready, kept=number, tiles=regions or UNSET, unchanged=unchanged or UNSET)
        self._pool.lend(ready, position)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _stop(self) -> None:
        if self._cutter:
            self._cutter.close()
        self._cutter = None
