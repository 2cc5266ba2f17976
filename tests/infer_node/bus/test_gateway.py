"""A real node, and peers that break the rules."""

import os

import pytest
from msgspec.structs import replace

from common.bus import memfd, protocol
from common.bus.protocol import Acknowledge, Announce, Free, Hello, OpenViews
from common.geometry import Rect
from tests.support.media import assert_own_pixels
from tests.support.peer import Peer, unsealed
from tests.support.processes import resources, wait_for


def announce(peer, *fds, **changes):
    try:
        return peer.say(Announce(0, 0, replace(peer.layout, **changes)), *fds)
    finally:
        for fd in fds:
            os.close(fd)


def lend(peer, *slots, **options):
    peer.announce()
    for slot in slots:
        peer.lend(slot, **options)
    return peer.answer()


def open_views_on_a_file(peer):
    with open(os.devnull) as file:
        return peer.say(OpenViews(), file.fileno())


OFFENCES = {
    "sealed against": lambda peer: announce(peer, unsealed(peer.layout.size)),
    "not a memfd": lambda peer: announce(peer, os.open("/dev/null", os.O_RDWR)),
    "holds 100 bytes": lambda peer: announce(peer, memfd.create(100)),
    "slot must be": lambda peer: announce(peer, memfd.create(peer.layout.size), pitches=(1, 1)),
    "with 1 fds": announce,
    "announced twice": lambda peer: peer.announce() and peer.announce(),
    "beyond the budget": lambda peer: peer.announce(slot=peer.welcome.slots),
    "never announced": lambda peer: lend(peer, 1),
    "already on loan": lambda peer: lend(peer, 0, 0),
    "outside the model": lambda peer: lend(peer, 0, rect=Rect(2, 0, peer.layout.width, 2)),
    "is no socket": open_views_on_a_file,
    "no socket for its views": lambda peer: lend(peer, 0, kept=0),
    "only once": lambda peer: peer.say(Hello(protocol.VERSION, "again", False, ("memfd",))),
    "malformed": lambda peer: peer.say(b"\xc1"),
    "longer than the limit": lambda peer: peer.say(bytes(protocol.MAX_MESSAGE_BYTES + 1)),
}


def test_a_bad_peer_is_told_why_and_costs_nothing(node, decode, bus, clip, listener):
    infer = node("-bs", 4, "--batch-wait-ms", 200)
    before = resources(infer.pid)
    good = decode(clip(0), 0, "--live", "--loop")
    listener.wait_for_frames(0)
    for reason, offend in OFFENCES.items():
        with Peer(bus) as peer:
            assert reason in offend(peer.join()).reason
            assert peer.answer() is None
    listener.wait_for_frames(0)
    assert_own_pixels(listener.results(0))
    assert listener.history(0)[-1].reconnects == 0
    good.kill()
    wait_for(lambda: resources(infer.pid) == before)


@pytest.mark.parametrize(
    ("hello", "reason"),
    [
        (Hello(99, "a", False, ("memfd",)), "version 99"),
        (Hello(protocol.VERSION, "a", False, ("dmabuf",)), "takes memfd"),
        (Hello(protocol.VERSION, "a/b", False, ("memfd",)), "channel"),
    ],
)
def test_an_unsuitable_decoder_is_refused(node, bus, hello, reason):
    node()
    with Peer(bus) as peer:
        assert reason in peer.say(hello).reason


def test_a_new_pool_retires_the_old_whose_stragglers_are_ignored(node, bus):
    infer = node()
    with Peer(bus) as peer:
        peer.join()
        for slot in range(3):
            assert peer.announce(slot) == Acknowledge(0, slot)
            peer.lend(slot)
            assert peer.freed() == Free(0, [slot])
        assert resources(infer.pid)[1] == 3
        peer.announce(pool=1)
        assert resources(infer.pid)[1] == 1
        peer.lend(slot=2, pool=0)
        peer.lend(slot=0, pool=1)
        assert peer.freed() == Free(1, [0])


def test_a_silent_decoder_loses_its_name(node, bus, listener):
    node()
    with Peer(bus) as silent, Peer(bus) as rival:
        silent.join("gate")
        assert "already has a decoder" in rival.say(Hello(protocol.VERSION, "gate", False, ("memfd",))).reason
        assert "silent" in listener.wait_for_state("gate", "offline").reason
        with Peer(bus) as heir:
            assert heir.join("gate").welcome.token != silent.welcome.token
