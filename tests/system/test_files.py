"""Files as cameras, phones and editors really save them."""

import os
import resource
import shutil
from collections import defaultdict
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from pillow_heif import register_heif_opener

from testkit import synthetic
from tests.rig.fixtures import FAST_PATH
from tests.support.media import assert_own_pixels, data, ffmpeg, frames_of, save

FORMATS = {
    **dict.fromkeys(["av1.mp4", "cars_320x240.mjpeg", "h264.ts", "h264_aac.mp4", "h264_bt709_full_range.mp4"], 30),
    **dict.fromkeys(["h264_fragmented.mp4", "hevc.ts", "hevc_10bit.mp4", "hevc_8bit.mp4"], 30),
    "h264_444_odd_321x241.mp4": 25,
    "h264_interlaced.h264": 250,
    "h264_ios_rot90.mov": 14,
    "h264_nonzero_start_sar.mp4": 12,
    "hevc_10bit_hlg_rot90.mov": 4,
    "mpeg1_anamorphic.mpg": 36,
    "mpeg4.avi": 96,
    "vp9_642x642.webm": 90,
    "vp9_odd_321x241.mp4": 25,
    "vp9_resolution_change.ivf": 500,
}
NOT_ON_THE_RIG = {"av1.mp4", "h264_444_odd_321x241.mp4", "mpeg1_anamorphic.mpg", "mpeg4.avi"}


def by_file(results):
    files = defaultdict(list)
    for result in results:
        files[Path(result["file"]).name].append(result)
    return files


def counts(results):
    return {name: len(frames) for name, frames in by_file(results).items()}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def test_every_sample_format_gives_all_its_frames(analyse):
    run = analyse("-i", data("formats"), status=1)
    assert counts(run.results) == FORMATS
    assert "audio_only.mp4: it has only audio" in run.log
    assert run.log.count("damaged") == 1


def test_on_the_rig_vpl_gives_the_same_frames_and_sizes_or_says_that_it_cannot(analyse, rig):
    def shape(run):
        files = by_file(run.results)
        return {name: [(r["width"], r["height"]) for r in files[name]] for name in FORMATS.keys() - NOT_ON_THE_RIG}

    run = analyse("-i", data("formats"), "--decoder", "vpl", *FAST_PATH, "-bs", 2, status=2, env=rig.env)
    assert shape(run) == shape(analyse("-i", data("formats"), status=1))
    assert all(f"{name}: --decoder vpl is not available" in run.log for name in NOT_ON_THE_RIG)


def test_on_the_rig_auto_falls_back_to_an_upload_and_loses_no_frame(analyse, rig):
    names = [*NOT_ON_THE_RIG, "h264_aac.mp4", "vp9_odd_321x241.mp4"]
    run = analyse("-i", ",".join(str(data(f"formats/{name}")) for name in names), *FAST_PATH, "-bs", 2, env=rig.env)
    assert counts(run.results) == {name: FORMATS[name] for name in names}
    for reason in ("does not decode mpeg4", "DecodeFrameAsync gave ERR_DEVICE_FAILED", "differs from FFmpeg's"):
        assert reason in run.log


def test_however_a_clip_is_saved_and_named_it_gives_the_same_detections(analyse, clip, folder, tmp_path):
    original = clip(0, 10)
    recipes = {
        **{
            f"{pixels}.mp4": ["-pix_fmt", pixels]
            for pixels in ("yuv422p", "yuv444p", "yuv420p10le", "yuv422p10le", "yuv444p10le")
        },
        **{f"{size}.mkv": ["-s", size, "-pix_fmt", "yuv444p"] for size in ("1294x964", "500x500", "641x481")},
        "prores.mov": ["-c:v", "prores_ks"],
        "mjpeg.avi": ["-c:v", "mjpeg", "-q:v", 2],
        "b-frames.avi": ["-c:v", "libx264"],
        "windows.wmv": ["-q:v", 2],
        "flash.flv": ["-c", "copy"],
        "camcorder.mts": ["-flags", "+ildct+ilme", "-c:v", "libx264"],
        "animation.gif": [],
        "raw.h264": ["-c", "copy"],
        "raw.mjpeg": ["-q:v", 2],
        "raw.y4m": [],
        "hevc.mp4": ["-c:v", "libx265", "-x265-params", "log-level=none", "-tag:v", "hvc1"],
        "anamorphic.mp4": ["-vf", "scale=160:240,setsar=2"],
        "latin-1-title.mkv": ["-c", "copy", "-metadata", os.fsdecode(b"title=caf\xe9")],
        "long-audio.mp4": ["-f", "lavfi", "-i", "sine=d=3", "-map", "1", "-map", "0", "-c:v", "copy"],
        "thumbnail-first.mkv": ["-f", "lavfi", "-i", "color=s=64x48:d=0.04", "-map", "1", "-map", "0"],
    }
    for name, recipe in recipes.items():
        ffmpeg("-i", original, *recipe, folder / name)
    names = [
        "UPPER.MP4",
        "no suffix",
        "wrong.jpg",
        "wrong.avi",
        "100%d.mp4",
        "a, b.mp4",
        "12:30:05.mp4",
        "-x.mp4",
        "入口 é.mp4",
    ]
    for name in (*names, "line\nbreak.mp4", os.fsdecode(b"caf\xe9.mp4")):
        shutil.copy(original, folder / name)
    shutil.copy(folder / "raw.h264", folder / "recording.dav")
    expected = len(list(folder.iterdir()))
    for clutter in ("._UPPER.MP4", "Thumbs.db", "notes.txt", "README"):
        (folder / clutter).write_text("not a video")

    run = analyse("-i", folder)
    assert list(counts(run.results).values()) == [10] * expected
    assert_own_pixels(run.results, channel=0)
    assert "warning" not in run.log
    for name, results in by_file(run.results).items():
        assert results[-1]["pts"] == pytest.approx(0.36, abs=0.041), name


@pytest.mark.parametrize("size", [(128, 96), (300, 300)])
def test_padded_rows_leave_no_noise_in_the_last_columns(analyse, folder, tmp_path, size):
    for width, height in ((1294, 964), (500, 500), (641, 481)):
        pixels = np.zeros((height, width, 3), np.uint8)
        pixels[height // 2 :, width * 9 // 10 :] = 200
        Image.fromarray(pixels).save(tmp_path / "edge.png")
        ffmpeg("-i", tmp_path / "edge.png", "-c:v", "libvpx-vp9", "-pix_fmt", "yuv420p", folder / f"{width}.webm")
    results = analyse("-i", folder, "-m", save(synthetic.square_finder(*size), tmp_path / "model.xml")).results
    assert len(results) == 3
    for result in results:
        box = np.array(result["objects"][0]["box"]) / ([result["width"], result["height"]] * 2)
        assert box == pytest.approx([0.9, 0.5, 1, 1], abs=0.012)


def test_the_model_sees_true_colours_in_every_range_and_matrix(analyse, folder, tmp_path):
    bars = [(191, 191, 191), (191, 191, 0), (0, 191, 191), (0, 191, 0), (191, 0, 191), (191, 0, 0), (0, 0, 191)]
    for index, rgb in enumerate(bars):
        Image.new("RGB", (320, 240), rgb).save(tmp_path / f"{index}.png")
    source = "-i", tmp_path / "%d.png"
    for matrix, tag in (("bt601", "smpte170m"), ("bt709", "bt709")):
        for span in ("tv", "pc"):
            scale = f"scale=out_color_matrix={matrix}:out_range={span},format=yuv420p"
            ffmpeg(
                *source,
                "-vf",
                scale,
                "-colorspace",
                tag,
                "-color_range",
                span,
                "-crf",
                1,
                folder / f"{matrix}-{span}.mp4",
            )
    files = by_file(analyse("-i", folder, "--threshold", 0, "--precision", "f32").results)
    assert len(files) == 4
    for name, results in files.items():
        for result, rgb in zip(results, bars, strict=True):
            levels = {item["class_id"]: 255 * item["score"] for item in result["objects"]}
            seen = [levels.get(colour, 0) for colour in (synthetic.RED, synthetic.GREEN, synthetic.BLUE)]
            assert seen == pytest.approx(rgb, abs=5), name


def turned(path, degrees, mirrored=False):
    """A clip that is stored turned, with the display matrix that makes it upright."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "16"})
        stream.set_display_rotation(degrees, hflip=mirrored)
        for index in range(5):
            pixels = np.rot90(synthetic.picture(0, index)[:, :: -1 if mirrored else 1], -degrees // 90)
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")))
        container.mux(stream.encode())
    return path


def test_a_phone_clip_is_seen_upright(analyse, folder):
    for degrees in (0, 90, 180, 270):
        for mirrored in (False, True):
            turned(folder / f"{degrees}-{mirrored}.mov", degrees, mirrored)
    results = analyse("-i", folder).results
    assert [(result["width"], result["height"]) for result in results] == [(320, 240)] * 40
    assert_own_pixels(results, channel=0)


def test_the_size_may_change_in_mid_stream(analyse, clip, tmp_path, route):
    sizes = [(704, 576), (352, 288), (1280, 720)]
    parts = [ffmpeg("-i", clip(), "-s", f"{w}x{h}", tmp_path / f"{w}.h264").read_bytes() for w, h in sizes]
    (tmp_path / "all.h264").write_bytes(b"".join(parts))
    results = analyse("-i", tmp_path / "all.h264", *route.options, env=route.env).results
    assert [(result["width"], result["height"]) for result in results] == [size for size in sizes for _ in range(25)]
    if route.pixels:
        assert_own_pixels(results)


def test_a_file_cut_short_gives_what_it_has_and_a_warning(analyse, clip, folder, tmp_path, route):
    for name, options in {"a.mp4": ["-movflags", "faststart"], "b.mkv": [], "c.ts": []}.items():
        whole = ffmpeg(
            "-i", clip(0, 100), "-vf", "noise=alls=9:allf=t", "-c:v", "libx264", "-g", 1, *options, tmp_path / name
        ).read_bytes()
        (folder / name).write_bytes(whole[: len(whole) * 6 // 10 | 1])
    run = analyse("-i", folder, *route.options, env=route.env)
    for name, count in counts(run.results).items():
        assert 40 < count < 80
        assert f"{name}: damaged or cut short" in run.log
    assert len(counts(run.results)) == 3


def test_a_file_that_starts_between_key_frames_gives_the_rest(analyse, clip, tmp_path, route):
    whole = ffmpeg(
        "-i", clip(0, 100), "-c:v", "libx264", "-g", 25, "-sc_threshold", 0, tmp_path / "whole.ts"
    ).read_bytes()
    (tmp_path / "late.ts").write_bytes(whole[len(whole) // 8 // 188 * 188 :])
    results = analyse("-i", tmp_path / "late.ts", *route.options, env=route.env).results
    assert len(results) == 75
    if route.pixels:
        assert_own_pixels(results)


def test_each_unusable_input_gets_one_line_with_its_cause(analyse, clip, tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "cover.png")
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", "-i", tmp_path / "cover.png", "-map", 0, "-map", 1, tmp_path / "song.mp3")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("Some words.\n" * 1000)
    (tmp_path / "unfinished.mp4").write_bytes(clip().read_bytes()[:2000])
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff\0")
    (tmp_path / "nothing").mkdir()
    causes = {
        "absent.mp4": "no such file",
        "empty.mp4": "the file is empty",
        "song.mp3": "it has only audio",
        "notes.txt": "it is text",
        "unfinished.mp4": "it is no video that FFmpeg knows, or it was cut off",
        "broken.jpg": "it is damaged",
        "nothing": "the folder holds no video or image",
    }
    log = analyse("-i", ",".join(causes), status=1).log
    assert all(log.count(f"error: {name}: {cause}") == 1 for name, cause in causes.items()), log


def test_images_in_every_form_are_one_channel_in_natural_order(analyse, folder):
    register_heif_opener()
    forms = [
        ".jpg",
        ".JPEG",
        ".png",
        ".webp",
        ".bmp",
        ".tif",
        ".heic",
        ".avif",
        "CMYK.jpg",
        "P.png",
        "RGBA.png",
        "L.jpg",
    ]
    pictures = [Image.fromarray(synthetic.picture(0, index, (230, 230, 230))) for index in range(25)]
    for index, form in enumerate(forms):
        pictures[index].convert(form.partition(".")[0] or "RGB").save(folder / f"{index} {form}")
    Image.fromarray(np.asarray(pictures[12])[..., 0].astype(np.uint16) << 8).save(folder / "12 deep.png")
    pictures[13].save(folder / "13 really png.jpg", "PNG")
    pictures[14].save(folder / "14 no suffix", "JPEG")
    pictures[15].save(folder / "15 two pictures.jpg", "MPO", save_all=True, append_images=[pictures[0]])
    (folder / "16 broken.jpg").write_bytes(b"\xff\xd8\xff\0")
    undo = {
        2: "FLIP_LEFT_RIGHT",
        3: "ROTATE_180",
        4: "FLIP_TOP_BOTTOM",
        5: "TRANSPOSE",
        6: "ROTATE_90",
        7: "TRANSVERSE",
        8: "ROTATE_270",
    }
    for orientation, turn in undo.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        pictures[15 + orientation].transpose(Image.Transpose[turn]).save(folder / f"{15 + orientation}.jpg", exif=exif)

    run = analyse("-i", folder)
    assert frames_of(run.results, 0) == [index for index in range(24) if index != 16]
    assert_own_pixels(run.results)
    assert all(Path(r["file"]).name.startswith(str(r["frame"])) and r["pts"] is None for r in run.results)
    assert "skipped " + str(folder / "16 broken.jpg") in run.log
    assert len(analyse("-i", folder / "15 two pictures.jpg").results) == 1


def test_8192_pixels_a_side_work_in_capped_memory_and_more_are_refused(analyse, tmp_path):
    for name, size in {"limit": (8192, 8192), "wide": (8194, 16), "vast": (16000, 16000)}.items():
        ffmpeg(
            "-f",
            "lavfi",
            "-i",
            "color=white:s={}x{}".format(*size),
            "-frames:v",
            1,
            "-preset",
            "ultrafast",
            tmp_path / f"{name}.mp4",
        )
        Image.new("1", size, 1).save(tmp_path / f"{name}.png")
    names = [f"{name}.{suffix}" for name in ("limit", "wide", "vast") for suffix in ("mp4", "png")]
    cap = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)}
    run = analyse("-i", ",".join(names), status=1, **cap)
    assert [result["objects"][0]["box"] for result in run.results] == [[0, 0, 8192, 8192]] * 2
    assert run.log.count("beyond the limit of 8192×8192") == 4
