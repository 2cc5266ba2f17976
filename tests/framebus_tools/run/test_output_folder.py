import json
import os
import shutil
import signal

import pytest

from common.errors import UsageError
from decoder_node.settings import DecoderSettings
from framebus_tools.run.archive.manifest import sources_in
from framebus_tools.run.jobs.identity import source_of
from framebus_tools.run.jobs.inputs import gather
from framebus_tools.settings import RunSettings
from tests.support.processes import wait_for

FILES = 24


@pytest.fixture
def archive(tmp_path, clip):
    """Two days of recordings, with the same names in each."""
    for index in range(FILES):
        (tmp_path / f"in/day{index // 12}").mkdir(parents=True, exist_ok=True)
        shutil.copy(clip(index % 9, 50), tmp_path / f"in/day{index // 12}/{index % 12}.mp4")
    return tmp_path / "in"


def contents(folder):
    """All that a finished folder holds, but for what differs from any run to the next."""

    def steady(line):
        return {key: value for key, value in json.loads(line).items() if key not in ("node", "seq", "time", "epoch")}

    return {
        path.name: json.loads(path.read_text())
        if path.suffix == ".json"
        else list(map(steady, path.read_text().splitlines()))
        for path in folder.iterdir()
    }


def test_whatever_is_killed_the_output_ends_up_as_a_clean_runs(start, model, archive, tmp_path):
    def run(folder, *options):
        return start("run", "-i", archive, "-m", model, "--jobs", 3, "--output-dir", tmp_path / folder, *options)

    clean, most = run("clean"), 0
    while clean.popen.poll() is None:
        most = max(most, len(clean.decoders()))
    assert (most, clean.wait().stdout) == (3, "")
    assert f"{FILES}/{FILES} files" in clean.log
    expected = contents(tmp_path / "clean")
    assert [(entry["state"], entry["frames"]) for entry in expected["manifest.json"]["inputs"]] == [
        ("done", 50)
    ] * FILES
    assert [result["frame"] for result in expected["11.mp4.2.jsonl"]] == list(range(50))

    def finished():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "rough").glob("*.jsonl")}

    rough = run("rough")
    wait_for(lambda: len(finished()) >= 2)
    rough.node().kill()
    wait_for(lambda: len(finished()) >= 6)
    for child in rough.children():
        child.kill()
    wait_for(lambda: len(finished()) >= 10)
    rough.kill()
    early = finished()
    assert all(len(path.read_text().splitlines()) == 50 for path in early)
    interrupted = run("rough", "--resume").wait_for_log("files:")
    interrupted.signal(signal.SIGINT)
    interrupted.wait(130)
    run("rough", "--resume").wait()
    assert contents(tmp_path / "rough") == expected
    assert early.items() <= finished().items()


def test_an_earlier_run_is_never_overwritten_or_mixed_with_another(analyse, clip, slow_model, tmp_path):
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(clip(), tmp_path / name)
    (tmp_path / "c.mp4").touch()
    options = "-i", "a.mp4,b.mp4,c.mp4", "--output-dir", "out"
    analyse(*options, status=1)
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert [entry["state"] for entry in manifest["inputs"]] == ["done", "done", "failed"]
    assert (manifest["model"]["name"].endswith("squares.xml"), manifest["settings"]["threshold"]) == (True, 0.5)
    assert sources_in(tmp_path / "out") == dict.fromkeys(["a.mp4.jsonl", "b.mp4.jsonl"], source_of(str(clip())))
    assert "add --resume" in analyse(*options, status=2).log
    assert (
        "another threshold and model"
        in analyse(*options, "--resume", "--threshold", 0.2, "-m", slow_model, status=2).log
    )

    for name in ("b.mp4", "c.mp4"):
        shutil.copy(clip(1, 10), tmp_path / name)
    assert sorted({result["file"] for result in analyse(*options, "--resume").results}) == ["b.mp4", "c.mp4"]
    assert [len((tmp_path / f"out/{name}.mp4.jsonl").read_text().splitlines()) for name in "abc"] == [25, 10, 10]


def test_resuming_does_a_camera_again_if_its_own_model_has_changed(analyse, site, slow_model):
    def channels_done(**own):
        path = site({"live": False, "loop": False, "max_frames": 2}, a=0, b={"clip": 1, **own})
        return {result["channel"] for result in analyse("-c", path, "--output-dir", "out", "--resume").results}

    assert channels_done() == {"a", "b"}
    assert channels_done(model=str(slow_model)) == {"b"}
    assert channels_done(model=str(slow_model)) == set()


def test_live_sources_never_queue(watch, listener, clip):
    watch([clip(0), clip(1), clip(2)], "--jobs", 1, "--live", "--loop")
    assert all(listener.wait_for_frames(channel) for channel in range(3))


def test_a_terminal_gets_a_progress_bar(start, model, inputs):
    ours, theirs = os.openpty()
    run = start("run", *inputs(5, 5), "-m", model, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        while b"2/2" not in shown:
            shown += terminal.read(4096)
        run.wait()
    assert "━".encode() in shown


@pytest.mark.parametrize(
    "saved",
    [
        "sub/a b.mp4\nsub/é,.mp4\nrtsp://host/x\n".encode(),
        '# mine\r\n"sub\\a b.mp4"\r\n\r\n  sub/é,.mp4 \r\nrtsp://host/x'.encode("utf-8-sig"),
        "sub/a b.mp4\r\nsub/e\u0301,.mp4\r\nrtsp://host/x\r\n".encode("utf-16"),
        "sub/a b.mp4\r\nsub/é,.mp4\r\nrtsp://host/x\r\n".encode("cp1252"),
    ],
    ids=["plain", "notepad", "powershell", "ansi"],
)
def test_an_input_list_is_relative_to_itself_however_it_was_saved(saved, tmp_path):
    (tmp_path / "sub").mkdir()
    files = [tmp_path / "sub/a b.mp4", tmp_path / "sub/é,.mp4"]
    for file in files:
        file.touch()
    (tmp_path / "list.txt").write_bytes(saved)
    jobs = gather(RunSettings(input_list=str(tmp_path / "list.txt")), DecoderSettings())
    assert [job.source.locations[0] for job in jobs] == [*map(str, files), "rtsp://host/x"]


def test_a_video_given_as_a_list_is_refused(clip):
    with pytest.raises(UsageError, match="is not text"):
        gather(RunSettings(input_list=str(clip())), DecoderSettings())
