"""Every message on the bus between a decoder and the node. Each is a tagged msgpack map.

A field added later needs a default, so that a node still accepts decoders of the previous release.
"""

from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field

from common.bus.layout import Layout
from common.errors import ProtocolError
from common.geometry import Canvas, Rect, Side
from common.tiles import MAX_TILES
from framebus.messages import CHANNEL_PATTERN

VERSION = 1
MAX_MESSAGE_BYTES = 64 * 1024
MAX_CHANNELS = 1024
MAX_SLOTS = 512
MAX_REASON = 1000
MAX_BOXES = 1000
MAX_SECONDARY = 8
SILENCE_SECONDS = 3.0
RETRY_FAILED_SECONDS = 10.0  # after which a configured camera that has failed is tried again

MemoryKind = Literal["dmabuf", "memfd"]
MEMORY_KINDS: tuple[str, ...] = get_args(MemoryKind)
SourceState = Literal["starting", "online", "offline", "ended", "failed"]
Count = Annotated[int, Meta(ge=0, lt=2**53)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Word = Annotated[str, Meta(max_length=64)]


class Message(Struct, frozen=True, tag=True):
    pass


class FilterOverrides(Struct, frozen=True):
    """Only decoders of earlier releases set these. A camera's filter is kept in the node."""

    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None
    classes: tuple[str, ...] | None = None
    max_objects: Annotated[int, Meta(ge=1)] | None = None


class Hello(Message, frozen=True):
    """Asks to join as `channel`.

    `memory` lists the kinds that the decoder can fill, and `revision` is that of its `Camera`, if it has one.
    A decoder that `reconfigures` understands `Outdated`. One that `wants_boxes` gets them in each `Free`. One that
    `cuts_views` can make tiles and crops.
    """

    version: int
    channel: Annotated[str, Meta(pattern=CHANNEL_PATTERN)]
    live: bool
    memory: tuple[Word, ...]
    revision: Word = ""
    filter: FilterOverrides = FilterOverrides()
    reconfigures: bool = False
    wants_boxes: bool = False
    cuts_views: bool = False


class Volunteer(Message, frozen=True):
    """Asks for a `Camera`: that revision of `channel`, or else any that has no decoder."""

    version: int
    channel: Word = ""
    revision: Word = ""


class Camera(Message, frozen=True):
    """A configured camera. A decoder's flags override the site's `defaults`, and the camera's `own` override both."""

    name: Annotated[str, Meta(pattern=CHANNEL_PATTERN)]
    revision: Word
    source: str
    defaults: dict[str, Any]
    own: dict[str, Any]


class StageInput(Struct, frozen=True):
    """The canvas and the kind of memory of one model's slots."""

    canvas: Canvas
    memory: MemoryKind


class Welcome(Message, frozen=True):
    """Accepts a decoder and gives it its settings. `token` is its DEALER's routing id; `slots` is its budget.

    With `spare_cpu`, the node has set CPU time aside for this channel, so `--decoder auto` may leave NVDEC to others.
    `stages` are the detector, which also takes the tiles, and then the channel's secondary models.
    """

    token: Annotated[bytes, Meta(min_length=1, max_length=255)]
    canvas: Canvas
    memory: MemoryKind
    render_node: str | None
    slots: Annotated[int, Meta(ge=1, le=MAX_SLOTS)]
    on_nvidia: bool = False
    previews: bool = False
    spare_cpu: bool = False
    stages: tuple[StageInput, ...] = ()


class Refusal(Message, frozen=True):
    """Rejects a decoder, with the reason. `temporary` means that the cause may soon pass."""

    reason: str
    temporary: bool = False


class Outdated(Message, frozen=True):
    """Tells a decoder that its model or filter has changed. The old ones serve it until it sends `Reconfigure`."""


class Reconfigure(Message, frozen=True):
    """Asks for a new `Welcome`. Every slot must be back, and the decoder then starts a new pool."""


class Announce(Message, frozen=True):
    """Comes with the buffer's fd. A higher `pool` retires the one before, all of whose slots are back."""

    pool: Count
    slot: Count
    layout: Layout


class Acknowledge(Message, frozen=True):
    pool: Count
    slot: Count


class OpenViews(Message, frozen=True):
    """Comes with the node's end of a socket for the messages of `views.py`. It is used until the next `Welcome`."""


class ViewsOpen(Message, frozen=True):
    pass


class Counters(Struct):
    decoded: Count = 0
    skipped: Count = 0
    dropped: Count = 0
    errors: Count = 0
    reconnects: Count = 0


class Heartbeat(Message, frozen=True):
    """Sent on each change, and at least every second. The counters run from the Welcome.

    `dozing` is None without `--doze`. The CPU times of the process and of its main thread run from the Welcome too.
    """

    state: SourceState
    reason: Annotated[str, Meta(max_length=MAX_REASON)]
    decoder: Word
    counters: Counters
    warning: Annotated[str, Meta(max_length=MAX_REASON)] = ""
    dozing: bool | None = None
    cpu_seconds: Seconds | None = None
    main_thread_seconds: Seconds = 0.0


class Ready(Message, frozen=True):
    """Lends a slot, and is sent in a list. The source frame, `width` × `height`, or its `crop`, fills `rect`.

    A `reused` frame gets the objects of the last that was not. It takes a slot all the same, because the slot's
    return is what bounds such frames, and what tells a file that their results are out.

    If the full-size picture is `kept`, the node may ask for views of it by that number, until it frees the slot.
    `unchanged` are the indices of those `tiles` whose objects are the same as in the last frame that was not reused.
    """

    pool: Count
    slot: Count
    epoch: Word
    frame: Count
    pts: Seconds | None
    time: Seconds
    width: Side
    height: Side
    rect: Rect
    file: str | None = None
    crop: Rect | None = field(default=None, name="region")
    reused: bool = False
    jpeg: bytes | None = None
    recorded: Seconds | UnsetType = UNSET
    dozing: bool | UnsetType = UNSET
    kept: Count | UnsetType = UNSET
    tiles: Annotated[tuple[Rect, ...], Meta(max_length=MAX_TILES)] | UnsetType = UNSET
    unchanged: list[Count] | UnsetType = UNSET

    @property
    def part(self) -> Rect:
        """What is analysed of the frame."""
        return self.crop or Rect(0, 0, self.width, self.height)


class Free(Message, frozen=True):
    """Gives slots back, of which `unused` got no result. It also says whether anyone wants `previews` just now.

    `boxes` are those of the frames' objects, as (x1, y1, x2, y2) in the canvas's pixels, if the decoder wants them.
    """

    pool: Count
    slots: list[Count]
    previews: bool = False
    unused: Count = 0
    boxes: list[tuple[Count, Count, Count, Count]] | None = None


T = TypeVar("T")

encode = msgspec.msgpack.Encoder().encode

CONTROL_TO_NODE = msgspec.msgpack.Decoder(Hello | Volunteer | Announce | Heartbeat | Reconfigure | OpenViews)
CONTROL_TO_DECODER = msgspec.msgpack.Decoder(Welcome | Camera | Refusal | Acknowledge | Outdated | ViewsOpen)
FRAMES_TO_NODE = msgspec.msgpack.Decoder(list[Ready])
FRAMES_TO_DECODER = msgspec.msgpack.Decoder(Free)


def decode(expected: "msgspec.msgpack.Decoder[T]", data: bytes) -> T:
    if len(data) > MAX_MESSAGE_BYTES:
        raise ProtocolError(f"a message is longer than the limit of {MAX_MESSAGE_BYTES} bytes")
    try:
        return expected.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(f"malformed message: {error!s:.200}") from None
