"""FFmpeg's filters that copy no pixels."""

from fractions import Fraction

from av import VideoFrame
from av.filter import Graph

from common.geometry import Rect

_PLANAR = 3


class Filters:
    def __init__(self) -> None:
        self._graphs: dict[str, tuple[object, Graph]] = {}

    def crop(self, frame: VideoFrame, part: Rect) -> VideoFrame:
        """If U and V are interleaved, the crop starts at an even column, because an odd one would swap them."""
        x = part.x if frame.format.is_rgb or len(frame.planes) >= _PLANAR else part.x // 2 * 2
        return self._apply(frame, "crop", f"{part.width}:{part.height}:{x}:{part.y}:exact=1")

    def scalable(self, frame: VideoFrame, height: int) -> VideoFrame:
        """FFmpeg scales an interlaced frame's fields apart, and under PyAV 19 fails unless their heights are even."""
        if frame.interlaced_frame and (frame.height % 4 or height % 4):
            return self._apply(frame, "setfield", "prog")
        return frame

    def _apply(self, frame: VideoFrame, name: str, arguments: str) -> VideoFrame:
        kind = frame.width, frame.height, frame.format.name, arguments
        if name not in self._graphs or self._graphs[name][0] != kind:
            graph = Graph()
            graph.threads = 1  # or each graph would start a pool of them
            source = graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
            )
            graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).configure()
            self._graphs[name] = kind, graph
        _, graph = self._graphs[name]
        graph.vpush(frame)
        return graph.vpull()
