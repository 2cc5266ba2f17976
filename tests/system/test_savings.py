"""Doing less work: fewer frames decoded, fewer inferred, and smaller models."""

import re

import pytest

from framebus_tools.modelling.agreement import matches
from framebus_tools.modelling.tune import Row, choose
from testkit import synthetic
from tests.rig.fixtures import FAST_PATH
from tests.support import media
from tests.support.detections import detections
from tests.support.media import assert_own_pixels, frames_of
from tests.support.processes import wait_for


def encoded(clip, folder, name, *options):
    return media.ffmpeg("-i", clip(0, 100), "-g", 25, *options, folder / name)


X265 = "-c:v", "libx265", "-x265-params"


@pytest.mark.parametrize(
    ("name", "options", "spares"),
    [
        ("b.mp4", ["-x264-params", "bframes=3:b-adapt=0"], True),
        ("b.ts", [*X265, "log-level=none:bframes=3:b-adapt=0"], True),
        ("layers.mp4", [*X265, "log-level=none:bframes=3:b-adapt=0:temporal-layers=1"], False),
        ("jpeg.mkv", ["-c:v", "mjpeg", "-q:v", 2], True),
        ("no-stamps.h264", [], False),
    ],
)
def test_fps_spares_what_it_safely_can_and_gives_the_same(
    node, decode, listener, clip, tmp_path, name, options, spares
):
    node()
    decode(encoded(clip, tmp_path, name, *options), 0, "--fps", 4).wait()
    status = listener.wait_for_state(0, "ended")
    assert (status.analysed, status.skipped, status.decoded < 75, status.decoded == 100) == (16, 84, spares, not spares)
    expected = [-(-25 * quarter // 4) for quarter in range(16)]
    assert frames_of(listener.results(0), 0) == expected
    assert [result["pts"] for result in listener.results(0)] == pytest.approx([index / 25 for index in expected])
    assert_own_pixels(listener.results(0))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("closed.mp4", ["-sc_threshold", 0]),
        ("raw.h264", ["-sc_threshold", 0]),
        ("open.mp4", [*X265, "log-level=none:keyint=25:min-keyint=25:scenecut=0:open-gop=1:bframes=4:b-adapt=0"]),
    ],
)
def test_key_frames_only_keeps_their_indices(node, decode, listener, clip, tmp_path, name, options):
    node()
    decode(encoded(clip, tmp_path, name, *options), 0, "--key-frames-only").wait()
    status = listener.wait_for_state(0, "ended")
    assert (status.decoded, status.skipped, status.errors) == (4, 96, 0)
    assert [(r["frame"], r["pts"]) for r in listener.results(0)] == [(25 * second, second) for second in range(4)]
    assert_own_pixels(listener.results(0))


@pytest.fixture
def mostly_still(tmp_path):
    """The square moves at frames 10 and 70."""
    return synthetic.write_clip(
        tmp_path / "still.mp4", (synthetic.picture(0, (index >= 10) + (index >= 70)) for index in range(100))
    )


def assert_still_pixels(results):
    assert all(synthetic.read_back(r) == (0, (r["frame"] >= 10) + (r["frame"] >= 70)) for r in results)


def test_the_gate_reuses_objects_in_order_and_infers_every_second(analyse, mostly_still, slow_model):
    results = analyse("-i", mostly_still, "--motion-gate", "-m", slow_model, "-bs", 2).results
    assert frames_of(results, 0) == list(range(100))
    assert [result["frame"] for result in results if "reused" not in result] == [0, 10, 35, 60, 70, 95]
    assert {result.get("reused", True) for result in results} == {True}
    assert_still_pixels(results)


def test_a_gated_file_loses_nothing_when_the_node_dies(start, mostly_still, slow_model):
    run = start("run", "-i", mostly_still, "--motion-gate", "-m", slow_model, "--loop", "-fr", 800, "--format", "jsonl")
    wait_for(lambda: run.results)
    run.node().kill()
    assert frames_of(run.wait().results, 0) == list(range(100)) * 8
    assert "restarting it" in run.log
    assert_still_pixels(run.results)


def test_under_overload_a_reused_frame_never_gets_the_objects_of_an_older_scene(analyse, mostly_still, tmp_path):
    model = media.save(synthetic.square_finder(ballast=12), tmp_path / "slower.xml")
    options = "--motion-gate", "--live", "-m", model, "-nr", 1, "--threads", 1
    results = analyse(*["-i", mostly_still] * 8, *options).results
    assert 0 < sum("reused" in result for result in results) < len(results) < 800
    assert all(frames_of(results, channel) == sorted(set(frames_of(results, channel))) for channel in range(8))
    assert_still_pixels(results)


def test_frames_that_stay_on_an_intel_gpu_are_gated_too(analyse, rig, mostly_still):
    """The rig's pictures are all alike, so the model runs once a second."""
    results = analyse(
        "-i", mostly_still, "--motion-gate", "--decoder", "vpl", *FAST_PATH, "-bs", 1, env=rig.env
    ).results
    assert frames_of(results, 0) == list(range(100))
    assert [result["frame"] for result in results if "reused" not in result] == [0, 25, 50, 75]


def test_tune_takes_the_quickest_of_the_fastest_within_the_budget():
    rows = [Row(size, 1, 1, rate, ms, 1) for size, rate, ms in [(1, 50, 5), (2, 98, 20), (4, 100, 40), (8, 200, 90)]]
    assert [choose(rows, budget).batch_size for budget in (10, 50, 90)] == [1, 2, 8]
    assert choose(rows, 1) is None


def test_tune_prints_settings_that_run_takes(start, analyse, model, clip):
    options = "tune", "-m", model, "-i", clip(), "--seconds", 0.1, "--batch-sizes", "1,2", "--stream-counts", 1
    shown = start(*options, "--latency-ms", 5000).wait().stdout
    assert (shown.count("▶"), sum("█" in line for line in shown.splitlines())) == (1, 4)
    assert_own_pixels(analyse("-i", clip(), *re.search(r"--device .*", shown)[0].split()).results)


def test_a_box_matches_only_once_and_only_within_its_class():
    box = [0, 0, 10, 10]
    ours, theirs = [[0, 1, *box], [0, 1, *box], [1, 1, *box]], [[0, 1, 0, 0, 10, 6], [1, 1, 0, 0, 10, 4], [2, 1, *box]]
    ours, theirs = detections(*ours), detections(*theirs)
    assert matches([(ours, theirs), (detections(), ours)]) == (1, 3, 6)


def test_a_quantized_model_stands_alone_and_finds_the_same_cars(start, analyse):
    pytest.importorskip("nncf")
    footage = "-i", media.data("clips/cars_768x768.h264"), "--samples", 40
    command = "quantize", "-m", media.vehicle_model(), *footage, "-o", "small.xml"
    report = start(*command).wait(seconds=280).stdout
    assert float(re.search(r"On 10 frames that it was not calibrated on.*\((.*)%\)", report)[1]) > 80
    assert "must be a new .xml" in start(*command).wait(2).log
    assert analyse("-i", media.cars(), "-m", "small.xml", "-fr", 1).results[0]["objects"][0]["label"] == "vehicle"
    assert "quantized already" in start("quantize", "-m", "small.xml", *footage, "-o", "b.xml").wait(2).log


def test_fps_follows_a_camera_that_slows_down(analyse, clip, tmp_path):
    slowing = "setpts='if(lt(N,50),N/25,2.1+(N-50)/5)/TB'"
    video = encoded(clip, tmp_path, "night.mkv", "-vf", slowing, "-fps_mode", "passthrough", "-c:v", "mjpeg")
    assert [int(result["pts"]) for result in analyse("-i", video, "--fps", 1).results] == list(range(12))
