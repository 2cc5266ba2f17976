"""Both of the bus's parsers, on what no honest peer sends."""

import contextlib
import os
import socket

import msgpack
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.bus import control, memfd, protocol
from common.bus.layout import Layout
from common.bus.protocol import (
    Acknowledge,
    Announce,
    Counters,
    Free,
    Heartbeat,
    Hello,
    Outdated,
    Ready,
    Reconfigure,
    Refusal,
    Welcome,
)
from common.errors import ProtocolError
from common.geometry import Canvas, Rect
from tests.support.media import assert_own_pixels
from tests.support.peer import Peer, unsealed
from tests.support.processes import resources, wait_for

LAYOUT = Layout.packed(128, 96)
HONEST = [
    Hello(protocol.VERSION, "gate", True, ("memfd",)),
    Welcome(b"token", Canvas(128, 96), "memfd", None, 4),
    Refusal("no"),
    Announce(0, 1, LAYOUT),
    Acknowledge(0, 1),
    Heartbeat("online", "", "software", Counters()),
    [Ready(0, 0, "e", 0, 0.0, 1.0, 320, 240, Rect(0, 0, 128, 96))],
    Outdated(),
    Reconfigure(),
    Free(0, [1]),
]
PARSERS = [protocol.CONTROL_TO_NODE, protocol.CONTROL_TO_DECODER, protocol.FRAMES_TO_NODE, protocol.FRAMES_TO_DECODER]

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=5,
)


def unpacked(data):
    """A message's map, and a function that packs such a map in the same way."""
    message = msgpack.unpackb(data)
    return (
        (message[0], lambda fields: msgpack.packb([fields])) if isinstance(message, list) else (message, msgpack.packb)
    )


@st.composite
def malformed(draw):
    data = protocol.encode(draw(st.sampled_from(HONEST)))
    (fields, pack), at = unpacked(data), draw(st.integers(1, len(data) - 1))
    key = draw(st.sampled_from(sorted(fields)))
    deep = b"\x82\xa1x" + b"\x91" * 60_000 + b"\xc0\xa4type\xa5Hello"
    return draw(
        st.sampled_from(
            [
                data,
                data[:at],
                data[:at] + draw(st.binary(min_size=1, max_size=4)) + data[at + 1 :],
                pack(fields | {key: draw(values)}),
                pack({name: value for name, value in fields.items() if name != key}),
                draw(st.binary(min_size=1)),
                data + bytes(protocol.MAX_MESSAGE_BYTES),
                deep,
            ]
        )
    )


FD_MAKERS = [
    lambda: memfd.create(LAYOUT.size),
    lambda: memfd.create(1),
    lambda: unsealed(LAYOUT.size),
    lambda: os.eventfd(0),
    lambda: os.open("/", os.O_RDONLY),
]
fd_makers = st.lists(st.sampled_from(FD_MAKERS), max_size=4)


def send(sock, data, makers):
    fds = [make() for make in makers]
    try:
        socket.send_fds(sock, [data], fds)
    finally:
        for fd in fds:
            os.close(fd)


@pytest.mark.parametrize("message", HONEST, ids=lambda message: type(message).__name__)
def test_exactly_one_parser_reads_each_message_even_with_keys_from_a_later_release(message):
    fields, pack = unpacked(protocol.encode(message))
    data, read = pack(fields | {"novel": 1}), []
    for parser in PARSERS:
        with contextlib.suppress(ProtocolError):
            read.append(protocol.decode(parser, data))
    assert read == [message]


@settings(max_examples=500)
@given(malformed(), st.sampled_from(PARSERS))
def test_a_parser_gives_a_sound_message_or_a_protocol_error(data, parser):
    with contextlib.suppress(ProtocolError):
        message = protocol.decode(parser, data)
        assert protocol.decode(parser, protocol.encode(message)) == message


@given(malformed(), fd_makers)
def test_only_an_announcement_gets_an_fd_and_none_is_left_open(data, makers):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        before = psutil.Process().num_fds()
        send(theirs, data, makers)
        with contextlib.suppress(ProtocolError), control.receive(ours) as (message, fds):
            assert len(makers) == len(fds) == isinstance(message, Announce)
        assert psutil.Process().num_fds() == before


def test_a_real_node_outlives_it_all_and_leaks_nothing(node, bus, decode, clip, listener):
    infer, names = node(), iter(range(10**6))
    before = resources(infer.pid)

    @settings(max_examples=300)
    @given(st.booleans(), st.lists(st.tuples(st.booleans(), malformed(), fd_makers), min_size=1, max_size=3))
    def torment(joined, messages):
        with Peer(bus) as peer, contextlib.suppress(ConnectionError):
            if joined:
                assert peer.join(f"p{next(names)}").announce() == Acknowledge(0, 0)
                peer.lend()
                peer.freed()
            for on_control, data, makers in messages:
                if on_control or not joined:
                    send(peer.control, data, makers)
                else:
                    # Parts are kept small: libzmq aborts if a socket closes while only some of them have been sent.
                    peer.frames.send_multipart([data[:64]] * len(makers) if len(makers) > 1 else [data])
                    peer.frames.poll(2)

    torment()
    decode(clip(), 0).wait()
    listener.wait_for_state(0, "ended")
    assert_own_pixels(listener.results(0))
    wait_for(lambda: resources(infer.pid) == before)
    assert "Traceback" not in infer.log
