"""`--doze` from the camera to the subscriber."""

import json

import pytest

from testkit import pets, synthetic
from testkit.cameras import CameraServer
from tests.rig.fixtures import FAST_PATH
from tests.support import media
from tests.support.media import frames_of
from tests.support.processes import program, wait_for

WALK = range(160, 184)


def position(frame):
    return min(max(0, frame - WALK.start + 1), len(WALK))


def scene(frame):
    """The square walks once. A dim patch in a corner ticks as a clock does."""
    pixels = synthetic.picture(3, position(frame))
    pixels[-20:, :20] = 30 + 70 * (frame // 25 % 2)
    return pixels


@pytest.fixture(scope="module")
def quiet_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("doze") / "quiet.mp4"
    return synthetic.write_clip(path, map(scene, range(300)), bf="0", sc_threshold="0")


def test_a_file_with_a_clock_dozes_and_gives_the_boxes_and_counts_of_plain_inference(analyse, quiet_clip, tmp_path):
    line = {"source": str(quiet_clip), "lines": {"middle": [[0.5, 0], [0.5, 1]]}}
    (site := tmp_path / "site.yaml").write_text(json.dumps({"cameras": {"gate": line}}))
    plain_frames = analyse("-c", site, "--track", "--state", tmp_path / "plain").results
    frames = analyse("-c", site, "--track", "--state", tmp_path / "dozed", "--doze").results
    for result in frames[1:]:
        [ours], [theirs] = result["objects"], plain_frames[result["frame"]]["objects"]
        assert ours["detected_box"] == pytest.approx(theirs["detected_box"], abs=3)
    assert (len(plain_frames), set(WALK) - set(frames_of(frames, "gate"))) == (300, set())
    assert {125, 150, 250, 275} <= {result["frame"] for result in frames if result.get("dozing")}
    assert len({item["track_id"] for result in frames[5:] for item in result["objects"]}) == 1
    crossings = pets.reported(tmp_path / "dozed")
    assert (crossings, crossings.total()) == (pets.reported(tmp_path / "plain"), 1)


def test_cameras_that_wake_at_once_lose_no_frame_to_a_busy_node(watch, listener, tmp_path):
    """One slow request serves them all, so the frames of a burst would displace each other.

    The square takes a step with each frame of one GOP. At a constant bit rate, only the next key frame shows that.
    """
    program("mediamtx")
    pictures = (synthetic.picture(0, min(max(0, frame - 40), 10)) for frame in range(60))
    constant = {"x264-params": "crf=0:bitrate=300:vbv-maxrate=300:vbv-bufsize=60:nal-hrd=cbr:keyint=10:scenecut=0"}
    clip = synthetic.write_clip(tmp_path / "yard.mp4", pictures, 5, bf="0", **constant)
    model = media.save(synthetic.square_finder(ballast=1), tmp_path / "slow.xml")

    def walk(channel):
        """The results from the end of a doze to the end of the walk."""
        results = listener.results(channel)
        steps = [synthetic.read_back(result)[1] for result in results]
        starts = [at for at in range(1, len(results) - 10) if results[at - 1].get("dozing") and steps[at]]
        return starts and results[starts[0] - 1 : starts[0] + 10]

    with CameraServer(tmp_path, {"yard": clip}) as server:
        watch([server.address("yard")] * 3, "--doze", "-m", model, "-nr", 1)
        walks = [wait_for(lambda channel=channel: walk(channel), 90) for channel in range(3)]
    for results in walks:
        assert [synthetic.read_back(result)[1] for result in results] == list(range(11))
        assert [result["frame"] - results[0]["frame"] for result in results] == list(range(11))
        assert results[1]["received"] - results[1]["time"] > 1
    assert {status.dozing for status in listener.history(0)} >= {True, False}


@pytest.mark.parametrize("memory", [FAST_PATH, ["--frames", "memfd"]], ids=["dmabuf", "memfd"])
def test_it_dozes_on_an_intel_gpu(analyse, rig, tmp_path, memory):
    """The rig's pictures are all alike, so nothing but the end of the file wakes it."""
    clip = synthetic.write_clip(tmp_path / "still.mp4", [synthetic.picture(0, 0)] * 140, sc_threshold="0")
    results = analyse("-i", clip, "--doze", "--decoder", "vpl", *memory, "-bs", 1, env=rig.env).results
    dozed = [result["frame"] for result in results if result.get("dozing")]
    assert dozed == [75, 100, 125]
    assert frames_of(results, 0) == [*range(51), *dozed, *range(126, 140)]
    assert [result["pts"] for result in results] == pytest.approx([result["frame"] / 25 for result in results])
