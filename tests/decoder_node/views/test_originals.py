"""A view has the pixels of its region, from every back end and however the frame is stored."""

from unittest.mock import Mock

import av
import numpy as np
import pytest
from av.video.reformatter import ColorTrc
from hypothesis import given
from hypothesis import strategies as st

from common.bus.protocol import Welcome
from common.geometry import Canvas, Rect
from decoder_node.backends.choice import Backends
from decoder_node.picture import original
from decoder_node.picture.collector import PictureCollector
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.original import HostOriginal
from decoder_node.picture.placement import Placement
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from testkit import synthetic

WIDTH, HEIGHT = 37, 26
LUMA = np.random.default_rng(0).integers(16, 236, (HEIGHT, WIDTH), np.uint8)


@given(st.builds(Orientation, st.booleans(), st.booleans(), st.booleans()), st.integers(0, 15), st.integers(0, 17))
def test_a_view_is_its_region_of_the_upright_frame_to_the_pixel(turn, x, y):
    frame = av.VideoFrame.from_ndarray(np.stack([LUMA, *[np.full_like(LUMA, 128)] * 2]), "yuv444p")
    upright = (LUMA.T if turn.transpose else LUMA)[:: -1 if turn.flip_y else 1, :: -1 if turn.flip_x else 1]
    at = Placement.of(WIDTH, HEIGHT, 1.0, turn, Canvas(64, 64), (0.2, 0.2, 1, 1)).view(Rect(x, y, 10, 8), Canvas(10, 8))
    assert np.array_equal(HostOriginal(frame).download(at).arrays().y, upright[y : y + 8, x : x + 10])


@pytest.mark.parametrize("form", ["yuv420p", "nv12", "p010le", "yuyv422", "rgb24", "yuvj422p"])
@pytest.mark.parametrize("region", [Rect(5, 3, 11, 7), Rect(31, 31, 1, 1), Rect(0, 0, 32, 1)])
def test_any_region_keeps_its_colour(form, region):
    frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), (200, 40, 40), np.uint8)).reformat(format=form)
    expected, whole = Fitter().fit(frame, 1.0, Canvas(8, 8))
    found = HostOriginal(frame).download(whole.view(region, Canvas(8, 8)))
    assert np.abs(np.vstack(found.arrays()).astype(int) - np.vstack(expected.arrays())).max() <= 2


@pytest.mark.parametrize("backend", ["software", "nvdec"])
def test_kept_pictures_outlive_their_decoder_and_nvdec_has_them_from_the_next_key_frame(nvidia, clip, backend):
    slots, kept = PictureCollector(Canvas(32, 32), (0, 0, 1, 0.5)), {}
    with (
        Video(Source.parse(str(clip(0, 50))), DecoderSettings(fps=25), pytest.fail) as video,
        Backends(backend, Welcome(b"token", slots.canvas, "memfd", None, 2)) as backends,
    ):
        for index, picture in enumerate(backends.pictures(video, slots)):
            slots.keeps_pictures = index >= 5  # an edit adds a secondary model
            if slots.keeps_pictures and (own := picture.keep()):
                kept[index] = own
    assert set(range(26 if backend == "nvdec" else 5, 50)) <= kept.keys()
    for index, (picture, whole) in kept.items():
        x, y, _, _ = synthetic.square_at(0, index)
        luma = picture.download(whole.view(Rect(x - 8, y, 16, 16), Canvas(16, 16))).arrays().y
        assert luma[:, :7].max() < 50 < luma[:, 9:].min()


def test_a_long_sliver_can_be_cut():
    frame, canvas = av.VideoFrame.from_ndarray(np.full((2160, 64, 3), 255, np.uint8)), Canvas(94, 24)
    at = Fitter().place(frame, 1.0, canvas).view(Rect(63, 0, 1, 2070), canvas)
    assert at.crop == Rect(56, 0, 8, 2070)
    assert HostOriginal(frame).download(at).arrays().y.min() == 235


def test_hdr_is_tone_mapped_once_for_all_of_a_frames_views(monkeypatch):
    frame, mapped = av.VideoFrame(64, 64, "yuv420p10le"), av.VideoFrame(64, 64, "yuv420p")
    frame.color_trc, fitter = ColorTrc.ARIB_STD_B67, Fitter()
    monkeypatch.setattr(fitter, "_tone_mapper", Mock(**{"reformat.return_value": mapped}))
    monkeypatch.setattr(original._per_thread, "fitter", fitter)
    whole, kept = fitter.place(frame, 1.0, Canvas(8, 8)), HostOriginal(frame)
    for side in (20, 30):
        kept.download(whole.view(Rect(0, 0, side, side), Canvas(8, 8)))
    assert fitter._tone_mapper.reformat.call_count == 1
