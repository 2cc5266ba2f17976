"""What a real camera sends: 1080p at 25 frames a second and 4 Mbit/s, with sensor noise and a burned-in clock.

The scene is a car park with one parked car. Now and then, someone walks across it.
"""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

FRAME_RATE, GOP = 25, 50
PARKED_LEFT_OF = 640
"""The parked car's box ends left of this column. The walker's box starts right of it."""
LINES = {f"x{x}": [[x, 0], [x, 1]] for x in (0.75, 0.85)} | {f"y{y}": [[0, y], [1, y]] for y in (0.55, 0.9)}
"""The walker crosses each once."""

_ENTERING = 10  # frames at the start of the walk, before the walker is in view
_WALK, _CAR = "clips/person-bicycle-car-detection-7sec.mp4", "clips/car-detection.mp4"
_CLOCK = r"drawtext=font=mono:fontsize=44:fontcolor=white:borderw=2:x=40:y=30:text='%{pts\:gmtime\:1772366400}'"
_ENCODERS = {
    "H.264": "-c:v libx264 -preset superfast -threads 1 -x264-params scenecut=0",
    "HEVC": "-c:v libx265 -preset ultrafast -x265-params log-level=error:scenecut=0:open-gop=0:wpp=0:info=0",
}
_CONSTANT = {"H.264": ":nal-hrd=cbr", "HEVC": ":strict-cbr=1"}


@dataclass(frozen=True)
class Footage:
    """`visits` periods of `period` frames. In each, the walk starts at frame `start` and lasts for `busy` frames."""

    name: str
    period: int
    start: int
    busy: int
    visits: int = 1
    codec: Literal["H.264", "HEVC"] = "H.264"
    rate: Literal["VBR", "CBR"] = "VBR"

    @property
    def frames(self) -> int:
        return self.period * self.visits

    @property
    def seconds(self) -> float:
        return self.frames / FRAME_RATE

    @property
    def coding(self) -> str:
        return f"{self.codec} {self.rate}"

    def visit(self, frame: int) -> int:
        """The number of the last visit that had begun by that frame of the looped footage."""
        return (frame - self.start) // self.period

    def shows_walker(self, frame: int) -> bool:
        return self.is_busy(frame) and self.is_busy(frame - _ENTERING)

    def is_busy(self, frame: int) -> bool:
        return 0 <= frame % self.period - self.start < self.busy

    def clip(self, data: Path, folder: Path) -> Path:
        """Encodes the footage, unless `folder` has it already."""
        path = folder / f"{self.name}-{self.codec.replace('.', '')}-{self.rate}.mp4".lower()
        if not path.exists():
            inputs = "-i", str(data / _WALK), "-ss", "17.2", "-t", "1", "-i", str(data / _CAR)
            output = *self._encoder().split(), "-frames:v", str(self.frames), "-an", "-f", "mp4"
            command = "ffmpeg", "-nostdin", "-y", "-v", "error", *inputs, "-filter_complex", self._scene(), *output
            subprocess.run([*command, unfinished := path.with_suffix(".part")], check=True)
            unfinished.rename(path)
        return path

    def _scene(self) -> str:
        """The empty car park is the walk's first frame, held before the walk and after it."""
        after, retime = self.period - self.start - self.busy, f"settb=1/{FRAME_RATE},setpts=N"
        return (
            "[1:v]trim=end_frame=1,crop=180:290:300:24,scale=124:200,format=yuva420p,"
            "geq=p(X\\,Y):a='255*min(1,min(min(X,W-X),min(Y,H-Y))/12)',setpts=0[car];"
            f"[0:v]trim=start=1,setpts=PTS-STARTPTS,fps={FRAME_RATE}[lot];[lot][car]overlay=90:170,split[a][b];"
            f"[a]trim=end_frame={self.busy},loop={self.start}:1[walk];"
            f"[b]trim=end_frame=1,loop={after}:1[empty];"
            f"[walk][empty]concat,{retime},trim=end_frame={self.period},loop={self.visits}:{self.period},{retime},"
            f"scale=1920:1080,setsar=1,noise=c0s=5:c0f=t,{_CLOCK}"
        )

    def _encoder(self) -> str:
        """As in a camera, the encoder does not look ahead, and makes no B-frames."""
        rate = f"{_CONSTANT[self.codec]} -maxrate 4M -bufsize 4M" if self.rate == "CBR" else " -maxrate 8M -bufsize 8M"
        return f"{_ENCODERS[self.codec]}{rate} -b:v 4M -tune zerolatency -r {FRAME_RATE} -g {GOP} -bf 0"


QUIET = Footage("quiet", period=1500, start=515, busy=150)
"""Busy for 6 s of a minute."""
CODINGS = [QUIET, replace(QUIET, rate="CBR"), replace(QUIET, codec="HEVC"), replace(QUIET, codec="HEVC", rate="CBR")]
BUSY = Footage("busy", period=150, start=0, busy=150, visits=2)
ARRIVALS = Footage("arrivals", period=215, start=140, busy=75, visits=10, rate="CBR")
"""Arrivals at ten phases of the GOP. At a constant bit rate, packet sizes give no early sign of them."""
