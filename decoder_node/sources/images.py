"""An image, or a folder of them, as one channel. Pillow reads them: it knows CMYK, EXIF and tiled HEIC."""

import logging
import os
import warnings
from collections.abc import Callable, Generator
from functools import partial

import av
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from common.geometry import MAX_SIDE
from common.log import printable
from decoder_node.errors import SourceError
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.picture import Filled, Picture, Slots
from decoder_node.sources import folders
from decoder_node.sources.source import Source

log = logging.getLogger(__name__)

_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP", "PPM", "GIF")

register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # we have a limit of our own
warnings.filterwarnings("ignore", module="PIL")  # about metadata that we have no use for


def pictures(source: Source, slots: Slots, on_damage: Callable[[], None]) -> Generator[Picture, None, None]:
    """An unreadable image in a folder is reported and skipped. It keeps its index, so the others keep theirs."""
    (root,), fitter = source.locations, Fitter(slots.crop)

    def fill(path: str, name: str) -> Filled | None:
        try:
            frame = _read(path)
        except Exception as error:  # each of Pillow's plugins has its own
            reason = "it is damaged, or no image" if isinstance(error, UnidentifiedImageError) else error
            if path == root:
                raise SourceError(f"{name}: {reason}") from None
            log.warning("skipped %s: %s", name, reason)
            on_damage()
            return None
        planes, placement = fitter.fit(frame, 1.0, slots.canvas)
        return Filled(slots.write(planes), placement, lambda: (frame, False))

    for path in folders.images_in(root):
        name = source.name if path == root else os.path.join(source.name, printable(os.path.relpath(path, root)))
        yield Picture("software", None, partial(fill, path, name), name)


def _read(path: str) -> av.VideoFrame:
    with Image.open(path, formats=_FORMATS) as stored:
        if max(stored.size) > MAX_SIDE:
            raise ValueError(f"{stored.width}×{stored.height} is beyond the limit of {MAX_SIDE}×{MAX_SIDE}")
        ImageOps.exif_transpose(stored, in_place=True)
        image: Image.Image = stored
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip and not scale
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return av.VideoFrame.from_numpy_buffer(np.asarray(image if image.mode == "RGB" else image.convert("RGB")))
