"""A source's pictures through NVDEC. Only the small picture comes back to the host, unless views are cut from it."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import av

from common.bus.layout import Pixels
from common.errors import FramebusError
from common.geometry import Rect
from decoder_node.backends.annex_b import AnnexB
from decoder_node.backends.ffmpeg_decoder import decode_alone
from decoder_node.backends.nvdec.context import Context
from decoder_node.backends.nvdec.decoder import CODECS, Decoder
from decoder_node.backends.nvdec.surfaces import Decoded, Scaling
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.original import HostOriginal
from decoder_node.picture.picture import Decode, Filled, Kept, Packets, Picture, Slots
from decoder_node.picture.placement import Placement
from decoder_node.sources.container import Video
from decoder_node.sources.packets.timestamps import is_leading

_COLOUR_TAGS = "colorspace", "color_range", "color_trc", "color_primaries"
_BUNCH = 8


@contextmanager
def open_decoder(video: Video, slots: Slots, reference: Callable[[], av.VideoFrame]) -> Iterator[Decode]:
    first, fitter = reference(), Fitter()
    name, orientation = video.stream.codec_context.codec.canonical_name, Orientation.of(first)
    if name not in CODECS:
        raise FramebusError(f"NVDEC is not used for {name}")

    def place(width: int, height: int) -> Placement:
        return Placement.of(width, height, video.pixel_aspect, orientation, slots.canvas, slots.crop)

    def scaling(width: int, height: int) -> Scaling:
        if slots.keeps_pictures:
            return Scaling.none(width, height)
        at = place(width, height)
        return Scaling(at.stored_crop or Rect(0, 0, width, height), *orientation.size(at.rect.width, at.rect.height))

    def download(decoded: Decoded) -> Pixels:
        fit = fitter.cut if decoded.is_whole else fitter.paint
        return fit(frames.scaled(decoded), place(decoded.width, decoded.height))

    def keep(decoded: Decoded) -> Kept | None:
        at = place(decoded.width, decoded.height)
        return Kept(HostOriginal(frames.scaled(decoded)), at) if decoded.is_whole else None

    def fill(decoded: Decoded) -> Filled:
        slot, at = slots.write(pixels := download(decoded)), place(decoded.width, decoded.height)
        return Filled(slot, at, lambda: pixels, lambda: (frames.scaled(decoded), not decoded.is_whole))

    def decode(packets: Packets) -> Generator[Picture, None, None]:
        for decoded in frames.of(packets):
            video.note_frame(decoded.width, decoded.height)
            if not video.settings.fps:
                decoded.scaled()  # it is wanted, so there is no need to poll for its status
            if damaged := decoded.is_damaged():
                video.on_damage()
            yield Picture(
                "nvdec",
                None if first.pts is None else video.seconds(decoded.pts),  # a raw stream's are invented
                None if damaged and video.source.camera else partial(fill, decoded),
                download=partial(download, decoded),
                keep=partial(keep, decoded),
            )

    with Context() as context, closing(_Frames(video, first, context, scaling)) as frames:
        yield decode


def _bunch(video: Video) -> int:
    """How many frames to download at a time. More than one only for a file whose frames are all analysed."""
    source, settings = video.source, video.settings
    return 1 if source.camera or source.pipe or settings.live or settings.fps or settings.doze else _BUNCH


class _Frames:
    """The frames that a player shows, with the colour tags that FFmpeg gives them.

    A decoder's scaling is fixed. After a change of canvas the next key frame starts a new one, and until then the CPU
    scales the frames a second time.
    """

    def __init__(
        self, video: Video, first: av.VideoFrame, context: Context, scaling: Callable[[int, int], Scaling]
    ) -> None:
        codec = video.stream.codec_context
        self._video, self._like, self._size = video, first, (first.width, first.height)
        in_order = bool(video.units) and not codec.has_b_frames
        self._annex_b = AnnexB(video.stream)
        self._decoder = Decoder(context, codec.codec.canonical_name, in_order, scaling, _bunch(video))
        self._key: av.Packet[Any] | None = None
        self._hidden: set[int | None] = set()  # by an edit list
        self._repeats = 0

    def of(self, packets: Packets) -> Iterator[Decoded]:
        video = self._video
        if self._key is not None:  # from the run before
            self._start_afresh()
        restart: av.Packet[Any] | None = None  # the key frame to start the next decoder with
        for packet in video.from_key_frame(packets, self._like.pts):
            if restart is not None and not is_leading(packet, restart):  # those need the old decoder's references
                yield from self._restart(restart)
                restart = None
            if packet.is_discard:
                self._hidden.add(packet.pts)
            if is_key := video.is_key_frame(packet):
                self._key = packet
            yield from self._decode(packet)
            order_is_known = video.seconds(packet.pts) is not None or not video.stream.codec_context.has_b_frames
            if is_key and order_is_known and self._decoder.outdated:
                restart = packet
        yield from self._shown(self._decoder.drain())

    def scaled(self, decoded: Decoded) -> av.VideoFrame:
        frame = decoded.scaled()
        for tag in _COLOUR_TAGS:
            setattr(frame, tag, getattr(self._like, tag))
        return frame

    def close(self) -> None:
        self._decoder.close()

    def _restart(self, key: "av.Packet[Any]") -> Iterator[Decoded]:
        yield from self._shown(self._decoder.drain())
        self._start_afresh(repeats=1)
        yield from self._decode(key)

    def _start_afresh(self, repeats: int = 0) -> None:
        self._decoder.restart()
        self._annex_b, self._repeats = AnnexB(self._video.stream), repeats

    def _decode(self, packet: "av.Packet[Any]") -> Iterator[Decoded]:
        if (unit := self._annex_b.convert(packet)) is None:
            self._video.on_damage()
        else:
            yield from self._shown(self._decoder.decode(unit, packet.pts))

    def _shown(self, frames: list[Decoded]) -> Iterator[Decoded]:
        fresh, self._repeats = frames[self._repeats :], max(0, self._repeats - len(frames))
        for decoded in fresh:
            if self._key is not None and self._size != (size := (decoded.width, decoded.height)):
                self._like, self._size = decode_alone(self._video, self._key) or self._like, size
            if decoded.pts not in self._hidden:
                yield decoded
