"""Decoders and nodes that die, freeze, multiply or are overrun."""

import resource
import signal
import time

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import psutil
import pytest
import zmq

from common.bus import protocol
from common.bus.protocol import Counters, Heartbeat, Hello
from framebus import Subscriber
from testkit import synthetic
from tests.support.media import assert_in_step, assert_own_pixels, frames_of, save
from tests.support.peer import Peer
from tests.support.processes import assert_undisturbed, resources, wait_for


def test_an_overrun_model_is_shared_evenly_with_no_backlog_and_a_file_loses_nothing(
    cameras, watch, listener, clip, tmp_path
):
    server = cameras(3)
    model = save(synthetic.square_finder(ballast=4), tmp_path / "slow.xml")
    sources = [*(server.address(f"c{channel}") for channel in range(3)), clip(3, 500)]
    run = watch(sources, "-m", model, "--precision", "f32", "--threads", 1, "-ns", 1)
    for channel in range(4):
        listener.wait_for_frames(channel)
    began, before = time.time(), run.node().memory_info().rss
    listener.wait_for_frames(3, 15, seconds=120)
    shares = [listener.results(channel, began) for channel in range(4)]
    assert max(map(len, shares)) - min(map(len, shares)) <= 3
    assert run.node().memory_info().rss - before < 10e6
    for channel in range(3):
        assert listener.history(channel)[-1].dropped > 0
        assert_in_step(shares[channel], channel)
        # A backlog would leave the results behind the camera, so that few of its frames would be missing between them.
        assert shares[channel][-1]["frame"] - shares[channel][0]["frame"] >= len(shares[channel])
    file = listener.results(3)
    assert frames_of(file, 3) == list(range(len(file)))


def uneven(model, fail=False, hang=False):
    """The square finder with a loop before it, which is long, or endless, when the picture is blue. Or it fails."""
    (image,) = model.get_parameters()
    users = list(image.output(0).get_target_inputs())
    peaks = [ops.reduce_max(ops.gather(image, [plane], 1), [0, 1, 2, 3]) for plane in (0, 1)]
    blue = ops.greater(ops.subtract(*peaks), np.float32(120))  # with no green: the self-check's pictures have both
    if fail:  # there is no place 7 among 2
        place = ops.select(blue, np.array([7]), np.array([0]))
        nothing = ops.reduce_sum(ops.scatter_update(np.float32([1, 0]), place, np.float32([0]), np.array(0)), [0])
    else:
        total = ops.parameter([1], np.float32)
        body = ov.Model([ops.constant(np.array([True])), ops.add(total, total)], [total])
        turns = ops.select(blue, np.array([2**31 - 1 if hang else 100_000]), np.array([1]))
        loop = ops.loop(turns, ops.constant(np.array([True])))
        loop.set_function(body)
        loop.set_special_body_ports([-1, 0])
        loop.set_merged_input(total, ops.constant(np.zeros(1, np.float32)).output(0), body.get_results()[1].output(0))
        nothing = loop.get_iter_value(body.get_results()[1].output(0), -1)
        loop.validate_and_infer_types()
    delayed = ops.add(image, nothing)
    for user in users:
        user.replace_source_output(delayed.output(0))
    model.validate_nodes_and_infer_types()
    return model


def clip_with_blue(path, channel, frames, blue):
    colours = ((20, 20, 230) if index in blue else (230, 20, 20) for index in range(frames))
    return synthetic.write_clip(path, (synthetic.picture(channel, index, rgb) for index, rgb in enumerate(colours)))


def test_results_keep_their_pixels_and_order_when_requests_finish_out_of_order(analyse, clip, tmp_path):
    model = save(uneven(synthetic.square_finder()), tmp_path / "uneven.xml")
    sources = [clip_with_blue(tmp_path / "blue.mp4", 0, 100, range(0, 100, 7)), *(clip(c, 100) for c in range(1, 5))]
    results = analyse("-i", ",".join(map(str, sources)), "-m", model, "-bs", 8, "-ns", 2, "-nr", 6).results
    assert [frames_of(results, channel) for channel in range(5)] == [list(range(100))] * 5
    assert_own_pixels(results)


def test_an_inference_that_raises_costs_only_its_own_frames(watch, listener, clip, tmp_path):
    model = save(uneven(synthetic.square_finder(), fail=True), tmp_path / "fails.xml")
    run = watch([clip_with_blue(tmp_path / "blue.mp4", 0, 20, {5}), clip(1)], "-m", model).wait(1)
    assert frames_of(run.results, 0) == [index for index in range(20) if index != 5]
    assert frames_of(run.results, 1) == list(range(25))
    assert "blue.mp4: inference failed on 1 frames" in run.log
    assert listener.wait_for_state(0, "failed").errors == 1


def test_a_hung_inference_ends_the_node_and_run_gives_up_if_it_never_heals(analyse, tmp_path):
    model = save(uneven(synthetic.square_finder(), hang=True), tmp_path / "hangs.xml")
    clip = clip_with_blue(tmp_path / "blue.mp4", 0, 4, {3})
    run = analyse("-i", clip, "-m", model, "--request-timeout", 1, status=1)
    assert frames_of(run.results, 0) == [0, 1, 2]
    assert run.log.count("has not returned in 1 s") == 5
    assert "giving up" in run.log


def test_many_restarts_leave_the_node_level_and_a_twin_is_refused(node, decode, clip, listener, route):
    infer = node(*route.node, env=route.env)
    levels, last = [], 49 if route.pixels else 19  # on the rig, a decoder is slow to start
    for restart in range(last + 1):
        decoder = decode(clip(restart % 9), "gate", "--loop", *route.decoder, env=route.env)
        wait_for(lambda: listener.history("gate") and listener.history("gate")[-1].state == "online")
        latest = listener.wait_for_frames("gate", 10)[-1]
        assert not route.pixels or synthetic.read_back(latest)[0] == restart % 9
        if restart == 15:
            assert "channel gate already has a decoder" in decode(clip(), "gate").wait(2).log
        decoder.kill()
        listener.wait_for_state("gate", "offline")
        if restart in (last // 5, last):
            wait_for(lambda: len({status.analysed for status in listener.history("gate")[-2:]}) == 1)
            levels.append((*resources(infer.pid), psutil.Process(infer.pid).memory_info().rss))
    assert listener.history("gate")[-1].reconnects == last
    (fds, mappings, memory), (last_fds, last_mappings, last_memory) = levels
    assert last_fds <= fds + 8 * (not route.pixels)  # the mock spends an fd on each of the driver's own buffers
    assert last_mappings == mappings == 0
    assert last_memory - memory < 20e6


def test_decoders_outlive_a_node_that_dies_holding_slots_and_a_file_resends_them(
    node, decode, cameras, clip, listener, route, start, model, bus
):
    file = decode(clip(0, 100), 0, "--loop", "-fr", 20_000, *route.decoder, env=route.env)
    camera = decode(cameras(2).address("c1"), 1, *route.decoder, env=route.env)
    for life in range(2):
        infer = node(*route.node, "--wait-for-subscriber", env=route.env, ready="waiting for a subscriber")
        for channel in (0, 1):
            listener.wait_for_frames(channel)
        if life == 0:
            assert "another node is using the bus" in start("infer", "-m", model, "--bus", bus).wait(2).log
            infer.signal(signal.SIGSTOP)  # so that it holds every slot
            wait_for(lambda: psutil.Process(file.pid).status() == psutil.STATUS_SLEEPING)
            infer.kill()
    assert (file.popen.poll(), camera.popen.poll()) == (None, None)
    results = listener.results(0)
    assert len({result["node"] for result in results}) == 2
    positions = sorted({100 * int(result["epoch"].partition("-")[2]) + result["frame"] for result in results})
    assert len(positions) >= positions[-1] + 1 - 4  # but for what died in the node's own socket
    if route.pixels:
        assert_own_pixels(results)


@pytest.mark.parametrize("victim", ["node", "decoder"])
@pytest.mark.parametrize("blow", ["kill", "suspend"])
def test_run_prints_each_frame_of_a_file_once_whichever_child_dies_or_freezes(start, slow_model, inputs, victim, blow):
    run = start("run", *inputs(36, 36), "-m", slow_model, "--format", "jsonl", "-bs", 2)
    wait_for(lambda: len(frames_of(run.results, 0)) > 5)
    getattr(run.node() if victim == "node" else run.decoder(0), blow)()
    results = run.wait().results
    assert "restarting it" in run.log
    assert [frames_of(results, channel) for channel in (0, 1)] == [list(range(36))] * 2
    assert len({result["epoch"] for result in results}) == 2
    assert_own_pixels(results)


def test_a_node_that_was_frozen_drops_nobody_for_its_own_silence(node, decode, clip, listener):
    infer = node()
    decode(clip(), 0, "--live", "--loop")
    listener.wait_for_frames(0)
    infer.signal(signal.SIGSTOP)
    time.sleep(protocol.SILENCE_SECONDS + 0.5)
    infer.signal(signal.SIGCONT)
    assert_own_pixels(listener.wait_for_frames(0, 30))
    assert listener.history(0)[-1].reconnects == 0


def test_a_decoder_that_is_stuck_in_a_call_exits(node, decode, clip, tmp_path):
    hang = "import av, time; av.open = lambda *_, **__: time.sleep(600)"
    (tmp_path / "sitecustomize.py").write_text(hang)
    node()
    assert "has been stuck" in decode(clip(), 0, "--source-timeout", 0.1, env={"PYTHONPATH": tmp_path}).wait(1).log


def test_from_one_decoder_to_eight_to_three(node, decode, cameras, listener, route):
    server, infer = cameras(8), node(*route.node, env=route.env)
    decoders = [decode(server.address("c0"), 0, *route.decoder, env=route.env)]
    listener.wait_for_frames(0)
    decoders += [decode(server.address(f"c{c}"), c, *route.decoder, env=route.env) for c in range(1, 8)]
    for channel in range(8):
        listener.wait_for_frames(channel)
    for decoder in decoders[3:]:
        decoder.signal(signal.SIGTERM)
    for channel in range(3, 8):
        decoders[channel].wait(0)
        listener.wait_for_state(channel, "offline")
    for channel in range(3):
        assert_undisturbed(listener, channel)
    assert infer.log.count("ready") == 1


def limited(name, value):
    return {"preexec_fn": lambda: resource.setrlimit(name, (value, value))}


def test_a_low_fd_limit_is_named_with_the_figure_needed(analyse, node, inputs, bus):
    log = analyse(*inputs(5, 5, 5), status=2, **limited(resource.RLIMIT_NOFILE, 40)).log
    assert "open files is 40, and a run of 3 channels needs 54" in log
    assert len(analyse(*inputs(50, 50, 50), "-bs", 16, **limited(resource.RLIMIT_NOFILE, 54)).results) == 150
    node(**limited(resource.RLIMIT_NOFILE, 50))
    with Peer(bus) as first, Peer(bus) as second:
        first.join()
        assert "needs 52" in second.say(Hello(protocol.VERSION, "second", True, ("memfd",))).reason


def test_frames_need_no_room_in_dev_shm(watch, listener, clip):
    run = watch([clip()], "--loop", "-bs", 16)
    listener.wait_for_frames(0, 100)
    paths = [mapping.path for child in run.children() for mapping in child.memory_maps()]
    assert any("memfd:framebus" in path for path in paths)
    assert not any(path.startswith("/dev/shm") for path in paths)


def test_1024_channels_fit_in_a_capped_node_and_one_more_is_refused(node, bus, start, model):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    node(**limited(resource.RLIMIT_DATA, 1 << 30))
    peers, heartbeat = [], protocol.encode(Heartbeat("online", "", "software", Counters()))

    context, beaten = zmq.Context(), time.monotonic()
    context.max_sockets = 2 * protocol.MAX_CHANNELS

    def keep_alive():
        """On a busy machine, all this takes longer than the node lets a decoder be silent."""
        nonlocal beaten
        if time.monotonic() > beaten + 0.5:
            beaten = time.monotonic()
            for peer in peers:
                peer.control.send(heartbeat)

    try:
        for index in range(protocol.MAX_CHANNELS):
            peers.append(Peer(bus, context).join(f"c{index}", live=True))
            keep_alive()
        with Peer(bus) as extra:
            assert "limit of 1024" in extra.say(Hello(protocol.VERSION, "extra", True, ("memfd",))).reason
        for peer in peers:
            keep_alive()
            peer.announce()
            peer.lend()
        assert all(peer.freed().slots == [0] for peer in peers)
    finally:
        for peer in peers:
            peer.__exit__()
        context.term()
    sources = ",".join(["rtsp://127.0.0.1:9/"] * 1025)
    assert "1024 channels" in start("run", "-i", sources, "-m", model).wait(2).log


def test_a_run_can_wait_for_its_subscriber(start, model, clip, bus):
    options = "--publish", f"ipc://{bus}/out", "--wait-for-subscriber"
    run = start("run", "-i", clip(0, 10), "-m", model, *options).wait_for_log("waiting for a subscriber")
    with Subscriber(f"ipc://{bus}/out") as frames:
        assert [frames.receive(30).frame for _ in range(10)] == list(range(10))
    run.wait()


def test_a_subscriber_that_never_reads_costs_bounded_memory_and_delays_nobody(watch, listener, tmp_path):
    model = save(synthetic.square_finder(16, 16), tmp_path / "tiny.xml")
    clip = synthetic.write_clip(tmp_path / "tiny.mp4", [np.full((16, 16, 3), 200, np.uint8)] * 1000)
    run = watch([clip], "-m", model, "--loop", "-bs", 16, "--format", "none")
    with zmq.Context() as context, context.socket(zmq.SUB) as deaf:
        deaf.linger, deaf.rcvhwm, deaf.rcvbuf = 0, 1, 1024
        deaf.subscribe("")
        deaf.connect(listener.endpoint)
        wait_for(lambda: len(listener.frames) > 25_000, 120)
        before = run.node().memory_info().rss
        wait_for(lambda: len(listener.frames) > 45_000, 120)
        assert run.node().memory_info().rss - before < 3e6


@pytest.mark.parametrize("first", ["launcher", "children"])
def test_nobody_is_killed_for_the_time_in_which_all_were_suspended(watch, listener, clip, slow_model, first):
    run = watch([clip(0), clip(1)], "-m", slow_model, "--live", "--loop", "--request-timeout", 3)
    for channel in range(2):
        listener.wait_for_frames(channel)
    children = run.children()
    everyone = [psutil.Process(run.pid), run.node(), run.decoder(0), run.decoder(1)]
    for process in everyone:
        process.suspend()
    time.sleep(11)  # longer than any of the watchdogs allows
    for process in everyone if first == "launcher" else reversed(everyone):
        process.resume()
        time.sleep(0.3)  # so that each has looked at the clock before the next wakes
    for channel in range(2):
        listener.wait_for_frames(channel, 10)
        assert listener.history(channel)[-1].reconnects == 0
    assert set(run.children()) == set(children)
    assert "warning" not in run.log
