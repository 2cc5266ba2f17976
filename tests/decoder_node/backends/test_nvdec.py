"""Our side of NVDEC. Without the card, FFmpeg's software codec and filters do what its options ask."""

import av
import numpy as np
import pytest

from common.bus.protocol import Welcome
from common.errors import FramebusError
from common.geometry import Canvas
from common.gpu.comparison import TOLERANCE, difference
from decoder_node.backends import nvdec
from decoder_node.backends.choice import Backends
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from framebus_tools.modelling.sampling import PictureCollector
from testkit import synthetic
from tests.support.media import ffmpeg


class StandIn:
    def __init__(self, video, options):
        self._codec, self._options = av.CodecContext.create("h264", "r"), options
        self._codec.extradata = video.stream.codec_context.extradata

    def decode(self, packet):
        return [self._resized(frame) for frame in self._codec.decode(packet)]

    def _resized(self, frame):
        top, bottom, left, right = map(int, self._options.get("crop", "0x0x0x0").split("x"))
        if frame.is_corrupt:  # PyAV cannot set that flag on a copy
            return frame
        pixels = frame.to_ndarray(format="rgb24")[top : frame.height - bottom, left : frame.width - right]
        cut = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
        cut.pts = frame.pts
        return cut.reformat(*map(int, self._options["resize"].split("x")), "nv12", dst_color_range="MPEG")


def play(backend, path, crop=None, swap_at=None):
    """The canvas grows before the frame `swap_at`, as it does for another model."""
    collector, placements = PictureCollector(Canvas(128, 96, "letterbox"), crop), []
    with (
        Video(Source.parse(str(path)), DecoderSettings(), pytest.fail) as video,
        Backends(backend, Welcome(b"token", collector.canvas, "memfd", None, 2)) as backends,
    ):
        for index, picture in enumerate(backends.pictures(video, collector)):
            collector.canvas = Canvas(256, 256) if index == swap_at else collector.canvas
            placements.append(picture.fill().placement)
    return collector.pictures, placements


@pytest.mark.parametrize("crop", [None, (0.1, 0, 0.6, 0.5)])
def test_it_follows_a_turn_a_crop_and_a_change_of_size(monkeypatch, clip, tmp_path, crop):
    monkeypatch.setattr(nvdec, "open_codec", StandIn)
    parts = [
        ffmpeg("-i", clip(), "-s", size, tmp_path / f"{size}.h264").read_bytes() for size in ("320x240", "480x200")
    ]
    (tmp_path / "both.h264").write_bytes(b"".join(parts))
    turned = ffmpeg("-i", clip(), "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "turned.mp4")
    for path, count in ((tmp_path / "both.h264", 50), (turned, 25)):
        (ours, placements), (expected, expected_placements) = play("nvdec", path, crop), play("software", path, crop)
        assert (len(placements), placements) == (count, expected_placements)
        errors = [difference(*pair, at.rect) for *pair, at in zip(ours, expected, placements, strict=True)]
        assert max(errors) < TOLERANCE / 4


@pytest.mark.parametrize("gop", ["open-gop=1:bframes=3:b-adapt=0", "bframes=3", "bframes=0"])
def test_a_new_canvas_loses_no_frame_and_reaches_the_gpu_at_the_next_key_frame(monkeypatch, clip, tmp_path, gop):
    sizes = []
    monkeypatch.setattr(nvdec, "open_codec", lambda video, options: sizes.append(options) or StandIn(video, options))
    path = ffmpeg("-i", clip(0, 50), "-x264-params", f"keyint=14:scenecut=0:{gop}", tmp_path / "clip.mp4")
    (ours, placements), (expected, expected_placements) = (
        play(name, path, swap_at=5) for name in ("nvdec", "software")
    )
    assert (len(placements), placements) == (50, expected_placements)
    assert [options["resize"] for options in sizes] == ["128x96", "256x256"]
    squares = [[np.argwhere(picture.y > 60).mean(axis=0) for picture in pictures] for pictures in (ours, expected)]
    assert np.abs(np.subtract(*squares)).max() < 2


def test_wrong_pixels_are_refused(monkeypatch, tmp_path):
    pixels = np.zeros((240, 320, 3), np.uint8)
    pixels[:120] = 255
    monkeypatch.setattr(nvdec, "open_codec", lambda video, options: StandIn(video, options | {"crop": "120x0x0x0"}))
    with pytest.raises(FramebusError, match="differs from FFmpeg's"):
        play("nvdec", synthetic.write_clip(tmp_path / "half.mp4", [pixels] * 3))


def test_without_the_card_it_is_an_error_that_says_so(analyse, clip):
    run = analyse("-i", clip(), "--decoder", "nvdec", env={"CUDA_VISIBLE_DEVICES": ""}, status=2)
    assert "--decoder nvdec is not available" in run.log
