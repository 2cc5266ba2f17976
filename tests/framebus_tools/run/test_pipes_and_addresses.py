"""Files that have no path: pipes, and recordings on a web server."""

import json
import os
import shutil
import subprocess
import threading

from tests.support.media import assert_own_pixels, ffmpeg, frames_of
from tests.support.processes import wait_for
from tests.support.servers import files


def test_pipes_and_recordings_fill_an_output_folder_and_only_a_pipe_is_done_again(analyse, serve, clip, tmp_path):
    shutil.copy(clip(1), tmp_path / "secret.mp4")
    url = serve(files(tmp_path)).url
    options = "-i", f"-,{url}/secret.mp4,{url}/absent.mp4", "--output-dir", "out", "--resume"
    for length, done_again in [(25, 25), (7, 0)]:
        with subprocess.Popen(["cat", clip(0, length)], stdout=subprocess.PIPE) as cat:
            run = analyse(*options, stdin=cat.stdout, status=1)
        assert (frames_of(run.results, 0), len(frames_of(run.results, 1))) == (list(range(length)), done_again)
        assert_own_pixels(run.results)
        manifest = (tmp_path / "out/manifest.json").read_text()
        entries = json.loads(manifest)["inputs"]
        assert [(e["state"], e["frames"]) for e in entries] == [("done", length), ("done", 25), ("failed", 0)]
        assert (entries[0]["output"], "404" in entries[2]["error"]) == ("stdin.jsonl", True)
        assert "secret" not in manifest + run.log


def test_recordings_take_turns(analyse, serve, clip):
    url = serve(files(clip().parent)).url
    results = analyse("-i", f"{url}/{clip(0).name},{url}/{clip(1).name}", "--jobs", 1).results
    assert [result["channel"] for result in results] == ["0"] * 25 + ["1"] * 25


def test_an_interrupted_recording_is_no_success(start, model, serve, clip, tmp_path):
    data, finished = ffmpeg("-i", clip(), tmp_path / "a.y4m").read_bytes(), threading.Event()

    def half(request):
        yield files(tmp_path)(request)[: len(data) // 2]
        finished.wait(60)

    run = start("run", "-i", f"{serve(half).url}/a.y4m", "-m", model, "--source-timeout", 60)
    wait_for(lambda: run.stdout)
    run.popen.terminate()
    run.wait(130)
    finished.set()


def test_a_pipe_fails_when_its_decoder_or_the_node_dies(start, model, clip, tmp_path):
    data = ffmpeg("-i", clip(), tmp_path / "a.y4m").read_bytes()
    for name in "ab":
        os.mkfifo(tmp_path / name)
    run = start("run", "-i", "a,b", "-m", model, "--format", "jsonl")
    with (tmp_path / "a").open("wb") as first, (tmp_path / "b").open("wb") as second:
        first.write(data)
        second.write(data)
        wait_for(lambda: frames_of(run.results, 0) and frames_of(run.results, 1))
        run.decoder(0).kill()
        run.node().kill()
        run.wait_for_log("the node was killed")
        subprocess.run(["cat", tmp_path / "a.y4m"], stdout=second)
    assert run.wait(1).log.count("a pipe cannot be read again") == 2
