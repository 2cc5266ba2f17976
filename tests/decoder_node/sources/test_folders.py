"""Each entry of a folder is analysed once, or named in the log."""

import logging
import os

import pytest
from PIL import Image

from common.geometry import Canvas
from decoder_node import watchdog
from decoder_node.picture.collector import PictureCollector
from decoder_node.settings import DecoderSettings
from decoder_node.sources import folders, images
from decoder_node.sources.file_types import classify
from decoder_node.sources.source import Source
from framebus_tools.run.jobs.inputs import gather
from framebus_tools.settings import RunSettings
from tests.support.servers import encoded

MP4 = b"\0\0\0\x18ftypisom"
EXIF = b"\xff\xd8\xff\xe1\0\x08Exif\0\0"


@pytest.fixture
def tree(tmp_path, monkeypatch, caplog):
    """tree({path: content}) makes files below the working directory. Text is a link's target."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)

    def make(entries):
        for name, content in entries.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content) if isinstance(content, str) else path.write_bytes(content)

    return make


def jobs(folder):
    return gather(RunSettings(input=(folder,)), DecoderSettings())


def analysed(source, on_damage=lambda: None):
    pictures = images.pictures(source, PictureCollector(Canvas(32, 32)), on_damage)
    return [picture.file for picture in pictures if picture.fill()]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("A.MP4", MP4, "video"),
        ("a.dav", b"DHAV", "video"),
        ("no suffix", b"\0\0\0\1g", "video"),
        ("recorder.log", MP4, "video"),
        ("recorder.db", (b"G" + bytes(187)) * 9, "video"),
        ("a.yuv4mpeg", b"YUV4MPEG2 W16 H16\n", "video"),
        ("really a video.jpg", MP4, "video"),
        ("pictures.bin", encoded(0) + b"\1" * 300_000 + encoded(1), "video"),
        ("pictures.avi", EXIF + encoded(0) * 2, "video"),
        ("photo.jfif", encoded(0) * 2, "image"),
        ("photo", EXIF + encoded(0), "image"),
        ("really a photo.txt", encoded(0, "PNG"), "image"),
        ("a.pnm", b"P6\n1 1\n255\nabc", "image"),
        ("Thumbs.db", b"\xd0\xcf\0\0", "other"),
        ("README", b"words", "other"),
        ("empty.json", b"", "other"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_content_counts_before_the_name(tree, name, content, kind):
    tree({name: content})
    assert classify(name) == kind


def test_links_are_followed_and_what_is_left_out_is_named(tree, caplog):
    taken = {"in/2.mp4": MP4, "in/10.MP4": MP4, "in/annexed.mp4": ".store/1", "in/a/b/deep.mp4": MP4}
    left_out = {
        "in/0 latest.mp4": "a/b/deep.mp4",
        "in/0 today": "a/b",
        "in/a/loop": "..",
        "in/a/up": "../..",
        "in/disk again": "../disk",
        "in/.hidden.mp4": MP4,
        "in/._2.mp4": b"\0\5",
        "in/2.LRV": MP4,
        "in/notes.txt": b"words",
    }
    tree({"disk/far.mp4": MP4, "disk/back": "../in", "beside.mp4": MP4, "in/.store/1": MP4, "in/disk": "../disk"})
    tree(taken | left_out | {"in/a/1.jpg": encoded(0), "in/z/2.jpg": encoded(1), "in/z/same.jpg": "2.jpg"})
    os.mkfifo("in/pipe.mp4")
    found = jobs("in")
    videos = ["in/2.mp4", "in/10.MP4", "in/annexed.mp4", "in", "in/a/b/deep.mp4", "in/disk/far.mp4"]
    assert [job.source.name for job in found] == videos
    assert analysed(found[3].source) == ["in/a/1.jpg", "in/z/2.jpg"]
    named = [message.removeprefix("left out ").partition(":")[0] for message in caplog.messages]
    assert sorted(named) == sorted([*left_out, "in/.store", "in/pipe.mp4", "in/disk/back", "in/z/same.jpg"])


def test_a_folder_given_as_a_file_address_has_its_videos_too(tree, tmp_path):
    tree({"a b/1.mp4": MP4, "a b/2.jpg": encoded(0)})
    assert [job.source.kind for job in jobs((tmp_path / "a b").as_uri())] == ["video", "images"]


def test_what_cannot_be_read_fails_alone(tree, monkeypatch, caplog):
    def scandir(path, real=os.scandir):  # root may read anything
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    tree({"in/1.jpg": encoded(0), "in/gone.jpg": "nowhere", "in/ring.mp4": "ring.mp4", "in/locked/1.mp4": MP4})
    tree({"in/open/2.jpg": encoded(1)})
    monkeypatch.setattr(os, "scandir", scandir)
    pictures, locked, ring = jobs("in")
    assert (ring.source.name, str(locked.error)) == ("in/ring.mp4", "in/locked: Permission denied")
    assert analysed(pictures.source) == ["in/1.jpg", "in/open/2.jpg"]
    assert "skipped in/gone.jpg" in caplog.text


def test_one_channel_names_the_videos_and_pages_that_it_leaves_out(tree, caplog):
    tree({"in/1.jpg": encoded(0), "in/2.mp4": MP4})
    Image.new("L", (8, 8)).save("in/3.tif", save_all=True, append_images=[Image.new("L", (8, 8))])
    assert analysed(Source.parse("in")) == ["in/1.jpg", "in/3.tif"]
    assert "in/2.mp4: one channel reads only" in caplog.text
    assert "in/3.tif: it holds several pictures" in caplog.text


def test_a_data_sets_labels_do_not_flood_the_log(tree, caplog):
    tree({f"in/{number}.txt": b"0" for number in range(150)} | {"in/z.mp4": MP4, "in/z.thm": encoded(0)})
    jobs("in")
    assert len(caplog.messages) == 102
    assert "in/z.thm" in caplog.messages[-2]
    assert "50 more" in caplog.messages[-1]


def test_listing_shows_progress_at_each_file(tree, monkeypatch):
    def classify(path):
        seen.append(watchdog.progress.is_set())
        watchdog.progress.clear()
        return "image"

    seen = []
    tree({f"in/{number}.jpg": b"" for number in range(3)})
    monkeypatch.setattr(folders, "classify", classify)
    folders.scan("in")
    assert seen == [True] * 3
