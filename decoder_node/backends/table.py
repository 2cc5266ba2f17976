"""The decoding back ends, a row each. A GPU's bindings cost memory, so they are imported only when they are needed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, Protocol

from av import VideoFrame

from common.bus.protocol import Welcome
from decoder_node.backends import software
from decoder_node.picture.picture import Decode, Slots
from decoder_node.sources.container import Video

if TYPE_CHECKING:
    from common.gpu.va import Display

_NVDEC_PIXELS = 1280 * 720  # NVDEC costs each decoder 150 MB and a CUDA context, which only a large picture repays
_SPARE_CPU_PIXELS = 1920 * 1200  # the node sets aside enough for 1080p

OpenDisplay = Callable[[], "Display"]


class OpenDecoder(Protocol):
    def __call__(
        self, video: Video, slots: Slots, reference: Callable[[], VideoFrame]
    ) -> AbstractContextManager[Decode]:
        """A decoder for the video's packets. Its pictures are fitted to `slots.canvas` as it is when each is filled.

        `reference` gives FFmpeg's first frame, with the rotation and the colours. Call it before reading any packet.
        """


@dataclass(frozen=True)
class Backend:
    """One way to decode.

    Attributes:
        load: Raises a `FramebusError` if the hardware is missing.
        suits: Whether `--decoder auto` tries it. The first row that suits is taken.
        on_mismatch: What follows if the user named it, and its first picture is not like FFmpeg's. None: no check.
    """

    name: str
    load: Callable[[OpenDisplay], OpenDecoder]
    suits: Callable[[Video, Welcome], bool]
    on_mismatch: Literal["error", "warning"] | None


def _load_nvdec(_: OpenDisplay) -> OpenDecoder:
    from decoder_node.backends.nvdec import backend

    return backend.open_decoder


def _load_vpl(open_display: OpenDisplay) -> OpenDecoder:
    display = open_display()
    from decoder_node.backends.vpl import backend

    return partial(backend.open_decoder, display=display)


def _load_software(_: OpenDisplay) -> OpenDecoder:
    return lambda video, slots, reference: nullcontext(software.open_decoder(video, slots))


def _suits_nvdec(video: Video, node: Welcome) -> bool:
    pixels = video.stream.codec_context.width * video.stream.codec_context.height
    has_crops = len(node.stages) > 1  # which need the spare CPUs
    left_to_software = node.spare_cpu and pixels <= _SPARE_CPU_PIXELS and not has_crops
    return node.on_nvidia and pixels >= _NVDEC_PIXELS and not (left_to_software or video.settings.key_frames_only)


def _suits_vpl(video: Video, node: Welcome) -> bool:
    return not node.on_nvidia and not video.settings.key_frames_only


SOFTWARE = Backend("software", _load_software, lambda video, node: True, on_mismatch=None)
BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("nvdec", _load_nvdec, _suits_nvdec, on_mismatch="error"),
        Backend("vpl", _load_vpl, _suits_vpl, on_mismatch="warning"),
        SOFTWARE,
    )
}
