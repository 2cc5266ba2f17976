"""Our side of NVDEC, on a stand-in for NVIDIA's driver."""

import numpy as np
import pytest

from common.bus.protocol import Welcome
from common.errors import FramebusError
from common.geometry import Canvas
from common.gpu.comparison import TOLERANCE, difference
from decoder_node.backends import software
from decoder_node.backends.choice import Backends
from decoder_node.backends.nvdec import surfaces
from decoder_node.backends.nvdec.abi import NV, SURFACE_FORMATS, ffi
from decoder_node.backends.table import BACKENDS
from decoder_node.errors import DeviceLost
from decoder_node.picture.collector import PictureCollector
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from testkit import synthetic
from tests.support import headers, numbered
from tests.support.media import ffmpeg


def test_the_binding_matches_the_headers():
    names = "NV12", "P016", "YUV444", "YUV444_16Bit"  # Debian's headers are too old for 4:2:2
    formats = {f"cudaVideoSurfaceFormat_{name}": index for index, name in enumerate(names)}
    checks = headers.assertions(ffi, {name: int(value) for name, value in NV.__members__.items()} | formats)
    assert SURFACE_FORMATS[:4] == ("nv12", "p016le", "yuv444p", "yuv444p16le")
    assert headers.compile_errors(["ffnvcodec/dynlink_cuda.h", "ffnvcodec/dynlink_nvcuvid.h"], checks) == ""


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
def test_it_follows_a_turn_a_crop_and_a_change_of_size(nvidia, clip, tmp_path, crop):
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
def test_a_new_canvas_loses_no_frame_and_reaches_the_gpu_at_the_next_key_frame(nvidia, clip, tmp_path, gop):
    path = ffmpeg("-i", clip(0, 50), "-x264-params", f"keyint=14:scenecut=0:{gop}", tmp_path / "clip.mp4")
    (ours, placements), (expected, expected_placements) = (
        play(name, path, swap_at=5) for name in ("nvdec", "software")
    )
    assert (len(placements), placements) == (50, expected_placements)
    assert nvidia.sizes == [(128, 96), (256, 256)]
    squares = [[np.argwhere(picture.y > 60).mean(axis=0) for picture in pictures] for pictures in (ours, expected)]
    assert np.abs(np.subtract(*squares)).max() < 2


def numbered_clip(tmp_path, gop, count=48, **options):
    return ffmpeg(*numbered.pictures(count, **options), *numbered.x264(f"keyint=12:{gop}"), tmp_path / "numbers.mp4")


GOPS = "bframes=0", "bframes=3:b-adapt=0", "bframes=3:b-adapt=0:open-gop=1"


@pytest.mark.parametrize("gop", GOPS)
def test_frames_that_fps_skips_are_not_scaled(nvidia, tmp_path, gop):
    path = numbered_clip(tmp_path, gop)
    shown = numbered.play(path, decoder="nvdec", fps=5).shown
    assert shown == numbered.play(path, fps=5).shown
    assert [len(bunch) for bunch in nvidia.downloads] == [1] * len(shown) == [1] * 10


@pytest.mark.parametrize(("most", "waits"), [(32, 6), (3, 18)], ids=["room", "the parser reuses surfaces early"])
def test_a_files_frames_are_downloaded_in_bunches(nvidia, tmp_path, most, waits):
    nvidia.most_surfaces = most
    shown = numbered.play(numbered_clip(tmp_path, "bframes=0"), decoder="nvdec").shown
    assert [each.number for each in shown] == list(range(48))
    assert len(nvidia.downloads) == waits


def test_a_card_that_never_reports_a_frame_as_done_still_gives_it(nvidia, tmp_path):
    asked = []

    def in_progress(decoder, index, status):
        asked.append(index)
        status.decodeStatus = NV.cuvidDecodeStatus_InProgress
        return 0

    nvidia.cuvidGetDecodeStatus = in_progress
    shown = numbered.play(numbered_clip(tmp_path, "bframes=0", count=6), decoder="nvdec", fps=5).shown
    assert [each.number for each in shown] == [0, 5]
    assert len(asked) < 2 * surfaces._POLLS


@pytest.mark.parametrize("gop", GOPS)
def test_runs_of_packets_share_one_hardware_decoder(nvidia, tmp_path, gop):
    def numbers(packets):
        return [numbered.number(picture.download().arrays().y) for picture in decode(packets)]

    source, settings = Source.parse(str(numbered_clip(tmp_path, gop))), DecoderSettings(doze=True)
    with (
        Video(source, settings, pytest.fail) as video,
        BACKENDS["nvdec"].load(None)(video, numbered.playback(), lambda: software.first_frame(video)) as decode,
    ):
        packets = list(video.packets())
        keys = [packet for packet in packets if packet.is_keyframe]
        assert next(decode(packets)).timestamp == 0  # a run may be left unfinished
        assert [numbers([key]) for key in keys] == [[0], [12], [24], [36]]
        assert numbers(packets[packets.index(keys[2]) :]) == list(range(24, 48))
    assert len(nvidia.sizes) == 1


@pytest.mark.parametrize(
    ("size", "spare_cpu", "stages", "decoder"),
    [
        ("640x360", False, 1, "software"),
        ("1280x720", False, 1, "nvdec"),
        ("1920x1080", True, 1, "software"),
        ("1920x1080", True, 2, "nvdec"),
        ("2560x1440", True, 1, "nvdec"),
    ],
)
def test_auto_goes_by_the_size_and_by_the_cpu_that_the_node_has_to_spare(
    nvidia, tmp_path, size, spare_cpu, stages, decoder
):
    collector, path = numbered.playback(), numbered_clip(tmp_path, "bframes=0", count=2, size=size)
    welcome = Welcome(
        b"token", collector.canvas, "memfd", None, 2, on_nvidia=True, spare_cpu=spare_cpu, stages=(None,) * stages
    )
    with Video(Source.parse(str(path)), DecoderSettings(), pytest.fail) as video, Backends("auto", welcome) as backends:
        assert [picture.decoder for picture in backends.pictures(video, collector)] == [decoder] * 2


def test_wrong_pixels_are_refused(nvidia, tmp_path):
    pixels = np.zeros((240, 320, 3), np.uint8)
    pixels[:120] = 255
    nvidia.rows_too_low = 120
    with pytest.raises(FramebusError, match="differs from FFmpeg's"):
        play("nvdec", synthetic.write_clip(tmp_path / "half.mp4", [pixels] * 3))


@pytest.mark.parametrize("pixels", ["yuv420p10le", "yuv444p", "yuv422p10le"])
def test_deeper_and_finer_colours_come_out_alike(nvidia, tmp_path, pixels):
    orange = "-f", "lavfi", "-i", "color=orange:320x240", "-frames:v", 2, "-color_range", "pc", "-colorspace", "bt709"
    path = ffmpeg(*orange, "-pix_fmt", pixels, tmp_path / "orange.mkv")
    (ours, placements), (expected, _) = play("nvdec", path), play("software", path)
    assert difference(ours[1], expected[1], placements[1].rect) < TOLERANCE / 4


def test_a_cut_that_starts_with_no_idr_frame_gets_its_parameter_sets(nvidia, tmp_path):
    whole = ffmpeg(*numbered.pictures(36), *numbered.x264("keyint=12:b-adapt=0:open-gop=1"), tmp_path / "whole.mp4")
    cut = ffmpeg("-ss", 0.7, "-i", whole, "-c", "copy", tmp_path / "cut.mp4")
    assert numbered.play(cut, decoder="nvdec").shown == numbered.play(cut).shown != []


def test_an_error_inside_a_callback_names_the_call(nvidia, clip):
    nvidia.cuvidDecodePicture = lambda decoder, picture: 700
    with Video(Source.parse(str(clip())), DecoderSettings(), pytest.fail) as video:
        decoder = BACKENDS["nvdec"].load(None)(video, numbered.playback(), lambda: software.first_frame(video))
        with pytest.raises(DeviceLost, match="cuvidDecodePicture gave 700"), decoder as decode:
            next(decode(video.packets()))


@pytest.mark.parametrize("call", ["cuvidCreateVideoParser", "cuvidCreateDecoder"])
def test_a_codec_that_the_card_refuses_is_named(nvidia, clip, call):
    setattr(nvidia, call, lambda handle, parameters: 801)
    with pytest.raises(FramebusError, match=f"could not start to decode h264 .*{call} gave 801"):
        play("nvdec", clip())


def test_without_the_card_it_is_an_error_that_says_so(analyse, clip):
    run = analyse("-i", clip(), "--decoder", "nvdec", env={"CUDA_VISIBLE_DEVICES": ""}, status=2)
    assert "--decoder nvdec is not available" in run.log
