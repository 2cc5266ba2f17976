"""Which channels `--decoder auto` leaves to software, on an NVIDIA card."""

from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import zmq

from common.bus import control, protocol
from common.bus.directory import Bus
from common.bus.protocol import Counters, Heartbeat, Hello
from common.geometry import Canvas
from infer_node.bus.channels import Channels
from infer_node.bus.connection import Connection
from infer_node.bus.decoding_load import Decoding, has_spare_cpu
from infer_node.bus.gateway import Gateway
from infer_node.stage.stage import Analysis
from tests.support.peer import Peer


@pytest.mark.parametrize(
    ("live", "count", "cpus", "in_software"),
    [
        (False, 4, 16, 0),
        (False, 16, 16, 8),
        (False, 32, 16, 8),
        (False, 32, 128, 16),
        (False, 16, 8, 0),
        (True, 16, 16, 0),
        (True, 40, 16, 20),
        (True, 100, 16, 32),
    ],
)
def test_channels_that_join_together_are_shared(live, count, cpus, in_software):
    joined = []
    for _ in range(count):
        joined.append(Decoding(live, has_spare_cpu(live, joined, cpus)))
    assert sum(each.in_software for each in joined) == in_software


@pytest.mark.parametrize(
    ("seconds", "cpu_seconds", "spare"),
    [(60, 1.2, True), (60, 30, False), (2, 0.04, False), (60, None, False)],
    ids=["they are cheap", "they are dear", "too early to tell", "an earlier release"],
)
def test_software_cameras_count_as_what_they_use(seconds, cpu_seconds, spare):
    others = [Decoding(True, False)] * 40 + [Decoding(True, True, seconds, cpu_seconds)] * 32
    assert has_spare_cpu(True, others, 16) == spare


class Receiver:
    """As much of a pipeline as a decoder needs to join."""

    def __init__(self):
        self.channels = Channels(lambda channel: None)
        importer = SimpleNamespace(canvas=Canvas(64, 64), memory=SimpleNamespace(kind="memfd", render_node=None))
        stage = SimpleNamespace(importer=importer, network=SimpleNamespace(name="model"), warning="")
        self._analysis = Analysis(stage, None, None)

    def join(self, hello, send):
        (channel := self.channels.claim(hello.channel, self._analysis)).live = hello.live
        return Mock(Connection, channel=channel, analysis=self._analysis, budget=2)

    def leave(self, connection, reason):
        self.channels.release(connection.channel, reason)


@pytest.mark.parametrize(
    ("on_nvidia", "decoder", "other_programs", "spare"),
    [(True, "nvdec", 0, True), (True, "software", 0, False), (True, "nvdec", 8, False), (False, "nvdec", 0, False)],
)
def test_the_node_advises_by_what_its_decoders_report(bus, on_nvidia, decoder, other_programs, spare):
    def join(name):
        peer = stack.enter_context(Peer(bus))
        gateway.read_control()
        control.send(peer.control, Hello(protocol.VERSION, name, False, ("memfd",)))
        gateway.read_control()
        welcome = peer.answer()
        control.send(peer.control, Heartbeat("online", "", decoder, Counters()))
        return welcome.spare_cpu

    receiver = Receiver()
    receiver.channels.node.load = {"other": other_programs}
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        gateway = stack.enter_context(Gateway(Bus(str(bus)), context, receiver, None, on_nvidia, 16))
        assert [join(str(index)) for index in range(5)] == [False] * 4 + [spare]


@pytest.mark.parametrize(("seconds", "spare"), [(2, True), (60, False)])
def test_cameras_that_stay_offline_do_not_fill_the_card(seconds, spare):
    assert has_spare_cpu(True, [Decoding(True, False, seconds, online=False)] * 16, cpus=16) == spare
