import os
import subprocess
import threading

import pytest

from common.errors import UsageError
from decoder_node import watchdog
from decoder_node.errors import SourceError
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from framebus_tools.run.jobs.inputs import gather
from framebus_tools.settings import RunSettings
from tests.support.media import ffmpeg
from tests.support.processes import wait_for
from tests.support.servers import encoded, positions


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return tmp_path / "fifo"


def feed(fifo, data, when=lambda: True):
    threading.Thread(target=lambda: wait_for(when) and fifo.write_bytes(data), daemon=True).start()
    return fifo


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.h264", "a.y4m", "a.avi", "a.mjpeg", "index-last.mov"])
def test_a_pipe_gives_every_frame(clip, tmp_path, name):
    codec = ["-c:v", "rawvideo", "-pix_fmt", "rgb24"] if name.endswith("mov") else []
    with subprocess.Popen(["cat", ffmpeg("-i", clip(), *codec, tmp_path / name)], stdout=subprocess.PIPE) as cat:
        assert positions(f"/dev/fd/{cat.stdout.fileno()}") == list(range(25))


def test_a_late_writer_is_waited_for_and_the_decoder_does_not_seem_stuck(fifo):
    watchdog.progress.clear()
    assert positions(feed(fifo, encoded(7), when=watchdog.progress.is_set), source_timeout=0.1) == [7]


@pytest.mark.parametrize(("data", "reason"), [(b"", "the pipe is empty"), (b"Some words.\n" * 99, "it is no video")])
def test_a_pipe_with_no_video_says_so(fifo, data, reason):
    with pytest.raises(SourceError, match=f"fifo: {reason}"):
        positions(feed(fifo, data))


def test_a_pipe_is_never_opened_twice(fifo):
    source = Source.parse(str(feed(fifo, encoded(0))))
    with Video(source, DecoderSettings(), print), pytest.raises(SourceError, match="cannot be read again"):
        Video(source, DecoderSettings(), print)


def test_what_would_need_a_second_reading_is_refused_at_once(fifo):
    with pytest.raises(UsageError, match="--loop"):
        gather(RunSettings(input=(str(fifo),)), DecoderSettings(loop=True))
    with pytest.raises(UsageError, match="given twice"):
        gather(RunSettings(input=(f"{fifo},{fifo.parent}/./fifo",)), DecoderSettings())
    with pytest.raises(UsageError, match="only with -i"):
        Source.of_camera("/dev/stdin", DecoderSettings())


def test_a_terminal_is_refused():
    with open((ends := os.openpty())[0]), open(ends[1]), pytest.raises(UsageError, match="is a terminal"):
        Source.parse(f"/dev/fd/{ends[1]}")
