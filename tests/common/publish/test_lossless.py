import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
import zmq

from common.errors import FramebusError
from common.publish import lossless
from common.publish.lossless import LosslessPublisher
from testkit.cameras import free_port
from tests.support.processes import wait_for

COUNT = 600  # several times what the queues and the kernel hold


@pytest.fixture(params=["tcp", "ipc"])
def endpoint(request, bus):
    return f"tcp://127.0.0.1:{free_port()}" if request.param == "tcp" else f"ipc://{bus}/out"


@pytest.fixture
def subscribe(endpoint):
    def connect(publisher, prefix=b"det/"):
        socket = context.socket(zmq.SUB)
        socket.rcvhwm, socket.rcvbuf, socket.rcvtimeo = 10, 64 << 10, 10_000
        socket.subscribe(prefix)
        socket.connect(endpoint)
        wait_for(lambda: publisher.read_subscriptions() or prefix in publisher.subscriptions)
        return socket

    context = zmq.Context()
    yield connect
    context.destroy(linger=0)


def publish(publisher, count=COUNT):
    with publisher:
        for _ in range(count):
            publisher.publish("det", "gate", {"padding": bytes(4000)})


def numbers(socket, pause=0.0):
    return [time.sleep(pause) or msgpack.unpackb(socket.recv_multipart()[1])["seq"] for _ in range(COUNT)]


def test_a_slow_subscriber_gets_everything_up_to_the_last(endpoint, subscribe):
    publisher = LosslessPublisher(endpoint, None, None, patience=30)
    with subscribe(publisher) as slow, ThreadPoolExecutor() as pool:
        publishing = pool.submit(publish, publisher)
        assert numbers(slow, 0.001) == list(range(COUNT))
        publishing.result()


def test_one_that_hangs_is_reported_and_the_others_get_everything(endpoint, subscribe, caplog):
    publisher = LosslessPublisher(endpoint, None, None, patience=1)
    with subscribe(publisher, b"det/gate/"), subscribe(publisher) as healthy, ThreadPoolExecutor() as pool:
        publishing = pool.submit(publish, publisher)
        assert numbers(healthy) == list(range(COUNT))
        with pytest.raises(FramebusError, match="did not get every message"):
            publishing.result()
    assert caplog.text.count("it misses messages") == 1


def test_one_that_hangs_near_the_end_is_reported_too(endpoint, subscribe):
    publisher = LosslessPublisher(endpoint, None, None, patience=0.2)
    with subscribe(publisher), pytest.raises(FramebusError, match="did not get every message"):
        publish(publisher, 90)


@pytest.mark.parametrize("count", [60, COUNT])
def test_a_wait_is_logged_and_ends_when_the_subscriber_leaves(endpoint, subscribe, caplog, monkeypatch, count):
    monkeypatch.setattr(lossless, "_NOTICE_SECONDS", 0.1)
    publisher = LosslessPublisher(endpoint, None, None, patience=30)
    with ThreadPoolExecutor() as pool:
        with subscribe(publisher):
            publishing = pool.submit(publish, publisher, count)
            wait_for(lambda: "waiting for a subscriber that" in caplog.text)
        publishing.result()
