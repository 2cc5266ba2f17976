"""Benchmark clips, made from any real one."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

SIZES = {"64": (64, 64, 30_000), "360p": (640, 360, 700_000), "1080p": (1920, 1080, 4_000_000)}


def make_clip(original: Path, size: str, folder: Path, repeats: int = 1) -> Path:
    """H.264 at a camera's bit rate, 25 frames a second: up to 250 frames of the original, `repeats` times over."""
    once, path = folder / f"{size}.mp4", folder / f"{size}-{repeats}.mp4"
    if not once.exists():
        with av.open(original) as source, av.open(once, "w") as target:
            stream = target.add_stream("libx264", 25, {"preset": "veryfast", "g": "50"})
            codec = stream.codec_context
            codec.width, codec.height, codec.bit_rate = SIZES[size]
            for index, frame in enumerate(islice(source.decode(video=0), 250)):
                scaled = frame.reformat(codec.width, codec.height, "yuv420p")
                fresh = av.VideoFrame.from_ndarray(scaled.to_ndarray(), "yuv420p")  # without its old time and type
                fresh.pts = index
                target.mux(stream.encode(fresh))
            target.mux(stream.encode())
    return path if path.exists() else repeat_clip(once, repeats, path)


def repeat_clip(clip: Path, repeats: int, path: Path) -> Path:
    with av.open(clip) as source, av.open(path, "w") as target:
        copy = target.add_stream_from_template(source.streams.video[0])
        for packet in repeated(source, repeats):
            packet.stream = copy
            target.mux(packet)
    return path


def repeated(container: InputContainer, repeats: int) -> Iterator["av.Packet[Any]"]:
    """The video's packets, `repeats` times over, with continuous timestamps."""
    packets = [packet for packet in container.demux(video=0) if packet.size]
    length = sum(packet.duration or 0 for packet in packets)
    for repeat in range(repeats):
        for packet in packets:
            copy = av.Packet(bytes(packet))
            copy.pts, copy.dts = (packet.pts or 0) + repeat * length, (packet.dts or 0) + repeat * length
            copy.time_base, copy.is_keyframe, copy.duration = packet.time_base, packet.is_keyframe, packet.duration
            yield copy


if __name__ == "__main__":
    print(make_clip(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])))
