"""Compares software and GPU decoding of a test clip. These run in a subprocess, because a driver may crash."""

import os
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path

import av
import numpy as np

from common.bus.layout import Planes
from common.bus.protocol import Welcome
from common.errors import FramebusError
from common.geometry import Canvas
from common.gpu.comparison import difference
from common.gpu.va import Display
from decoder_node.backends import software
from decoder_node.backends.choice import Backends
from decoder_node.backends.vpl import backend
from decoder_node.backends.vpl.session import Session
from decoder_node.picture.collector import PictureCollector
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source

CODECS = {
    "H.264": ("libx264", "yuv420p"),
    "HEVC": ("libx265", "yuv420p"),
    "HEVC 10-bit": ("libx265", "yuv420p10le"),
    "VP9": ("libvpx-vp9", "yuv420p"),
    "AV1": ("libsvtav1", "yuv420p"),
    "MJPEG": ("mjpeg", "yuvj420p"),
}
_FRAMES, _WIDTH, _HEIGHT = 5, 320, 240
_CANVAS = Canvas(256, 256)


def media_driver(render_node: str) -> str:
    with Display(render_node) as display:
        return display.driver


def start_vpl(render_node: str) -> None:
    with Display(render_node) as display, Session(display):
        pass


def software_codecs() -> list[str]:
    """Those whose test clip FFmpeg decodes in full."""
    with tempfile.TemporaryDirectory() as folder:
        return [codec for codec in CODECS if len(_decode(_write_clip(codec, folder), None)) == _FRAMES]


def compare(codec: str, render_node: str, live: bool) -> float:
    """By how many levels the GPU's worst frame differs from FFmpeg's."""
    with tempfile.TemporaryDirectory() as folder, Display(render_node) as display:
        clip = _write_clip(codec, folder)
        expected, got = _decode(clip, None), _decode(clip, display, live)
    if len(got) != len(expected):
        raise FramebusError(f"the GPU gave {len(got)} frames of {len(expected)}")
    return max(difference(one, other, _CANVAS.place(1)) for one, other in zip(expected, got, strict=True))


def try_backend(settings: DecoderSettings, render_node: str | None, source: Source | None = None) -> None:
    """Raise unless `settings.decoder` gives a picture of the source, or of a test clip."""
    with tempfile.TemporaryDirectory() as folder:
        source = source or Source("video", "a test clip", (os.fspath(_write_clip("H.264", folder)),))
        with (
            Backends(settings.decoder, Welcome(b"", _CANVAS, "memfd", render_node, 2)) as backends,
            Video(source, settings, lambda: None) as video,
            closing(backends.pictures(video, PictureCollector(_CANVAS))) as pictures,
        ):
            next(pictures)


def _decode(clip: Path, display: Display | None, live: bool = False) -> list[Planes]:
    collector = PictureCollector(_CANVAS)
    with (
        Video(Source.parse(str(clip)), DecoderSettings(live=live), lambda: None) as video,
        backend.open_decoder(video, collector, lambda: software.first_frame(video), display)
        if display
        else nullcontext(software.open_decoder(video, collector)) as decode,
    ):
        for picture in decode(video.packets()):
            if picture.fill:
                picture.fill()
    return collector.pictures


def _write_clip(codec: str, folder: str) -> Path:
    (encoder, pixel_format), path = CODECS[codec], Path(folder, "clip.mkv")
    random = np.random.default_rng(0)
    with av.open(os.fspath(path), "w") as container:
        stream = container.add_stream(encoder, 25)
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = _WIDTH, _HEIGHT, pixel_format
        for _ in range(_FRAMES):
            patches = random.integers(30, 225, (_HEIGHT // 40, _WIDTH // 40, 3), np.uint8).repeat(40, 0).repeat(40, 1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(patches, "rgb24")))
        container.mux(stream.encode())
    return path
