"""The messages by which the node gets further views of a frame: its tiles, and its objects' crops.

They have a SEQPACKET socket of their own, so a thread of the decoder can answer while its source blocks. The node
says which slot each view goes into, so no slot is ever given back, and the slots bound what can be in the socket.
"""

import msgspec
from msgspec import Struct

from common.bus.protocol import Announce, Count, Message
from common.geometry import Rect

TILES = 0
"""The detector's place in `Welcome.stages`. The secondary models follow it."""

_KEPT_BYTES = 48 << 20


class Order(Struct, frozen=True, array_like=True):
    """Asks for `region` of the upright frame whose `Ready.kept` was `picture`."""

    slot: Count
    picture: Count
    region: Rect


class Cut(Message, frozen=True):
    """Lends the decoder slots of one stage, to fill."""

    stage: Count
    orders: list[Order]


class Piece(Struct, frozen=True, array_like=True):
    """Answers one `Order`. Its region fills `rect` of the canvas, which is None if the view could not be cut."""

    slot: Count
    rect: Rect | None = None


class Pieces(Message, frozen=True):
    """Answers a `Cut`, or part of it. Each new slot's `Announce`, whose `pool` is the stage, has come before."""

    stage: Count
    pieces: list[Piece]


TO_DECODER = msgspec.msgpack.Decoder(Cut)
TO_NODE = msgspec.msgpack.Decoder(Announce | Pieces)


def max_kept(width: int, height: int, live: bool) -> int:
    """How many full-size pictures a decoder keeps. A camera may keep more, since it does so only under overload."""
    fitting = _KEPT_BYTES // (width * height * 3 // 2)
    return min(32, max(6, 2 * fitting) if live else max(3, fitting))
