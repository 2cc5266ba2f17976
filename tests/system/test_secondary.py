"""Secondary models, from the decoder's crop to the published attributes."""

import functools
import subprocess
from types import SimpleNamespace

import av
import numpy as np
import openvino as ov
import psutil
import pytest
from PIL import Image

from common.bus import protocol
from common.bus.protocol import Hello
from testkit import badges
from tests.support.media import data, ffmpeg, frames_of, vehicle_model
from tests.support.peer import Peer
from tests.support.processes import assert_undisturbed, resources, wait_for

ALL = list(range(badges.FRAMES))


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("badges")
    return SimpleNamespace(
        finder=badges.save(badges.finder(), folder / "finder.xml", ["top", "middle", "bottom"]),
        reader=badges.save(badges.reader(), folder / "reader.xml", badges.BITS),
        slow=badges.save(badges.reader(ballast=30), folder / "slow.xml", badges.BITS),
        clip=functools.cache(lambda channel: badges.write_clip(folder / f"{channel}.mp4", channel)),
    )


def assert_own_answers(results, channel=None, every_object=True):
    """Each answer is from the crop of that very object, in that very frame."""
    assert results
    for result in results:
        own, index = int(result["channel"]) if channel is None else channel, result["frame"] % badges.FRAMES
        assert len(result["objects"]) == badges.ROWS
        for item in result["objects"]:
            assert item["box"] == pytest.approx(badges.badge_at(item["class_id"], index), abs=4)
            if every_object or "attributes" in item:
                assert badges.read_back(item) == (own, item["class_id"], index)


def test_files_lose_no_frame_and_no_answer_through_kills_of_the_node_and_a_decoder(start, made):
    inputs = [word for channel in range(3) for word in ("-i", made.clip(channel))]
    options = "-m", made.finder, "--secondary", made.reader, "-bs", 4, "--loop", "-fr", 6 * badges.FRAMES
    run = start("run", *inputs, *options, "--format", "jsonl")
    for victim in (run.node, lambda: run.decoder(1)):
        seen = run.stdout.count("\n")
        wait_for(lambda seen=seen: run.stdout.count("\n") > seen + 100, 90)
        victim().kill()
    results = run.wait().results
    assert "restarting" in run.log
    assert [frames_of(results, channel) for channel in range(3)] == [6 * ALL] * 3
    assert_own_answers(results)


def test_cameras_keep_their_own_answers_and_the_node_stays_flat_as_decoders_die(node, decode, made, listener):
    infer = node("-m", made.finder, "--secondary", made.reader, "-bs", 2)
    play = lambda channel: decode(made.clip(channel), channel, "--live", "--loop")  # noqa: E731
    steady, levels = play(0), []
    for _ in range(4):
        victim = play(1)
        listener.wait_for_frames(1, 10)
        victim.kill()
        listener.wait_for_state(1, "offline")
        listener.wait_for_frames(0)
        levels.append((resources(infer.pid)[0], psutil.Process(steady.pid).num_fds()))
    assert len(set(levels)) == 1
    assert_undisturbed(listener, 0)
    assert_own_answers(listener.frames, every_object=False)
    assert np.mean(["attributes" in item for result in listener.frames for item in result["objects"]]) > 0.9
    steady.kill()
    wait_for(lambda: resources(infer.pid)[1] == 0)


def test_under_overload_a_camera_keeps_its_boxes_and_a_file_waits(node, decode, made, listener):
    node("-m", made.finder, "--secondary", made.slow)
    decode(made.clip(0), 0, "--live")
    decode(made.clip(1), 1, "-fr", 4)
    camera, file = (listener.wait_for_state(channel, "ended", 90) for channel in (0, 1))
    assert_own_answers(listener.results(1))
    assert (file.analysed, file.unanswered) == (4, 0)
    assert_own_answers(listener.results(0), every_object=False)
    answered = sum("attributes" in item for result in listener.results(0) for item in result["objects"])
    assert 0 < answered < camera.unanswered == badges.ROWS * camera.analysed - answered
    assert camera.analysed > 0.8 * badges.FRAMES


def test_crops_are_cut_while_the_source_blocks(node, decode, made, listener, tmp_path):
    node("-m", made.finder, "--secondary", f"{made.reader}:top,bottom")
    stream = ffmpeg("-i", made.clip(0), "-c", "copy", tmp_path / "clip.nut").read_bytes()
    decoder = decode("-", 0, "--live", "--source-timeout", 60, stdin=subprocess.PIPE)
    with decoder.popen.stdin as pipe:
        pipe.write(stream)
        pipe.flush()
        last = wait_for(lambda: [result for result in listener.results(0) if result["frame"] == ALL[-1]])[0]
        assert decoder.popen.poll() is None
    answers = {item["label"]: "attributes" in item and badges.read_back(item) for item in last["objects"]}
    assert answers == {"top": (0, 0, ALL[-1]), "middle": False, "bottom": (0, 2, ALL[-1])}


def test_an_edit_adds_and_removes_a_model_and_an_older_decoder_gets_plain_boxes(start, site, made, bus, listener):
    def edit(**top):
        return site({"model": str(made.finder), **top}, gate={"source": str(made.clip(0))})

    def wait_for_attributes(wanted):
        wait_for(lambda: any(("attributes" in r["objects"][0]) == wanted for r in listener.results("gate")[-1:]), 60)

    infer = start("infer", "-c", edit(), "--bus", bus, "--publish", listener.endpoint)
    start("decode", "--bus", bus)
    wait_for_attributes(False)
    edit(secondary=[{"model": str(made.reader)}])
    wait_for_attributes(True)
    for _ in range(2):
        with Peer(bus).join(hello=Hello(protocol.VERSION, "old", False, ("memfd",))) as old:
            old.announce()
            old.lend()
            assert old.freed().slots == [0]
        listener.wait_for_state("old", "offline")
    assert infer.log.count("channel old gets plain detections") == 1
    edit()
    wait_for_attributes(False)
    infer.wait_for_log("unloaded reader")
    assert_own_answers(listener.results("gate"), 0, every_object=False)
    assert listener.history("gate")[-1].reconnects == 0


def test_cars_get_the_colours_and_types_that_the_model_gives_directly(analyse):
    clip = data("clips/car-detection.mp4")
    secondary = data("models/vehicle-attributes-recognition-barrier-0039/FP16")
    options = "-m", vehicle_model(), "--secondary", f"{secondary}:vehicle", "--fps", 2, "-bs", 2
    results = analyse("-i", ",".join([str(clip)] * 3), *options).results
    with av.open(clip) as container:
        wanted = {result["frame"] for result in results if result["objects"]}
        frames = {index: frame.to_image() for index, frame in enumerate(container.decode(video=0)) if index in wanted}
    direct = ov.Core().compile_model(next(secondary.glob("*.xml")), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    names = {"color": "white gray yellow red green blue black".split(), "type": "car bus truck van".split()}  # noqa: SIM905
    agree = []
    for result in results:
        for item in result["objects"]:
            crop = frames[result["frame"]].resize((72, 72), Image.Resampling.BILINEAR, item["box"])
            outputs = direct(np.asarray(crop, np.float32)[..., ::-1].transpose(2, 0, 1)[None])
            agree += [item["attributes"][head]["label"] == names[head][outputs[head].argmax()] for head in names]
    assert len(agree) > 100
    assert np.mean(agree) >= 0.95


def test_a_plate_is_found_and_read(analyse):
    picture = data("pictures/omz/vehicle-license-plate-detection-barrier-0106.jpeg")
    detector = data("models/vehicle-license-plate-detection-barrier-0106")
    reader = data("models/license-plate-recognition-barrier-0001")
    (result,) = analyse("-i", picture, "-m", detector, "--secondary", f"{reader}:plate").results
    found = {item["label"]: item.get("attributes", {}).get("dec", {}).get("label") for item in result["objects"]}
    assert found == {"vehicle": None, "plate": "<Guangdong>MDF711"}
