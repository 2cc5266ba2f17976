"""A real RTSP server, and what goes wrong between it and us. On the rig there are no pixels to check."""

import itertools
import signal
import time

import pytest

from testkit.cameras import HOST, free_port
from tests.support.media import assert_in_step
from tests.support.processes import alive, assert_undisturbed, wait_for


def test_cameras_resume_after_one_and_then_all_have_gone(cameras, watch, listener, route):
    server = cameras(2)
    watch([server.address("c0"), server.address("c1")], *route.options, env=route.env)
    first = [listener.wait_for_frames(channel, seconds=90)[-1] for channel in (0, 1)]
    server.stop_camera("c0")
    listener.wait_for_state(0, "offline")
    server.start_camera("c0")
    listener.wait_for_state(0, "online")
    assert "offline" not in {status.state for status in listener.history(1)}

    server.stop()
    attempts = [listener.wait_for_state(channel, "offline").reconnects for channel in (0, 1)]
    wait_for(lambda: listener.history(1)[-1].reconnects >= attempts[1] + 2)
    outage = time.time()
    server.start()
    for channel in (0, 1):
        listener.wait_for_state(channel, "online")
        for result in listener.wait_for_frames(channel):
            assert result["time"] > outage
            assert result["epoch"] != first[channel]["epoch"]
        if route.pixels:
            assert_in_step(listener.results(channel), channel)


def test_a_connection_that_stays_open_and_gives_nothing_is_made_again(cameras, proxy, watch, listener, route):
    server = cameras()
    at_open, after_set_up, undecodable, mid_stream = proxies = [proxy(server) for _ in range(4)]
    at_open.state = "frozen"
    after_set_up.tamper = lambda packet: b""
    undecodable.tamper = lambda packet: packet[:12] + b"\x41" + b"\0\1" * 20
    watch([server.address("c0", p.port) for p in proxies], "--source-timeout", 1, *route.options, env=route.env)
    listener.wait_for_frames(3, seconds=90)
    mid_stream.state = "frozen"
    reasons = [listener.wait_for_state(channel, "offline").reason for channel in range(4)]
    assert "timed out" in reasons[0]
    assert "no frame could be decoded" in reasons[2]
    for each in proxies:
        each.state, each.tamper = "open", lambda packet: packet
    for channel in range(4):
        listener.wait_for_frames(channel)
        assert listener.wait_for_state(channel, "online").reconnects > 0


def test_lost_packets_and_a_jump_back_in_time_leave_the_rate_as_it_was(cameras, proxy, watch, listener, route):
    server = cameras()
    network, count = proxy(server), itertools.count()
    watch([server.address("c0", network.port)], "--fps", 5, *route.options, env=route.env)
    listener.wait_for_frames(0, seconds=90)

    def spoil(packet):
        stamp = (int.from_bytes(packet[4:8]) - 90_000 * 600) % 2**32
        payload = packet[12:] if len(packet) < 100 else packet[12:-60] + b"\xff" * 60  # key frames are garbled
        return packet[:4] + stamp.to_bytes(4) + packet[8:12] + payload if next(count) % 10 else b""

    network.tamper = spoil
    results = listener.wait_for_frames(0, 16)
    assert len({result["epoch"] for result in listener.results(0)}) == 1
    assert results[15]["pts"] - results[0]["pts"] == pytest.approx(3, abs=0.5)
    assert listener.history(0)[-1].skipped > 30
    assert listener.history(0)[-1].errors > 0 or not route.pixels


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_a_closed_port_hurts_nobody_and_a_signal_leaves_nothing(cameras, proxy, watch, listener, bus, number):
    server = cameras()
    frozen = proxy(server)
    frozen.state = "frozen"
    sources = (
        server.address("c0"),
        f"rtsp://{HOST}:{free_port()}/",
        server.address("c0", frozen.port),
        server.address("c0"),
    )
    run = watch(sources, "--bus", bus)
    assert "Connection refused" in listener.wait_for_state(1, "offline").reason
    assert_in_step(listener.wait_for_frames(0), 0)
    children = run.children()
    assert len(children) == 2 + 4  # with the node and the fork server
    run.decoder(3).suspend()
    run.signal(number)
    run.wait(-number if number == signal.SIGKILL else 0)
    wait_for(lambda: not any(map(alive, children)))
    assert number == signal.SIGKILL or not any(path.is_socket() for path in bus.iterdir())


def test_a_killed_and_a_stopped_decoder_are_replaced_and_the_rest_never_notice(cameras, watch, listener, route):
    server = cameras(4)
    run = watch([server.address(f"c{channel}") for channel in range(4)], *route.options, "-bs", 4, env=route.env)
    for channel in range(4):
        listener.wait_for_frames(channel, seconds=90)
    began, killed, stopped = time.time(), run.decoder(0), run.decoder(1)
    killed.kill()
    stopped.suspend()
    assert "silent" in listener.wait_for_state(1, "offline").reason
    noticed = time.time()
    for channel in (0, 1):
        listener.wait_for_frames(channel)
    assert not alive(killed)
    assert not alive(stopped)
    for channel in (2, 3):
        assert_undisturbed(listener, channel)
        # They went on while the stopped one still had its place in the batches.
        assert [result for result in listener.results(channel, began) if result["received"] < noticed]
    for channel in range(4 if route.pixels else 0):
        assert_in_step(listener.results(channel), channel)
