"""Files that were joined byte by byte, as by `cat`, on a disk, through a pipe and over HTTP."""

import functools
import subprocess

import pytest

from decoder_node.errors import SourceError
from decoder_node.sources import appended
from tests.support.media import ffmpeg
from tests.support.numbered import pictures, playback
from tests.support.servers import files

FRAMES = 12
OPTIONS = {
    "fast.mp4": ["-movflags", "+faststart"],
    "other.ts": ["-c:v", "mpeg2video", "-mpegts_start_pid", 300],
    "a.webm": ["-c:v", "libvpx"],
}


@pytest.fixture(scope="module")
def part(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    return functools.cache(lambda name: ffmpeg(*pictures(FRAMES), *OPTIONS.get(name, []), folder / name).read_bytes())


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


def test_so_it_is_if_more_follows_than_can_be_held(play, part, monkeypatch):
    monkeypatch.setattr(appended, "_MAX_HELD_BYTES", 1000)
    with pytest.raises(SourceError, match=f"at byte {len(part('a.mkv'))},"):
        play(part("a.mkv") + part("a.mp4") + bytes(300_000), playback())
