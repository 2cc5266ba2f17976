import json
import re
import signal
import subprocess
import sys

import pytest

from tests.support import families
from tests.support.media import RELEASED, assert_own_pixels, frames_of, save
from tests.support.processes import connections, wait_for


def test_text_has_the_layout_of_intels_sample(start, model, inputs):
    *batches, total, seconds = start("run", *inputs(3, 2), "-m", model, "-bz", 2).wait().stdout.splitlines()
    assert total == "decoded and infered 5 frames"
    assert re.fullmatch(r"Time = \d+\.\d{6}s", seconds)
    box = r"bbox (\d+\.\d\d, ){4}confidence = [01]\.\d{5}\n"
    channel = r" \[stream_id=[01]\]"
    batch = rf"Frames{channel}\nimage0: {box}|Frames{channel}{channel}\nimage0: {box}image1: {box}"
    assert re.fullmatch(f"({batch})+", "\n".join(batches) + "\n")


def test_a_flag_beats_the_environment(start, model, clip, tmp_path):
    spaced = tmp_path / "my clip.mp4"
    spaced.symlink_to(clip())
    env = {"FRAMEBUS_INPUT": spaced, "FRAMEBUS_MODEL": model, "FRAMEBUS_FORMAT": "jsonl", "FRAMEBUS_MAX_FRAMES": 2}
    assert len(start("run", env=env).wait().results) == 2
    assert len(start("run", "-fr", 3, env=env).wait().results) == 3


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["-bs", 0], "--batch-size"),
        (["--threshold", "nan"], "a number from 0 to 1"),
        (["--device", "TPU"], "no device 'TPU'"),
        (["--frames", "dmabuf"], "needs --device GPU"),
        (["--publish", "5555"], "cannot publish on 5555"),
        (["-m", "nowhere.xml"], "nowhere.xml is no file"),
        (["--decoder", "vpl", "--render-node", "/dev/null"], "--decoder vpl is not available"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_why(analyse, clip, options, complaint):
    assert complaint in analyse("-i", clip(), *options, status=2).log


def test_publishing_never_replaces_a_file(analyse, clip, bus):
    (bus / "notes").write_text("mine")
    analyse("-i", clip(), "--publish", f"ipc://{bus}/notes", status=2)
    assert (bus / "notes").read_text() == "mine"


def test_a_failed_file_exits_with_1_and_the_others_finish(analyse, clip):
    run = analyse("-i", "missing.mp4", "-i", clip(1), status=1)
    assert frames_of(run.results, 1) == list(range(25))
    assert "missing.mp4: no such file" in run.log


@pytest.mark.parametrize(("options", "status"), [([], 130), (["--loop"], 0)])
def test_an_interruption_is_130_only_if_a_file_was_cut_short(start, model, clip, options, status):
    run = start("run", "-i", clip(0, 500), "-m", model, "--live", *options)
    wait_for(lambda: run.stdout)
    run.signal(signal.SIGINT)
    assert "decoded and infered" in run.wait(status).stdout


def test_a_slow_reader_holds_files_back_and_loses_nothing(start, model, clip, listener):
    options = "--format", "jsonl", "--loop", "-fr", 3000, "--publish", listener.endpoint
    run = start("run", "-i", clip(0, 500), "-m", model, *options, stdout=subprocess.PIPE)
    wait_for(lambda: len(counts := [s.analysed for s in listener.history(0)]) > 2 and 0 < counts[-3] == counts[-1])
    assert listener.history(0)[-1].analysed < 3000
    results = [json.loads(line) for line in run.popen.stdout]
    run.wait()
    assert frames_of(results, 0) == list(range(500)) * 6
    assert len({result["epoch"] for result in results}) == 6


def test_a_reader_that_leaves_ends_the_run_quietly(start, model, clip):
    run = start("run", "-i", clip(), "-m", model, "--loop", stdout=subprocess.PIPE)
    run.popen.stdout.readline()
    run.popen.stdout.close()
    assert "Traceback" not in run.wait().log


def test_a_users_own_common_is_left_to_their_plug_in(analyse, site, tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/__init__.py").write_text("")
    (tmp_path / "common/errors.py").write_text("MINE = True")
    (tmp_path / "acme.py").write_text("from common.errors import MINE\n" + (RELEASED / "acme.py").read_text())
    families.install_plug_in(tmp_path, acme="acme:Acme")
    path, model = site({"live": False, "loop": False}, a=0), save(families.acme(), tmp_path / "own.xml")
    assert_own_pixels(analyse("-c", path, "-m", model, env={"PYTHONPATH": tmp_path}).results, 0)


def test_importing_our_packages_leaves_openvino_whole(spawn):
    modules = "framebus, framebus_tools.cli, decoder_node.node, infer_node.node, openvino"
    assert (
        "convert_model" in spawn(sys.executable, "-c", f"import {modules}; print(openvino.convert_model)").wait().stdout
    )


@pytest.mark.parametrize(
    "slip",
    [
        "run -i admin:hunter2@gate.example/a",
        "run -i rtsp:/admin:hunter2@gate.example/a",
        "run --input-list rtsp://admin:hunter2@gate.example/a",
        "run -i a.mp4 -m rtsp://admin:hunter2@gate.example/a",
        "run -c rtsp://gate.example/a?password=hunter2",
        "run -i a.mp4 --password-file hunter2",
        "run -i a.mp4 --password my hunter2",
        "run -i a.mp4 --password:hunter2",
        "run -i a.mp4 --fps hunter2",
        "check -c rtsp://admin:hunter2@gate.example/a",
        "run rtsp://admin:hunter2@gate.example/a",
        "rtsp://admin:hunter2@gate.example/a",
        "decode -i rtsp://127.0.0.1:1/a --channel rtsp://admin:hunter2@gate.example/a",
        "bridge --broker 127.0.0.1:1 --mqtt-user a --mqtt-password-file hunter2",
    ],
)
def test_a_password_in_the_wrong_place_is_not_shown(start, model, slip):
    process = start(*slip.split(), env={"FRAMEBUS_MODEL": model})
    assert process.popen.wait(60) in (1, 2)
    assert re.search("(?i)error|fault", process.log + process.stdout)
    assert "hunter2" not in process.log + process.stdout


def test_tail_prints_one_channel_and_logs_its_state(node, decode, start, clip, listener):
    infer = node()
    tail = start("tail", listener.endpoint, "--channel", 1)
    wait_for(lambda: connections(infer.pid) == 2)
    for channel in (0, 1):
        decode(clip(channel), channel).wait()
    tail.wait_for_log("channel 1 is ended").signal(signal.SIGINT)
    assert [(r["channel"], r["frame"]) for r in tail.wait().results] == [("1", index) for index in range(25)]
    assert_own_pixels(tail.results)
