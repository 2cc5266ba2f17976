"""Files that were joined byte by byte, as by `cat`, on a disk, through a pipe and over HTTP."""

import functools
import io
import subprocess
import tracemalloc

import pytest

from decoder_node.errors import SourceError
from decoder_node.sources.joined import appended
from tests.support.media import ffmpeg
from tests.support.numbered import pictures, playback, x265
from tests.support.servers import files

FRAMES = 12
OPTIONS = {
    "fast.mp4": ["-movflags", "+faststart"],
    "other.ts": ["-c:v", "mpeg2video", "-mpegts_start_pid", 300],
    "fragments.mp4": ["-g", 1, "-movflags", "frag_keyframe+empty_moov"],
    "a.hevc": x265("keyint=12"),
    "a.webm": ["-c:v", "libvpx"],
}
FILLERS = {
    "zeros": bytes(512),
    "padding": bytes(100_000) + b"\xff" * 100_000,
    "trailer": b"GPS 48.1371N 11.5754E\n" * 200,
    "boxes": b"\0\0\0\x08free" * 2000,
    "junk": b"\xaa" * 100_000,
}


@pytest.fixture(scope="module")
def part(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")

    @functools.cache
    def part_(name):
        return FILLERS.get(name) or ffmpeg(*pictures(FRAMES), *OPTIONS.get(name, []), folder / name).read_bytes()

    return part_


@pytest.fixture(params=["file", "pipe", "http"])
def play(request, serve, tmp_path):
    def play_(data, played):
        (path := tmp_path / "joined").write_bytes(data)
        if request.param == "http":
            return played.play(f"{serve(files(tmp_path)).url}/joined", recording=True)
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            return played.play(path if request.param == "file" else f"/dev/fd/{cat.stdout.fileno()}")

    return play_


@pytest.mark.parametrize("names", ["a.ts other.ts", "a.mkv a.mkv", "a.webm a.webm", "a.avi a.avi", "a.mpg a.mpg"])
def test_both_parts_are_read_where_ffmpeg_can(play, part, names):
    played = play(b"".join(map(part, names.split())), playback())
    assert [shown.number for shown in played.shown] == [*range(FRAMES)] * 2


@pytest.mark.parametrize(
    "names",
    [
        *(f"{name} {name}" for name in ("a.mp4", "fast.mp4", "a.flv", "a.asf", "a.nut")),
        *("a.mp4 a.ts", "a.ts a.mp4", "a.mkv a.mpg", "a.flv a.ts", "a.avi a.mkv"),
    ],
)
def test_a_second_file_that_ffmpeg_passes_over_is_an_error_after_the_first(play, part, names):
    (first, second), played = map(part, names.split()), playback()
    with pytest.raises(SourceError, match=f"a second file is appended to it at byte {len(first)},"):
        play(first + second, played)
    assert [shown.number for shown in played.shown[:FRAMES]] == list(range(FRAMES))


@pytest.mark.parametrize(
    ("before", "missed", "after"),
    [
        *((f"a.mp4 {filler}", "a.mp4", "") for filler in ("zeros", "trailer")),
        ("fragments.mp4 boxes", "a.ts", ""),
        ("a.avi a.avi", "a.mp4", ""),
        ("a.ts other.ts", "a.mp4", ""),
        *((name, "a.mp4", name) for name in ("a.avi", "a.mkv", "a.ts", "a.mpg", "a.flv")),
    ],
)
def test_so_it_is_wherever_it_lies(play, part, before, missed, after):
    at = sum(len(part(name)) for name in before.split())
    with pytest.raises(SourceError, match=f"at byte {at},"):
        play(b"".join(map(part, f"{before} {missed} {after}".split())), playback())


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        *((names, "raw video was joined") for names in ("a.mp4 a.h264", "a.mkv a.h264", "a.avi a.hevc", "a.flv a.m2v")),
        *((f"{name} junk", "% was not read") for name in ("a.mp4", "a.mkv")),
        *((f"{name} {filler}", "") for name in ("a.mp4", "a.mkv", "a.avi") for filler in ("padding", "trailer")),
    ],
)
def test_other_tails_are_no_error_and_get_a_warning_if_they_may_be_video(play, part, caplog, names, warning):
    played = play(b"".join(map(part, names.split())), playback())
    assert (len(played.shown), played.counters.errors) == (FRAMES, bool(warning))
    assert warning in caplog.text


def test_memory_is_bounded_however_much_is_read_with_no_packet(monkeypatch):
    monkeypatch.setattr(appended, "_MAX_HELD_BYTES", 100_000)
    scanned = appended.ScannedFile(io.BytesIO(bytes(4_000_000)))
    tracemalloc.start()
    while scanned.read(10_000):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000


def test_frames_that_are_larger_than_that_bound_are_not_searched(play, tmp_path, monkeypatch):
    searched = []
    monkeypatch.setattr(appended, "_MAX_HELD_BYTES", 200_000)
    monkeypatch.setattr(appended, "_starts_in", lambda data, at: searched.append(len(data)) or [])
    data = ffmpeg(*pictures(4, size="640x480"), tmp_path / "raw.y4m").read_bytes()
    assert len(play(data, playback()).shown) == 4
    assert sum(searched) < 10_000


def test_a_second_file_is_found_if_more_follows_than_can_be_held(play, part, monkeypatch):
    monkeypatch.setattr(appended, "_MAX_HELD_BYTES", 1000)
    with pytest.raises(SourceError, match=f"at byte {len(part('a.mkv'))},"):
        play(part("a.mkv") + part("a.mp4") + bytes(300_000), playback())
