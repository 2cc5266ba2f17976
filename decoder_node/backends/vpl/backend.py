"""A source's pictures through oneVPL: exported as they are for `dmabuf`, downloaded for `memfd`."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange

from common.bus.layout import Planes
from common.gpu.va import Display, VaError
from decoder_node.backends.vpl.abi import MFX
from decoder_node.backends.vpl.access_units import AccessUnits, seconds
from decoder_node.backends.vpl.decoder import Decoder
from decoder_node.backends.vpl.reordering import reorder_depth
from decoder_node.backends.vpl.scaler import Colours, Scaler
from decoder_node.backends.vpl.session import Session, VplError, VplSurface
from decoder_node.errors import DeviceLost
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.picture import Filled, Picture, Slots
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


def pictures(
    video: Video, slots: Slots, reference: Callable[[], VideoFrame], display: Display
) -> Generator[Picture, None, None]:
    like = reference()
    name = video.stream.codec_context.codec.canonical_name
    if name not in CODECS:
        raise VplError(f"oneVPL does not decode {name}")
    if Orientation.of(like).clockwise_degrees is None:
        raise VplError("the picture is mirrored")

    units = AccessUnits(video, like.pts)
    depth = reorder_depth(video, units)
    with (
        Session(display) as session,
        _Output(session, like, video.pixel_aspect, slots) as output,
        closing(Decoder(session, CODECS[name], video.on_damage, depth).surfaces(units)) as surfaces,
    ):
        shown = (surface for surface in surfaces if surface.timestamp not in units.hidden)
        if (first := next(shown, None)) is None:
            return
        with _in_mid_stream():
            for surface in chain([first], shown):
                video.note_frame(surface.info.CropW, surface.info.CropH)
                fill = None if surface.damaged and video.source.camera else partial(output.fill, surface)
                yield Picture("vpl", seconds(surface.timestamp), fill, download=partial(output.download, surface))


@contextmanager
def _in_mid_stream() -> Iterator[None]:
    """Once frames have been sent, a failure reopens the source instead of falling back to software."""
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
        self._target: object = None

    def scale(self, surface: VplSurface) -> VplSurface:
        if (
            self._scaler is None
            or not self._scaler.accepts(surface)
            or self._target != (self._pool.canvas, self._pool.budget)
        ):
            self._retire_scaler()
            canvas, info = self._pool.canvas, surface.info
            self._target = canvas, self._pool.budget
            placement = Placement.of(
                info.CropW, info.CropH, self._pixel_aspect, self._orientation, canvas, self._pool.crop
            )
            self._scaler = Scaler(self._session, surface, self._colours, placement, self._pool.budget)
        return self._scaler.scale(surface)

    def download(self, surface: VplSurface) -> Planes:
        with self.scale(surface) as scaled:
            return scaled.va.read(self._pool.canvas.width, self._pool.canvas.height)

    def fill(self, surface: VplSurface) -> Filled:
        with _in_mid_stream():
            on_host = self._pool.memory == "memfd"
            slot = self._pool.write(self.download(surface)) if on_host else self._pool.hold(self.scale(surface))
        assert self._scaler
        return Filled(slot, self._scaler.placement, partial(self._for_preview, surface))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._retire_scaler()

    def _for_preview(self, surface: VplSurface) -> tuple[VideoFrame, bool]:
        """A session has only one VPP, which is the model's. So a preview downloads the whole frame."""
        with _in_mid_stream():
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
