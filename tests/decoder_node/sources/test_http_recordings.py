"""Tells recordings at HTTP addresses from live streams, and reads all of them."""

import pytest

from decoder_node.errors import IsRecording, SourceError
from tests.support.media import ffmpeg
from tests.support.servers import encoded, files, head, positions, whole

ALL = list(range(25))
SEGMENTS = "-hls_playlist_type", "vod", "-hls_time", 0.2, "-hls_flags"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, clip):
    folder = tmp_path_factory.mktemp("recordings")
    (folder / "key").write_bytes(bytes(range(16)))
    (folder / "key.txt").write_text(f"key\n{folder / 'key'}\n")
    (folder / "a.mjpeg").write_bytes(b"".join(map(encoded, ALL)))
    outputs = {
        "index-last.mov": ["-c:v", "rawvideo", "-pix_fmt", "rgb24"],  # larger than any buffer
        "index-first.mp4": ["-c", "copy", "-movflags", "faststart"],
        "fragments.mp4": ["-c", "copy", "-movflags", "empty_moov", "-frag_duration", 200_000],
        "raw.y4m": [],
        "a.ts": ["-c", "copy"],
        "a.h264": ["-c", "copy"],
        "a.mkv": ["-c", "copy"],
        "live.flv": ["-c", "copy", "-flvflags", "no_duration_filesize"],
        "plain.m3u8": ["-c", "copy", *SEGMENTS, "split_by_time"],
        "ranges.m3u8": ["-c", "copy", *SEGMENTS, "split_by_time+single_file"],
        "encrypted.m3u8": ["-c", "copy", "-hls_key_info_file", folder / "key.txt", *SEGMENTS, "split_by_time"],
        "fragments.m3u8": ["-c", "copy", "-hls_segment_type", "fmp4", *SEGMENTS, "split_by_time"],
    }
    ffmpeg("-i", clip(), *(word for name, options in outputs.items() for word in (*options, folder / name)))
    return folder


def assert_whole_recording(url):
    with pytest.raises(IsRecording):
        positions(url)
    assert positions(url, recording=True) == ALL


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        *("index-last.mov", "fragments.mp4", "a.ts", "a.h264", "a.mkv", "a.mjpeg"),
        *("plain.m3u8", "ranges.m3u8", "encrypted.m3u8", "fragments.m3u8"),
    ],
)
def test_a_stored_file_is_a_recording(serve, folder, name, ranges):
    assert_whole_recording(f"{serve(files(folder, ranges)).url}/{name}?token=1")


@pytest.mark.parametrize("name", ["index-last.mov", "index-first.mp4", "a.mkv"])
def test_an_export_of_unknown_length_is_a_recording_if_it_has_a_duration(serve, folder, name):
    assert_whole_recording(f"{serve(lambda _: head() + (folder / name).read_bytes()).url}/export.cgi")


@pytest.mark.parametrize("name", ["a.ts", "fragments.mp4", "live.flv"])
@pytest.mark.parametrize("lines", [[], ["Content-Length: 9999999999", "Content-Type: video/x"]])
def test_a_live_stream_is_a_camera_and_is_asked_for_once(serve, folder, name, lines):
    server = serve(lambda _: head(*lines) + (folder / name).read_bytes())
    assert positions(f"{server.url}/{name}") == ALL
    assert len(server.requests) == 1


def test_a_multipart_stream_may_hold_video(serve, folder):
    part = b"--edge\r\nContent-Type: video/H264\r\n\r\n" + (folder / "a.h264").read_bytes()
    assert positions(serve(lambda _: head("Content-Type: multipart/x-mixed-replace") + part).url) == ALL


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_goes_on_where_its_connection_broke(serve, folder, ranges):
    server = serve(lambda request: files(folder, ranges)(request)[: 1_000_003 if len(server.requests) == 1 else None])
    assert positions(f"{server.url}/raw.y4m", recording=True) == ALL


def test_a_download_that_cannot_be_finished_is_an_error(serve, folder):
    with pytest.raises(SourceError, match=r"hung up, after \d+ of its \d+ bytes"):
        positions(serve(lambda _: whole((folder / "a.ts").read_bytes())[:-2000]).url, recording=True)


def test_a_file_that_is_replaced_while_it_is_read_is_an_error(serve, folder):
    answers = iter([whole((folder / "a.ts").read_bytes())[:-2000], whole((folder / "index-last.mov").read_bytes())])
    with pytest.raises(SourceError, match="has changed"):
        positions(serve(lambda _: next(answers)).url, recording=True)


def test_a_missing_segment_fails_a_recording_and_is_a_gap_in_a_camera(serve, folder, capfd):
    live = (folder / "plain.m3u8").read_bytes().replace(b"#EXT-X-ENDLIST", b"").replace(b"plain1.ts", b"lost.ts")
    (folder / "lost.m3u8").write_bytes(live + b"#EXT-X-ENDLIST\n")
    (folder / "live.m3u8").write_bytes(live.replace(b"#EXT-X-PLAYLIST-TYPE:VOD\n", b""))
    url = serve(files(folder)).url
    with pytest.raises(SourceError, match="404"):
        positions(f"{url}/lost.m3u8", recording=True)
    options = "live_start_index=0", "analyzeduration=1"
    assert len(positions(f"{url}/live.m3u8", 12, ffmpeg_option=options)) == 12
    assert not capfd.readouterr().err


def test_a_recordings_audio_is_not_fetched_once_it_is_open(serve, folder):
    sound = "-f", "lavfi", "-i", "sine=d=1.2", "-c:a", "mp2", "-hls_playlist_type", "vod", "-hls_time", 0.2
    ffmpeg(*sound, folder / "sound.m3u8")
    (folder / "sound4.ts").unlink()
    (folder / "master.m3u8").write_text(
        '#EXTM3U\n#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="a",URI="sound.m3u8"\n'
        '#EXT-X-STREAM-INF:BANDWIDTH=1000,AUDIO="a"\nplain.m3u8\n'
    )
    url = f"{serve(files(folder)).url}/master.m3u8"
    assert positions(url, recording=True, ffmpeg_option=("analyzeduration=1",)) == ALL


def test_a_playlist_that_has_moved_names_its_segments_from_its_new_place(serve, folder):
    store = serve(files(folder))
    master = b"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nmoved\n"
    redirect = head(f"Location: {store.url}/encrypted.m3u8", status="302 Found")
    assert_whole_recording(serve(lambda request: redirect if request.target == "/moved" else whole(master)).url)
