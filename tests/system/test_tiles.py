"""Tiles, from the decoder's cut to the merged result."""

import numpy as np
import pytest

from testkit import synthetic
from testkit.cameras import free_port
from tests.rig.fixtures import FAST_PATH
from tests.support.media import data, frames_of
from tests.support.processes import metrics

PARKED, FRAMES, MOVING = (1200, 60, 1206, 66), 60, range(43, 50)


@pytest.fixture(scope="session")
def car_park(tmp_path_factory):
    """The whole view shows neither thing. The one that moves, in the first tile, is too dark for the model."""

    def picture(index):
        pixels, x = np.full((720, 1280, 3), 20, np.uint8), 20 * (index - 40)
        pixels[PARKED[1] : PARKED[3], PARKED[0] : PARKED[2]] = 170
        if index in MOVING:
            pixels[90:102, x + 4 : x + 16] = 100
        return pixels

    path = tmp_path_factory.mktemp("tiles") / "park.mp4"
    return synthetic.write_clip(path, map(picture, range(FRAMES)), rate=10, bf="0")


def test_small_things_are_seen_and_only_the_tiles_that_change_are_inferred(node, decode, car_park, listener):
    node("--http", port := free_port(), "--classes", 0, "--threshold", 0.4)
    inferences, tiles = {}, ("--tiles", "5x3")
    for channel, options in {
        "whole": (),
        "all": tiles,
        "gate": (*tiles, "--motion-gate"),
        "doze": (*tiles, "--doze"),
    }.items():
        decode(car_park, channel, *options).wait()
        listener.wait_for_state(channel, "ended")
        inferences[channel] = metrics(port)["framebus_batch_fill_ratio_count",] - sum(inferences.values())
    assert not any(result["objects"] for result in listener.results("whole"))
    for results in map(listener.results, ("all", "gate", "doze")):
        assert all([item["box"] for item in result["objects"]] == [pytest.approx(PARKED, abs=3)] for result in results)
    for results in map(listener.results, ("all", "gate")):
        assert set(MOVING) <= {result["frame"] for result in results if not result.get("reused")}
    assert inferences["all"] == 16 * FRAMES
    assert inferences["doze"] < inferences["gate"] <= 16 * 6 + 2 * (len(MOVING) + 1)  # all of them once a second


def test_tiles_find_three_times_as_much_in_a_drones_picture(analyse):
    picture = data("pictures/visdrone/0000001_02999_d_0000005.jpg")
    rows = np.loadtxt(picture.with_suffix(".455x256.txt"), delimiter=",")
    x, y, width, height = (rows[rows[:, 5] > 0, :4] * np.tile((1920 / 455, 1080 / 256), 2)).T
    options = "-m", data("models/AGPL-yolo26n-int8"), "--threshold", 0.25, "--tiles", "4x3"
    (result,) = analyse("-i", picture, *options).results
    x1, y1, x2, y2 = np.array([item["box"] for item in result["objects"]]).T[..., None]
    across, down = np.minimum(x2, x + width) - np.maximum(x1, x), np.minimum(y2, y + height) - np.maximum(y1, y)
    shared = across.clip(0) * down.clip(0)
    matches = shared / ((x2 - x1) * (y2 - y1) + width * height - shared) >= 0.4
    assert min(matches.any(axis=0).sum(), matches.any(axis=1).sum()) >= 25


def test_on_the_rig_a_turned_videos_tiles_reach_libva(start, model, rig):
    clip = data("formats/h264_ios_rot90.mov")
    options = (
        *FAST_PATH,
        "--decoder",
        "vpl",
        "-bs",
        2,
        "--tiles",
        "1x2",
        "--motion-gate",
        "-fr",
        12,
        "--format",
        "jsonl",
    )
    run = start("run", "-i", clip, "-m", model, *options, env=rig.env)
    decoder = run.decoder(0).pid
    assert frames_of(run.wait().results, 0) == list(range(12))
    jobs = {(job["source"], job["rotation"], job["region"]) for job in rig.trace().vpp_jobs(decoder)}
    assert jobs >= {("0,0,712,720", "90", "0,0,128,96"), ("568,0,712,720", "90", "0,0,128,96")}
    assert ("0,0,1280,720", "90", "0,0,256,192") in jobs  # for the gate
