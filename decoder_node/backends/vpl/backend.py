"""A source's pictures through oneVPL: exported as they are for `dmabuf`, downloaded for `memfd`."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Self

import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange

from common.bus.layout import Planes
from common.gpu.va import Colours, Display, VaError
from decoder_node.backends.vpl.abi import MFX
from decoder_node.backends.vpl.access_units import AccessUnits, seconds
from decoder_node.backends.vpl.decoder import Decoder
from decoder_node.backends.vpl.originals import Originals
from decoder_node.backends.vpl.reordering import reorder_depth
from decoder_node.backends.vpl.scaler import Scaler
from decoder_node.backends.vpl.session import Session, VplError, VplSurface
from decoder_node.errors import DeviceLost
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.picture import Decode, Filled, Kept, Packets, Picture, Slots
from decoder_node.picture.placement import Placement
from decoder_node.sources.container import Video

CODECS = {
    "h264": MFX.CODEC_AVC,
    "hevc": MFX.CODEC_HEVC,
    "av1": MFX.CODEC_AV1,
    "vp9": MFX.CODEC_VP9,
    "mjpeg": MFX.CODEC_JPEG,
}
_BT709_AND_KIN = {1, 7, 9, 10}  # FFmpeg's BT.709, SMPTE 240M and BT.2020: of VPP's two matrices, the nearer


@contextmanager
def open_decoder(video: Video, slots: Slots, reference: Callable[[], VideoFrame], display: Display) -> Iterator[Decode]:
    like = reference()
    name = video.stream.codec_context.codec.canonical_name
    if name not in CODECS:
        raise VplError(f"oneVPL does not decode {name}")
    if Orientation.of(like).clockwise_degrees is None:
        raise VplError("the picture is mirrored")

    def decode(packets: Packets) -> Generator[Picture, None, None]:
        units = AccessUnits(video, packets, like.pts)
        with output.in_mid_stream(), closing(decoder.surfaces(units)) as surfaces:
            for surface in surfaces:
                if surface.timestamp not in units.hidden:
                    video.note_frame(surface.info.CropW, surface.info.CropH)
                    fill = None if surface.damaged and video.source.camera else partial(output.fill, surface)
                    download, keep = partial(output.download, surface), partial(output.keep, surface)
                    yield Picture("vpl", seconds(surface.timestamp), fill, download=download, keep=keep)
                    output.started = True

    depth = reorder_depth(video, AccessUnits(video, video.packets(), like.pts))
    with Session(display) as session, _Output(session, like, video.pixel_aspect, slots) as output:
        decoder = Decoder(session, CODECS[name], video.on_damage, slots.release_pictures, depth)
        yield decode


class _Output:
    """Scales decoded surfaces into slots. A new scaler needs a new pool generation if its surfaces are the slots."""

    def __init__(self, session: Session, reference: VideoFrame, pixel_aspect: float, pool: Slots) -> None:
        self._session, self._pixel_aspect, self._pool = session, pixel_aspect, pool
        self._orientation = Orientation.of(reference)
        self._colours = Colours(reference.colorspace in _BT709_AND_KIN, reference.color_range == ColorRange.JPEG)
        self._tags = reference.colorspace, reference.color_range
        self._originals = Originals(session.display, self._colours, self.in_mid_stream)
        self._scaler: Scaler | None = None
        self._target: object = None
        self.started = False

    @contextmanager
    def in_mid_stream(self) -> Iterator[None]:
        """Once frames have been sent, a failure reopens the source instead of falling back to software."""
        try:
            yield
        except (VplError, VaError) as error:
            if self.started:
                raise DeviceLost(str(error)) from None
            raise

    def scale(self, surface: VplSurface) -> VplSurface:
        if (
            self._scaler is None
            or not self._scaler.accepts(surface)
            or self._target != (self._pool.canvas, self._pool.budget)
        ):
            self._retire_scaler()
            self._target, placement = (self._pool.canvas, self._pool.budget), self._place(surface)
            self._scaler = Scaler(self._session, surface, self._colours, placement, self._pool.budget)
        return self._scaler.scale(surface)

    def download(self, surface: VplSurface) -> Planes:
        with self.in_mid_stream(), self.scale(surface) as scaled:
            return self._read(scaled)

    def fill(self, surface: VplSurface) -> Filled:
        self.started = True
        with self.in_mid_stream():
            if self._pool.memory == "memfd":
                slot, pixels = self._pool.write(planes := self.download(surface)), lambda: planes
            else:
                slot, pixels = self._pool.hold(scaled := self.scale(surface)), partial(self._read, scaled)
        assert self._scaler
        return Filled(slot, self._scaler.placement, pixels, partial(self._for_preview, surface))

    def keep(self, surface: VplSurface) -> Kept:
        with self.in_mid_stream():
            return Kept(self._originals.keep(surface), self._place(surface))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            stack.callback(self._retire_scaler)
            stack.callback(self._originals.close)
            self._pool.release_pictures()

    def _place(self, surface: VplSurface) -> Placement:
        info, pool = surface.info, self._pool
        return Placement.of(info.CropW, info.CropH, self._pixel_aspect, self._orientation, pool.canvas, pool.crop)

    def _read(self, scaled: VplSurface) -> Planes:
        with self.in_mid_stream():
            return scaled.va.read(self._pool.canvas.width, self._pool.canvas.height)

    def _for_preview(self, surface: VplSurface) -> tuple[VideoFrame, bool]:
        """A session has only one VPP, which is the model's. So a preview downloads the whole frame."""
        with self.in_mid_stream():
            planes = surface.va.read(surface.info.CropW // 2 * 2, surface.info.CropH // 2 * 2)
        frame = VideoFrame.from_ndarray(np.vstack(planes), "nv12")
        frame.colorspace, frame.color_range = self._tags
        return frame, False

    def _retire_scaler(self) -> None:
        scaler, self._scaler = self._scaler, None
        try:
            if self._pool.memory == "dmabuf":
                self._pool.renew()
        finally:
            if scaler:
                scaler.close()
