"""Watching a node, and keeping strangers from it."""

import contextlib
import itertools
import json
import re
import socket
import stat
import time
from types import SimpleNamespace

import psutil
import pytest

from common.bus import control
from common.bus.protocol import Counters, Free, Heartbeat
from common.process.clock import running_time
from framebus import Subscriber
from infer_node.monitoring.health import Health
from testkit.cameras import free_port
from tests.support.media import ffmpeg
from tests.support.peer import Peer
from tests.support.processes import get, listening_addresses, metrics, wait_for


def test_metrics_count_what_happened_and_only_loopback_listens(node, decode, clip, listener, tmp_path):
    infer = node("--http", port := free_port(), "-bs", 2, "-nr", 3)
    decode(ffmpeg("-i", clip(0, 50), "-bf", 0, tmp_path / "a.mp4"), "gate", "--fps", 5).wait()
    listener.wait_for_state("gate", "ended")
    seen = metrics(port)
    assert [seen[f"framebus_frames_{name}_total", "gate"] for name in ("decoded", "analysed", "skipped")] == [
        50,
        10,
        40,
    ]
    assert seen["framebus_frame_age_seconds_count", "gate"] == 10
    assert seen["framebus_batch_fill_ratio_sum",] == 5
    assert (seen["framebus_requests",], seen["framebus_requests_busy",]) == (3, 0)
    assert seen["framebus_channel_info", "gate", "software", "memfd", "ended"] == 1
    assert listening_addresses(infer.pid) == {"127.0.0.1"}


def test_drops_are_counted_by_reason(node, decode, clip, slow_model, tmp_path, listener):
    node("-m", slow_model, "--http", port := free_port(), "-nr", 1, "--threads", 1)
    for channel in range(4):
        decode(clip(), channel, "--live", "--loop")
    wait_for(lambda: metrics(port).get(("framebus_frames_dropped_total", "0", "replaced")))
    assert metrics(port)["framebus_frames_dropped_total", "0", "decoder_left"] == 0


def test_idle_http_clients_cannot_use_up_the_nodes_fds(node):
    process = psutil.Process(node("--http", port := free_port()).pid)
    before = process.num_fds()
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        assert get(port, "/healthz")[0] == 200
        wait_for(lambda: process.num_fds() < before + 40)


def test_a_node_is_healthy_while_it_starts_and_ready_only_after(start, model, bus):
    port, endpoint = free_port(), f"ipc://{bus}/out"
    infer = start("infer", "-m", model, "--bus", bus, "--publish", endpoint, "--http", port, "--wait-for-subscriber")
    infer.wait_for_log("waiting for a subscriber")
    assert [get(port, path) for path in ("/healthz", "/readyz")] == [(200, "ok\n"), (503, "the node is starting\n")]
    with Subscriber(endpoint):
        wait_for(lambda: get(port, "/readyz")[0] == 200)
    assert [get(port, path)[0] for path in ("/other", "//metrics", "/healthz?a=b")] == [404, 200, 200]
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"not HTTP\r\n\r\n")
        assert b" 400 " in client.recv(100)
    assert "Traceback" not in infer.log


@pytest.mark.parametrize(
    ("since_tick", "stuck", "failures", "unhealthy", "unready"),
    [
        (1, 1, (3, 2), False, False),
        (1, 1, (0, 9), False, False),
        (6, 0, (0, 0), True, True),
        (0, 16, (0, 0), True, True),
        (0, 0, (3, 3), False, True),
    ],
)
def test_health_follows_progress(since_tick, stuck, failures, unhealthy, unready):
    def stage(seconds, failed, channels=1):
        requests, scheduler = SimpleNamespace(stuck_for=lambda: seconds), SimpleNamespace(channels=channels)
        return SimpleNamespace(requests=requests, scheduler=scheduler, failures_in_a_row=failed)

    pipeline = SimpleNamespace(stages=[*map(stage, (0, stuck), failures), stage(0, 0, channels=0)])
    health = Health(60, pipeline, running_time() - since_tick)
    assert (bool(health.why_unhealthy()), bool(health.why_unready())) == (unhealthy, unready)
    assert health.is_fit_for_cameras() is not unready
    pipeline.stages = []  # its cameras have gone to other hosts
    assert health.is_fit_for_cameras() is not (since_tick > 5 or failures == (3, 3))


def test_every_process_logs_json(analyse, clip):
    log = analyse("-i", clip(), "-i", 'no "such"\nfile', "--log-format", "json", status=1).log
    lines = [json.loads(line) for line in log.splitlines()]
    assert {line["process"] for line in lines} == {"command", "node", "decoder"}
    assert [line["level"] for line in lines if "no such file" in line["message"]] == ["error"]


def test_status_shows_each_channel_and_a_silent_node(node, start, site, bus, listener):
    node("-c", site(gate=0, yard=1))
    start("decode", "--bus", bus)
    listener.wait_for_frames("gate")
    table = start("status", listener.endpoint, f"ipc://{bus}/nobody").wait(1).stdout
    assert re.search(r"gate +online +\d+\.\d .* software, memfd", table)
    assert re.search(r"yard +unassigned +0\.0 .* no decoder", table)
    assert "nobody is silent" in table
    assert "bottleneck: " in table


def test_timings_dozing_and_the_estimate_reach_the_status_the_metrics_and_the_table(node, start, bus, listener):
    """The decoder says that each of its frames takes 50 ms of CPU time."""
    node("--http", port := free_port())
    with Peer(bus) as peer:
        peer.join("gate", live=True).announce()
        frames = itertools.count()

        def status_after_a_frame(dozing):
            peer.lend(frame=(number := next(frames)))
            peer.freed()
            control.send(peer.control, Heartbeat("online", "", "software", Counters(), "", dozing, 0.05 * number))
            time.sleep(0.2)
            return listener.wait_for_state("gate", "online")

        assert "dozing" not in status_after_a_frame(None).raw
        wait_for(lambda: status_after_a_frame(True).dozing and "estimate" in listener.statuses[-1].load)
        status, seen, table = listener.statuses[-1], metrics(port), start("status", listener.endpoint)
        wait_for(lambda: status_after_a_frame(True) and table.popen.poll() is not None)
    assert list(status.timings) == ["decode", "wait", "infer", "publish"]
    assert status.timings["decode"] == pytest.approx(50, rel=0.2)
    assert min(status.timings.values()) > 0
    assert status.load["estimate"]["cameras"] == 1
    assert seen["framebus_channel_dozing", "gate"] == 1
    assert seen["framebus_step_seconds", "gate", "decode"] == pytest.approx(0.05, rel=0.2)
    assert ("framebus_spare_cameras",) in seen
    assert re.search(r"gate +online, dozing .* [\d.]+/[\d.]+/[\d.]+/[\d.]+ +software", table.wait().stdout)
    assert "more such camera" in table.stdout
    assert listener.wait_for_state("gate", "offline").dozing is None


def test_a_decoder_that_dozes_is_told_at_once_that_previews_are_wanted(node, bus, listener, listen):
    node("--previews")
    with Peer(bus) as peer:
        peer.join("gate", live=True).announce()
        peer.lend()
        assert not peer.freed().previews
        control.send(peer.control, Heartbeat("online", "", "software", Counters(), dozing=True))
        assert listener.wait_for_state("gate", "online").dozing
        listen(["preview"], listener.endpoint)
        assert peer.freed() == Free(0, [], previews=True)


def test_only_an_allowed_key_gets_anything(start, model, clip, tmp_path):
    for name in ("node", "allowed/friend", "stranger"):
        start("keygen", name).wait()
    assert stat.S_IMODE((tmp_path / "node.key_secret").stat().st_mode) == 0o600
    assert "never overwritten" in start("keygen", "node").wait(2).log
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    guard = "--publish", endpoint, "--secret-key", "node.key_secret", "--allowed-keys", "allowed"
    run = start("run", "-i", clip(), "--live", "--loop", "-m", model, *guard)

    def keyed(name):
        return Subscriber(endpoint, secret_key=tmp_path / f"{name}.key_secret", server_key=tmp_path / "node.key")

    with keyed("allowed/friend") as friend, keyed("stranger") as stranger, Subscriber(endpoint) as keyless:
        tail = start("tail", endpoint, "--secret-key", "allowed/friend.key_secret", "--server-key", "node.key")
        run.wait_for_log("refused a subscriber")
        assert len([friend.receive(30) for _ in range(25)]) == 25
        for outsider in (stranger, keyless):
            with pytest.raises(TimeoutError):
                next(outsider.messages(0.1))
        wait_for(lambda: tail.results)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--secret-key", "a.key_secret"], "go together"),
        (["--secret-key", "a.key", "--allowed-keys", "."], "holds no secret key"),
        (["--secret-key", "a.key_secret", "--allowed-keys", "nowhere"], "must be a folder"),
        (["--http", "eighty"], "cannot serve HTTP"),
    ],
)
def test_a_node_that_cannot_guard_itself_does_not_start(start, model, bus, options, complaint):
    start("keygen", "a").wait()
    assert complaint in start("infer", "-m", model, "--bus", bus, "--publish", f"ipc://{bus}/o", *options).wait(2).log


def test_it_runs_in_a_locale_that_is_not_utf_8(analyse, clip, tmp_path):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert len(analyse("-i", clip(), "--output-dir", tmp_path / "results", env=ascii_only).results) == 25
