"""Clips in which each picture spells its number, and a decoder's player that runs in this process and reads them."""

import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from common.bus.protocol import Counters, Welcome
from common.geometry import Canvas
from decoder_node.backends.choice import Backends
from decoder_node.picture.collector import PictureCollector
from decoder_node.player import Player
from decoder_node.position import Position
from decoder_node.settings import DecoderSettings
from decoder_node.sources.source import Source
from tests.support.processes import program

_SIDE = 32
_DIGITS = "32+12*if(lt(X,W/2),mod(N+{0},16),mod(floor((N+{0})/16),16))"


def pictures(count, first=0, size="160x96", rate=25):
    """FFmpeg's input options. The two halves of a picture are the digits of its number, in base 16."""
    digits = f"geq=lum='{_DIGITS.format(first)}':cb=128:cr=128,scale={size}:flags=neighbor,setsar=1"
    return ["-f", "lavfi", "-i", f"color=s=16x8:r={rate},format=yuv420p,{digits}", "-frames:v", count]


def x264(parameters):
    return ["-c:v", "libx264", "-crf", 10, "-preset", "veryfast", "-x264-params", f"threads=1:scenecut=0:{parameters}"]


def x265(parameters):
    quiet = "log-level=none:pools=none:frame-threads=1:scenecut=0"
    return ["-c:v", "libx265", "-crf", 10, "-preset", "veryfast", "-x265-params", f"{quiet}:{parameters}"]


def number(luma):
    """None unless every part of the picture agrees."""
    halves = [(half.astype(float) - 32) / 12 for half in (luma[:, 2:12], luma[:, -12:-2])]
    low, high = digits = [round(half.mean()) for half in halves]
    true = all(np.abs(half - digit).max() < 0.45 for half, digit in zip(halves, digits, strict=True))
    return low + 16 * high if true else None


class Shown(NamedTuple):
    frame: int
    pts: float
    number: int | None
    key: bool = False


def shown_by_ffmpeg(path):
    """What FFmpeg's own command makes of a file."""
    filters = f"scale={_SIDE}:{_SIDE}:out_range=tv,format=yuv420p,showinfo"
    command = "-nostdin", "-i", path, "-an", "-vf", filters, "-fps_mode", "passthrough", "-f", "rawvideo", "-"
    done = subprocess.run([program("ffmpeg"), *command], capture_output=True, check=True)
    facts = re.findall(r"pts_time:(\S+) .*? iskey:(\d)", done.stderr.decode(errors="replace"))
    lumas = np.frombuffer(done.stdout, np.uint8).reshape(-1, _SIDE * 3 // 2, _SIDE)[:, :_SIDE]
    return [
        Shown(index, float(seconds) - float(facts[0][0]), number(luma), key == "1")
        for index, (luma, (seconds, key)) in enumerate(zip(lumas, facts, strict=True))
    ]


@dataclass
class Playback(PictureCollector):
    """Stands in for a decoder's pool and its link, and keeps what they were given."""

    shown: list[Shown] = field(default_factory=list)
    statuses: list[tuple[str, str]] = field(default_factory=list)
    counters: Counters = field(default_factory=Counters)
    decoder: str = ""
    generation = unused = 0
    dozing = False

    def play(self, source, recording=False, **options):
        """A camera is played until `max_frames`, or until it first goes offline."""
        settings = DecoderSettings(**{"decoder": "software"} | options)
        link = SimpleNamespace(counters=self.counters, watched=False, outdated=False, touch=lambda: None)
        link.report, link.report_dozing = self._report, partial(setattr, self, "dozing")
        source = Source.parse(str(source)).as_recording() if recording else Source.parse(str(source))
        with (
            Backends(settings.decoder, Welcome(b"token", self.canvas, "memfd", None, 2)) as backends,
            suppress(_Offline),
        ):
            Player(source, settings, link, backends, self, Position(), SimpleNamespace(tiles=None)).play()
        return self

    def lend(self, ready, position):
        self.shown.append(Shown(ready.frame, ready.pts, number(self.pictures.pop().y)))

    def make_room(self):
        return True

    def wait_for_all(self):
        pass

    def _report(self, state, reason="", decoder=None, **_):
        self.statuses.append((state, reason))
        self.decoder = decoder or self.decoder
        if state == "offline":
            raise _Offline


class _Offline(Exception):
    pass


def playback():
    return Playback(Canvas(_SIDE, _SIDE))


def play(source, **options):
    return playback().play(source, **options)
