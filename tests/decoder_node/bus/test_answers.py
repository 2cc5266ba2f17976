import socket

import pytest

from common.bus import protocol
from decoder_node.bus import handshake


def test_the_wait_for_an_answer_counts_only_running_time(monkeypatch):
    node, decoder = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with node, decoder:
        decoder.settimeout(0.01)
        readings = iter(range(99))

        def standing_clock():
            if next(readings) == 2:
                node.send(protocol.encode(protocol.Refusal("late", False)))
            return 0.0

        monkeypatch.setattr(handshake, "running_time", standing_clock)
        with pytest.raises(handshake.Refused, match="late"):
            handshake.read_answer(decoder)
        monkeypatch.setattr(handshake, "running_time", iter([0.0, 6.0]).__next__)
        with pytest.raises(handshake.LinkLost, match="does not answer"):
            handshake.read_answer(decoder)
