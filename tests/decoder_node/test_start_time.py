"""`--start-time`, and the `recorded` that follows from it or from a file's own date."""

import os
import shutil
import time
from datetime import datetime

import av
import pytest
from PIL import Image

from common.errors import UsageError
from decoder_node import recorded
from decoder_node.errors import SourceError
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from decoder_node.sources.timing import Timeline
from framebus_tools.run.jobs.inputs import gather
from framebus_tools.settings import RunSettings
from tests.support.media import ffmpeg
from tests.support.servers import encoded, files

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


def utc(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


@pytest.fixture(autouse=True)
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", BERLIN)
        time.tzset()
        yield
    time.tzset()


def clock_of(clip, path, start_time=None, zone=None):
    """Of that clip, if it were at `path`."""
    settings = DecoderSettings(start_time=start_time, source_timezone=zone)
    clock = recorded.Clock(Source("video", "it", (str(path),)), settings)
    return opened(clock, clip)


def opened(clock, clip):
    with Video(Source.parse(str(clip)), DecoderSettings(), lambda: None) as video:
        clock.open(video)
    return clock


def start_of(*arguments):
    return clock_of(*arguments).of_frame(0.0)


def dated(path, tags, seconds=1):
    options = {"movflags": "use_metadata_tags"} if path.suffix == ".mov" else {}
    with av.open(path, "w", options=options) as container:
        container.metadata.update(tags)
        stream = container.add_stream("flv" if path.suffix == ".flv" else "mpeg4", 1, width=32, height=32)
        for _ in range(seconds):
            container.mux(stream.encode(av.VideoFrame(32, 32, "yuv420p")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("start_time", "path", "expected"),
    [
        ("2025-03-01T08:00", "a.mp4", "2025-03-01T07:00"),
        ("2025-07-01 08:00:01.5", "a.mp4", "2025-07-01T06:00:01.5"),
        ("2025-10-26T02:30+01:00", "a.mp4", "2025-10-26T01:30"),
        ("2025-03-01 08:00 UTC", "a.mp4", "2025-03-01T08:00"),
        ("1740816000.25", "a.mp4", "2025-03-01T08:00:00.25"),
        ("0", "a.mp4", "1970-01-01T00:00"),
        ("%Y%m%d_%H%M%S", "/20200101_000000/cam1_20250301_080910_x.mp4", "2025-03-01T07:09:10"),
        ("gate-%Y%m%d_%H%M%S.mp4", "/GATE-20250701_080910.MP4", "2025-07-01T06:09:10"),
        ("%Y%m%d%H%M%S", "/99999999999999_20250301080000_20250301090000.dav", "2025-03-01T07:00"),
        ("??%Y%m%d%H%M%S", "/0120250301080000.mp4", "2025-03-01T07:00"),
        ("%Y-%m-%d/%H/%M.%S.mp4", "/r/2025-03-01/08/09.10.mp4", "2025-03-01T07:09:10"),
        ("%F\\%H\\*\\%M.%S", "/r/2025-03-01/08/gate/09.10.mp4", "2025-03-01T07:09:10"),
        ("%F_%H%M/", "/r/2025-03-01_0809/video.mp4", "2025-03-01T07:09"),
        ("%Y%m%d/%y%m%d-%H%M", "/20250301/250301-0809.mp4", "2025-03-01T07:09"),
        ("%Y%m%d_%H%M%S%f", "/PXL_20250301_080910250.mp4", "2025-03-01T07:09:10.25"),
        ("%d %b %Y at %I.%M %p", "/1 Mar 2025 at 8.09 PM.mov", "2025-03-01T19:09"),
        ("%FT%H%M%z", "/2025-03-01T0809-0500.mkv", "2025-03-01T13:09"),
        ("%Y%m%dT%H%M%SZ", "/20250301T080910Z.mp4", "2025-03-01T08:09:10"),
        ("%Y%m%dT%H%M%S", "/20250301T080910.000Z.mp4", "2025-03-01T08:09:10"),
        ("%F_%H%M", "/2025-03-01_0809+0530.mp4", "2025-03-01T02:39"),
        ("%F_%H%M", "/2025-03-01_0809-0900.mp4", "2025-03-01T07:09"),
        ("%F_%H%M", "/2025-03-01_0809_UTC.mp4", "2025-03-01T08:09"),
        ("%F_%H%M", "/2025-03-01_0809Zone1.mp4", "2025-03-01T07:09"),
        ("%F/*/*/*/%H.%M.%S", "/2025-03-01/001/dav/08/08.09.10-08.30.00[R][0@0][0].dav", "2025-03-01T07:09:10"),
        ("%s%f", "/1740816000250.ts", "2025-03-01T08:00:00.25"),
        ("%s", "/cam2-1740816000.ts", "2025-03-01T08:00"),
    ],
)
def test_a_time_or_a_name_gives_the_start(start_time, path, expected, clip):
    assert start_of(clip(), path, start_time) == utc(expected)


@pytest.mark.parametrize(
    ("start_time", "reason"),
    [
        *((text, "must be a time") for text in ("", "noon", "01/02/2025", "2025", "1740816000000", "2025030110800")),
        ("1960-01-01", "must be a time"),
        ("%H%M%S", "needs a year"),
        ("%Y%M%d", "needs a year"),
        ("%F_%H%m%S", "%M the minute"),
        ("%F_%I%M", "%I and %p"),
        ("%F%Q", "none of"),
        ("%F%", "none of"),
    ],
)
def test_what_is_no_one_time_is_refused(start_time, reason):
    with pytest.raises(UsageError, match=reason):
        DecoderSettings(start_time=start_time)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/20250301_0800/a.mp4", "holds no time"),
        ("/20250301_080000.mp4", "holds no time"),
        ("/20250231_0800.mp4", "holds no time"),
        ("/20250330_0230.mp4", "clocks skip"),
        ("/19700101_0005.mp4", "holds no time"),
        ("/20251026_0230.mp4", "comes twice"),
    ],
)
def test_a_name_without_the_time_fails(path, reason, clip):
    with pytest.raises(SourceError, match=reason):
        start_of(clip(), path, "%Y%m%d_%H%M")


@pytest.mark.parametrize(
    ("zone", "path", "expected"),
    [
        ("UTC", "20250330_0230", "2025-03-30T02:30"),
        ("+01:00", "20251026_0230", "2025-10-26T01:30"),
        ("America/New_York", "20250701_0800", "2025-07-01T12:00"),
        ("America/New_York", "20250701_0800Z", "2025-07-01T08:00"),
    ],
)
def test_a_recorder_may_be_in_another_zone(zone, path, expected, clip):
    assert start_of(clip(), path, "%Y%m%d_%H%M", zone) == utc(expected)


@pytest.mark.parametrize("zone", ["", "Berlin", "Europe", "../x", "+25:00", "zone.tab"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(UsageError, match="must be a zone"):
        DecoderSettings(source_timezone=zone)


@pytest.mark.parametrize(("written", "expected"), [("01:30", "00:30"), ("02:30", "01:30")])
def test_in_the_repeated_hour_the_modification_time_decides(written, expected, tmp_path):
    path = dated(tmp_path / "20251026_0230.mp4", {}, 3600)
    os.utime(path, (utc(f"2025-10-26T{written}"),) * 2)
    assert start_of(path, path, "%Y%m%d_%H%M") == utc(f"2025-10-26T{expected}")


@pytest.mark.parametrize(
    ("name", "date", "written", "start_time", "warning"),
    [
        ("20250301.mp4", "2025-03-01T08:00:00Z", "08:02", None, None),
        ("20250201.mp4", "2025-03-01T08:00:00Z", "08:02", None, "its name has another date"),
        ("a.mp4", "2025-03-01T08:00:00Z", "08:00", None, "may be its end"),
        ("a.avi", "2025-10-26 02:30:00", "08:00", None, "may be an hour off"),
        ("20250301_0800.mp4", "", "08:00", "%Y%m%d", "at midnight"),
        ("a.mjpeg", "", "08:00", "2025-03-01T08:00", "no timestamps"),
    ],
)
def test_a_doubtful_time_gets_one_warning(name, date, written, start_time, warning, tmp_path, caplog):
    path = tmp_path / name
    if name == "a.mjpeg":
        path.write_bytes(encoded(0) * 30)
    else:
        dated(path, {"date" if name == "a.avi" else "creation_time": date}, 120)
    os.utime(path, (utc(f"2025-03-01T{written}"),) * 2)
    opened(clock_of(path, path, start_time), path)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert [warning in text for text in warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("suffix", "tags", "expected"),
    [
        ("mp4", {}, None),
        ("mp4", {"creation_time": "2025-03-01T08:00:00Z"}, "2025-03-01T08:00"),
        ("mp4", {"creation_time": "1970-01-01T00:10:00Z", "date": "2025"}, None),
        ("mkv", {"creation_time": "2001-01-01T00:00:00Z", "date": "2025-03-01"}, None),
        ("mp4", {"creation_time": "2000-01-01T07:10:00Z"}, None),
        ("mkv", {"creation_time": "2106-02-07T06:28:15Z"}, None),
        ("mov", {"creation_time": "2025-03-01T08:01:00Z", "com.android.version": "14"}, "2025-03-01T08:00"),
        ("avi", {"date": "2025-03-01 08:00:00"}, "2025-03-01T07:00"),
        ("flv", {"creationdate": "Sat Mar  1 08:00:00 2025\n"}, "2025-03-01T07:00"),
        (
            "mov",
            {"creation_time": "2025-04-01T00:00:00Z", "com.apple.quicktime.creationdate": "2025-03-01T08:00:00-0700"},
            "2025-03-01T15:00",
        ),
    ],
)
def test_a_containers_own_date(suffix, tags, expected, tmp_path):
    path = dated(tmp_path / f"a.{suffix}", tags, 60)
    assert start_of(path, path) == (expected and utc(expected))


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        ([7, 8, 608, 609], [0, 1, 601, 602]),
        ([7, 8, None, 10, 0, 1, 101], [0, 1, 2, 3, 4, 5, 105]),
        ([7, 8, 9000, 10, 11], [0, 1, 8993, 3, 4]),
    ],
    ids=["pause", "restart", "stray"],
)
def test_a_pause_that_pts_closes_up_is_kept_in_each_round(timestamps, expected, clip):
    clock = clock_of(clip(), "a.ts", "0")
    for _ in range(2):
        timeline, times = Timeline(1.0, may_jump=True), []
        for stamp in timestamps:
            clock.advance(stamp, pts := timeline.advance(stamp))
            times.append(clock.of_frame(pts))
        assert times == expected
        opened(clock, clip())


def photo(path, tags):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update(tags)
    Image.new("RGB", (32, 32)).save(path, exif=exif.tobytes())


def test_one_time_is_not_given_to_a_folder_of_files(clip, tmp_path, caplog):
    def jobs(*names):
        return gather(RunSettings(input=tuple(map(str, names))), DecoderSettings(start_time="2025-03-01T08:00"))

    for name in "ab":
        photo(tmp_path / f"{name}.jpg", {})
    assert "no frame rate" in str(jobs(tmp_path)[0].error)
    videos = [shutil.copy(clip(), tmp_path / f"{name}.mp4") for name in "ab"]
    with pytest.raises(UsageError, match="one time, for 2 files"):
        jobs(tmp_path)
    assert [job.error for job in jobs(*videos)] == [None, None]
    assert "one time, for 2 files" in caplog.text


def test_results_say_when_they_were_shot(analyse, site, serve, clip, tmp_path):
    path = ffmpeg("-i", clip(), "-c", "copy", "-metadata", "creation_time=2020-01-01T00:00:00Z", tmp_path / "a.mp4")
    shutil.copy(path, tmp_path / "20250301%200800.mp4")  # our server takes a path as it comes
    (photos := tmp_path / "photos").mkdir()
    photo(photos / "1_20250301.jpg", {0x9003: "2024:07:01 08:00:00"})
    photo(photos / "2\t20250302.png", {0x9003: "2024:07:01 08:00:00", 0x9291: "25", 0x9011: "-04:00"})
    photo(photos / "3_20250303.jpg", {0x9003: "0000:00:00 00:00:00"})
    pattern = {"start_time": "%Y%m%d %H%M"}
    path = site(
        {"live": False, "loop": False, "fps": 5, "max_frames": 3},
        undated=0,
        dated={"source": "a.mp4"},
        unmatched={"source": "a.mp4", **pattern},
        served={"source": f"{serve(files(tmp_path)).url}/20250301%200800.mp4", **pattern},
        exif={"source": "photos", "fps": 25},
        named={"source": "photos", "fps": 25, "start_time": "%Y%m%d"},
    )
    run, shot = analyse("-c", path, status=1, env={"TZ": BERLIN}), {}
    for result in run.results:
        shot.setdefault(result["channel"], []).append(result.get("recorded", "no key"))
    assert shot == {
        "undated": ["no key"] * 3,
        "dated": [utc(f"2020-01-01T00:00:00.{tenths}") for tenths in (0, 2, 4)],
        "served": [utc(f"2025-03-01T07:00:00.{tenths}") for tenths in (0, 2, 4)],
        "exif": [utc("2024-07-01T06:00"), utc("2024-07-01T12:00:00.25"), "no key"],
        "named": [utc(f"2025-{day}T23:00") for day in ("02-28", "03-01", "03-02")],
    }
    assert "a.mp4: its name holds no time that matches --start-time %Y%m%d %H%M" in run.log
