from types import SimpleNamespace

import pytest

from common.bus.protocol import Welcome
from common.geometry import Canvas
from decoder_node.bus.handshake import LinkLost
from decoder_node.bus.link import Link
from decoder_node.bus.pool import Pool


def reconfigured(memory):
    link = SimpleNamespace(welcome=Welcome(b"t", Canvas(64, 64), "dmabuf", None, 2))
    link.reconfigure = lambda: setattr(link, "welcome", Welcome(b"t", Canvas(32, 32), memory, None, 2))
    link.break_off = lambda reason: None
    link.abandon = lambda reason: Link.abandon(link, reason)
    pool = Pool(link, live=True, allocate=None)
    pool.reconfigure()
    return pool


def test_a_decoder_joins_anew_only_if_its_new_model_has_fallen_back_to_other_memory():
    assert reconfigured("dmabuf").canvas == Canvas(32, 32)
    with pytest.raises(LinkLost, match="takes memfd frames"):
        reconfigured("memfd")
