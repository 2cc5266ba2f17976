"""Files that were joined byte by byte, as by `cat`, and come through a pipe or over HTTP."""

import subprocess

import pytest

from common.geometry import Canvas
from decoder_node.backends import software
from decoder_node.errors import SourceError
from framebus_tools.modelling.sampling import PictureCollector
from tests.support.media import ffmpeg
from tests.support.servers import files, opened


@pytest.fixture(params=["pipe", "http"])
def count_frames(request, serve, tmp_path):
    def count(*paths):
        (tmp_path / "joined").write_bytes(b"".join(path.read_bytes() for path in paths))
        with subprocess.Popen(["cat", tmp_path / "joined"], stdout=subprocess.PIPE) as cat:
            piped = request.param == "pipe"
            source = f"/dev/fd/{cat.stdout.fileno()}" if piped else f"{serve(files(tmp_path)).url}/joined"
            with opened(source, recording=True) as video:
                return len(list(video.pictures(lambda: software.pictures(video, PictureCollector(Canvas(32, 32))))))

    return count


def test_both_parts_of_a_transport_stream_are_read(count_frames, clip, tmp_path):
    first = ffmpeg("-i", clip(), "-c", "copy", tmp_path / "a.ts")
    second = ffmpeg("-i", clip(), "-c:v", "mpeg2video", "-mpegts_start_pid", 300, tmp_path / "b.ts")
    assert count_frames(first, second) == 50


@pytest.mark.parametrize("flags", ["-faststart", "+faststart"])
def test_a_second_mp4_is_not_dropped_in_silence(count_frames, clip, tmp_path, flags):
    part = ffmpeg("-i", clip(), "-c", "copy", "-movflags", flags, tmp_path / "a.mp4")
    with pytest.raises(SourceError, match=f"a second file is appended to it at byte {part.stat().st_size}"):
        count_frames(part, part)
