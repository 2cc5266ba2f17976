"""Tells images from videos from other files, by content first and by name second."""

import os
import re
from typing import Literal

FileType = Literal["image", "video", "other"]

JPEG_MAGIC = b"\xff\xd8\xff"
_IMAGE_MAGIC = re.compile(
    rb"\x89PNG|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(heic|heix|mif1|avif)|P[1-6]\s+[#\d]", re.DOTALL
)
VIDEO_MAGIC = re.compile(
    rb"....(ftyp|moov|mdat\0)|\x1aE\xdf\xa3|RIFF....AVI|FLV\x01|DHAV|YUV4MPEG2|\0\0\x01\xba", re.DOTALL
)
_TS_SYNC, _TS_PACKET_BYTES = b"G", 188
_IMAGES = {"avif", "bmp", "heic", "heif", "jfif", "jpe", "jpeg", "jpg", "pgm", "png", "ppm", "tif", "tiff", "webp"}
_VIDEOS = {"avi", "flv", "h264", "h265", "m4v", "mjpeg", "mjpg", "mkv", "mov", "mp4", "mts", "ts", "webm", "y4m"}
_SIDECARS = {"aae", "csv", "db", "ini", "json", "jsonl", "log", "srt", "txt", "xml", "xmp"}
_HEAD_BYTES, _JPEG_HEAD_BYTES = 1 << 12, 1 << 23


def classify(path: str) -> FileType:
    """Whatever might be a video counts as one, so that it is tried, and reported if it fails."""
    suffix, head = suffix_of(path), _head(path, _HEAD_BYTES)
    if head.startswith(JPEG_MAGIC):
        return "video" if suffix.startswith("mjp") or (suffix not in _IMAGES and _is_mjpeg(path, suffix)) else "image"
    if _IMAGE_MAGIC.match(head):
        return "image"
    if suffix in _VIDEOS or VIDEO_MAGIC.match(head) or head[::_TS_PACKET_BYTES].startswith(_TS_SYNC * 8):
        return "video"
    if suffix in _IMAGES:
        return "image"
    return "other" if suffix in _SIDECARS or (head and b"\0" not in head) else "video"


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _is_mjpeg(path: str, suffix: str) -> bool:
    """Whether a second JPEG follows the first. A photo with EXIF or MPF data does not count: it may embed others."""
    head = _head(path, _JPEG_HEAD_BYTES)
    photo = suffix not in _VIDEOS and (b"Exif\0" in head[:64] or b"MPF\0" in head[: 1 << 18])
    return not photo and JPEG_MAGIC in head[2:]


def _head(path: str, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError:  # its decoder will say so
        return b""
