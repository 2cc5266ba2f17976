"""After any change, `--resume` gives a clean run's folder or is refused. A stand-in does the analysing."""

import itertools
import json
import os
import random
import shutil
import time
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

from common.errors import UsageError
from common.options import option_names, pick
from decoder_node.settings import DecoderSettings
from decoder_node.sources import folders
from framebus_tools.output_files import distinct_names
from framebus_tools.run.archive import output_folder
from framebus_tools.run.archive.provenance import DECISIVE
from framebus_tools.run.jobs.cameras import SiteJobs
from framebus_tools.run.jobs.inputs import gather
from framebus_tools.settings import RunSettings
from framebus_tools.site.configuration import configure
from framebus_tools.site.reading import read_site
from framebus_tools.site.sharding import Shard
from infer_node.configuration import Configuration
from infer_node.settings import ChainSettings, FilterSettings, ModelSettings, NodeSettings

TRIANGLE = [[0, 0], [1, 0], [1, 1]]
_clock = itertools.count(1_700_000_000)


def write(name, content=None):
    """A new recording, with a modification time of its own."""
    (path := Path(name)).parent.mkdir(exist_ok=True)
    stamp = next(_clock)
    if path.suffix == ".png":
        Image.new("L", (4, 4), stamp % 256).save(path)
    else:
        path.write_bytes(content or b"\0\0\0\x18ftypisom%d" % stamp)
    os.utime(path, (stamp, stamp))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    for name in ("model/m.xml", "model/m.bin", "model/labels.txt", "mine.txt", "in/b.mp4", "in/c.mp4"):
        write(name)


def run(*inputs, out="out", cameras=None, **given):
    """Returns the names of the inputs that were analysed."""
    given = {"model": "model/m.xml", **given}
    if cameras:
        Path("site.yaml").write_text(json.dumps({**given, "cameras": cameras}))
        (site := read_site("site.yaml")).require_sound()
        given, configuration = site.options, configure(site, {}, Shard(0, 1))
        jobs = SiteJobs(configuration, {}).jobs
    else:
        configuration = Configuration.without_site(pick(NodeSettings, given))
        jobs = gather(RunSettings(input=inputs), pick(DecoderSettings, given))
    options = vars(pick(NodeSettings, given)) | vars(pick(DecoderSettings, given))
    with output_folder.OutputFolder(out, True, jobs, options, configuration) as folder:
        due = [job for job in jobs if not job.done]
        for job in due:
            for file in folders.images_in(job.source.name):
                content = Path(file).read_bytes().hex()
                folder.analysed([{"channel": job.channel, "file": file, "recorded": 1.5, "content": content}])
            folder.finished(job)
    return [job.channel if cameras else job.source.name for job in due]


def contents(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir()}


def resumed(*inputs, **options):
    """Like `run`, and the folder must then equal a clean run's."""
    analysed = run(*inputs, **options)
    run(*inputs, out="clean", **options)
    assert contents("out") == contents("clean")
    shutil.rmtree("clean")
    return analysed


def assert_refused(reason, *inputs, **options):
    before = contents("out")
    with pytest.raises(UsageError, match=reason):
        run(*inputs, **options)
    assert contents("out") == before


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("threshold", 0.3),
        ("classes", ["car"]),
        ("fps", 2),
        ("live", True),
        ("doze", True),
        ("start_time", "2025-03-01T08:00"),
        ("source_timezone", "UTC"),
        ("ffmpeg_option", ["framerate=7"]),
        ("input_size", "64"),
        ("ignore", [TRIANGLE]),
    ],
)
def test_an_option_redoes_its_camera_and_is_refused_at_the_top(key, value):
    plain = {"b": "in/b.mp4", "c": "in/c.mp4"}
    own = plain | {"c": {"source": "in/c.mp4", key: value}}
    assert [resumed(cameras=each) for each in (plain, own, own, plain)] == [["b", "c"], ["c"], [], ["c"]]
    if key != "ignore":
        assert_refused(f"another {key}:", cameras=plain, **{key: value})
    assert "framerate" not in contents("out")["manifest.json"]


def test_results_from_before_there_was_dozing_are_plain_ones():
    run("in")
    manifest = json.loads((path := Path("out/manifest.json")).read_text())
    del manifest["settings"]["doze"], manifest["settings"]["tiles"], manifest["settings"]["secondary"]
    path.write_text(json.dumps(manifest))
    assert_refused("another doze:", "in", doze=True)
    assert run("in") == []


def test_other_tiles_or_another_secondary_model_are_refused():
    write("other/colours.onnx")
    run("in", secondary=("other/colours.onnx:car",))
    assert run("in", secondary=("./other/colours.onnx:car",)) == []
    assert_refused("another secondary:", "in", secondary=("other/colours.onnx:bus",))
    assert_refused("another secondary:", "in")
    assert_refused("another tiles:", "in", secondary=("other/colours.onnx:car",), tiles="2x2")
    write("other/colours.onnx")
    assert_refused("another secondary:", "in", secondary=("other/colours.onnx:car",))


def test_a_new_option_must_be_called_decisive_or_harmless():
    harmless = {"decoder", "user", "password", "password_file", "rtsp_transport", "source_timeout", "model_mirror"}
    options = set(option_names(DecoderSettings, FilterSettings, ModelSettings, ChainSettings))
    assert options - set(DECISIVE) == {*harmless, "cache_dir", "model"}  # a model counts by its content


def test_rules_and_names_of_cameras_redo_nothing():
    run(cameras={"b": "in/b.mp4", "c": "in/b.mp4"})
    rules = {"zones": {"z": TRIANGLE}, "lines": {"l": TRIANGLE[:2]}, "track_threshold": 0.7}
    cameras = {"c": {"source": "in/b.mp4", **rules}, "gate": "in/b.mp4"}
    assert resumed(cameras=cameras, track_threshold=0.6, precision="f32") == []


@pytest.mark.parametrize(
    ("labels", "edited", "reason"),
    [
        ("mine.txt", "mine.txt", "another labels file"),
        (None, "model/labels.txt", "another labels.txt"),
        (None, "model/metadata.yaml", "another metadata.yaml"),
        (None, "model/m.bin", "another model"),
    ],
)
def test_a_models_files_count_by_their_content(labels, edited, reason):
    run("in", labels=labels)
    assert resumed("in", labels=labels and os.path.abspath(labels)) == []
    write(edited)
    assert_refused(reason, "in", labels=labels)


def test_a_cameras_own_labels_count_by_their_content():
    cameras = {"b": "in/b.mp4", "c": {"source": "in/c.mp4", "labels": "mine.txt"}}
    run(cameras=cameras)
    write("mine.txt")
    assert resumed(cameras=cameras) == ["c"]


def test_another_local_time_zone_is_refused():
    run("in")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "ODD-3:07")
        time.tzset()
        try:
            assert_refused("another local_timezone", "in")
        finally:
            patch.undo()
            time.tzset()


def test_added_and_moved_inputs_cost_no_second_analysis():
    write("in/x/b.mp4")
    write("in/1.png")
    run("in")
    write("in/a/b.mp4")
    assert resumed("in") == ["in/a/b.mp4"]
    assert resumed("./in/") == []
    os.rename("in/c.mp4", "in/a.mp4")
    os.rename("in", "moved")
    assert resumed("moved") == []
    os.rename("moved/1.png", "moved/2.png")
    assert resumed("moved") == ["moved"]


def test_a_name_that_gives_the_time_counts():
    write("day/20250301.mp4")
    run("day", start_time="%Y%m%d")
    os.rename("day", "moved")
    assert resumed("moved", start_time="%Y%m%d") == []
    os.rename("moved/20250301.mp4", "moved/20250302.mp4")
    assert resumed("moved", start_time="%Y%m%d") == ["moved/20250302.mp4"]


def test_results_of_an_input_that_is_gone_are_never_lost():
    run("in")
    before = contents("out")
    os.unlink("in/b.mp4")
    assert (run("in/b.mp4", "in/c.mp4"), contents("out")) == ([], before)
    assert_refused(r"out/b.mp4.jsonl has the results of .*in/b.mp4, which is not among", "in")
    os.unlink("out/b.mp4.jsonl")
    assert resumed("in") == []


def test_damaged_results_are_not_carried_over():
    run("in")
    Path("out/b.mp4.jsonl").write_bytes(Path("out/b.mp4.jsonl").read_bytes() + b'{"\xff')
    write("in/a.mp4")
    assert resumed("in") == ["in/a.mp4", "in/b.mp4"]


@pytest.mark.parametrize("seed", range(8))
def test_any_edits_and_kills_end_in_a_clean_runs_folder(seed, monkeypatch):
    """From its kill on, a run can rename and delete nothing."""

    def mortal(function, lives):
        def call(*arguments, **more):
            if next(lives, None) is None:
                raise KeyboardInterrupt
            return function(*arguments, **more)

        return call

    chance = random.Random(seed)
    for _ in range(12):
        name = f"in/{chance.choice('pqrs')}/{chance.choice('vw')}.mp4"
        write(name)
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            lives = iter(range(chance.randrange(25)))
            for method in ("replace", "unlink"):
                patch.setattr(Path, method, mortal(getattr(Path, method), lives))
            run("in")
        if chance.random() < 0.5:
            resumed("in")
    resumed("in")


def test_results_that_were_cut_short_are_made_again():
    run("in")
    Path("out/b.mp4.jsonl").write_text("")
    assert resumed("in") == ["in/b.mp4"]


def test_a_camera_whose_file_is_missing_fails_and_keeps_its_results(start, model, clip, tmp_path):
    shutil.copy(clip(), "gate.mp4")
    Path("site.yaml").write_text("cameras: {gate: {source: gate.mp4, fps: 5}}")
    command = "run", "-c", "site.yaml", "-m", model, "--output-dir", "out", "--resume"
    start(*command).wait()
    before = contents("out")
    os.unlink("gate.mp4")
    assert ("no such file" in start(*command).wait(1).log, contents("out")) == (True, before)


def test_each_of_many_files_of_one_name_gets_an_output_at_the_first_try():
    class Suffix(str):
        tries = 0

        def __format__(self, _):
            Suffix.tries += 1
            return str(self)

    names = list(distinct_names(["video.mp4"] * 500, Suffix(".jsonl"), {"VIDEO.mp4.2.jsonl"}))
    assert (names[:2], Suffix.tries) == (["video.mp4.jsonl", "video.mp4.3.jsonl"], 500)
