"""Secondary models, from the decoder's crop to the published attributes."""

import functools
import os
import subprocess
from collections import Counter
from types import SimpleNamespace

import av
import numpy as np
import openvino as ov
import psutil
import pytest
from PIL import Image

from common.bus import protocol
from common.bus.protocol import Hello
from testkit import badges, synthetic
from tests.rig.fixtures import FAST_PATH
from tests.support import families
from tests.support.media import data, ffmpeg, frames_of, save, vehicle_model
from tests.support.peer import Peer
from tests.support.processes import resources, wait_for

ALL = list(range(badges.FRAMES))


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("badges")
    return SimpleNamespace(
        finder=badges.save(badges.finder(), folder / "finder.xml", ["top", "middle", "bottom"]),
        reader=badges.save(badges.reader(), folder / "reader.xml", badges.BITS),
        slow=badges.save(badges.reader(ballast=12), folder / "slow.xml", badges.BITS),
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
    options = "-m", made.finder, "--secondary", made.reader, "-bs", 4, "--loop", "-fr", 3 * badges.FRAMES
    run = start("run", *inputs, *options, "--format", "jsonl")
    for victim in (run.node, lambda: run.decoder(1)):
        seen = run.stdout.count("\n")
        wait_for(lambda seen=seen: run.stdout.count("\n") > seen + 100, 90)
        victim().kill()
    results = run.wait().results
    assert "restarting" in run.log
    assert [frames_of(results, channel) for channel in range(3)] == [3 * ALL] * 3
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
    assert listener.history(0)[-1].reconnects == 0
    assert_own_answers(listener.frames, every_object=False)
    assert np.mean(["attributes" in item for result in listener.frames for item in result["objects"]]) > 0.9
    steady.kill()
    wait_for(lambda: resources(infer.pid)[1] == 0)


def test_under_overload_a_camera_keeps_its_boxes_and_a_file_waits(node, decode, made, listener):
    node("-m", made.finder, "--secondary", made.slow, "-bs", 1)
    decode(made.clip(0), 0, "--live")
    decode(made.clip(1), 1, "-fr", 2)
    camera, file = (listener.wait_for_state(channel, "ended", 90) for channel in (0, 1))
    assert_own_answers(listener.results(1))
    assert (file.analysed, file.unanswered) == (2, 0)
    assert_own_answers(listener.results(0), every_object=False)
    answered = sum("attributes" in item for result in listener.results(0) for item in result["objects"])
    assert answered < camera.unanswered == badges.ROWS * camera.analysed - answered
    assert camera.analysed > 0.8 * badges.FRAMES


def test_crops_are_cut_while_the_source_blocks(node, decode, made, listener, tmp_path):
    node("-m", made.finder, "--secondary", f"{made.reader}:top,bottom")
    stream = ffmpeg("-i", made.clip(0), "-c:v", "rawvideo", "-frames:v", 40, tmp_path / "clip.nut").read_bytes()
    decoder = decode("-", 0, "--live", "--source-timeout", 60, stdin=subprocess.PIPE)
    with decoder.popen.stdin as pipe:
        pipe.write(stream)
        pipe.flush()
        wait_for(
            lambda: len(counts := [s.decoded for s in listener.history(0)][-3:]) == 3 and counts[0] == counts[2] > 30
        )
        status, last = listener.history(0)[-1], listener.results(0)[-1]
        assert (status.state, status.decoded) == ("online", status.analysed + status.dropped)
    answers = {item["label"]: "attributes" in item and badges.read_back(item) for item in last["objects"]}
    assert answers == {"top": (0, 0, last["frame"]), "middle": False, "bottom": (0, 2, last["frame"])}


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


def answers_for(picture, boxes, name, analyse, folder):
    """Through the whole pipeline, with a detector that finds these boxes."""
    with Image.open(picture := data(f"pictures/omz/{picture}")) as image:
        detector = save(synthetic.fixed_boxes(np.divide(boxes, image.size * 2)), folder / "boxes.xml")
    (result,) = analyse("-i", picture, "-m", detector, "--secondary", data(f"models/{name}")).results
    return result["objects"]


def test_the_zoos_plates_are_read(analyse, tmp_path):
    name = "license-plate-recognition-barrier-0001"
    boxes = [(0, 0, 244, 156), (42, 176, 307, 359), (98, 379, 421, 544), (185, 570, 474, 749)]
    plates = [item["attributes"]["dec"]["label"] for item in answers_for(f"{name}.png", boxes, name, analyse, tmp_path)]
    assert [plate[:-1] for plate in plates] == ["<Beijing>FA915", "<Beijing>GZ587", "<Sichuan>A5723", "WJ<Jiangsu>0200"]


def test_the_zoos_person_is_nearer_to_every_true_match_than_to_any_false_one(analyse, tmp_path):
    name = "person-reidentification-retail-0288"
    boxes = [(0, 0, 128, 256), *((234 + 138 * k, 6, 350 + 138 * k, 250) for k in range(10))]
    query, *others = (
        np.array(item["embedding"]) for item in answers_for(f"{name}.jpg", boxes, name, analyse, tmp_path)
    )
    cosines = [query @ other for other in others]
    assert np.linalg.norm(query) == pytest.approx(1, abs=0.001)
    assert min(cosines[:6]) > max(cosines[6:])


FIXED_FAMILY = """
import numpy as np
class Fixed:
    name, convention, nms_iou = "fixed", {"colour": "BGR"}, None
    def recognises(self, model): return False
    def decode(self, outputs, model, threshold):
        boxes = [[0.125, 0.25, 0.5, 0.75], [0.5, 0.125, 0.75, 0.25]]
        return np.array([[image, 0, 0.9, *box] for image in range(2) for box in boxes], np.float32)
"""


def test_on_the_rig_each_crop_is_cut_by_libva_and_nothing_is_downloaded(node, decode, made, rig, listener, tmp_path):
    """The mock computes nothing, so a family plug-in makes up two boxes."""
    (tmp_path / "fixed.py").write_text(FIXED_FAMILY)
    families.install_plug_in(tmp_path, fixed="fixed:Fixed")
    env = rig.env | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    infer = node(*FAST_PATH, "-bs", 2, "-m", made.finder, "--family", "fixed", "--secondary", made.reader, env=env)
    decoder = decode(made.clip(0), 0, "--decoder", "vpl", env=rig.env).wait()
    assert listener.wait_for_state(0, "ended").unanswered == 0
    trace, level, results = rig.trace(), resources(infer.pid)[0], listener.results(0)
    assert [[len(item["attributes"]) for item in result["objects"]] for result in results] == [[16, 16]] * len(ALL)
    crops = Counter(job["source"] for job in trace.vpp_jobs(decoder.pid) if job["region"] == "0,0,64,64")
    assert crops == {"80,120,240,240": len(ALL), "320,60,160,60": len(ALL)}
    assert trace.downloads(decoder.pid) == 2  # for the check of the first picture: whole, and as a view
    assert trace.read_from(infer.pid, decoder.pid).keys() == trace.exported(decoder.pid).keys()
    assert trace.exported(decoder.pid).total() <= 2 * 24  # the two stages' budgets
    decode(made.clip(0), 1, "--decoder", "vpl", env=rig.env).wait()
    wait_for(lambda: resources(infer.pid)[0] <= level + 8)  # the mock spends an fd on each of the driver's own buffers
