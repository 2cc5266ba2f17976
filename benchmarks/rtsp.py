"""RTSP cameras that know when each frame was sent: one thread feeds them all to mediamtx."""

import heapq
import math
import re
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Self

import av
import psutil

from benchmarks.camera_footage import FRAME_RATE, GOP
from benchmarks.pipeline import cpu_seconds
from testkit.cameras import CameraServer

_PACKET_BYTES = 1452  # mediamtx would spend CPU time on splitting larger ones
_GOLDEN_RATIO = 0.618  # its multiples spread evenly over a cycle, however many there are


@cache
def _packets(clip: Path) -> list[bytes]:
    with av.open(clip) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


class _Camera:
    def __init__(self, clip: Path, first: int, address: str, stack: ExitStack) -> None:
        self._packets, self._first = _packets(clip), first
        self._target = av.open(address, "w", "rtsp", {"rtsp_transport": "tcp", "pkt_size": str(_PACKET_BYTES)})
        stack.callback(self._close)
        with av.open(clip) as source:
            self._stream = self._target.add_stream_from_template(source.streams.video[0])
        self._target.start_encoding()

    def send(self, frame: int) -> None:
        packet = av.Packet(self._packets[(self._first + frame) % len(self._packets)])
        packet.stream, packet.time_base, packet.is_keyframe = self._stream, Fraction(1, FRAME_RATE), frame % GOP == 0
        packet.pts = packet.dts = frame
        self._target.mux(packet)

    def _close(self) -> None:
        with suppress(av.FFmpegError):
            self._target.close()


class RtspCameras:
    """Camera `n` loops the clip from the key frame `starts[n]`, and sends in real time whatever its reader does.

    It waits for its reader, so a result's `frame` counts from that start. The cameras' key frames are out of step.
    """

    def __init__(self, clip: Path, starts: Sequence[int]) -> None:
        self._clip, self.starts, self._stopped = clip, starts, threading.Event()
        self._began: dict[int, float] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            settings = {"paths": {"all_others": {}}, "readTimeout": "10m", "writeQueueSize": 4096}
            self._server = stack.enter_context(CameraServer(folder, {}, None, **settings))
            self.addresses = [self._server.address(str(number)) for number in range(len(self.starts))]
            cameras = [_Camera(self._clip, *each, stack) for each in zip(self.starts, self.addresses, strict=True)]
            self._feeder = threading.Thread(target=self._feed, args=(cameras,))
            self._feeder.start()
            stack.callback(self._feeder.join)
            stack.callback(self._stopped.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def sent_at(self, camera: int, frame: int) -> float:
        """When the frame was due to be sent, so that a delay in sending also counts in its age."""
        return self._began[camera] + frame / FRAME_RATE

    def frames_sent(self, camera: int, since: float, until: float) -> range:
        return range(*(math.ceil((moment - self._began[camera]) * FRAME_RATE) for moment in (since, until)))

    def cpu_per_camera_second(self) -> float:
        """What mediamtx and the feeder have taken so far."""
        assert self._feeder.ident
        feeder = time.clock_gettime(time.pthread_getcpuclockid(self._feeder.ident))
        played = sum(time.time() - began for began in self._began.values())
        return (feeder + cpu_seconds([psutil.Process(self._server.pid)])) / played

    def _feed(self, cameras: Sequence[_Camera]) -> None:
        due: list[tuple[float, int, int]] = []
        while not self._stopped.wait(due[0][0] - time.time() if due else 0.05):
            for number in self._newly_read():
                self._began[number] = time.time() + 0.05 + number * _GOLDEN_RATIO % 1 * GOP / FRAME_RATE
                heapq.heappush(due, (self._began[number], number, 0))
            while due and due[0][0] <= time.time():
                _, number, frame = heapq.heappop(due)
                cameras[number].send(frame)
                heapq.heappush(due, (self.sent_at(number, frame + 1), number, frame + 1))

    def _newly_read(self) -> set[int]:
        if len(self._began) == len(self.starts):
            return set()
        return set(map(int, re.findall(r"is reading from path '(\d+)'", self._server.log()))) - set(self._began)
