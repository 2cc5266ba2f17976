"""An image, or a folder of them, as one channel. Pillow reads them: it knows CMYK, EXIF and tiled HEIC."""

import logging
import os
import warnings
from collections.abc import Callable, Generator
from functools import lru_cache, partial
from typing import IO

import av
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from common.geometry import MAX_SIDE
from common.sanitize import printable
from decoder_node.errors import SourceError
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.original import HostOriginal
from decoder_node.picture.picture import Filled, Kept, Picture, Slots
from decoder_node.sources import folders
from decoder_node.sources.source import Source

log = logging.getLogger(__name__)

INTERVAL = 1 / 25  # for --live, --fps and a video of them, which need a rate
_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP", "PPM", "GIF")

register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # we have a limit of our own
warnings.filterwarnings("ignore", module="PIL")  # about metadata that we have no use for


def pictures(source: Source, slots: Slots, on_damage: Callable[[], None]) -> Generator[Picture, None, None]:
    """An unreadable image in a folder is reported and skipped. It keeps its index, so the others keep theirs."""
    (root,), fitter, load = source.locations, Fitter(slots.crop), lru_cache(1)(_frame)

    def fill(path: str, name: str) -> Filled | None:
        try:
            frame = load(path, name)
        except Exception as error:  # each of Pillow's plugins has its own
            reason = "it is damaged, or no image" if isinstance(error, UnidentifiedImageError) else error
            if path == root:
                raise SourceError(f"{name}: {reason}") from None
            log.warning("skipped %s: %s", name, reason)
            on_damage()
            return None
        planes, placement = fitter.fit(frame, 1.0, slots.canvas)
        return Filled(slots.write(planes), placement, lambda: planes, lambda: (frame, False))

    def keep(path: str, name: str) -> Kept:
        return Kept(HostOriginal(frame := load(path, name)), fitter.place(frame, 1.0, slots.canvas))

    for path in _listed(source, on_damage) if os.path.isdir(root) else [root]:
        name = source.name if path == root else os.path.join(source.name, printable(os.path.relpath(path, root)))
        yield Picture("software", None, partial(fill, path, name), name, path=path, keep=partial(keep, path, name))


def read(file: str | IO[bytes], on_more: Callable[[], None] = lambda: None) -> Image.Image:
    """Reads an image upright and in RGB. `on_more` is called if the file holds further pictures."""
    with Image.open(file, formats=_FORMATS) as stored:
        if max(stored.size) > MAX_SIDE:
            raise ValueError(f"{stored.width}×{stored.height} is beyond the limit of {MAX_SIDE}×{MAX_SIDE}")
        if stored.format != "MPO" and getattr(stored, "is_animated", False):  # a photo's others are previews
            on_more()
        ImageOps.exif_transpose(stored, in_place=True)
        image: Image.Image = stored
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip and not scale
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return image if image.mode == "RGB" else image.convert("RGB")


def _frame(path: str, name: str) -> av.VideoFrame:
    on_more = partial(log.warning, "%s: it holds several pictures, and only the first is analysed", name)
    return av.VideoFrame.from_numpy_buffer(np.asarray(read(path, on_more)))


def _listed(source: Source, on_damage: Callable[[], None]) -> list[str]:
    entries = folders.scan(source.locations[0])
    if not source.surveyed:
        folders.log_left_out(entries)
        for entry in entries:
            if entry.kind == "video":
                log.warning(
                    "left out %s: one channel reads only a folder's images. `run -i` takes videos too", entry.path
                )
            elif entry.kind == "unreadable":
                log.warning("skipped %s: %s", entry.path, entry.reason)
                on_damage()
    return [entry.path for entry in entries if entry.kind == "image"]
