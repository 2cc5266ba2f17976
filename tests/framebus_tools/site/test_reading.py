"""Reading site.yaml, and splitting it between hosts."""

from collections import Counter

import pytest

from common.errors import UsageError
from decoder_node.settings import settings_for
from framebus_tools.settings import TrackerSettings
from framebus_tools.site.reading import read_site
from framebus_tools.site.rules import read_rules
from framebus_tools.site.shapes import Line, Rules, Zone
from framebus_tools.site.sharding import owner

PLAIN = "model: m\nfps: 5\ncameras:\n  gate:\n    source: rtsp://gate.example/a\n    user: é\n    password: '0123'\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "site.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        site = read_site(str(tmp_path / "site.yaml"))
        site.require_sound()
        return site

    return read


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.encode("cp1252"),
        "# 入口のカメラ\n".encode("shift_jis") + PLAIN.encode("cp437"),
        "---\n" + PLAIN.replace("\n", " \t\n").replace("'", ""),
    ],
    ids=["notepad", "powershell", "ansi", "other code page", "untidy"],
)
def test_however_it_was_saved_it_means_the_same(read, saved):
    assert (read(saved).options, read(saved).cameras) == (read(PLAIN).options, read(PLAIN).cameras)
    assert read(saved).cameras["gate"].own == {"user": "é", "password": "0123"}


def test_names_and_passwords_stay_text(read):
    site = read("cameras:\n  1: a.mp4\n  01: a.mp4\n  no: {source: a.mp4, password: no, loop: yes}\n  1.10: a.mp4\n")
    assert list(site.cameras) == ["1", "01", "no", "1.10"]
    assert site.cameras["no"].own == {"password": "no", "loop": True}


def test_variables_secret_files_and_paths_relative_to_the_file(read, tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", 'a: #b"')
    (tmp_path / "secret").write_bytes(b"hush\r\n")
    site = read(
        "model: models\\m.xml\nthreshold: ${UNSET:-0.25}\ncameras:\n"
        "  a: {source: clips/a.mp4, password: '${WORD}$${WORD}'}\n  b: {source: /b.mp4, password_file: secret}\n"
    )
    assert site.options == {"model": f"{tmp_path}/models/m.xml", "threshold": 0.25}
    assert [(camera.source, camera.own["password"]) for camera in site.cameras.values()] == [
        (f"{tmp_path}/clips/a.mp4", 'a: #b"${WORD}'),
        ("/b.mp4", "hush"),
    ]


def test_a_cameras_key_beats_a_flag_which_beats_the_top_of_the_file(read):
    cameras = read("fps: 1\nsource_timeout: 9\ncameras:\n  a: a.mp4\n  b: {source: b.mp4, fps: 3}\n").cameras
    settings = [settings_for(camera, {"fps": 2}) for camera in cameras.values()]
    assert [(s.fps, s.source_timeout) for s in settings] == [(2, 9), (3, 9)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("batchsize: 4", "line 1: batchsize is no key here: did you mean batch_size"),
        ("cameras:\n  a: {source: a.mp4, pasword: hunter2}", "cameras.a.pasword .* did you mean password"),
        ("cameras:\n  a: {source: a.mp4, device: GPU}", "belongs at the top"),
        ("cameras:\n  a: a.mp4\n  a: b.mp4", "line 3: cameras.a is there twice"),
        ("cameras:\n  a/b: a.mp4", "cannot be a channel's"),
        ("cameras:\n  a: {fps: 2}", "cameras.a needs a source"),
        ("cameras:\n  - a.mp4", "must be a mapping"),
        ("cameras:\n\ta: a.mp4", "spaces, not tabs"),
        ("cameras:\n  a: rtsp://admin:hunter2/@gate.example/", "ambiguous"),
        ("cameras:\n  a: {source: a.mp4, zones: {z: [[0, 0], [1, 1], [640, 2]]}}", "zones.z must be 3 to"),
        ("cameras: {a: {source: x, zones: {z: {classes: car}}}}", "zones.z needs `points`"),
        ("cameras: {a: {source: x, zones: {z: {points: [[0, 0], [1, 1], [0, 1]], min_seconds: -1}}}}", "of seconds"),
        ("cameras: {a: {source: x, zones: {z: {points: [[0, 0], [1, 1], [0, 1]], dwell_seconds: nan}}}}", "of seconds"),
        ("cameras: {a: {source: x, lines: {l: {points: [[0, 0], [1, 1]], clases: car}}}}", "did you mean classes"),
        ("cameras: {a: {source: x, ignore: [[0, 0], [1, 1], [0, 1]]}}", "ignore must be a list of up to 256 polygons"),
        ("cameras: {a: {source: x, lines: {l: {points: [[0, 0], [1, 1]], min_seconds: 1}}}}", "for a zone, not a line"),
        ("password: *hunter2", "not YAML"),
        ("password: !hunter2", "put quotes round it"),
        ("password: ${NOWHERE}", "variable NOWHERE"),
        ("password_file: nowhere", "cannot read"),
        ("fps: hunter2", "line 1: fps is wrong: it must be a number from 0.001 to 10000"),
        ("loop: hunter2", "true or false"),
        ("rtsp_transport: hunter2", "one of tcp, udp, tls"),
        ("password_file: hunter2", "line 1: password_file is wrong: cannot read the password file: No such"),
        ("cameras:\n  a: {source: x, password:hunter2}", "line 2: cameras.a has an unknown key. Put a space after"),
        ("cameras:\n  a: {source: x, password: ab,hunter2}", "Put quotes round a value that holds a comma"),
        ("cameras:\n  a:\n    source: x\n    hunter2: password", "line 4: cameras.a has an unknown key"),
        ("cameras: {a: x, password: ab,hunter2}", "indent it under one .1 more"),
        ("cameras:\n  a: x\n  password: hunter2", "line 3: cameras.password is indented like a camera"),
        ("cameras:\n  rtsp://admin:hunter2@gate.example/x:", "line 2: a camera's name cannot be"),
        ("cameras:\n  a: admin:hunter2@gate.example/x", "cameras.a is no address"),
        ("cameras:\n  a: {source: x, zones: {password:hunter2}}", "a shape must be"),
        ("cameras:\n  a:\n    source: x\n    password:hunter2\n    fps: 1", "not YAML"),
        ("hunter2: x", "line 1: the file has an unknown key"),
        ("", "empty"),
        ("x-a: " + "[" * 5000, "nests deeper"),
        ("#" * 2_000_000, "larger than the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_slip_is_named_and_no_password_is_shown(read, text, complaint):
    with pytest.raises(UsageError, match=complaint) as caught:
        read(text)
    assert "hunter2" not in str(caught.value)


def test_a_tracker_reads_rules_in_their_short_and_long_forms(tmp_path):
    corner, points = "[[0, 0], [1, 1], [0, 1]]", ((0, 0), (1, 1), (0, 1))
    (path := tmp_path / "site.yaml").write_text(f"""
        track_threshold: 0.3
        cameras:
          gate:
            zones:
              short: {corner}
              long: {{points: {corner}, classes: [Traffic_Light, 2], min_seconds: 1.5, dwell-seconds: 60}}
            lines: {{door: {{points: [[0, 0], [1, 1]], classes: person}}}}
            ignore: [{corner}]
    """)
    zones = {"short": Zone(points), "long": Zone(points, frozenset({"traffic light", "2"}), 1.5, 60)}
    lines, tracker = {"door": Line(points[:2], frozenset({"person"}))}, TrackerSettings(track_threshold=0.3)
    site = read_rules(str(path), {})
    assert (site.of("gate"), site.of("other")) == (Rules(zones, lines, (points,), tracker), Rules(tracker=tracker))


def test_an_unknown_camera_option_lists_no_address_that_stands_where_a_name_should(tmp_path):
    (path := tmp_path / "site.yaml").write_text("cameras:\n  gate: a.mp4\n  rtsp://me:hunter2@yard.example: {fps: 5}\n")
    site = read_rules(str(path), {})
    site.check_camera("gate", str(path))
    with pytest.raises(UsageError, match=r"has no camera gaet\. It has: gate$"):
        site.check_camera("gaet", str(path))


def test_shards_are_even_and_a_new_one_only_takes():
    names = [f"camera-{index}" for index in range(1000)]
    assert all(200 < count < 300 for count in Counter(owner(name, 4) for name in names).values())
    moved = [name for name in names if owner(name, 4) != owner(name, 5)]
    assert 150 < len(moved) < 250
    assert {owner(name, 5) for name in moved} == {4}
