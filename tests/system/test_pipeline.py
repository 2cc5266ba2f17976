"""Real video through the real processes, on the CPU."""

import sys

import numpy as np
import pytest

from testkit import synthetic
from tests.support import media
from tests.support.media import ROOT, assert_own_pixels, frames_of
from tests.support.processes import connections, program, wait_for


def test_the_reference_command_gives_intels_published_boxes(start):
    results = start(*media.reference_command(), "--format", "jsonl").wait().results
    assert [frames_of(results, channel) for channel in range(3)] == [list(range(30))] * 3
    media.assert_published_boxes(results)


@pytest.mark.parametrize(
    "options",
    [
        "-bs 4 -nr 3 -ns 2",
        "-bs 3 -nr 1 --batch-wait-ms 0 --threads 1",
        "--mode latency",
        "--device AUTO:CPU -bs 8",
        "--device HETERO:CPU -bs 2",
        "--device BATCH:CPU(4)",
        "--device BATCH:CPU -bs 2",
    ],
)
def test_no_frame_is_lost_or_mixed_up_whatever_the_batch(analyse, inputs, options):
    results = analyse(*inputs(7, 29, 1), *options.split()).results
    assert [frames_of(results, channel) for channel in range(3)] == [list(range(n)) for n in (7, 29, 1)]
    assert_own_pixels(results)


def test_batches_span_channels(start, slow_model, inputs):
    text = start("run", *inputs(25, 25), "-m", slow_model, "-bs", 2, "-nr", 1).wait().stdout
    assert text.count("[stream_id=0] [stream_id=1]") + text.count("[stream_id=1] [stream_id=0]") > 5


def test_different_clips_batched_together_give_the_boxes_of_each_alone(analyse):
    names = "cars_320x240.h265", "cars_768x768.h264", "person-bicycle-car-detection-7sec.mp4"
    clips = [media.data(f"clips/{name}") for name in names]
    options = "-m", media.vehicle_model(), "-fr", 23, "--precision", "f32", "--threshold", 0.3
    together = analyse("-i", ",".join(map(str, clips)), "-bs", 4, *options).results
    compared = 0
    for channel, clip in enumerate(clips):
        alone = analyse("-i", clip, "-bs", 1, *options).results
        for one, other in zip(alone, [r for r in together if r["channel"] == str(channel)], strict=True):
            for a, b in zip(one["objects"], other["objects"], strict=True):
                assert [*a["box"], a["score"]] == pytest.approx([*b["box"], b["score"]], abs=0.02)
                compared += 1
    assert compared > 100


def test_batching_survives_the_compiled_model_cache(analyse, inputs, tmp_path):
    for cached in (False, True):
        run = analyse(*inputs(25, 25), "-bs", 4, "--cache-dir", tmp_path / "cache")
        assert ("from the cache" in run.log) == cached
        assert len(run.results) == 50
        assert_own_pixels(run.results)


def test_the_model_gets_its_colours_in_its_own_order(analyse, tmp_path):
    colours = [(230, 20, 20), (20, 230, 20), (20, 20, 230)]
    clip = synthetic.write_clip(tmp_path / "rgb.mp4", [synthetic.picture(0, 0, rgb) for rgb in colours])
    classes = [[item["class_id"] for item in result["objects"]] for result in analyse("-i", clip).results]
    assert classes == [[synthetic.RED], [synthetic.GREEN], [synthetic.BLUE]]


def test_a_model_with_odd_sides_works(analyse, clip, tmp_path):
    model = media.save(synthetic.square_finder(129, 97), tmp_path / "odd.xml")
    assert_own_pixels(analyse("-i", clip(), "-m", model).results)


def test_fps_goes_by_the_files_own_time(analyse, clip):
    results = analyse("-i", clip(0, 50), "--fps", 5).results
    assert [(r["frame"], r["pts"]) for r in results] == [(index, index / 25) for index in range(0, 50, 5)]
    assert_own_pixels(results)


def test_messages_have_the_documented_keys_and_types(node, decode, listener, tmp_path):
    corner = np.zeros((240, 320, 3), np.uint8)
    corner[:40, :40, 0] = 255
    clip = synthetic.write_clip(tmp_path / "two.mp4", [corner, np.zeros_like(corner)])
    node()
    decode(clip, "gate").wait()
    status = listener.wait_for_state("gate", "ended").raw
    full, empty = listener.results("gate")

    def types(message):
        return {key: type(value).__name__ for key, value in message.items() if key != "received"}

    header = {"v": "int", "channel": "str", "node": "str", "seq": "int"}
    place = {"epoch": "str", "frame": "int", "pts": "float", "time": "float", "width": "int", "height": "int"}
    assert types(full) == types(empty) == header | place | {"objects": "list", "file": "str"}
    assert types(full["objects"][0]) == {"box": "list", "score": "float", "class_id": "int", "label": "str"}
    assert repr(full["objects"][0]["box"][:2]) == "[0.0, 0.0]"
    assert (full["seq"], empty["seq"], empty["objects"]) == (0, 1, [])
    counters = {"decoded": 2, "analysed": 2, "skipped": 0, "dropped": 0, "errors": 0, "reconnects": 0}
    words = {"state": "ended", "reason": "", "decoder": "software", "frames": "memfd", "model": "squares"}
    assert types(status.pop("timings")).items() >= dict.fromkeys(("wait", "infer", "publish"), "float").items()
    status.pop("load", None)  # only after some seconds
    assert status == {"v": 1, "channel": "gate", "node": full["node"], "seq": status["seq"]} | counters | words


@pytest.mark.parametrize("language", ["python", "node"])
def test_a_subscriber_without_the_library_gets_what_run_prints(language, spawn, start, node, bus, clip, listener):
    example = [sys.executable, ROOT / "examples/subscriber.py"]
    if language == "node":
        example = [program("node"), ROOT / "examples/node/subscriber.mjs"]
        if not (ROOT / "examples/node/node_modules").exists():
            pytest.skip("needs `npm ci` in examples/node")
    printed = start(*media.reference_command(), "--format", "jsonl", "--precision", "f32").wait().results
    infer = node("-m", media.vehicle_model(), "-bs", 2, "--precision", "f32")
    subscriber = spawn(*example, listener.endpoint)
    wait_for(lambda: connections(infer.pid) == 2)
    start("decode", "-i", media.cars(), "--channel", 0, "--bus", bus).wait()
    wait_for(lambda: len(subscriber.results) == 30)
    media.assert_published_boxes(subscriber.results)
    for theirs, ours in zip(subscriber.results, [r for r in printed if r["channel"] == "0"], strict=True):
        boxes = [np.array([item["box"] for item in result["objects"]]) for result in (theirs, ours)]
        assert boxes[0] == pytest.approx(boxes[1], abs=0.02)


def test_a_decoder_may_start_before_the_node(decode, node, clip, listener):
    decoder = decode(clip(), 0).wait_for_log("waiting for the node")
    node()
    decoder.wait()
    assert listener.wait_for_state(0, "ended").analysed == 25


def test_telemetry_is_off_before_openvino_is_imported(spawn):
    code = "import infer_node.node, openvino_telemetry.main as t; print(t.Telemetry.opted_out_by_env())"
    assert spawn(sys.executable, "-c", code, env={"OPENVINO_TELEMETRY_OPTOUT": "0"}).wait().stdout == "True\n"


def test_max_frames_counts_results_even_when_live_frames_are_dropped(analyse, clip, tmp_path):
    model = media.save(synthetic.square_finder(ballast=6), tmp_path / "slower.xml")
    options = "--live", "--loop", "-fr", 5, "-m", model, "-nr", 1, "--threads", 1
    results = analyse(*["-i", clip(0, 500)] * 4, *options).results
    assert [len(frames_of(results, channel)) for channel in range(4)] == [5] * 4
    assert max(result["frame"] for result in results) > 4
