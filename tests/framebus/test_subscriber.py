import asyncio
import subprocess
import sys
import time

import msgpack
import pytest
import zmq

from framebus import Detection, Status, Subscriber, relay
from tests.support.processes import wait_for
from tests.support.stored import frame as stored_frame


@pytest.fixture
def publisher():
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger, socket.rcvtimeo = 0, 10_000
        socket.bind("tcp://127.0.0.1:*")
        yield socket


def subscribe(publisher, channels=None, **options):
    subscriber = Subscriber(publisher.last_endpoint.decode(), channels, **options)
    for _ in range(1 + 2 * len(channels or [None])):
        publisher.recv()
    return subscriber


def send(publisher, channel, seq, node="n", **extra):
    car = {"box": [1.0, 2.0, 3.0, 4.0], "score": 0.5, "class_id": 2, "label": "car", "novel": 1}
    body = {"epoch": "e", "frame": seq, "pts": None, "time": 1.0, "width": 8, "height": 6, "objects": [car]}
    header = {"v": 1, "channel": channel, "node": node, "seq": seq}
    publisher.send_multipart([f"det/{channel}/".encode(), msgpack.packb(header | body | extra)])


def test_a_frame_is_typed_and_unknown_keys_are_kept_only_in_raw(publisher):
    with subscribe(publisher) as frames:
        send(publisher, "gate", 0, novel="x")
        frame = next(iter(frames))
    assert (frame.channel, frame.file, frame.reused, frame.raw["novel"]) == ("gate", None, False, "x")
    assert frame.objects == (Detection((1.0, 2.0, 3.0, 4.0), 0.5, 2, "car"),)


def test_a_channel_does_not_match_longer_names(publisher):
    with subscribe(publisher, ["cam1"]) as frames:
        send(publisher, "cam10", 0)
        send(publisher, "cam1", 0)
        assert frames.receive(10).channel == "cam1"


def test_gaps_are_counted_also_across_a_restart_of_the_node(publisher):
    with subscribe(publisher) as frames:
        for node, seq in [("a", 5), ("a", 6), ("a", 9), ("b", 1)]:
            send(publisher, "gate", seq, node)
            frames.receive(10)
        assert frames.missed == 3


def test_statuses_are_kept_and_do_not_put_off_a_timeout(publisher):
    counters = dict.fromkeys(["seq", "decoded", "analysed", "skipped", "dropped", "errors", "reconnects"], 0)
    words = dict.fromkeys(["channel", "node", "state", "reason", "decoder", "frames", "model"], "x")
    with subscribe(publisher) as frames:
        for _ in range(2):
            publisher.send_multipart([b"status/x/", msgpack.packb(counters | words)])
        assert isinstance(next(frames.messages(10)), Status)
        with pytest.raises(TimeoutError):
            frames.receive(0.1)
        assert frames.statuses["x"].state == "x"


def test_it_works_under_asyncio(publisher):
    async def read():
        async with subscribe(publisher) as frames:
            asyncio.get_running_loop().call_later(0.05, send, publisher, "gate", 7)
            async for frame in frames:
                return frame.seq
        return None

    assert asyncio.run(asyncio.wait_for(read(), 10)) == 7


@pytest.mark.parametrize(
    ("endpoint", "channels", "complaint"),
    [("localhost:5555", None, "not an endpoint"), ("ipc://x", ["a/b"], "channel name"), ("ipc://x", [], "empty")],
)
def test_wrong_arguments_are_named(endpoint, channels, complaint):
    with pytest.raises(ValueError, match=complaint):
        Subscriber(endpoint, channels)


def test_a_foreign_message_is_an_error_that_says_so(publisher):
    with subscribe(publisher) as frames:
        publisher.send_multipart([b"det/x/", msgpack.packb([1])])
        with pytest.raises(ValueError, match="not from framebus"):
            frames.receive(10)


def test_the_library_imports_nothing_heavy_and_nothing_else_of_ours(tmp_path):
    code = "import sys, framebus; print(*{'common', 'numpy', 'av', 'openvino'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == ""


def test_newest_only_skips_the_backlog_of_each_channel_and_counts_it(publisher):
    with subscribe(publisher, newest_only=True) as frames:
        send(publisher, "gate", 0)
        assert frames.receive(10).seq == 0
        with pytest.raises(TimeoutError):
            frames.receive(0.01)
        send(publisher, "yard", 0)
        assert frames.receive(10).channel == "yard"
        for seq in range(1, 501):
            send(publisher, "gate", seq)
        reads = 0
        while frames.receive(10).seq < 500:
            reads += 1
            time.sleep(0.05)  # the slow reader
        assert (reads < 50, frames.missed) == (True, 499 - reads)


def test_newest_only_loses_no_event_even_with_a_full_backlog(publisher, monkeypatch, caplog):
    monkeypatch.setattr(relay, "BACKLOG_LIMIT", 100)
    crossing = {"type": "cross", "name": "door", "track_id": 1, "label": "car", "box": [1, 2, 3, 4]}
    with subscribe(publisher, topics=["event", "det"], newest_only=True) as subscriber:
        for seq in range(300):
            publisher.send_multipart([b"event/gate/", msgpack.packb(stored_frame(seq, id=str(seq), **crossing))])
        wait_for(lambda: "100 messages are waiting" in caplog.text)
        assert [next(subscriber.messages(10)).id for _ in range(300)] == list(map(str, range(300)))


def test_a_frame_converts_to_arrays_and_to_supervision(publisher):
    pytest.importorskip("supervision")
    with subscribe(publisher) as frames:
        send(publisher, "gate", 0)
        send(
            publisher,
            "gate",
            1,
            objects=[{"box": [1, 2, 3, 4], "score": 1, "class_id": 0, "label": "a", "track_id": 7}],
        )
        send(publisher, "gate", 2, objects=[])
        plain, tracked, empty = (frames.receive(10) for _ in range(3))
    assert [column.tolist() for column in plain.to_numpy()] == [[[1, 2, 3, 4]], [0.5], [2], ["car"], [-1]]
    assert (plain.to_supervision().tracker_id, tracked.to_supervision().tracker_id.tolist()) == (None, [7])
    assert plain.to_supervision()["class_name"].tolist() == ["car"]
    assert (empty.to_numpy().boxes.shape, len(empty.to_supervision())) == ((0, 4), 0)
