"""Cameras with rare key frames, with none, with damage, and with no true timestamps. Each picture spells its number."""

import functools
import io
import itertools
import random
import re
import socket
import threading
from types import SimpleNamespace

import av
import pytest

from decoder_node.backends import intra_refresh, software
from decoder_node.settings import DecoderSettings
from decoder_node.sources import reader
from decoder_node.sources.packets import frame_deadline
from decoder_node.sources.source import Source
from framebus_tools.doctor import source_check
from testkit.cameras import HOST
from tests.support import servers
from tests.support.media import ffmpeg
from tests.support.numbered import number, pictures, play, x264, x265

RATE = 5
RARE, REFRESH = "keyint=120:min-keyint=120:bframes=0", "keyint=10:intra-refresh=1:ref=1:bframes=0"
CODECS = {
    "h264": x264(RARE),
    "h264 with B-frames": x264("keyint=120:min-keyint=120"),
    "hevc": x265(RARE),
    "mpeg4": ["-c:v", "mpeg4", "-g", 120, "-q:v", 1, "-sc_threshold", 10**9],
    "mjpeg": ["-c:v", "mjpeg", "-q:v", 2, "-pix_fmt", "yuvj420p"],
    "h264 refresh": x264(f"{REFRESH}:repeat-headers=1"),
    "bare refresh": x264(REFRESH),
    "hevc refresh": x265(f"{REFRESH}:repeat-headers=1"),
    "10-bit refresh": [*x265(f"{REFRESH}:repeat-headers=1"), "-pix_fmt", "yuv420p10le"],
}
WAITING = "data comes; waiting for a key frame"


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    """encoded(codec) is the path of 200 pictures."""
    folder = tmp_path_factory.mktemp("cameras")
    return functools.cache(lambda codec: ffmpeg(*pictures(200, rate=RATE), *CODECS[codec], folder / f"{codec}.mkv"))


def remuxed(path, form="mpegts", first=0, edit=lambda index, data: data, stamp=lambda ticks: ticks):
    """From the packet `first` on. `edit` returns each packet's bytes, or nothing if it is lost."""
    with av.open(path) as source, av.open(file := io.BytesIO(), "w", form) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(packet for packet in source.demux() if packet.size):
            if index >= first and (data := edit(index, bytes(packet))):
                copy = av.Packet(data)
                copy.pts, copy.dts = stamp(packet.pts), stamp(200 * (index - 2))
                copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
                output.mux(copy)
    return file.getvalue()


@pytest.fixture
def watch(serve, monkeypatch):
    """watch(data) plays it as a camera's stream, to its end. The clock goes on by a frame's time with each packet."""

    def run(data, **options):
        clock, next_packet = SimpleNamespace(now=0.0), reader.PacketReader._next_packet
        clock.monotonic = lambda: clock.now

        def tick(self, began):
            clock.now += 1 / RATE
            return next_packet(self, began)

        with monkeypatch.context() as patch:
            for module in (reader, frame_deadline, intra_refresh):
                patch.setattr(module, "time", clock)
            patch.setattr(reader.PacketReader, "_next_packet", tick)
            return play(serve(lambda _: b"HTTP/1.0 200 OK\r\n\r\n" + data).url, **options)

    return run


def numbers(played):
    return [shown.number for shown in played.shown]


def assert_played_to_the_end(played):
    assert played.statuses[-1][1].endswith("the stream ended")


@pytest.mark.parametrize(
    ("codec", "form"),
    [("h264", "mpegts"), ("h264", "flv"), ("h264 with B-frames", "mpegts"), ("hevc", "mpegts"), ("mpeg4", "matroska")],
)
@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, range(120, 200)), ({"fps": 1}, range(120, 200, RATE)), ({"key_frames_only": True}, [120])],
    ids=["every frame", "fps", "key frames"],
)
def test_a_camera_is_not_hung_up_on_while_its_key_frame_is_to_come(watch, encoded, codec, form, options, expected):
    data = remuxed(encoded(codec), form, first=5)
    if form == "matroska":  # or its duration would make it a recording
        data = data.replace(b"\x44\x89\x88", b"\xec\x40\x08", 1)
    played = watch(data.replace(b"duration", b"xxxxxxxx"), **options)
    assert numbers(played) == list(expected)
    assert [(state, reason[: len(WAITING)]) for state, reason in played.statuses[:2]] == [
        ("starting", WAITING),
        ("online", ""),
    ]
    assert played.counters.errors == 0
    assert_played_to_the_end(played)


def without_recovery_points(_, data):
    """Matroska's NAL units have their lengths in front."""
    units = []
    while data:
        end = 4 + int.from_bytes(data[:4])
        units.append(data[:end] if data[4:6] != b"\x06\x06" else b"")
        data = data[end:]
    return b"".join(units)


@pytest.mark.parametrize("fps", [None, 1])
@pytest.mark.parametrize(
    ("codec", "edit"),
    [
        ("h264 refresh", None),
        ("h264 refresh", without_recovery_points),
        ("hevc refresh", None),
        ("10-bit refresh", None),
    ],
)
def test_intra_refresh_gives_only_true_pictures_and_all_that_follow(watch, encoded, codec, edit, fps):
    data = remuxed(encoded(codec), "mpegts", 13, edit or (lambda _, data: data))
    played = watch(data, fps=fps)
    first = numbers(played)[0]
    assert first < 70
    assert numbers(played) == list(range(first, 200, RATE if fps else 1))
    assert_played_to_the_end(played)


def test_intra_refresh_that_gives_no_sign_is_found_when_no_key_frame_has_come(watch, encoded):
    data = remuxed(encoded("bare refresh"), "flv", 13, without_recovery_points).replace(b"duration", b"xxxxxxxx")
    played = watch(data)
    assert 13 + 30 * RATE < numbers(played)[0] < 199
    assert numbers(played) == list(range(numbers(played)[0], 200))


def test_key_frames_only_says_that_intra_refresh_has_none(watch, encoded):
    played = watch(remuxed(encoded("h264 refresh"), first=13), key_frames_only=True)
    assert not played.shown
    assert "leave --key-frames-only off" in played.statuses[0][1]
    assert [state for state, _ in played.statuses] == ["starting", "offline"]
    assert "data comes" not in played.statuses[-1][1]


@pytest.mark.parametrize(("codec", "back_by"), [("hevc", 120), ("hevc refresh", 170)])
def test_after_a_lost_frame_hevc_waits_for_a_true_picture(watch, encoded, codec, back_by):
    played = watch(remuxed(encoded(codec), edit=lambda index, data: b"" if index == 30 else data))
    back = numbers(played)[30]
    assert 30 < back <= back_by
    assert numbers(played) == [*range(30), *range(back, 200)]
    assert played.counters.errors == back - 31
    assert [(state, bool(reason)) for state, reason in played.statuses[:3]] == [
        ("online", False),
        ("online", True),
        ("online", False),
    ]


def unit(header, payload):
    return (len(payload) + len(header)).to_bytes(4) + header + payload


@pytest.mark.parametrize(
    ("codec", "garbage"),
    [
        ("h264", lambda: unit(b"\x41", b"\xff" * 40)),
        ("h264", lambda: unit(b"\x41", random.randbytes(40))),
        ("h264", lambda: unit(b"\x02\x01", b"\xd0" + random.randbytes(40))),
        ("hevc", lambda: unit(b"\x41", b"\x9a" + random.randbytes(40))),
    ],
    ids=["constant", "random", "HEVC for H.264", "H.264 for HEVC"],
)
def test_data_that_will_never_decode_still_ends_the_connection(watch, encoded, codec, garbage):
    random.seed(0)
    data = remuxed(encoded(codec), "flv", 5, lambda index, data: garbage()).replace(b"duration", b"xxxxxxxx")
    played = watch(data)
    assert not played.shown
    assert played.statuses[-1][1].endswith("data comes, but no frame could be decoded for 15 s")


def test_so_do_key_frames_that_never_decode(watch, encoded):
    scrambled = remuxed(encoded("mjpeg"), "mpjpeg", edit=lambda i, data: data if i < 20 else data[:20] + data[-2:])
    assert "no frame could be decoded" in watch(scrambled).statuses[-1][1]


def test_only_a_wait_after_lost_data_has_a_limit(watch, encoded, monkeypatch):
    monkeypatch.setattr(frame_deadline, "MAX_RECOVERY_SECONDS", 16)
    assert_played_to_the_end(watch(remuxed(encoded("h264"), first=5)))
    assert_played_to_the_end(watch(remuxed(encoded("h264")), key_frames_only=True))
    lossy = remuxed(encoded("hevc"), edit=lambda index, data: b"" if index == 10 else data)
    assert "data was lost, and no key frame came for 16 s" in watch(lossy).statuses[-1][1]


def test_check_does_not_wait_that_long(serve, encoded, monkeypatch):
    monkeypatch.setattr(source_check, "_LONGEST_SECONDS", 0)
    source = Source.parse(serve(lambda _: b"HTTP/1.0 200 OK\r\n\r\n" + remuxed(encoded("h264"), first=5)).url)
    assert source_check._describe(SimpleNamespace(settings=DecoderSettings()), source, None).startswith(
        "data comes, but no key frame in 0 s"
    )


def test_a_camera_goes_on_when_its_video_gets_another_pid(watch, encoded, tmp_path):
    first = remuxed(encoded("h264"))
    second = ffmpeg("-i", encoded("h264"), "-c", "copy", "-mpegts_start_pid", 768, tmp_path / "b.ts").read_bytes()
    assert numbers(watch(first + second)).count(100) == 2


@pytest.mark.parametrize(("codec", "decoder"), [("h264", "nvdec"), ("h264 refresh", "software")])
def test_a_gpu_starts_at_the_key_frame_and_leaves_intra_refresh_to_software(watch, encoded, nvidia, codec, decoder):
    data = remuxed(encoded(codec), first=13)
    played = watch(data, decoder="nvdec")
    assert (played.decoder, played.shown) == (decoder, watch(data).shown)


@pytest.mark.parametrize("decoder", ["software", "nvdec"])
@pytest.mark.parametrize("cut", [120, 128], ids=["key frame", "other frame"])
def test_a_frame_that_the_codec_finds_damaged_is_skipped_and_counted(watch, encoded, nvidia, decoder, cut):
    data = remuxed(encoded("h264"), edit=lambda index, data: unit(b"", data[4:-12]) if index == cut else data)
    played = watch(data, decoder=decoder)
    assert [shown.frame for shown in played.shown] == [index for index in range(200) if index != cut]
    assert (played.decoder, played.counters.errors) == (decoder, 1)


@pytest.mark.parametrize("decoder", ["software", "nvdec"])
def test_so_is_one_of_which_only_the_demuxer_knows_that_it_lacks_data(watch, encoded, nvidia, decoder):
    filler = unit(b"\x0c", b"\xff" * 600 + b"\x80")
    data = remuxed(encoded("h264"), edit=lambda index, data: data + filler if index == 50 else data)
    lost = data.index(b"\x47\x01\x00", data.index(b"\xff" * 183 + b"\x47\x01\x00"))
    played = watch(data[:lost] + data[lost + 188 :], decoder=decoder)
    assert [shown.frame for shown in played.shown] == [index for index in range(200) if index not in (49, 50)]
    assert played.counters.errors == 2


def jpegs(path, count):
    with av.open(path) as source:
        return [bytes(packet) for packet in itertools.islice(source.demux(), count)]


@pytest.mark.parametrize(("flawed", "shown"), [([3], [0, 1, 2, 4, 5, 6, 7]), (range(8), [5, 6, 7])])
def test_a_jpeg_that_is_cut_short_is_skipped_unless_they_all_are(watch, encoded, flawed, shown):
    parts = [
        jpeg[:-8] + jpeg[-2:] if index in flawed else jpeg for index, jpeg in enumerate(jpegs(encoded("mjpeg"), 8))
    ]
    played = watch(b"".join(b"--edge\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(part), part) for part in parts))
    assert (len(played.shown), played.counters.errors) == (len(shown), 8 - len(shown))


@pytest.mark.parametrize(
    ("codec", "form", "stamp"),
    [
        ("mjpeg", "mpjpeg", None),
        ("mjpeg", "mjpeg", None),
        ("h264", "h264", None),
        ("h264 with B-frames", "h264", None),
        ("hevc", "hevc", None),
        ("h264", "mpegts", lambda ticks: ticks // 5),
        ("h264", "mpegts", lambda ticks: ticks * 3),
        ("h264", "flv", lambda ticks: 0),
    ],
    ids=["multipart", "bare JPEGs", "raw H.264", "B-frames", "raw HEVC", "slow stamps", "fast stamps", "one stamp"],
)
def test_without_true_timestamps_pts_and_fps_go_by_the_clock(watch, encoded, codec, form, stamp):
    data = remuxed(encoded(codec), form, stamp=stamp or (lambda ticks: ticks)).replace(b"duration", b"xxxxxxxx")
    settled = [shown for shown in watch(data, fps=1).shown if 40 < shown.frame < 190]
    assert {b.frame - a.frame for a, b in itertools.pairwise(settled)} == {RATE}
    assert [b.pts - a.pts for a, b in itertools.pairwise(settled)] == pytest.approx([1] * (len(settled) - 1))


@pytest.mark.parametrize("scheme", ["tcp", "http"])
@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_raw_stream_opens_between_key_frames_without_waiting_for_more(encoded, scheme, codec):
    data, opened = remuxed(encoded(codec), codec), threading.Event()
    starts = [match.start() for match in re.finditer(b"\0\0\0\1", data)][10:]

    def send(server):
        with server.accept()[0] as client:
            if scheme == "http":
                client.recv(4096)
                client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            client.sendall(data[starts[0] : starts[5]])
            if opened.wait(20):
                client.sendall(data[starts[5] :])

    with socket.create_server((HOST, 0)) as server:
        threading.Thread(target=send, args=[server], daemon=True).start()
        with servers.opened(f"{scheme}://{HOST}:{server.getsockname()[1]}") as video:
            opened.set()
            assert video.timeline.by_arrival
            assert [number(frame.to_ndarray()[:96:3, ::5]) for frame in software.frames(video)] == list(range(120, 200))
