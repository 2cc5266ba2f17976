"""Through Intel's real user-space stack, on the rig. It computes no pixel, so these count frames and buffers."""

import itertools
import re
from collections import Counter

import pytest

from testkit.cameras import free_port
from tests.rig.fixtures import FAST_PATH
from tests.support import media
from tests.support.media import assert_own_pixels, frames_of
from tests.support.processes import metrics, wait_for

VPL = ["--decoder", "vpl"]


def test_the_reference_command_sends_each_batch_exactly_its_own_buffers_also_from_the_cache(start, rig, tmp_path):
    for cached in (False, True):
        options = *VPL, *FAST_PATH, "-ns", 1, "--cache-dir", tmp_path / "cache"  # more streams would merge more
        run = start(*media.reference_command(), *options, env=rig.env)
        node, decoders = run.node().pid, [run.decoder(channel).pid for channel in range(3)]
        run.wait(seconds=250)
        assert ("from the cache" in run.log) == cached
        assert "decoded and infered 90 frames" in run.stdout

        trace = rig.trace()
        written = [trace.written(pid) for pid in decoders]
        assert list(map(len, written)) == [30, 30, 30]
        batches = [re.findall(r"stream_id=(\d)", line) for line in run.stdout.splitlines() if "Frames" in line]
        assert [trace.read_from(node, pid) for pid in decoders] == list(map(Counter, written))
        expected = Counter(frozenset(written[int(channel)].pop(0) for channel in batch) for batch in batches)
        regrouped = expected - Counter(map(frozenset, trace.read(node)))
        assert regrouped.total() <= len(batches) // 4  # now and then, the driver splits or merges submissions

        exported = sum(map(trace.exported, decoders), Counter())
        assert set(exported.values()) == {1}
        assert len(exported) <= 3 * 24  # the budget
        # One import is libva's. OpenCL then takes the surface over, once for each plane.
        assert trace.imported(node) == dict.fromkeys(exported, 3)


def test_a_restarted_decoder_is_never_served_its_predecessors_buffers(node, decode, rig, clip, listener):
    infer = node(*FAST_PATH, "-bs", 2, "-ns", 1, env=rig.env)
    for _ in range(4):
        victim = decode(clip(), "gate", *VPL, "--loop", env=rig.env)
        listener.wait_for_frames("gate", 10)
        victim.kill()
        listener.wait_for_state("gate", "offline")
        heir = decode(clip(), "gate", *VPL, env=rig.env).wait()
        trace = rig.trace()
        assert len(trace.written(heir.pid)) == 25
        assert trace.read_from(infer.pid, heir.pid) == Counter(trace.written(heir.pid))
        since = itertools.dropwhile(set(trace.exported(heir.pid)).isdisjoint, trace.read(infer.pid))
        assert set().union(*since) <= set(trace.exported(heir.pid))


@pytest.mark.parametrize("name", ["h264_aac.mp4", "hevc_8bit.mp4", "h264.ts", "hevc.ts"])
def test_h264_and_hevc_come_out_of_containers_whole(analyse, rig, name):
    results = analyse("-i", media.data(f"formats/{name}"), *VPL, *FAST_PATH, "-bs", 2, env=rig.env).results
    assert frames_of(results, 0) == list(range(30))
    software = analyse("-i", media.data(f"formats/{name}")).results
    assert [r["pts"] for r in results] == pytest.approx([r["pts"] for r in software], abs=1e-3)


def test_software_decoding_uploads_to_a_dmabuf_node_that_warns_of_the_rig(node, decode, start, rig, clip, listener):
    infer = node(*FAST_PATH, "-bs", 2, "--http", port := free_port(), env=rig.env)
    decoder = decode(clip(), 0, "--decoder", "software", env=rig.env).wait()
    status = listener.wait_for_state(0, "ended")
    assert (status.decoder, status.frames, status.analysed) == ("software", "dmabuf", 25)
    assert set().union(*rig.trace().read(infer.pid)) == set(rig.trace().exported(decoder.pid))
    assert re.match("RESULTS MAY BE WRONG: squares fails its self-check on GPU with dmabuf frames", status.warning)
    assert status.warning in infer.log
    assert metrics(port)["framebus_channel_warning", "0"] == 1
    assert "RESULTS MAY BE WRONG" in start("status", listener.endpoint).wait().stdout


def test_vpl_downloads_for_a_cpu_node(node, decode, rig, clip, listener):
    node()
    decode(clip(), 0, *VPL, env=rig.env).wait()
    decode(clip(1), 1, "--decoder", "software", env=rig.env).wait()
    status = listener.wait_for_state(0, "ended")
    assert (status.decoder, status.frames, status.analysed) == ("vpl", "memfd", 25)
    assert status.warning.startswith("RESULTS MAY BE WRONG: with --decoder vpl, its first picture differs")
    assert listener.wait_for_state(1, "ended").warning == ""
    wait_for(lambda: len(listener.results(1)) == 25)
    assert_own_pixels(listener.results(1))


@pytest.mark.parametrize("options", ["--device GPU --frames memfd -bs 2", "--device BATCH:GPU(2) --frames memfd"])
def test_host_frames_reach_the_gpu_plugin(analyse, rig, inputs, options):
    results = analyse(*inputs(7, 8), *options.split(), "--decoder", "software", env=rig.env).results
    assert [frames_of(results, channel) for channel in (0, 1)] == [list(range(7)), list(range(8))]
