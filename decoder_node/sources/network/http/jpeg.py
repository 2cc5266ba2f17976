"""Makes each of a camera's pictures a whole JPEG, or else one that FFmpeg will refuse and count as damage."""

import io

import av

from decoder_node.sources.packets.extra_codec import MAX_PIXELS

_START, _END = b"\xff\xd8", b"\xff\xd9"
_DAMAGED = _START + _END


def as_jpeg(picture: bytes) -> bytes:
    if not picture.startswith(_START):
        return _convert(picture)
    return picture if picture.endswith(_END) or _is_whole(picture) else _DAMAGED


def _is_whole(jpeg: bytes) -> bool:
    """Some cameras never send the end marker. FFmpeg would fill up a picture that was cut short, and say nothing."""
    codec = av.CodecContext.create("mjpeg", "r")
    codec.options = {"err_detect": "explode", **MAX_PIXELS}
    try:
        return bool(codec.decode(av.Packet(jpeg)))
    except av.FFmpegError:
        return False


def _convert(picture: bytes) -> bytes:
    """One stream may mix formats, as with a PNG that says "no signal"."""
    from decoder_node.sources import images  # Pillow is large

    try:
        images.read(io.BytesIO(picture)).save(jpeg := io.BytesIO(), "JPEG", quality=100, subsampling=0)
    except Exception:  # each of Pillow's plugins has its own
        return _DAMAGED
    return jpeg.getvalue()
