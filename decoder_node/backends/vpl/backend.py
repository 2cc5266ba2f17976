"""A source's pictures through oneVPL: exported as they are for `dmabuf`, downloaded for `memfd`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange

from common.bus.layout import Planes
from common.gpu.comparison import TOLERANCE, difference
from common.gpu.va import Display, VaError
from decoder_node.backends import software
from decoder_node.backends.vpl.abi import MFX
from decoder_node.backends.vpl.access_units import AccessUnits, seconds
from decoder_node.backends.vpl.decoder import Decoder
from decoder_node.backends.vpl.scaler import Colours, Scaler
from decoder_node.backends.vpl.session import Session, VplError, VplSurface
from decoder_node.errors import DeviceLost
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.picture import Filled, Picture, Placement, Slots
from decoder_node.sources.container import Video

CODECS = {
    "h264": MFX.CODEC_AVC,
    "hevc": MFX.CODEC_HEVC,
    "av1": MFX.CODEC_AV1,
    "vp9": MFX.CODEC_VP9,
    "mjpeg": MFX.CODEC_JPEG,
}
_BT709_AND_KIN = {1, 7, 9, 10}  # FFmpeg's BT.709, SMPTE 240M and BT.2020: of VPP's two matrices, the nearer


def pictures(video: Video, slots: Slots, display: Display, verify: bool) -> Iterator[Picture]:
    """The first picture has been through VPP already, so a GPU that cannot do the job fails before it.

    With `verify`, that picture must also look like FFmpeg's.
    """
    reference = software.first_frame(video)
    name = video.stream.codec_context.codec.canonical_name
    if name not in CODECS:
        raise VplError(f"oneVPL does not decode {name}")
    if Orientation.of(reference).clockwise_degrees is None:
        raise VplError("the picture is mirrored")
    units = AccessUnits(video)
    with (
        Session(display) as session,
        _Output(session, reference, video.pixel_aspect, slots) as output,
        closing(Decoder(session, CODECS[name], video.on_damage).surfaces(units)) as surfaces,
    ):
        shown = (surface for surface in surfaces if surface.pointer.Data.TimeStamp not in units.hidden)
        if (first := next(shown, None)) is None:
            raise VplError("the GPU decoded no frame")
        trial, placement = output.download(first)
        if verify:
            expected, _ = Fitter(slots.canvas, slots.crop).fit(reference, video.pixel_aspect)
            if (error := difference(trial, expected, placement.rect)) > TOLERANCE:
                raise VplError(f"its first picture differs from FFmpeg's by {error:.0f} levels")
        with _under_way():
            for surface in chain([first], shown):
                video.note_frame(surface.info.CropW, surface.info.CropH)
                yield Picture("vpl", seconds(surface.pointer.Data.TimeStamp), partial(output.fill, surface))


@contextmanager
def _under_way() -> Iterator[None]:
    """Once frames have gone out there is no falling back, only starting again."""
    try:
        yield
    except (VplError, VaError) as error:
        raise DeviceLost(str(error)) from None


class _Output:
    """Keeps the scaler, whose surfaces may be the slots, and the pool's generation in step."""

    def __init__(self, session: Session, reference: VideoFrame, pixel_aspect: float, pool: Slots) -> None:
        self._session, self._pixel_aspect, self._pool = session, pixel_aspect, pool
        self._orientation = Orientation.of(reference)
        self._colours = Colours(reference.colorspace in _BT709_AND_KIN, reference.color_range == ColorRange.JPEG)
        self._tags = reference.colorspace, reference.color_range
        self._scaler: Scaler | None = None

    def scale(self, surface: VplSurface) -> tuple[VplSurface, Placement]:
        if self._scaler is None or not self._scaler.suits(surface):
            self._retire_scaler()
            canvas, info = self._pool.canvas, surface.info
            placement = Placement.of(
                info.CropW, info.CropH, self._pixel_aspect, self._orientation, canvas, self._pool.crop
            )
            self._scaler = Scaler(self._session, surface, self._colours, placement, canvas, self._pool.budget)
        return self._scaler.scale(surface), self._scaler.placement

    def download(self, surface: VplSurface) -> tuple[Planes, Placement]:
        scaled, placement = self.scale(surface)
        with scaled:
            return scaled.va.read(self._pool.canvas.width, self._pool.canvas.height), placement

    def fill(self, surface: VplSurface) -> Filled:
        look = partial(self._look, surface)
        with _under_way():
            if self._pool.memory == "memfd":
                picture, placement = self.download(surface)
                return Filled(self._pool.write(picture), placement, look)
            scaled, placement = self.scale(surface)
            return Filled(self._pool.hold(scaled), placement, look)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._retire_scaler()

    def _look(self, surface: VplSurface) -> tuple[VideoFrame, bool]:
        """A session has only one VPP, which is the model's. So a preview downloads the whole frame."""
        with _under_way():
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
