import os
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import framebus
from framebus_tools.analytics.drawing import Overlay
from framebus_tools.run.archive.manifest import Entry, Manifest, ManifestFile, Model
from framebus_tools.run.jobs.identity import source_of
from testkit import synthetic
from tests.support.exports import image, refusal, result, store, thing
from tests.support.media import RELEASED, ffmpeg
from tests.support.processes import program

UNEVEN = "setpts='(N+floor(N/4)*7)/25/TB'"
PLAY = """async (video) => {
  await new Promise((ended, failed) => { video.onended = ended; video.muted = true; video.play().catch(failed); });
  return [video.videoWidth, video.videoHeight, video.duration];
}"""


def pictures_of(path):
    with av.open(path) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24").astype(int)) for frame in container.decode(video=0)]


def extent(mask):
    ys, xs = np.nonzero(mask)
    return np.percentile(xs, 1), np.percentile(ys, 1), np.percentile(xs, 99), np.percentile(ys, 99)


def assert_boxed(pixels):
    """The drawn box, which is all that has green in it, lies round the red square."""
    red, green, _ = pixels.transpose(2, 0, 1)
    assert extent(green > 100) == pytest.approx(extent((red > 150) & (green < 70)), abs=5)


def squares(path, frames=12):
    return [result(n, thing(synthetic.square_at(3, n), track_id=1), file=str(path)) for n in range(frames)]


@pytest.fixture
def no_text(monkeypatch):
    monkeypatch.setattr(Overlay, "label", lambda *_, **__: None)


def test_boxes_lie_on_their_own_frames(export, analyse, clip, tmp_path, no_text):
    """At 10 pixels a frame, a box on a neighbour's frame is noticed."""
    source, turned = clip(3, 20), tmp_path / "sources/turned.mp4"
    turned.parent.mkdir()
    ffmpeg("-i", source, "-c", "copy", "-metadata:s:v", "rotate=90", turned)
    ffmpeg("-i", source, "-vf", UNEVEN, "-fps_mode", "vfr", turned.with_name("uneven.mkv"))
    ffmpeg("-i", source, "-vf", "scale=323:241,setsar=1", "-pix_fmt", "yuv444p", turned.with_name("odd.mp4"))
    ffmpeg("-i", source, "-vf", "scale=160:240,setsar=2", turned.with_name("wide.ts"))
    analyse("-i", turned.parent, "--fps", 10, "--crop", "0.02,0.02,0.98,0.98", "--output-dir", "results")
    videos = export("results", "video", "videos", "--track-threshold", 1)  # a track's box is smoothed
    sizes = {"turned.mp4": (320, 240), "uneven.mkv": (240, 320), "odd.mp4": (240, 324), "wide.ts": (240, 320)}
    for name, size in sizes.items():
        frames, pictures = (
            list(framebus.read(f"results/{name}.jsonl")),
            pictures_of((videos / name).with_suffix(".mp4")),
        )
        assert 5 < len(frames) < 20
        assert [seconds for seconds, _ in pictures] == pytest.approx([frame.pts for frame in frames], abs=1e-4)
        for _, pixels in pictures:
            assert pixels.shape[:2] == size
            assert_boxed(pixels)


def test_images_of_any_size_are_fitted_to_the_first(export, tmp_path, no_text):
    (tmp_path / "photos").mkdir()
    frames = []
    for n, (width, height) in enumerate([(320, 240), (200, 240), (320, 150)]):
        Image.fromarray(synthetic.picture(3, n)[:height, :width]).save(path := tmp_path / f"photos/{n}.png")
        frames.append(image(n, path, thing(synthetic.square_at(3, n), track_id=1), width=width, height=height))
    pictures = pictures_of(export(frames, "video", "out.mp4"))
    assert [pixels.shape for _, pixels in pictures] == [(240, 320, 3)] * 3
    for _, pixels in pictures:
        assert_boxed(pixels)
    (tmp_path / "photos/1.png").unlink()
    with refusal("its frame 1 is"):
        export(frames, "video", "out.mp4")


@pytest.mark.parametrize("ids", [{}, {"track_id": 77}], ids=["detected", "tracked"])
def test_ids_zones_and_running_counts_are_drawn(export, clip, tmp_path, monkeypatch, ids):
    panels, labels, label, panel = [], set(), Overlay.label, Overlay.panel
    monkeypatch.setattr(Overlay, "panel", lambda self, rows: panels.append(rows) or panel(self, rows))
    monkeypatch.setattr(Overlay, "label", lambda self, text, *a, **k: labels.add(text) or label(self, text, *a, **k))
    zone, line = "[[0.2, 0], [0.5, 0], [0.5, 1], [0.2, 1]]", "[[0.6, 1], [0.6, 0]]"
    (tmp_path / "site.yaml").write_text(f"cameras: {{gate: {{zones: {{yard: {zone}}}, lines: {{door: {line}}}}}}}")
    frames = [result(n, thing(synthetic.square_at(3, n), **ids), file=str(clip(3, 20))) for n in range(20)]
    _, last = pictures_of(export(frames, "video", "out.mp4", "-c", "site.yaml", "--camera", "gate"))[-1]
    assert [panels[n] for n in (0, 9, 19)] == [
        ["door: 0 in, 0 out", "yard: 0 entered, 0 inside"],
        ["door: 0 in, 0 out", "yard: 1 entered, 1 inside"],
        ["door: 1 in, 0 out", "yard: 1 entered, 0 inside"],
    ]
    assert labels == {"yard", "door", "in", f"person #{ids.get('track_id', 1)}"}
    plain, in_zone, on_line = (last[200, x].mean() for x in (30, 110, 192))
    assert plain == pytest.approx(20, abs=3)
    assert plain + 20 < in_zone < 200 < on_line


def test_a_browser_plays_it(export, clip):
    path = export(squares(clip(3, 20))[::3], "video", "out.mp4")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")  # so it starts before it has loaded
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=program("chromium"), args=quiet).new_page()
        page.goto(path.as_uri())
        assert page.locator("video").evaluate(PLAY) == [320, 240, pytest.approx(0.48)]


def test_a_source_is_known_by_its_content(export, clip, tmp_path):
    source = shutil.copy(clip(3, 20), tmp_path / "gate.mp4")
    results = store(tmp_path / "results/gate.mp4.jsonl", squares("gate.mp4", 2))
    entry = Entry(
        output=results.name,
        input=str(source),
        channel="0",
        size=1,
        modified_ns=1,
        state="done",
        source=source_of(source),
    )
    ManifestFile(results.parent).save(Manifest(model=Model("", ""), settings={}, inputs=[entry]))
    with refusal("is an input"):
        export("results", "video", ".")
    os.renames(source, "moved/gate.mp4")
    with refusal("cannot find .*gate.mp4: say where it is with -i"):
        export("results", "video", "out.mp4")
    with refusal("is an input"):
        export("results", "video", "moved", "-i", "moved")
    assert len(pictures_of(export("results", "video", "out.mp4", "-i", "moved"))) == 2
    shutil.copy(clip(4, 20), source)
    with refusal("its content differs"):
        export("results", "video", "out.mp4")


def test_a_released_folder_goes_by_size_and_date(export, clip, tmp_path):
    shutil.copy(RELEASED / "gate.mp4", tmp_path)
    with refusal("has changed since it was analysed"):
        export(RELEASED / "results", "video", "out.mp4")
    with refusal("it has .* bytes"):
        export(RELEASED / "results", "video", "out.mp4", "-i", clip(3, 20))
    assert len(pictures_of(export(RELEASED / "results", "video", "out.mp4", "-i", "gate.mp4"))) == 5


def test_with_no_manifest_a_source_must_be_older_than_its_results(export, clip, tmp_path):
    results = store(tmp_path / "results.jsonl", squares(clip(3, 20)))
    os.utime(results, (2000, 2000))
    with refusal("has changed since it was analysed"):
        export(results, "video", "out.mp4")


@pytest.mark.parametrize(
    ("change", "options", "complaint"),
    [
        ({"frame": 20}, [], "its frame 20 is missing"),
        ({"width": 640}, [], "is 320×240, and not 640×240"),
        ({"pts": 9.0}, [], "is at 0.44 s, and not at 9.00 s"),
        ({"file": None}, [], "channel 0 is a camera"),
        ({"file": "other.mp4"}, ["-i", "results.jsonl"], "cannot stand for several"),
        ({}, ["-i", "results.jsonl"], "results.jsonl"),
        ({}, ["-i", "nowhere.mp4"], "-i must be a local file"),
        ({}, ["--font", "results.jsonl"], "is no TrueType"),
        ({}, ["-o", "-"], "cannot be written to a pipe"),
    ],
)
def test_a_failure_leaves_the_earlier_video(export, clip, tmp_path, change, options, complaint):
    *frames, last = squares(clip(3, 20))
    (tmp_path / "out.mp4").write_text("good")
    with refusal(complaint):
        export([*frames, last | change], "video", "out.mp4", *options)
    assert (sorted(os.listdir()), (tmp_path / "out.mp4").read_text()) == (["out.mp4", "results.jsonl"], "good")


def test_a_terminal_shows_the_progress(export, clip, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    export(squares(clip(3, 20), 3), "video", "out.mp4")
    assert "3/3" in capsys.readouterr().err
