"""Which frames a doze decodes. Each picture spells its number, so one with a missing reference would show."""

import functools
import time
from contextlib import contextmanager
from types import SimpleNamespace

import av
import numpy as np
import pytest

from decoder_node.doze import channel, dozer
from decoder_node.sources.packets import read_ahead
from tests.support import quiet
from tests.support.media import ffmpeg
from tests.support.numbered import x264, x265
from tests.support.quiet import FRAMES, RATE, WALK, DozingPlayback

GOP = "keyint=20:min-keyint=20"
CODECS = {
    "h264": x264(f"{GOP}:bframes=0"),
    "h264-b": x264(f"{GOP}:bframes=3:b-adapt=0"),
    "h264-open": x264(f"{GOP}:bframes=5:b-adapt=0:open-gop=1:ref=4"),
    "hevc": x265(f"{GOP}:bframes=0"),
    "hevc-open": x265(f"{GOP}:bframes=5:b-adapt=0:open-gop=1"),
    "hevc-leading": x265(f"{GOP}:bframes=3:b-adapt=0:open-gop=0:radl=2"),
    "mpeg2": ["-c:v", "mpeg2video", "-g", 20, "-bf", 2, "-q:v", 1, "-qmin", 1, "-sc_threshold", 10**9],
    "vp9": ["-c:v", "libvpx-vp9", "-g", 20, "-keyint_min", 20, "-crf", 8, "-b:v", 0, "-deadline", "realtime"],
    "av1": ["-c:v", "libaom-av1", "-g", 20, "-keyint_min", 20, "-crf", 8, "-cpu-used", 8, "-usage", "realtime"],
    "mjpeg": ["-c:v", "mjpeg", "-q:v", 1, "-qmin", 1, "-pix_fmt", "yuvj420p"],
    "mpeg4": ["-c:v", "mpeg4", "-g", 20, "-q:v", 1, "-qmin", 1],
    "rare-keys": x264("keyint=130:min-keyint=130:bframes=0"),
    "refresh": x264("keyint=20:intra-refresh=1:ref=1:bframes=0"),
}


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quiet")
    return functools.cache(lambda codec, suffix: quiet.encode(folder / f"{codec}.{suffix}", *CODECS[codec]))


def play(source, draw=quiet.picture, **options):
    return DozingPlayback(draw=draw).play(source, **{"doze": True} | options)


def numbers(played):
    return [shown.number for shown in played.shown]


def assert_like_plain(played, plain, busy=WALK):
    """Every frame has its true index and time, and none that is busy is missing."""
    frames = [shown.frame for shown in played.shown]
    assert frames == sorted(set(frames))
    by_frame = {shown.frame: shown for shown in plain.shown}
    assert [shown.number for shown in played.shown] == [by_frame[frame].number for frame in frames]
    assert [shown.pts for shown in played.shown] == pytest.approx([by_frame[frame].pts for frame in frames], abs=1e-3)
    assert None not in numbers(played)
    assert {number for number in numbers(plain) if number in busy} <= set(numbers(played))
    assert played.counters.skipped + len(frames) == plain.counters.skipped + len(plain.shown)


@pytest.mark.parametrize(
    ("codec", "suffix", "decoder"),
    [
        *[(codec, "mp4", "software") for codec in ("h264", "h264-b", "h264-open", "hevc", "hevc-open", "hevc-leading")],
        *[(codec, "ts", "software") for codec in ("h264-open", "hevc-open", "mpeg2")],
        *[(codec, "mkv", "software") for codec in ("h264-open", "vp9", "av1", "mjpeg")],
        *[("h264-b", "avi", "software"), ("h264-b", "h264", "software"), ("hevc", "hevc", "software")],
        *[(codec, "mp4", "nvdec") for codec in ("h264", "h264-b", "h264-open")],
    ],
)
def test_it_decodes_only_key_frames_and_what_surrounds_the_movement(nvidia, encoded, codec, suffix, decoder):
    path = encoded(codec, suffix)
    played, plain = play(path, decoder=decoder), play(path, doze=False)
    assert numbers(plain) == list(range(FRAMES))
    assert_like_plain(played, plain)
    assert len(played.dozed) >= 6
    assert played.counters.decoded == len(played.shown) < 0.55 * FRAMES
    assert (played.counters.errors, played.decoder, played.dozing) == (0, decoder, False)
    assert played.statuses == [("online", "")]


def test_the_model_still_runs_every_ten_seconds_and_the_end_of_a_file_is_decoded(tmp_path):
    draw = functools.partial(quiet.picture, square=lambda number: None)
    played = play(quiet.encode(tmp_path / "still.mp4", *CODECS["h264"], draw=draw, numbers=range(305)), draw)
    assert played.dozed == list(range(40, 301, 20))
    assert numbers(played) == [*range(21), *played.dozed, *range(301, 305)]
    assert played.inferred == [0, 10, 20, 120, 220, 301]


@pytest.mark.parametrize("codec", ["h264", "h264-open", "hevc-open", "mjpeg"])
@pytest.mark.parametrize("fps", [3, 0.3])
def test_fps_takes_the_same_busy_frames_as_without_a_doze(encoded, codec, fps):
    path = encoded(codec, "mkv")
    played, plain = play(path, fps=fps), play(path, fps=fps, doze=False)
    assert [shown.frame for shown in played.shown] == numbers(played)
    assert [n for n in numbers(played) if n in WALK] == [n for n in numbers(plain) if n in WALK]
    assert played.dozed
    assert len(played.shown) <= len(plain.shown) + 1


def test_larger_packets_give_away_what_comes_and_goes_between_two_key_frames(tmp_path):
    def draw(number):
        luma = quiet.picture(number, lambda number: None)
        if number in range(105, 112):
            luma[40:72, 32:96] = np.random.default_rng(number).integers(120, 230, (32, 64))
        return luma

    path = quiet.encode(tmp_path / "dash.mp4", *CODECS["h264"], draw=draw)
    played = play(path, draw)
    assert_like_plain(played, play(path, draw, doze=False), range(105, 112))
    assert {100, 160} <= set(played.dozed)


@pytest.mark.parametrize(
    ("codec", "suffix", "reason"),
    [
        ("rare-keys", "mp4", "its key frames are over 12 s or 32 MB apart, or it has none"),
        ("refresh", "mp4", "its key frames are over 12 s or 32 MB apart, or it has none"),
        ("mpeg4", "mp4", "only progressive H.264"),
        ("h264-open", "h264", "it has open GOPs, and no timestamps"),
    ],
)
def test_it_stays_awake_and_says_why(encoded, codec, suffix, reason):
    played = play(encoded(codec, suffix))
    assert (numbers(played), played.dozed) == (list(range(FRAMES)), [])
    [(state, text)] = played.statuses[1:]
    assert (state, text.startswith(f"it cannot doze: {reason}")) == ("online", True)


@pytest.mark.parametrize(
    ("gop", "fps", "passage"),
    [(20, 1 / 0.7, range(19, 39)), (8, None, range(103, 112)), (8, None, range(111, 120))],
    ids=["on the key frame that would start a doze", "short GOPs", "short GOPs, the next"],
)
def test_what_is_on_a_key_frame_is_seen(tmp_path, monkeypatch, gop, fps, passage):
    monkeypatch.setattr(dozer.PacketSizes, "jumped", False)  # as at a constant bit rate
    draw = functools.partial(quiet.picture, square=lambda number: (48, 48, 16, 16) * (number in passage))
    path = quiet.encode(tmp_path / "passage.mp4", *x264(f"keyint={gop}:min-keyint={gop}:bframes=0"), draw=draw)
    played = play(path, draw, fps=fps)
    seen, plain = ({*numbers(each)} & {*passage} for each in (played, play(path, draw, fps=fps, doze=False)))
    assert seen == plain != set()
    assert played.dozed


def test_key_frames_that_fail_alone_keep_it_awake_only_for_a_while(encoded, monkeypatch):
    def decoded_alone(self, key):
        decode = self._decode
        self._decode = decode if key.seconds > 7 else lambda packets: (picture for picture in ())
        with real(self, key) as picture:
            self._decode = decode
            yield picture

    real = dozer._Dozer._decoded_alone
    monkeypatch.setattr(dozer._Dozer, "_decoded_alone", contextmanager(decoded_alone))
    monkeypatch.setattr(dozer, "_RETRY_SECONDS", 9)
    played = play(encoded("h264", "mp4"))
    assert [reason for _, reason in played.statuses] == [
        "",
        "it cannot doze: its key frames cannot be decoded alone",
        "",
    ]
    assert (numbers(played)[:161], played.dozed) == (list(range(161)), [180, 200, 220])


def test_key_frames_that_stop_coming_wake_it_and_nothing_is_lost(tmp_path):
    draw = functools.partial(quiet.picture, square=lambda number: None)
    keys = "-force_key_frames", "0,2,4,18,20,22"
    played = play(quiet.encode(tmp_path / "smart.mp4", *x264("keyint=999:bframes=0"), *keys, draw=draw), draw)
    assert played.dozed == [40, 220]
    assert numbers(played) == [*range(21), *range(40, 201), *range(220, FRAMES)]
    assert ["cannot doze" in reason for _, reason in played.statuses] == [False, True, False]


def test_kept_packets_are_bounded_in_bytes(encoded, monkeypatch):
    monkeypatch.setattr(dozer, "MAX_GOP_BYTES", 500)
    assert numbers(play(encoded("h264", "mp4"))) == list(range(FRAMES))


def joined(folder, suffix, first, second):
    """Two recordings, the first of which ends in a doze."""
    parts = [
        quiet.encode(folder / f"{index}.{suffix}", *options, numbers=part)
        for index, (options, part) in enumerate([(first, range(70)), (second, range(70, FRAMES))])
    ]
    if suffix == "ts":
        (path := folder / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
        return path
    (folder / "list").write_text("".join(f"file {part.name}\n" for part in parts))
    return ffmpeg("-f", "concat", "-i", folder / "list", "-c", "copy", folder / f"joined.{suffix}")


@pytest.mark.parametrize("suffix", ["ts", "mp4"])
@pytest.mark.parametrize("codec", ["h264", "h264-open"])
def test_joined_recordings_with_other_parameter_sets(tmp_path, codec, suffix):
    path = joined(tmp_path, suffix, CODECS[codec], x264(f"{GOP}:bframes=0:cabac=0:ref=1"))
    played = play(path)
    assert_like_plain(played, play(path, doze=False))
    assert min(played.dozed) < 70 < WALK.stop < max(played.dozed)


def test_a_key_frame_is_never_decoded_with_the_parameter_sets_of_a_later_one(tmp_path):
    """The first part has its sets only in the header. The second brings others, and moves at once."""
    first = quiet.encode(tmp_path / "first.mkv", *CODECS["h264"], numbers=range(110))
    options = x264(f"{GOP}:bframes=0:cabac=0:repeat-headers=1")
    second = quiet.encode(tmp_path / "second.mkv", *options, numbers=range(110, FRAMES))
    with av.open(first) as a, av.open(second) as b, av.open(path := tmp_path / "both.mkv", "w") as output:
        stream = output.add_stream_from_template(a.streams.video[0])
        for index, packet in enumerate(packet for part in (a, b) for packet in part.demux() if packet.size):
            packet.stream, packet.pts, packet.dts = stream, 100 * index, 100 * index
            output.mux(packet)
    assert_like_plain(play(path), play(path, doze=False))


@pytest.mark.parametrize("codec", ["h264-open", "hevc-open"])
def test_a_cut_with_an_edit_list(encoded, tmp_path, codec):
    path = ffmpeg("-ss", 2.7, "-i", encoded(codec, "mp4"), "-c", "copy", tmp_path / "cut.mp4")
    played = play(path)
    assert_like_plain(played, play(path, doze=False))
    assert played.dozed


@pytest.fixture
def watch(serve, monkeypatch):
    """watch(path) plays it as a camera, which then hangs up. Packet n arrives at n / RATE on a made-up clock.

    `cost(number)` is how long that frame's analysis takes.
    """

    def run(path, cost, draw=quiet.picture):
        clock, packets = SimpleNamespace(now=0.0), read_ahead.ReadAhead.packets
        clock.monotonic = clock.time = lambda: clock.now

        def timed(ahead):
            for index, packet in enumerate(packets(ahead), 1):
                ahead.began, ahead.arrival = (index - 1) / RATE, index / RATE
                clock.now = max(clock.now, ahead.arrival)
                yield packet

        class Slow(DozingPlayback):
            def lend(self, ready, position):
                super().lend(ready, position)
                clock.now += cost(ready.frame)
                self.ages.append(clock.now - ready.time)

            def drain(self, timeout):
                self.waited += [len(self.shown)] * (timeout > 0)

        monkeypatch.setattr(read_ahead.ReadAhead, "packets", timed)
        for module in (channel, dozer):
            monkeypatch.setattr(module, "time", clock)
        played = Slow(draw=draw)
        played.ages, played.waited = [], []
        return played.play(serve(lambda _: b"HTTP/1.0 200 OK\r\n\r\n" + path.read_bytes()).url, doze=True)

    return run


@pytest.mark.parametrize("codec", ["h264", "hevc-open"])
def test_a_camera_catches_up_with_each_frames_own_time_and_loses_nothing_when_it_hangs_up(watch, encoded, codec):
    played = watch(encoded(codec, "ts"), cost=lambda number: 0.03)
    assert [shown.frame for shown in played.shown] == numbers(played)
    assert {*WALK, *range(221, FRAMES)} <= set(numbers(played))
    assert [shown.pts for shown in played.shown] == pytest.approx([number / RATE for number in numbers(played)])
    reordering = 0.001 if codec == "h264" else 0.8
    assert played.times == pytest.approx([(number + 1) / RATE for number in numbers(played)], abs=reordering)
    assert (played.counters.dropped, played.counters.errors, played.statuses[-1][0]) == (0, 0, "offline")
    assert len(played.dozed) >= 6


def test_only_frames_that_are_caught_up_wait_for_the_node(watch, encoded):
    played = watch(encoded("h264", "ts"), cost=lambda number: 0.03)
    waited = [numbers(played)[index] for index in played.waited]
    late = [number for number, age in zip(numbers(played), played.ages, strict=True) if age > 0.15]
    assert set(late) <= set(waited)
    assert (waited[0], [number for number in waited if number in range(135, 221)]) == (101, [])


def test_a_camera_that_cannot_keep_up_sheds_all_but_key_frames_and_its_lag_is_bounded(watch, tmp_path):
    draw = functools.partial(quiet.picture, square=lambda number: (number * 4 % 96, 48, 16, 16) * (number > 70))
    path = quiet.encode(tmp_path / "busy.ts", *CODECS["h264"], draw=draw, numbers=range(900))
    played = watch(path, cost=lambda number: 0.25 * (number > 60), draw=draw)
    assert max(played.ages) < 12
    assert max(played.ages[-100:]) < 5 + 3.1
    assert played.counters.dropped > 400
    assert played.counters.dropped + played.counters.skipped + len(played.shown) == 900
    assert [shown.frame for shown in played.shown] == numbers(played)
    assert set(range(0, 900, 20)) <= set(numbers(played))


def test_reading_ahead_is_bounded_and_passes_an_error_on(monkeypatch):
    monkeypatch.setattr(read_ahead, "_MAX_BYTES", 250)
    read = []

    def packets():
        for index in range(6):
            read.append(index)
            yield av.Packet(100)
        raise OSError("gone")

    with read_ahead.ReadAhead(packets()) as ahead:
        taken = ahead.packets()
        for count in range(6):
            time.sleep(0.02)
            assert len(read) <= count + 3
            next(taken)
        with pytest.raises(OSError, match="gone"):
            next(taken)
