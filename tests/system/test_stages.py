"""Several models in one node: a camera's own, and one that is changed while cameras run."""

import itertools
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from framebus import Frame, Status, Subscriber
from testkit import synthetic
from testkit.cameras import free_port
from tests.rig.fixtures import FAST_PATH
from tests.support import families
from tests.support.media import RELEASED, assert_in_step, assert_own_pixels, frames_of, save
from tests.support.processes import assert_undisturbed, metrics, resources, wait_for


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Two square finders with different input sizes. Each labels its boxes with its own name."""
    folder, paths = tmp_path_factory.mktemp("models"), {}
    for name, size in {"small": (128, 96), "large": (192, 160)}.items():
        paths[name] = str(save(synthetic.square_finder(*size), folder / f"{name}.xml"))
        (folder / f"{name}.txt").write_text(f"blue\ngreen\n{name}\n")
    return paths


def model_of(result):
    return result["objects"][0]["label"]


def wait_for_model(listener, channel, name):
    wait_for(lambda: [r for r in listener.results(channel)[-1:] if model_of(r) == name], 60)


def test_three_cameras_on_two_models_get_the_results_that_they_have_alone(analyse, site, models, clip):
    chosen, exact = {"a": "small", "b": "large", "c": "small"}, ("--precision", "f32", "-bs", 2)
    cameras = {name: {"clip": index, "model": models[model]} for index, (name, model) in enumerate(chosen.items())}
    together = analyse("-c", site({"live": False, "loop": False}, **cameras), *exact)
    assert together.log.partition("ready: ")[2].count("small on CPU") == 1
    for index, (name, model) in enumerate(chosen.items()):
        alone = analyse("-i", clip(index, 100), "-m", models[model], *exact).results
        results = [result for result in together.results if result["channel"] == name]
        assert [(r["frame"], r["objects"]) for r in results] == [(r["frame"], r["objects"]) for r in alone]
        assert {model_of(result) for result in results} == {model}
        assert_own_pixels(results, index)


def test_on_the_rig_each_camera_is_scaled_for_its_model_and_shares_its_batches(start, site, models, rig, listener):
    cameras = {"a": 0, "b": {"clip": 1, "model": models["large"]}, "c": 2}
    path = site({"model": models["small"], "live": False}, **cameras)
    options = *FAST_PATH, "--decoder", "vpl", "-bs", 2, "--publish", listener.endpoint, "--format", "jsonl"
    run = start("run", "-c", path, *options, env=rig.env)
    node, decoders = run.node().pid, {name: run.decoder(name).pid for name in cameras}
    for name in "abca":
        listener.wait_for_frames(name, 50, seconds=120)
    run.signal(signal.SIGINT)
    results, trace = run.wait().results, rig.trace()
    for frames in (frames_of(results, name) for name in cameras):
        assert frames == [index % 100 for index in range(len(frames))]
    owners = {buffer: name for name, pid in decoders.items() for buffer in trace.exported(pid)}
    submissions = Counter("".join(sorted(owners[b] for b in read if b in owners)) for read in trace.read(node))
    # Now and then, Intel's driver merges the submissions of two stages.
    mixed = sum(count for names, count in submissions.items() if "b" in names and names.strip("b"))
    assert min(submissions["ac"], submissions["bb"]) > mixed
    regions = [{job["region"] for job in trace.vpp_jobs(decoders[name])} for name in "ab"]
    assert regions == [{"0,0,128,96"}, {"0,0,192,160"}]


@pytest.mark.parametrize("command", ["run", "infer"])
def test_a_camera_keeps_its_epoch_through_edits_of_its_model(command, start, site, models, cameras, bus, listener):
    port, gate = free_port(), {"source": cameras().address("c0"), "motion_gate": True}

    def edit(model, /, **own):
        return site({"model": model, "live": False, "loop": False}, gate=gate | own)

    main = start(command, "-c", edit(models["small"]), "--bus", bus, "--publish", listener.endpoint, "--http", port)
    if command == "infer":
        start("decode", "--bus", bus)
    wait_for_model(listener, "gate", "small")

    edit(models["large"])
    wait_for_model(listener, "gate", "large")
    main.wait_for_log("unloaded small")
    assert metrics(port)["framebus_models",] == 1

    (broken := bus / "broken.onnx").write_bytes(b"not a model")
    edit(str(broken))
    assert "model is wrong" in main.wait_for_log("the configuration stays as it was").log
    assert {model_of(result) for result in listener.wait_for_frames("gate")} == {"large"}

    edit(models["large"], model=models["small"])
    wait_for_model(listener, "gate", "small")
    assert metrics(port)["framebus_models",] == 2
    assert_in_step(listener.results("gate"), 0)

    edit(models["small"], classes=["green"])
    wait_for(lambda: not listener.results("gate")[-1]["objects"])
    assert_undisturbed(listener, "gate")


def test_a_status_names_each_model_before_its_first_result_and_a_still_picture_is_inferred_again(
    start, site, models, tmp_path
):
    still = synthetic.write_clip(tmp_path / "still.mp4", [synthetic.picture(0, 0)] * 500)
    endpoint, camera = f"tcp://127.0.0.1:{free_port()}", {"source": str(still), "motion_gate": True}
    path = site({"model": models["small"]}, gate=camera)
    start("run", "-c", path, "--publish", endpoint, "--wait-for-subscriber")
    with Subscriber(endpoint, topics=("det", "status")) as subscriber:
        announced, seen = None, []
        for message in subscriber.messages(60):
            if isinstance(message, Status):
                announced = message.model
            elif isinstance(message, Frame) and announced:
                assert message.objects[0].label == announced
                seen.append(announced)
                if len(seen) == 1:
                    site({"model": models["large"]}, gate=camera)
                if seen.count("large") == 5:
                    break


def test_a_model_that_is_overwritten_serves_on_until_sighup(start, site, models, tmp_path, listener):
    def install(name):
        for suffix in (".xml", ".bin", ".txt"):
            shutil.copyfile(models[name].replace(".xml", suffix), tmp_path / f"current{suffix}")

    install("small")
    run = start("run", "-c", site({"model": "current.xml"}, gate=0), "--publish", listener.endpoint)
    wait_for_model(listener, "gate", "small")
    install("large")
    assert {model_of(result) for result in listener.wait_for_frames("gate", 25)} == {"small"}
    run.signal(signal.SIGHUP)
    wait_for_model(listener, "gate", "large")
    assert_own_pixels(listener.results("gate"), 0)
    (tmp_path / "current.txt").write_text("blue\ngreen\nrelabelled\n")
    run.signal(signal.SIGHUP)
    wait_for_model(listener, "gate", "relabelled")


def test_a_model_whose_files_have_gone_blocks_no_edit_and_one_that_is_late_is_awaited(
    start, site, models, tmp_path, listener
):
    def install(name, suffix):
        shutil.copyfile(models[name].replace(".xml", suffix), tmp_path / f"{name}{suffix}")

    for suffix in (".xml", ".bin", ".txt"):
        install("small", suffix)
    run = start("run", "-c", site({"model": "small.xml"}, a=0), "--publish", listener.endpoint)
    wait_for_model(listener, "a", "small")
    (tmp_path / "small.xml").unlink()
    site({"model": "small.xml"}, a=0, b=1)
    wait_for_model(listener, "b", "small")
    assert "small stays as it was loaded" in run.log

    install("large", ".txt"), install("large", ".xml")
    site({"model": "large.xml"}, a=0, b=1)
    run.wait_for_log("its weights")
    install("large", ".bin")
    wait_for_model(listener, "a", "large")


def test_a_family_that_raises_costs_only_its_own_cameras_their_results(start, site, clip, tmp_path, listener):
    families.install_plug_in(tmp_path, acme="acme:Acme")
    code = (RELEASED / "acme.py").read_text()
    (tmp_path / "acme.py").write_text(code.replace("image, row =", "assert not table.any(); image, row ="))
    model, env = str(save(families.acme(), tmp_path / "own.xml")), {"PYTHONPATH": tmp_path}
    run = start("run", "-c", site(a=0, b={"clip": 1, "model": model}), "--publish", listener.endpoint, env=env)
    wait_for(lambda: [status for status in listener.history("b") if status.errors > 20])
    assert_undisturbed(listener, "a")
    assert (listener.results("b"), run.log.count("the family acme cannot read its outputs")) == ([], 1)
    assert "inference failed on 25 frames" in start("run", "-i", clip(), "-m", model, env=env).wait(1).log


@pytest.fixture
def swapping(start, site, models, route, listener):
    """swapping(live) starts two looping cameras. It gives the run, and an iterator that swaps their model each step."""

    def edit(name, live):
        return site({"model": models[name], "live": live}, a=0, b={"clip": 1, "live": True})

    def swaps(run, live):
        for count, name in enumerate(itertools.cycle(["large", "small"]), 1):
            wait_for(lambda: all(len(listener.results(camera)) >= 3 for camera in "ab"), 120)
            yield
            edit(name, live)
            run.signal(signal.SIGHUP)  # or it would wait for the file to settle
            wait_for(lambda count=count: run.log.count("unloaded") == count, 120)
            listener.frames.clear()

    def begin(live):
        options = *route.options, "--publish", listener.endpoint, "--format", "jsonl"
        run = start("run", "-c", edit("small", live), *options, env=route.env)
        return run, swaps(run, live)

    return begin


def finish(run, route, listener):
    run.signal(signal.SIGINT)
    results = run.wait().results
    assert [listener.history(name)[-1].reconnects for name in "ab"] == [0, 0]
    if route.pixels:
        for index, name in enumerate("ab"):
            assert_own_pixels([result for result in results if result["channel"] == name], index)
    return results


def test_a_file_at_full_speed_loses_no_frame_through_swaps(swapping, route, listener):
    run, swaps = swapping(live=False)
    for _ in range(3):
        next(swaps)
    frames = frames_of(finish(run, route, listener), "a")
    assert frames == [index % 100 for index in range(len(frames))]


def test_50_swaps_leak_nothing(swapping, route, listener):
    run, swaps = swapping(live=True)
    processes, used, cached = [run.node(), run.decoder("a"), run.decoder("b")], [], []
    for _ in itertools.islice(swaps, 51):
        used.append([(*resources(process.pid), process.memory_info().rss / 1e6) for process in processes])
        cached.append(set(Path(os.environ["XDG_CACHE_HOME"], "framebus/compiled").rglob("*")))
    finish(run, route, listener)

    # Pools grow on demand, so the counts vary a little. On the rig, each surface is an fd.
    for history in zip(*used, strict=True):
        growth = np.median(history[40:], axis=0) - np.median(history[10:20], axis=0)
        assert all(growth <= (8, 4, 10)), history
    assert cached[1] == cached[-1]
