"""Benchmark clips, made from any real one."""

from itertools import cycle, islice
from pathlib import Path

import av

SIZES = {"360p": (640, 360, 700_000), "1080p": (1920, 1080, 4_000_000)}


def make_clip(original: Path, size: str, frames: int, folder: Path) -> Path:
    """H.264 at a camera's bit rate, 25 frames a second."""
    path = folder / f"{size}.mp4"
    with av.open(original) as source, av.open(path, "w") as target:
        stream = target.add_stream("libx264", 25, {"preset": "veryfast", "g": "50"})
        codec = stream.codec_context
        codec.width, codec.height, codec.bit_rate = SIZES[size]
        for index, frame in enumerate(islice(cycle(source.decode(video=0)), frames)):
            scaled = frame.reformat(codec.width, codec.height, "yuv420p")
            fresh = av.VideoFrame.from_ndarray(scaled.to_ndarray(), "yuv420p")  # without its old time and type
            fresh.pts = index
            target.mux(stream.encode(fresh))
        target.mux(stream.encode())
    return path
