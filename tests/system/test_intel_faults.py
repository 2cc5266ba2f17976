"""The Intel path's fallbacks and faults on the rig, and what VPP is really asked for."""

import re

import pytest

from common.errors import FramebusError
from common.geometry import Canvas
from common.gpu.render_nodes import intel_render_node
from common.gpu.va import Display
from decoder_node.backends.software import first_frame
from decoder_node.backends.vpl import backend
from decoder_node.picture.collector import PictureCollector
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from tests.rig.fixtures import FAST_PATH, RENDER_NODE
from tests.support import media
from tests.support.media import ffmpeg, frames_of
from tests.support.processes import wait_for
from tests.system.test_files import turned


def letterbox(path):
    slots = PictureCollector(Canvas(300, 300, "letterbox"))
    with (
        Display(RENDER_NODE) as display,
        Video(Source.parse(path), DecoderSettings(), print) as video,
        backend.open_decoder(video, slots, lambda: first_frame(video), display) as decode,
    ):
        for picture in decode(video.packets()):
            picture.fill()


def vpp_job(rig, path):
    pid = rig.start(letterbox, path).wait().pid
    first, *rest = rig.trace().vpp_jobs(pid)
    assert rest == [first] * len(rest) != []
    return first


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_vpp_turns_a_phone_clip_upright_into_its_letterbox(rig, tmp_path, degrees):
    job = vpp_job(rig, turned(tmp_path / "phone.mov", degrees))  # a display matrix turns anticlockwise, libva clockwise
    assert (job["rotation"], job["region"]) == (str(-degrees % 360), "0,38,300,224")


@pytest.mark.parametrize(
    ("matrix", "span", "standards", "ranges"), [("bt709", "pc", "2,1", "2,1"), ("smpte170m", "tv", "1,1", "1,1")]
)
def test_vpp_is_told_the_colours_and_which_scaler_to_use(rig, clip, tmp_path, matrix, span, standards, ranges):
    job = vpp_job(rig, ffmpeg("-i", clip(0, 3), "-colorspace", matrix, "-color_range", span, tmp_path / "a.mp4"))
    assert (job["standards"], job["ranges"], job["scaling"]) == (standards, ranges, "fixed-function")


def test_auto_sees_that_the_rig_computes_nothing_and_falls_back(analyse, rig, clip):
    run = analyse("-i", clip(), "--device", "GPU", "-bs", 1, env=rig.env)
    assert "frames: memfd (not dmabuf: the probe failed: the pixels came back wrong" in run.log
    assert "decoder: software (not vpl: its first picture differs from FFmpeg's" in run.log
    assert "So it runs on CPU with memfd frames" in run.log
    assert len(run.results) == 25
    media.assert_own_pixels(run.results)


def test_a_lost_device_costs_a_file_no_frame_and_a_camera_an_epoch(node, decode, cameras, rig, clip, listener):
    node()
    file = decode(clip(0, 100), 0, "--decoder", "vpl", "--live", env=rig.env)
    decode(cameras().address("c0"), 1, "--decoder", "vpl", env=rig.env)
    before = listener.wait_for_frames(1)[-1]
    rig.wedge.touch()
    for channel in (0, 1):
        assert "ERR_DEVICE_FAILED" in listener.wait_for_state(channel, "offline").reason
    wait_for(lambda: listener.history(0)[-1].reconnects > 1)
    rig.wedge.unlink()
    assert listener.wait_for_frames(1)[-1]["epoch"] != before["epoch"]
    file.wait()
    status = listener.wait_for_state(0, "ended")
    frames = frames_of(listener.frames, 0)
    assert frames == sorted(set(frames))
    assert (status.decoder, status.analysed + status.dropped) == ("vpl", 100)


def test_a_file_loses_no_frame_when_the_gpu_fails_under_its_tiles(watch, rig, clip, listener):
    run = watch([clip(0, 100)], "--decoder", "vpl", "--tiles", "2x2", "--loop", "-fr", 300, env=rig.env)
    listener.wait_for_frames(0, seconds=90)
    rig.wedge.touch()
    wait_for(lambda: run.log.count(" again") > 1)
    rig.wedge.unlink()
    assert frames_of(run.wait().results, 0) == list(range(100)) * 3


def test_a_wedged_gpu_ends_the_node_and_the_run_goes_on_when_it_heals(watch, rig, clip, listener):
    options = *FAST_PATH, "-bs", 2, "--decoder", "software", "--request-timeout", 1, "--loop", "-fr", 2000
    run = watch([clip(0, 100)], *options, env=rig.env)
    listener.wait_for_frames(0, seconds=90)
    rig.wedge.touch()
    run.wait_for_log("restarting it")
    rig.wedge.unlink()
    assert frames_of(run.wait().results, 0) == list(range(100)) * 20


def test_a_missing_render_node_is_named_with_the_one_that_exists(analyse, rig, clip):
    log = analyse("-i", clip(), *FAST_PATH, "--render-node", "/dev/dri/renderD129", status=2, env=rig.env).log
    assert re.search(r"renderD129: No such file.*--device /dev/dri.*renderD128, of group \d+", log)


def test_the_doctor_finds_that_the_rig_computes_nothing(start, rig):
    report, _, block = start("doctor", env=rig.env).wait(1).stdout.partition("```text\n")
    assert re.search(r"ok +media driver: Intel iHD", report)
    assert re.search(r"ok +inference on CPU", report)
    for subject in ("live H.264 on the GPU", "HEVC 10-bit on the GPU", "inference on GPU", "dmabuf frames"):
        assert re.search(rf"problem {subject}: .*\n +→ ", report)
        assert f"[problem] {subject}" in block
    *_, verdict, end = block.splitlines()
    assert verdict.startswith("[problem] whole path: vpl → dmabuf → GPU: REFUTED: 0 of 400 boxes are right, at ")
    assert "fails its self-check" in verdict
    assert end == "```"


@pytest.mark.intel_gpu
@pytest.mark.parametrize(
    "options",
    ["--decoder vpl --frames dmabuf --device GPU", "--decoder software --frames dmabuf --device GPU", "--decoder vpl"],
)
def test_a_real_gpu_gives_the_published_boxes(start, options):
    try:
        intel_render_node()
    except FramebusError as error:
        pytest.skip(f"needs a real Intel GPU: {error}")
    results = start(*media.reference_command(), *options.split(), "--format", "jsonl").wait(seconds=280).results
    assert len(results) == 90
    media.assert_published_boxes(results)
