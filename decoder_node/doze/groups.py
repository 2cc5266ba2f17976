"""A video's packets, with what decides whether they may stay undecoded."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import av

from decoder_node.backends.gops import has_known_order, in_groups
from decoder_node.errors import SourceError
from decoder_node.sources.container import Video
from decoder_node.sources.packets.timestamps import decoding_time, timestamps_jump
from decoder_node.sources.timing import Timeline


@dataclass(slots=True)
class Group:
    """A key frame and its leading frames, or else one packet.

    Attributes:
        seconds: Its time in the stream, in the order of decoding.
        arrival: When it was read from a camera. 0 for a file.
        flaw: Why only the codec can tell which frames it holds. Empty if there is nothing wrong.
        has_parameter_sets: Whether it is a key frame that carries its own parameter sets.
    """

    packets: list["av.Packet[Any]"]
    is_key: bool
    seconds: float
    arrival: float
    flaw: str
    has_parameter_sets: bool

    @property
    def size(self) -> int:
        return sum(packet.size for packet in self.packets)

    def since(self, earlier: "Group") -> float:
        """The seconds since `earlier`. Arrival times count too, since a camera's timestamps may stand still."""
        return max(self.seconds - earlier.seconds, self.arrival - earlier.arrival)


class Groups:
    """A video's groups. A `SourceError` ends them and is kept in `error`, so that earlier ones are still decoded."""

    def __init__(self, video: Video) -> None:
        self._video = video
        self._timeline = Timeline(video.interval, may_jump=True)
        self._before: av.Packet[Any] | None = None
        self._header, self._header_holds = video.stream.codec_context.extradata or b"", True
        self._groups = self._read()
        self.error: SourceError | None = None

    def __iter__(self) -> Iterator[Group]:
        """Goes on where the last loop stopped."""
        return self._groups

    def stands_alone(self, key: Group) -> bool:
        """Whether a codec has the right parameter sets for it, whichever packets it has seen or missed."""
        return self._header_holds or key.has_parameter_sets

    def _read(self) -> Iterator[Group]:
        try:
            yield from map(self._describe, in_groups(self._video, self._video.packets()))
        except SourceError as error:
            self.error = error

    def _describe(self, packets: list["av.Packet[Any]"]) -> Group:
        video, first = self._video, packets[0]
        is_key, seconds = video.is_key_frame(first), self._timeline.advance(decoding_time(first, video.tick))
        flaws = [self._check(packet) for packet in packets]
        if is_key and not has_known_order(video, packets):
            flaws.append("it has open GOPs, and no timestamps that give its frames' order")
        has_sets = is_key and video.units is not None and video.units.has_sequence_header(bytes(first))
        flaw = next(filter(None, flaws), "")
        return Group(packets, is_key, seconds, video.timeline.arrival, flaw, has_sets)

    def _check(self, packet: "av.Packet[Any]") -> str:
        video, before, self._before = self._video, self._before, packet
        sets = video.units.parameter_sets(bytes(packet)) if video.units else []
        if packet.has_sidedata("new_extradata") or not all(unit in self._header for unit in sets):
            self._header_holds = False
        if packet.is_corrupt or packet.is_discard:
            return "its packets are marked as damaged or hidden"
        if video.stream.codec_context.has_b_frames and timestamps_jump(before, packet, video.tick):
            return "it has B-frames, and its timestamps jump"
        return ""
