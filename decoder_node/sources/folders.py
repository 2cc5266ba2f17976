"""Tells images from videos from the other files in a folder, by content first and by name second."""

import os
import re
from collections.abc import Iterator
from typing import Literal

from decoder_node.errors import SourceError

Kind = Literal["image", "video", "other"]

_IMAGE_MAGIC = re.compile(
    rb"\x89PNG|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(heic|heix|mif1|avif)", re.DOTALL
)
_JPEG_MAGIC = b"\xff\xd8\xff"
_IMAGES = {"avif", "bmp", "heic", "heif", "jpeg", "jpg", "pgm", "png", "ppm", "tif", "tiff", "webp"}
_VIDEOS = {"avi", "flv", "h264", "h265", "m4v", "mjpeg", "mjpg", "mkv", "mov", "mp4", "mts", "ts", "webm", "y4m"}
_VIDEO_MAGIC = re.compile(rb"....ftyp|\x1aE\xdf\xa3|RIFF....AVI", re.DOTALL)
_SIDECARS = {"aae", "csv", "db", "ini", "json", "jsonl", "log", "lrf", "lrv", "srt", "thm", "txt", "xml", "xmp"}
_CLUTTER = (".", "@eaDir", "__MACOSX")
_HEAD_BYTES = 1 << 18


def classify(path: str) -> Kind:
    """Whatever might be a video counts as one, so that it is tried, and reported if it fails."""
    suffix = os.path.splitext(path)[1][1:].lower()
    head = _head(path)
    if head.startswith(_JPEG_MAGIC):  # a photo may have more pictures in it, and MJPEG is nothing but pictures
        photo = suffix in _IMAGES or b"Exif\0" in head[:64] or b"MPF\0" in head or _JPEG_MAGIC not in head[2:]
        return "image" if photo and not suffix.startswith("mjp") else "video"
    if _IMAGE_MAGIC.match(head):
        return "image"
    if suffix in _VIDEOS or _VIDEO_MAGIC.match(head):
        return "video"
    if suffix in _IMAGES:
        return "image"
    return "other" if head and b"\0" not in head else "video"


def scan(folder: str) -> Iterator[tuple[str, Kind]]:
    """The files below a folder, with 2 before 10. Hidden files and sidecars are left out."""
    from natsort import natsorted  # most decoders list no folder

    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=unreadable.append):
        folders[:] = natsorted(name for name in folders if not name.startswith(_CLUTTER))
        for name in natsorted(files):
            if not name.startswith(_CLUTTER) and os.path.splitext(name)[1][1:].lower() not in _SIDECARS:
                path = os.path.join(parent, name)
                yield path, "other" if os.path.exists(path) and not os.path.isfile(path) else classify(path)
    if unreadable:
        raise SourceError(f"{unreadable[0].filename}: {unreadable[0].strerror}")


def images_in(root: str) -> list[str]:
    """The images below a folder, or else the one file."""
    return [path for path, kind in scan(root) if kind == "image"] if os.path.isdir(root) else [root]


def _head(path: str) -> bytes:
    if not os.path.isfile(path):  # reading a pipe would use it up
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:  # its decoder will say so
        return b""
