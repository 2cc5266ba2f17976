"""A channel's tiles, and the picture in which the motion gate sees as much detail as they show the model."""

from contextlib import closing

from common.bus.layout import Pixels
from common.geometry import MAX_SIDE, Canvas, PixelBox, Rect
from common.tiles import Tiling
from decoder_node.bus.pool import Pool
from decoder_node.picture.picture import Picture
from decoder_node.picture.placement import Placement


class Tiles:
    def __init__(self, tiling: Tiling, pool: Pool) -> None:
        self._tiling, self._pool = tiling, pool
        self._whole: Placement | None = None
        self._regions: tuple[Rect, ...] = ()

    def regions(self, whole: Placement) -> tuple[Rect, ...]:
        if whole != self._whole:
            self._whole, self._regions = whole, self._tiling.regions(whole.part, whole.canvas)
        return self._regions

    def detail(self, picture: Picture) -> tuple[Pixels, Placement] | None:
        """The frame at the tiles' magnification, for the motion gate. None if the frame has no tiles."""
        assert picture.keep
        if not (kept := picture.keep()):
            return None
        original, whole = kept
        with closing(original):
            if not self.regions(whole):
                return None
            zoom = self._zoom(whole)
            at = whole.view(whole.part, Canvas(whole.rect.width * zoom, whole.rect.height * zoom))
            return original.download(at), at

    def take_boxes(self, wait: bool) -> set[PixelBox] | None:
        """`Pool.take_boxes`, converted to the pixels of the picture that `detail` gives."""
        boxes, whole = self._pool.take_boxes(wait), self._whole
        if not (boxes and whole and self._regions):
            return boxes
        x, y, zoom = whole.rect.x, whole.rect.y, self._zoom(whole)
        return {((x1 - x) * zoom, (y1 - y) * zoom, (x2 - x) * zoom, (y2 - y) * zoom) for x1, y1, x2, y2 in boxes}

    def _zoom(self, whole: Placement) -> int:
        """How many times larger a tile shows an object than the whole view does, but no larger than it is."""
        part, rect, tile = whole.part, whole.rect, self._regions[0]
        of_tiles, own = (max(part.width / each.width, part.height / each.height) for each in (tile, rect))
        return max(1, min(round(min(of_tiles, own)), MAX_SIDE // max(rect.width, rect.height)))
