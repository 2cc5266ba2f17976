"""`framebus check`."""

import re
import socket

import pytest

from framebus_tools.doctor.source_check import Sample
from testkit.cameras import free_port
from tests.support.media import assert_own_pixels, ffmpeg


@pytest.fixture
def check(start, tmp_path):
    def run(text, *options, status):
        (tmp_path / "site.yaml").write_text(text)
        process = start("check", "-c", "site.yaml", *options).wait(status)
        assert "Traceback" not in process.log
        assert "hunter2" not in process.stdout + process.log
        return process.stdout.splitlines()

    return run


def test_every_fault_is_listed_once_with_its_line(check, model, clip, tmp_path):
    (tmp_path / "broken.onnx").write_text("not a model")
    lines = [
        (f"model: {model}", None),
        ("batchsize: 2", "did you mean batch_size"),
        ("publish: nowhere", "publish is wrong"),
        ("crop: 0,0,2,2", "crop is wrong"),
        ("cameras:", None),
        ("  a:", None),
        (f"    source: {clip()}", None),
        ("    fps: hunter2", "cameras.a.fps is wrong"),
        ("    classes: [cat, dog]", "cameras.a.classes is wrong: squares has no class 'cat' or 'dog'"),
        ("    password_file: hunter2", "cannot read the password file"),
        ("    lines: {door: [[0, 0]]}", "cameras.a.lines.door must be"),
        ("    zones: {bay: {points: [[0, 0], [1, 0], [1, 1]], where: {color: red}}}", "add one under `secondary`"),
        ("  b:", None),
        ("    source: missing.mp4", "no such file"),
        ("    model: broken.onnx", "cameras.b.model is wrong"),
        ("    family: yolo99", "cameras.b.family is wrong"),
        ("    labels: missing.txt", "cameras.b.labels is wrong"),
        ("  c: {fps: 1}", "cameras.c needs a source"),
        ("  d: admin:hunter2@gate.example/x", "cameras.d is no address"),
        ("  a: b.mp4", "cameras.a is there twice"),
        ("  e:", "cameras.e is wrong: --user needs --password"),
        ("    user: admin", None),
        ("    ffmpeg_option: [fast]", "cameras.e.ffmpeg_option is wrong"),
        ("    decoder: vpl", None),
        ("    key_frames_only: yes", "cameras.e.key_frames_only is wrong"),
        ("    source: missing.mp4", "no such file"),
        ("  rtsp://admin:hunter2@gate.example/x:", "a camera's name"),
        ("    source: broken.onnx", "cannot be read"),
        ("    model: ${NOT_SET}", "NOT_SET"),
        ("  Passwd: hunter2", "is indented like a camera"),
        ("  f:", None),
        ("    source: a.mp4", "runs on into the next line"),
        ("      password hunter2", None),
    ]
    *found, summary = check("\n".join(line for line, _ in lines), status=2)
    expected = [(number, complaint) for number, (_, complaint) in enumerate(lines, 1) if complaint]
    assert len(found) == len(expected), found
    for line, (number, complaint) in zip(found, expected, strict=True):
        assert line.startswith(f"site.yaml, line {number}: ")
        assert complaint in line
    assert f"{len(expected)} faults" in summary


@pytest.mark.parametrize(
    "option",
    [
        *("device: TPU", "frames: dmabuf", "http: eighty", "shard: 2/2", "resume: yes", "secret_key: k"),
        *("input_size: big", "decoder: nvdec", "decoder: vpl\nrender_node: /dev/null"),
        "http: PORT\npublish: tcp://127.0.0.1:PORT",
    ],
)
def test_what_keeps_run_from_starting_is_a_fault(check, start, model, clip, option, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    option = option.replace("PORT", str(free_port()))
    fault, _ = check(f"model: {model}\n{option}\ncameras:\n  a: {clip()}", status=2)
    assert fault.startswith("site.yaml, line 2: ")
    start("run", "-c", "site.yaml").wait(2)


def test_a_resume_is_checked_against_the_earlier_run(check, start, model, clip):
    text = f"model: {model}\noutput_dir: out\nresume: yes\nuser: a\ncameras:\n  a: {{source: {clip()}, password: b}}\n"
    check(text, status=0)
    start("run", "-c", "site.yaml").wait()
    check(text, status=0)
    assert "was made with another threshold" in check(text + "threshold: 0.7", status=2)[0]


def test_a_fault_in_the_model_key_causes_no_other_and_no_bus_is_left(check, clip, bus):
    fault, summary = check(f"model: ${{NOT_SET}}\nbus: {bus}/a/b\ncameras:\n  a: {clip()}", status=2)
    assert ("NOT_SET" in fault, summary, list(bus.iterdir())) == (True, "site.yaml: 1 fault; cameras: 1", [])


def test_on_the_rig_a_named_back_end_is_tried_on_each_file(start, site, rig, clip, tmp_path):
    mpeg4 = ffmpeg("-i", clip(), "-c:v", "mpeg4", tmp_path / "old.avi")
    path = site({"decoder": "vpl"}, a=0, b={"source": str(mpeg4)})
    fault, _ = start("check", "-c", path, env=rig.env).wait(2).stdout.splitlines()
    assert re.search("cameras.b.source cannot be read: .*--decoder vpl is not available", fault)


def test_a_site_that_passes_starts_and_still_passes_while_it_runs(check, start, site, bus, listener):
    text = site({"publish": listener.endpoint, "http": free_port(), "bus": str(bus)}, a=0, b=1).read_text()
    assert check(text, status=0) == ["site.yaml: no faults; cameras: 2"]
    start("run", "-c", "site.yaml")
    assert_own_pixels(listener.wait_for_frames("b"), 1)
    check(text, status=0)


def test_connect_describes_each_source_and_names_those_that_fail(check, cameras, model, clip, tmp_path):
    server = cameras(1, {"admin": "right"})
    ffmpeg("-i", clip(0, 100), "-r", 10, "-c:v", "libx265", "-x265-params", "keyint=15:log-level=0", tmp_path / "a.mkv")
    (tmp_path / "stills").mkdir()
    ffmpeg("-i", clip(0, 3), tmp_path / "stills/%d.png")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        *found, summary = check(
            f"model: {model}\nuser: admin\npassword: right\ncameras:\n"
            f"  gate: {server.address('c0')}\n"
            "  file: a.mkv\n"
            "  stills: stills\n"
            f"  locked: {{source: '{server.address('c0')}', password: hunter2}}\n"
            f"  down: {server.address('c0', closed.getsockname()[1])}\n",
            "--connect",
            status=2,
        )
    assert found[:3] == [
        "gate: h264, 320×240, 25 frames/s, a key frame every 1 s (25 frames)",
        "file: hevc, 320×240, 10 frames/s, a key frame every 1.5 s (15 frames)",
        "stills: images: 3",
    ]
    assert re.match(r"site.yaml, line 8: cameras.locked.source cannot be read: .*(login|password)", found[3])
    assert re.match(r"site.yaml, line 9: cameras.down.source cannot be read: .*refused", found[4])
    assert summary == "site.yaml: 2 faults; cameras: 5"


@pytest.mark.parametrize(
    ("times", "keys", "described"),
    [
        ([0], [0], "one picture"),
        ([n / 10 for n in range(251)], [], "10 frames/s, no key frame in 25 s"),
        (
            [0, 0.001, 0.002, *(1 + n / 5 for n in range(21))],
            [0, 3, 13, 23],
            "5 frames/s, a key frame every 2 s (10 frames)",
        ),
        ([n / 2 for n in range(5)], [*range(5)], "2 frames/s, a key frame every 0.5 s (1 frame)"),
    ],
)
def test_the_rate_and_the_interval_come_from_the_packets(times, keys, described):
    assert str(Sample(times, keys)) == described
