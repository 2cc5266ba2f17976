"""Recordings that were cut or joined without re-encoding. Each picture spells its number."""

import functools
import itertools
import json
import logging
import os
import re
import sys
import threading
from fractions import Fraction

import av
import pytest

from decoder_node.errors import SourceError
from decoder_node.sources.joined import transport_stream
from decoder_node.sources.timing import RateLimit
from tests.support import h264
from tests.support.media import ffmpeg
from tests.support.numbered import Shown, pictures, play, shown_by_ffmpeg, x264, x265
from tests.support.servers import files

FRAMES, FPS = 48, 7
CODECS = {
    "h264": x264("keyint=12:bframes=3:b-adapt=0"),
    "h264-open": x264("keyint=12:bframes=3:b-adapt=0:open-gop=1"),
    "h264-refresh": x264("keyint=12:bframes=0:intra-refresh=1:ref=1"),
    "hevc-open": x265("keyint=12:min-keyint=12:bframes=3:b-adapt=0:open-gop=1"),
    "hevc-leading": x265("keyint=12:min-keyint=12:bframes=3:b-adapt=0:open-gop=0:radl=2"),
    "mpeg2": ["-c:v", "mpeg2video", "-g", 12, "-bf", 2, "-q:v", 1, "-qmin", 1],
    "mpeg4": ["-c:v", "mpeg4", "-g", 12, "-q:v", 1],
}


class Studio:
    """Its methods are ways to cut and join. The first recording counts from 0, and the second from 100."""

    def __init__(self, folder):
        self._folder, self._numbers = folder, itertools.count()
        self.recording = functools.cache(self._record)

    def _record(self, codec, suffix, first=0, *options, **how):
        return ffmpeg(*pictures(FRAMES, first, **how), *CODECS[codec], *options, self._new(suffix))

    def _new(self, suffix):
        return self._folder / f"{next(self._numbers)}.{suffix.lstrip('.')}"

    def copy(self, path, *options, before=()):
        return ffmpeg(*before, "-i", path, *options, "-c", "copy", self._new(path.suffix))

    def cat(self, *parts):
        path = self._new(parts[0].suffix)
        path.write_bytes(b"".join(part.read_bytes() for part in parts))
        return path

    def concat(self, *parts):
        (listing := self._new("txt")).write_text("".join(f"file {part.name}\n" for part in parts))
        return ffmpeg("-f", "concat", "-i", listing, "-c", "copy", self._new(parts[0].suffix))

    def seek(self, path):
        return self.copy(path, before=["-ss", 0.7])

    def trim(self, path):
        return self.copy(path, "-ss", 0.3, "-t", 1.1)

    def mid_gop(self, path):
        return self.copy(path, "-ss", 0.7, "-copyinkf")

    def tail(self, path):
        data, tail = path.read_bytes(), self._new(path.suffix)
        tail.write_bytes(data[len(data) * 4 // 10 // 188 * 188 :])
        return tail

    def later(self, path):
        return self.copy(path, "-output_ts_offset", 3600)

    def segments(self, path, *options):
        pattern = self._new("ts").with_suffix(".%d.ts")
        ffmpeg("-i", path, "-c", "copy", "-f", "segment", "-segment_time", 0.5, *options, pattern)
        return self.cat(*sorted(self._folder.glob(pattern.name.replace("%d", "?"))))


WAYS = {
    "seek": lambda studio, a, b: studio.seek(a()),
    "trim": lambda studio, a, b: studio.trim(a()),
    "mid-gop": lambda studio, a, b: studio.mid_gop(a()),
    "tail": lambda studio, a, b: studio.tail(a()),
    "cat": lambda studio, a, b: studio.cat(a(), b()),
    "concat": lambda studio, a, b: studio.concat(a(), b()),
    "jump ahead": lambda studio, a, b: studio.cat(a(), studio.later(b())),
    "jump back": lambda studio, a, b: studio.cat(studio.later(a()), b()),
    "segments": lambda studio, a, b: studio.segments(a()),
    "restarted segments": lambda studio, a, b: studio.segments(a(), "-reset_timestamps", 1),
    "cat a cut": lambda studio, a, b: studio.cat(a(), studio.seek(b())),
    "cat a tail": lambda studio, a, b: studio.cat(a(), studio.tail(b())),
    "concat a cut": lambda studio, a, b: studio.concat(a(), studio.seek(b())),
}


def cases(table):
    return [(codec, suffix, way) for (codec, suffix), ways in table.items() for way in ways]


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    return Studio(tmp_path_factory.mktemp("studio"))


def make(studio, codec, suffix, way):
    return WAYS[way](studio, lambda: studio.recording(codec, suffix), lambda: studio.recording(codec, suffix, 100))


def numbers(played):
    return [shown.number for shown in played.shown]


def assert_same(ours, expected):
    assert [(shown.frame, shown.number) for shown in ours] == [(shown.frame, shown.number) for shown in expected]
    assert [shown.pts for shown in ours] == pytest.approx([shown.pts for shown in expected], abs=0.002)


def assert_modes_agree(path, every, keys):
    rate = RateLimit(FPS)
    assert_same(play(path, fps=FPS).shown, [shown for shown in every if rate.admits(shown.pts)])
    assert_same(play(path, key_frames_only=True).shown, [shown for shown in every if shown.number in keys])


def key_frames(codec, first=0):
    """FFmpeg's MPEG-2 encoder also ends on one."""
    return {first + index for index in (*range(0, FRAMES, 12), *[FRAMES - 1] * (codec == "mpeg2"))}


@pytest.mark.parametrize(
    ("codec", "suffix", "way"),
    cases(
        {
            ("h264", "mp4"): ["seek", "trim", "mid-gop", "concat"],
            ("h264", "mkv"): ["seek", "mid-gop"],
            ("h264", "ts"): ["tail", "cat", "jump ahead", "jump back"],
            ("h264", "flv"): ["seek"],
            ("h264-open", "mp4"): ["seek", "trim"],
            ("h264-open", "mkv"): ["seek"],
            ("h264-open", "ts"): ["seek", "cat", "restarted segments"],
            ("h264-open", "avi"): ["concat", "cat"],
            ("h264-open", "h264"): ["cat"],
            ("hevc-open", "mp4"): ["seek", "concat"],
            ("hevc-open", "mkv"): ["seek"],
            ("hevc-open", "ts"): ["trim", "cat", "segments", "restarted segments"],
            ("hevc-leading", "mp4"): ["trim"],
            ("hevc-leading", "hevc"): ["cat"],
            ("mpeg2", "mpg"): ["seek", "cat"],
            ("mpeg2", "ts"): ["tail", "segments"],
        }
    ),
)
def test_frame_and_pts_name_the_pictures_that_ffmpeg_shows_in_every_mode(studio, codec, suffix, way):
    path = make(studio, codec, suffix, way)
    expected, every = shown_by_ffmpeg(path), play(path)
    assert [(shown.frame, shown.number) for shown in every.shown] == [(shown.frame, shown.number) for shown in expected]
    assert None not in numbers(every)
    # At a seam FFmpeg's command joins the decoding timestamps, which may leave a frame or two more or less.
    assert [shown.pts for shown in every.shown] == pytest.approx([shown.pts for shown in expected], abs=0.045)
    assert_modes_agree(path, every.shown, {shown.number for shown in expected if shown.key})
    assert every.counters.errors == 0 or way in ("seek", "trim", "mid-gop", "tail")


@pytest.mark.parametrize(
    ("codec", "suffix", "way"),
    cases(
        {
            ("h264", "ts"): ["cat a tail"],
            ("h264-open", "mp4"): ["concat a cut"],
            ("h264-open", "ts"): ["cat a cut", "concat a cut"],
            ("hevc-open", "mp4"): ["concat a cut"],
            ("hevc-open", "ts"): ["cat a cut", "cat a tail"],
            ("mpeg2", "ts"): ["cat a tail"],
        }
    ),
)
def test_where_ffmpeg_shows_a_jumble_there_are_only_true_pictures_and_a_warning(studio, caplog, codec, suffix, way):
    path = make(studio, codec, suffix, way)
    every = play(path)
    first_after_the_cut = numbers(every)[FRAMES]
    assert first_after_the_cut in (112, 124, 136)
    assert numbers(every) == [*range(FRAMES), *range(first_after_the_cut, 100 + FRAMES)]
    assert [shown.pts for shown in every.shown] == sorted(shown.pts for shown in every.shown)
    assert every.counters.errors
    assert "of its frames could not be decoded" in caplog.text
    assert_modes_agree(path, every.shown, key_frames(codec) | key_frames(codec, 100))


@pytest.mark.parametrize("suffix", ["mkv", "h264"])
def test_a_join_in_mid_gop_that_no_timestamp_shows_is_damage_and_numbered_alike_in_every_mode(studio, suffix):
    path = studio.concat(studio.recording("h264", "mkv"), studio.mid_gop(studio.recording("h264", "mkv", 100)))
    path = ffmpeg("-i", path, "-c", "copy", path.with_stem(f"{path.stem}-copy").with_suffix(f".{suffix}"))
    every = play(path)
    assert every.counters.errors
    assert numbers(every)[-24:] == list(range(124, 100 + FRAMES))
    every, keys = every.shown, play(path, key_frames_only=True).shown
    assert [shown.number for shown in keys] == [0, 12, 24, 36, 124, 136]
    for ours in (keys, play(path, fps=FPS).shown):
        assert [shown.number for shown in ours[-2:]] == [every[shown.frame].number for shown in ours[-2:]]


@pytest.mark.parametrize(("codec", "suffix"), [("h264", "mkv"), ("hevc-open", "ts"), ("h264-refresh", "ts")])
def test_the_frames_before_the_first_true_picture_are_counted_in_the_log(studio, caplog, codec, suffix):
    path = studio.mid_gop(studio.recording(codec, suffix))
    shown = numbers(play(path))
    assert shown == list(range(shown[0], FRAMES))
    with av.open(path) as container:
        lost = sum(packet.size > 0 for packet in container.demux()) - len(shown)
    assert f": {lost} of its frames could not be decoded" in caplog.text


def test_frames_that_a_codec_paints_on_grey_keep_their_numbers_and_are_not_analysed(studio):
    played = play(studio.mid_gop(studio.recording("mpeg4", "mkv")))
    assert [(shown.frame, shown.number) for shown in played.shown] == [(n - 18, n) for n in range(24, FRAMES)]
    assert played.counters.errors == 6


def test_a_recording_with_no_key_frame_says_which_option_to_leave_off(studio):
    with pytest.raises(SourceError, match="without --key-frames-only"):
        play(studio.mid_gop(studio.recording("h264-refresh", "ts")), key_frames_only=True)


def test_fields_in_packets_of_their_own_are_neither_missed_nor_counted_twice(tmp_path):
    (path := tmp_path / "fields.h264").write_bytes(b"".join(unit for unit, _ in h264.packets(range(5), True)) * 3)
    every, keys = play(path), play(path, key_frames_only=True)
    assert (len(every.shown), every.counters.errors) == (15, 0)
    assert [shown.frame for shown in keys.shown] == [0, 5, 10]


SECOND_PARTS = {
    "PID": ("h264", "-mpegts_start_pid", 768),
    "codec": ("hevc-open",),
    "codec, PID and program": ("mpeg2", "-mpegts_start_pid", 768, "-mpegts_service_id", 7, "-mpegts_pmt_start_pid", 99),
    "size": ("h264", "-s", "320x240"),
}


def joined(studio, change, suffix="ts"):
    codec, *options = SECOND_PARTS[change]
    first = studio.recording("h264", suffix)
    return studio.cat(first, studio.recording(codec, suffix, 100, *options), first)


JOINED = [*range(FRAMES), *range(100, 100 + FRAMES), *range(FRAMES)]


@pytest.mark.parametrize(("change", "suffix"), [*((change, "ts") for change in SECOND_PARTS), ("codec", "m2ts")])
def test_every_part_of_a_transport_stream_is_played_whatever_changes(studio, change, suffix):
    path = joined(studio, change, suffix)
    every = play(path)
    assert (numbers(every), every.counters.errors) == (JOINED, 0)
    assert [shown.pts for shown in every.shown] == pytest.approx([index / 25 for index in range(3 * FRAMES)])
    assert_modes_agree(path, every.shown, key_frames("h264") | key_frames(SECOND_PARTS[change][0], 100))


def test_so_it_is_from_a_pipe_and_from_an_address(studio, serve, tmp_path):
    data = joined(studio, "codec, PID and program").read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    server = serve(lambda _: b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(data), data))
    assert numbers(play(pipe)) == numbers(play(server.url, recording=True)) == JOINED


@pytest.mark.parametrize("start", [b"IMKH" + bytes(36), b"GGGGG" + bytes(3755)], ids=["short", "long"])
def test_so_it_is_behind_a_recorders_own_header(studio, tmp_path, start):
    (path := tmp_path / "export.rec").write_bytes(start + joined(studio, "PID").read_bytes())
    every = play(path)
    assert (numbers(every), every.counters.errors) == (JOINED, 0)


@pytest.mark.parametrize("size", [1, 187, 1000])
def test_parts_end_at_the_same_bytes_however_the_data_arrives(studio, size):
    originals = [studio.recording(codec, "ts").read_bytes() for codec in ("h264", "mpeg2")]
    originals[0] = originals[0][:-50]
    data = b"".join(originals)
    pieces = (data[at : at + size] for at in range(0, len(data), size))
    parts = transport_stream.Parts(lambda _: next(pieces, b""))
    first = b"".join(iter(lambda: parts.read(4096), b""))
    assert parts.advance()
    second = b"".join(iter(lambda: parts.read(4096), b""))
    assert not parts.advance()
    assert (first + second, len(first)) == (data, len(originals[0]) + 188)  # FFmpeg puts an SDT before the PAT


@pytest.mark.parametrize("start", [0, 2 * 188])  # or after the first PAT
def test_two_programs_side_by_side_and_a_damaged_table_are_no_join(studio, tmp_path, start):
    both = "-i", studio.recording("h264", "ts"), "-i", studio.recording("mpeg2", "ts"), "-map", 0, "-map", 1
    path = ffmpeg(*both, "-c", "copy", "-program", "st=0", "-program", "st=1", tmp_path / "two.ts")
    data = bytearray(path.read_bytes()[start:])
    data[data.index(b"\x1b\xe1\x00", len(data) // 2)] = 0x24
    path.write_bytes(data)
    assert numbers(play(path)) == list(range(FRAMES))


def test_raw_pixels_that_look_like_sync_bytes_are_no_transport_stream(tmp_path):
    grey = "color=s=160x96,format=yuv420p,geq=lum=71:cb=128:cr=128"
    assert len(play(ffmpeg("-f", "lavfi", "-i", grey, "-frames:v", 2, tmp_path / "grey.y4m")).shown) == 2


def test_a_stretch_that_is_missing_from_a_transport_stream_counts_as_damage(studio, tmp_path):
    data = studio.recording("hevc-open", "ts").read_bytes()
    starts = [at for at in range(0, len(data), 188) if data[at + 1 : at + 3] == b"\x41\x00"]
    (tmp_path / "hole.ts").write_bytes(data[: starts[16]] + data[starts[17] :])
    played = play(tmp_path / "hole.ts")
    assert played.counters.errors
    assert numbers(played) == sorted(numbers(played))


@pytest.mark.parametrize(("before", "after"), [(1, 0), (9, 0), (9, 9), (0, 9)])
def test_a_stretch_of_another_video_stream_gets_a_warning_however_short(studio, caplog, before, after):
    ours, other = studio.recording("h264", "mpg"), studio.recording("mpeg2", "mpg", 100, "-s", "96x64")
    played = play(studio.cat(*[ours] * before, other, *[ours] * after))
    assert (len(played.shown), played.counters.errors) in [(FRAMES * (before + after), 1), (FRAMES, 1)]
    assert "a stretch of it is another video stream, which was not read" in caplog.text


@pytest.mark.parametrize("suffix", ["mpg", "ts"])
@pytest.mark.parametrize(
    ("ours", "other"), [("d=1", "d=1"), ("d=2", "d=12"), ("d=12", "d=2"), ("d=12:r=1", "d=12"), ("d=12", "d=12:r=1")]
)
def test_a_video_stream_beside_ours_gets_no_warning(tmp_path, caplog, suffix, ours, other):
    both = "-f", "lavfi", "-i", f"testsrc=s=64x48:{ours}[out0];color=s=32x32:{other}[out1]", "-map", 0
    played = play(ffmpeg(*both, "-c:v", "mpeg2video", tmp_path / f"two.{suffix}"))
    assert (played.counters.errors, caplog.text) == (0, "")


@pytest.mark.parametrize(("change", "is_read"), [("PID", True), ("codec, PID and program", False)])
def test_hls_follows_a_new_pid_and_warns_of_a_new_program(studio, serve, tmp_path, caplog, change, is_read):
    codec, *options = SECOND_PARTS[change]
    first, second = studio.recording("h264", "ts"), studio.recording(codec, "ts", 100, *options)
    entries = "#EXT-X-DISCONTINUITY\n".join(f"#EXTINF:1.92,\n{part.name}\n" for part in (*[first] * 4, second, first))
    (path := second.with_suffix(".m3u8")).write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n{entries}#EXT-X-ENDLIST\n")
    for source in (path, f"{serve(files(path.parent)).url}/{path.name}"):
        caplog.clear()
        assert len(play(source, recording=True).shown) == FRAMES * (5 + is_read)
        assert ("another video stream" in caplog.text) != is_read


def test_a_large_rest_that_is_no_video_gets_a_warning(studio, tmp_path, caplog):
    (path := tmp_path / "rest.mpg").write_bytes(studio.recording("mpeg2", "mpg").read_bytes() + b"\xaa" * 200_000)
    assert numbers(play(path)) == list(range(FRAMES))
    assert re.search(r"its last \d\d% was not read", caplog.text)


def test_an_old_file_in_the_padding_of_an_mp4_is_no_join(studio, tmp_path):
    data = studio.recording("h264", "mp4").read_bytes()
    (path := tmp_path / "dashcam.mp4").write_bytes(data + (8 + len(data)).to_bytes(4) + b"free" + data)
    assert (len((played := play(path)).shown), played.counters.errors) == (FRAMES, 0)


def restamped(path, target, stamp, start=0, ruined=None):
    """`stamp` gets a packet's place in the order of decoding, and gives its time in frames."""
    with av.open(path) as source, av.open(target, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.pts = packet.dts = stamp(index)
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, 25), 1
            if index == ruined:
                packet.update(b"\xff" * packet.size)
            if index >= start:
                output.mux(packet)
    return target


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [("h264", "asf"), ("h264", "avi"), ("h264", "mp4"), ("h264-open", "mkv"), ("hevc-open", "ts"), ("mpeg2", "asf")],
)
def test_timestamps_in_the_order_of_decoding_go_to_the_right_pictures(studio, tmp_path, codec, suffix):
    path = restamped(studio.recording(codec, "ts"), tmp_path / f"wrapped.{suffix}", lambda n: n + 50 * (n >= 24))
    every = play(path).shown
    assert_same(every, [Shown(n, (n + 50 * (n >= 24)) / 25, n) for n in range(FRAMES)])
    assert_modes_agree(path, every, key_frames(codec))


@pytest.mark.parametrize(
    ("codec", "suffix", "start"),
    [("h264", "avi", 5), ("h264", "mkv", 5), ("h264-open", "mkv", 5), ("hevc-open", "ts", 9)],
)
def test_so_they_do_after_frames_that_cannot_be_decoded(studio, tmp_path, codec, suffix, start):
    path = restamped(studio.recording(codec, "ts"), tmp_path / f"cut.{suffix}", lambda n: n + 50 * (n >= 30), start)
    every = play(path).shown
    assert_same(every, [Shown(n - 12, (n - 12 + 50 * (n >= 30)) / 25, n) for n in range(12, FRAMES)])
    assert_modes_agree(path, every, key_frames(codec))


def test_so_they_do_after_a_long_wait_for_a_key_frame_and_a_packet_that_fails(tmp_path):
    whole = ffmpeg(*pictures(100), *x264("keyint=40:bframes=3:b-adapt=0"), tmp_path / "whole.mkv")
    every = play(restamped(whole, tmp_path / "cut.mkv", lambda n: n + 50 * (n >= 90), 2, ruined=79)).shown
    true = [shown for shown in every if not 76 <= shown.number < 80]
    assert [shown.number for shown in true] == [*range(40, 76), *range(80, 100)]
    assert [shown.pts for shown in true] == pytest.approx([(s.number - 40 + 50 * (s.number >= 90)) / 25 for s in true])


def test_a_repeated_timestamp_shifts_no_later_frame(studio, tmp_path):
    path = restamped(studio.recording("mpeg4", "mkv"), tmp_path / "repeat.mkv", lambda n: n - (n >= 10))
    every = play(path).shown
    assert_same(every[11:], shown_by_ffmpeg(path)[11:])
    assert_modes_agree(path, every, key_frames("mpeg4"))


def test_a_long_gap_that_is_closed_up_is_logged(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    source = (
        "-f",
        "lavfi",
        "-i",
        "testsrc=64x64:25:d=1",
        "-vf",
        "setpts='PTS+gte(N,10)*60/TB'",
        "-fps_mode",
        "passthrough",
    )
    assert len(play(ffmpeg(*source, "-bf", 0, tmp_path / "gap.ts")).shown) == 25
    assert caplog.text.count("jump ahead by 60 s") == 1


def play_on_vpl(path):
    logging.basicConfig(stream=sys.stdout, level=logging.INFO)
    print(json.dumps([shown[:2] for shown in play(path, decoder="vpl").shown]))


def test_on_the_rig_vpl_plays_every_part_and_leaves_intra_refresh_to_software(studio, rig):
    whole, refresh = (
        studio.recording("h264-open", "ts"),
        studio.recording("h264-refresh", "ts", 0, "-streamid", "0:768"),
    )
    path = studio.cat(whole, studio.seek(whole), studio.recording("hevc-open", "ts"), studio.seek(refresh))
    *log, shown = rig.call(play_on_vpl, path).splitlines()
    assert json.loads(shown) == [[each.frame, pytest.approx(each.pts)] for each in play(path).shown]
    assert [line.partition("decoder: ")[2] for line in log if "decoder: " in line] == [
        "vpl",
        "software (not vpl: the stream starts without a key frame, as with intra refresh)",
    ]
