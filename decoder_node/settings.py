"""What users can set on a decoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property
from typing import Any, Literal

import msgspec

from common.bus.protocol import Camera, FilterOverrides
from common.errors import UsageError
from common.geometry import Fractions
from common.options import numbers, option
from common.text import read_secret
from common.tiles import Tiling
from decoder_node.times.start_time import Pattern, parse_start_time
from decoder_node.times.zones import parse_zone


@dataclass(frozen=True, kw_only=True, repr=False)
class DecoderSettings:
    decoder: Literal["auto", "vpl", "nvdec", "software"] = option(
        "auto", "vpl is for Intel's GPUs, nvdec for NVIDIA's."
    )
    max_frames: int | None = option(None, "Frames to analyse from each source. Default: all.", "-fr", limits=(1, 2**53))
    fps: float | None = option(
        None, "Analyse at most this many frames a second. A still picture is polled at it.", limits=(0.001, 10_000)
    )
    key_frames_only: bool = option(False, "Decode and analyse only the key frames.")
    motion_gate: bool = option(False, "Give a frame that has not changed the objects of the last that had.")
    doze: bool = option(False, "While nothing changes, decode only the key frames. Catch up when something does.")
    crop: str | None = option(
        None, "Analyse only this part, in fractions of the frame.", "--roi", metavar="X1,Y1,X2,Y2"
    )
    tiles: str | None = option(
        None, "Also analyse overlapping tiles, for small objects: columns by rows, or auto.", metavar="CxR"
    )
    live: bool = option(False, "Play a file at its own pace, and drop frames as a camera would.")
    loop: bool = option(False, "Repeat a file for ever.")
    start_time: str | None = option(
        None, "When a file starts: a time, or a strftime pattern of its name. Default: its own date.", metavar="TIME"
    )
    source_timezone: str | None = option(
        None, "The zone of a file's time, if that states none. Default: the local one.", metavar="ZONE"
    )
    user: str | None = option(None, "The cameras' user name.", metavar="NAME")
    password: str | None = option(None, "Their password, not encoded. Safer in FRAMEBUS_PASSWORD.", metavar="TEXT")
    password_file: str | None = option(None, "A file that holds the password.", metavar="FILE")
    rtsp_transport: Literal["tcp", "udp", "tls"] = option("tcp", "How RTSP travels.")
    source_timeout: float = option(5.0, "Seconds to wait for a camera to open, or to send.", limits=(0.1, 600))
    ffmpeg_option: tuple[str, ...] = option((), "An input option for FFmpeg. Repeatable.", metavar="KEY=VALUE")

    def __post_init__(self) -> None:
        _ = self.crop_fractions, self.tiling, self.start, self.zone
        if not all(key and equals for key, equals, _ in (text.partition("=") for text in self.ffmpeg_option)):
            raise UsageError("write each --ffmpeg-option as KEY=VALUE")
        if self.key_frames_only and self.decoder not in ("auto", "software"):
            raise UsageError(f"--key-frames-only decodes in software, so it cannot go with --decoder {self.decoder}")
        if self.key_frames_only and self.doze:
            raise UsageError("--doze decodes every frame while something moves, so it cannot go with --key-frames-only")
        if self.user and self.secret is None:
            raise UsageError("--user needs --password or --password-file")

    @property
    def ffmpeg_options(self) -> dict[str, str]:
        return {key.lstrip("-"): value for key, _, value in (text.partition("=") for text in self.ffmpeg_option)}

    @property
    def verifies_tls(self) -> bool:
        """Cameras sign their own certificates, so nothing is verified unless FFmpeg's option says so."""
        options = self.ffmpeg_options
        return options.get("tls_verify", options.get("verify", "0")).lower() not in ("0", "false", "no", "off")

    @cached_property
    def crop_fractions(self) -> Fractions | None:
        if self.crop is None:
            return None
        x1, y1, x2, y2 = numbers(self.crop, "--crop", 4)
        if not (0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1):
            raise UsageError("--crop is left, top, right, bottom, as fractions of the frame from 0 to 1")
        return x1, y1, x2, y2

    @cached_property
    def tiling(self) -> Tiling | None:
        return None if self.tiles is None else Tiling.parse(self.tiles)

    @cached_property
    def start(self) -> datetime | Pattern | None:
        return None if self.start_time is None else parse_start_time(self.start_time)

    @cached_property
    def zone(self) -> tzinfo | None:
        return None if self.source_timezone is None else parse_zone(self.source_timezone)

    @cached_property
    def secret(self) -> str | None:
        return read_secret(self.password_file, self.password)


def settings_for(camera: Camera, given: Mapping[str, Any]) -> DecoderSettings:
    """`given` holds flags and the environment. Keys that this release does not know are left out."""
    if camera.own.keys() & FilterOverrides.__struct_fields__:
        raise UsageError("the node is of an earlier release, and would not apply this camera's filter: upgrade it")
    values = {**camera.defaults, **given, **camera.own}
    if "password" in camera.own:
        values.pop("password_file", None)
    return msgspec.convert(values, DecoderSettings)
