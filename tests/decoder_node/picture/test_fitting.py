import av
import numpy as np
import pytest

from common.geometry import Canvas, Rect
from common.gpu.comparison import difference
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.preview import make_preview
from tests.support.media import cars, ffmpeg


@pytest.mark.parametrize(("pixel_aspect", "rect"), [(1, Rect(0, 16, 64, 32)), (2, Rect(0, 24, 64, 16))])
def test_a_letterbox_keeps_the_displayed_shape_and_pads_with_the_models_grey(pixel_aspect, rect):
    white = av.VideoFrame.from_ndarray(np.full((50, 100, 3), 255, np.uint8), "rgb24")
    pixels, placement = Fitter().fit(white, pixel_aspect, Canvas(64, 64, "letterbox", 114))
    y, uv = pixels.arrays()
    expected = np.full((64, 64), 114)
    expected[rect.y : rect.y + rect.height] = 235
    assert (placement.width, placement.height, placement.rect) == (100, 50, rect)
    assert np.array_equal(y, expected)
    assert np.all(uv == 128)


@pytest.mark.parametrize("curve", ["arib-std-b67", "smpte2084"])
def test_hdr_footage_looks_like_its_ordinary_original(curve, tmp_path):
    linear = (
        "format=gbrp,setparams=color_primaries=bt709:color_trc=bt709:colorspace=gbr:range=pc,zscale=t=linear:npl=203"
    )
    hdr = f"{linear},format=gbrpf32le,zscale=p=bt2020:t={curve}:m=bt2020nc:r=tv:npl=203,format=yuv420p10le"
    pictures = []
    for path in (cars(), ffmpeg("-i", cars(), "-frames:v", 1, "-vf", hdr, "-crf", 5, tmp_path / "hdr.mp4")):
        with av.open(path) as container:
            pictures.append(Fitter().fit(next(container.decode(video=0)), 1, Canvas(256, 256))[0].arrays())
    assert difference(*pictures, Rect(0, 0, 256, 256)) < 3  # untreated, it is about 15


@pytest.mark.parametrize(("stored_height", "height"), [(240, 234), (486, 240)])
def test_interlaced_footage_of_any_height_is_fitted(stored_height, height, tmp_path):
    """1080i is 234 rows high in a letterbox of 416, and NTSC has 486."""
    bars, pictures = ("-f", "lavfi", "-i", f"smptehdbars=s=320x{stored_height}", "-frames:v", 1), []
    mpeg2 = "-c:v", "mpeg2video", "-q:v", 1, "-colorspace", "bt709"
    for flags in ("-ildct", "+ildct"):
        with av.open(ffmpeg(*bars, "-flags", flags, *mpeg2, tmp_path / "bars.ts")) as container:
            frame = next(container.decode(video=0))
        assert frame.interlaced_frame == (flags == "+ildct")
        pixels, placement = Fitter().fit(frame, 1, Canvas(256, height))
        assert make_preview(frame, placement, False)
        pictures.append(pixels.arrays())
    assert difference(*pictures, Rect(0, 0, 256, height)) < 0.5
