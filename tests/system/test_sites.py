"""A site's cameras: edited while they run, handed to nameless decoders, and split between hosts."""

import shutil
import signal
import time

import pytest

from framebus import Subscriber
from testkit.cameras import free_port
from tests.support.media import assert_own_pixels
from tests.support.processes import wait_for


@pytest.mark.parametrize("command", ["run", "infer"])
def test_an_edit_restarts_only_its_cameras_and_a_bad_one_none(command, start, site, bus, listener):
    path = site(kept=0, changed=1, removed=2)
    main = start(command, "-c", path, "--bus", bus, "--publish", listener.endpoint)
    for _ in range(3 * (command == "infer")):
        start("decode", "--bus", bus)
    for name in ("kept", "changed", "removed"):
        listener.wait_for_frames(name)

    path.write_text("cameras: {kept: {fsp: 1}}")
    assert "did you mean fps?" in main.wait_for_log("the configuration stays as it was").log
    wait_for(lambda: "line 1: cameras.kept.fsp is no key" in listener.statuses[-1].rejected_edit)
    site(kept={"classes": ["cat"]})
    main.wait_for_log("cameras.kept.classes is wrong")
    wait_for(lambda: "line 1: cameras.kept.classes is wrong" in listener.statuses[-1].rejected_edit)
    listener.wait_for_frames("removed")

    site(kept=0, changed=3, added=4)
    removed = listener.wait_for_state("removed", "ended")
    assert (removed.removed, removed.rejected_edit) == (True, "")
    assert "removed from the configuration" in removed.reason
    assert_own_pixels(listener.wait_for_frames("added"), 4)
    assert_own_pixels(listener.wait_for_frames("changed"), 3)
    assert [listener.history(name)[-1].reconnects for name in ("kept", "changed")] == [0, 1]


@pytest.mark.parametrize("command", ["run", "infer"])
def test_no_state_of_a_half_written_file_ends_the_site(command, start, site, clip, bus, listener, tmp_path):
    whole = site(kept=0).read_text()
    main = start(command, "-c", "site.yaml", "--bus", bus, "--publish", listener.endpoint)
    for _ in range(2 * (command == "infer")):
        start("decode", "--bus", bus)
    listener.wait_for_frames("kept")
    for count, text in enumerate(["", whole[:-9], "model: cut.x"], 1):
        (tmp_path / "site.yaml").write_text(text)
        wait_for(lambda count=count: main.log.count("the configuration stays as it was") >= count)

    site(kept=0, late={"source": "late.mp4"})
    assert "no such file" in listener.wait_for_state("late", "failed").reason
    main.signal(signal.SIGHUP)
    wait_for(lambda: main.log.count("site.yaml again") >= 3)
    shutil.copy(clip(5), tmp_path / "late.mp4")
    assert_own_pixels(listener.wait_for_frames("late"), 5)
    assert listener.history("kept")[-1].reconnects == 0


@pytest.mark.parametrize("cameras", [{}, {"gate": {"source": "missing.mp4"}}], ids=["no camera", "only a failed one"])
def test_run_waits_for_the_next_edit_if_one_leaves_it_nothing_to_do(start, site, listener, cameras):
    start("run", "-c", site(gate=0), "--publish", listener.endpoint)
    listener.wait_for_frames("gate")
    site(**cameras)
    listener.wait_for_state("gate", "failed" if cameras else "ended")
    site(yard=1)
    assert_own_pixels(listener.wait_for_frames("yard"), 1)


@pytest.mark.parametrize("options", [[], ["--track"]], ids=["the node publishes", "the tracker does"])
def test_statuses_stay_true_through_a_nodes_restart_and_to_the_end(start, site, clip, listener, tmp_path, options):
    def said(name):
        return [(status.state, status.reason.rpartition(": ")[2]) for status in listener.history(name)]

    cameras = {"gone": {"source": "gone.mp4"}, "short": {"source": str(clip(0, 3)), "loop": False}, "on": 0}
    run = start("run", "-c", site({"fps": 5}, **cameras), "--publish", listener.endpoint, *options)
    listener.wait_for_state("gone", "failed"), listener.wait_for_state("short", "ended")
    wait_for(lambda: len(run.decoders()) == 1)
    site({"model": "rtsp://admin:sesame@gate.example/"}, **cameras)
    rejection = wait_for(lambda: listener.statuses[-1].rejected_edit)
    assert "line 1: model is wrong" in rejection
    assert "sesame" not in rejection
    assert "gate.example" not in rejection

    listener.wait_for_frames("on", 1)
    epoch = listener.frames[-1]["epoch"]
    listener.statuses.clear()
    run.node().kill()
    wait_for(lambda: listener.frames[-1]["epoch"] != epoch)
    heard = len(said("gone"))
    wait_for(lambda: len(said("gone")) > heard)
    run.signal(signal.SIGTERM)
    run.wait(1)
    wait_for(lambda: said("on")[-1] == ("offline", "the run was stopped"))
    assert (set(said("gone")), set(said("short"))) == ({("failed", "no such file")}, {("ended", "")})
    assert {status.rejected_edit for status in listener.history("on")[1:]} == {rejection}


def test_a_spare_decoder_takes_over_and_a_camera_without_one_says_so(node, start, decode, site, clip, bus, listener):
    node("-c", site(a=0, b=1))
    assert "no decoder" in listener.wait_for_state("a", "unassigned").reason
    first = start("decode", "--bus", bus).wait_for_log("channel a: took")
    second = start("decode", "--bus", bus).wait_for_log("channel b: took")
    spare = start("decode", "--bus", bus).wait_for_log("standing by")
    decode(clip(5), "named").wait()
    assert listener.wait_for_state("named", "ended").analysed == 25

    first.kill()
    spare.wait_for_log("channel a: took")
    wait_for(lambda: listener.history("a")[-1].reconnects == 1)
    assert_own_pixels(listener.wait_for_frames("a"), 0)
    second.kill()
    listener.wait_for_state("b", "unassigned")


def test_a_camera_that_cannot_open_keeps_no_decoder_from_the_others(node, start, site, bus, listener):
    node("-c", site(bad={"source": "/nowhere.mp4"}, good=1))
    start("decode", "--bus", bus)
    assert "no such file" in listener.wait_for_state("bad", "failed").reason
    assert_own_pixels(listener.wait_for_frames("good"), 1)


def test_a_nameless_decoder_is_told_if_the_node_has_no_site(node, start, bus):
    node()
    assert "start it with -c" in start("decode", "--bus", bus).wait(2).log


def test_two_shards_cover_each_camera_once_and_a_dead_one_is_reported(start, site, caplog):
    names = [f"c{index}" for index in range(6)]
    path, endpoints = site(**dict.fromkeys(names, 0)), [f"tcp://127.0.0.1:{free_port()}" for _ in range(2)]
    hosts = [start("run", "-c", path, "--shard", f"{i}/2", "--publish", endpoints[i], "--fps", 5) for i in range(2)]
    with Subscriber(endpoints) as frames:
        seen, deadline = {}, time.monotonic() + 60
        while len(seen) < 6 or min(map(len, seen.values())) < 5:
            frame = frames.receive(deadline - time.monotonic())
            seen.setdefault(frame.channel, []).append(frame.node)
        assert all(len(set(nodes)) == 1 for nodes in seen.values())
        assert len({nodes[0] for nodes in seen.values()}) == 2
        assert sum(len(host.decoders()) for host in hosts) == 6
        assert frames.silent == []

        caplog.clear()
        hosts[1].kill()
        wait_for(lambda: frames.receive(10) and frames.silent == [endpoints[1]])
        assert f"{endpoints[1]} is silent" in caplog.text


def test_a_flag_beats_the_environment_which_beats_the_file(start, model, clip, tmp_path):
    (tmp_path / "site.yaml").write_text(f"model: {model}\nformat: jsonl\nmax_frames: 1\ncameras:\n  a: {clip()}\n")
    layers = [([], {}), ([], {"FRAMEBUS_MAX_FRAMES": 2}), (["-fr", 3], {"FRAMEBUS_MAX_FRAMES": 2})]
    runs = [start("run", "-c", "site.yaml", *flags, env=env) for flags, env in layers]
    assert [len(run.wait().results) for run in runs] == [1, 2, 3]
