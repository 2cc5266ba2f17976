"""Simulated live cameras that use almost no CPU and know each frame's send time. They serve FLV over loopback TCP."""

import heapq
import io
import select
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Self

import av

from benchmarks.footage import repeated

_SECONDS = 150


@dataclass(frozen=True)
class FlvClip:
    """`chunks` has one frame each, in decode order. `stored_at` maps a display index to its index in `chunks`."""

    interval: float
    chunks: list[bytes]
    stored_at: list[int]


@cache
def flv_clip(clip: Path) -> FlvClip:
    """Remuxes a looped clip to FLV."""
    out, chunks, stamps = io.BytesIO(), list[bytes](), list[int]()
    with (
        av.open(clip) as source,
        av.open(out, "w", "flv", {"flush_packets": "1", "flvflags": "no_duration_filesize"}) as target,
    ):
        stream = source.streams.video[0]
        rate, copy = float(stream.average_rate or 25), target.add_stream_from_template(stream)
        for packet in islice(repeated(source, 1000), round(_SECONDS * rate)):
            stamps.append(packet.pts or 0)
            packet.stream, written = copy, out.tell()
            target.mux(packet)
            chunks.append(bytes(out.getbuffer()[written:]))
    return FlvClip(1 / rate, chunks, sorted(range(len(stamps)), key=stamps.__getitem__))


class Broadcast:
    """Each camera starts when its reader connects, and sends in real time even if the reader falls behind."""

    def __init__(self, clips: Sequence[FlvClip]) -> None:
        self._clips, self._stopped = clips, False
        self._listeners = [socket.create_server(("127.0.0.1", 0)) for _ in clips]
        self.addresses = [f"tcp://127.0.0.1:{listener.getsockname()[1]}" for listener in self._listeners]
        self._began: dict[int, float] = {}
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def sent_at(self, camera: int, frame: int) -> float:
        """When the frame was due to be sent, so that a delay in sending also counts in its age."""
        return self._began[camera] + self._clips[camera].stored_at[frame] * self._clips[camera].interval

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._thread.join()

    def _serve(self) -> None:
        waiting = {listener: camera for camera, listener in enumerate(self._listeners)}
        readers: dict[int, tuple[socket.socket, bytearray]] = {}
        due: list[tuple[float, int, int]] = []
        while not self._stopped:
            for listener in select.select(waiting, [], [], max(0, due[0][0] - time.time()) if due else 0.05)[0]:
                camera, (sock, _) = waiting.pop(listener), listener.accept()
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                readers[camera], self._began[camera] = (sock, bytearray()), time.time()
                heapq.heappush(due, (self._began[camera], camera, 0))
            while due and due[0][0] <= time.time():
                moment, camera, index = heapq.heappop(due)
                (sock, backlog), source = readers[camera], self._clips[camera]
                backlog += source.chunks[index]
                with suppress(OSError):
                    del backlog[: sock.send(backlog, socket.MSG_DONTWAIT)]
                if index + 1 < len(source.chunks):
                    heapq.heappush(due, (moment + source.interval, camera, index + 1))
        for sock in (*self._listeners, *(sock for sock, _ in readers.values())):
            sock.close()
