"""Follows each camera's highest term, so that a reader hears only one of the hosts that a moving camera has."""

import math
from dataclasses import dataclass, field

from framebus.messages import Event, Frame, Message, Preview, Status

_OVERLAP_SECONDS = 2.0  # a host that was heard so lately still has the camera
_FORGET_SECONDS = 30.0  # then a lower term is better than nothing
_MOST_STREAMS = 32


@dataclass
class _Camera:
    """`began` is the time of its term's first frame. `seqs` has the latest `seq` for each node and kind of message."""

    term: int
    heard: float
    began: float = math.inf
    has_frames: bool = False
    seqs: dict[tuple[str, type], int] = field(default_factory=dict)


class Terms:
    def __init__(self) -> None:
        self._cameras: dict[str, _Camera] = {}

    def admits(self, message: Message, now: float) -> bool:
        """`now` is any clock in seconds. It also refuses a message that has come before, by any way."""
        if type(term := message.term) is not int or message.replayed:
            return True
        camera = self._cameras.get(message.channel) or self._cameras.setdefault(message.channel, _Camera(term, now))
        if _repeats(camera, message):
            return False
        if isinstance(message, Event):  # it may be late, from a host that was cut off
            return term >= camera.term or message.time < camera.began or message.type == "exit"
        is_later = term > camera.term and _takes_over(message, camera, now)
        if is_later or (term < camera.term and now - camera.heard > _FORGET_SECONDS):
            camera.term, camera.began = term, math.inf
        if term != camera.term:
            return False
        camera.heard = now
        if isinstance(message, Frame):
            camera.began, camera.has_frames = min(camera.began, message.time), True
        return True


def _takes_over(message: Message, camera: _Camera, now: float) -> bool:
    """The former host goes on until the next has a result. A reader that gets no results goes by the state."""
    if isinstance(message, Frame | Preview):
        return True
    has_opened = isinstance(message, Status) and message.state not in ("starting", "unassigned")
    return (has_opened and not camera.has_frames) or now - camera.heard > _OVERLAP_SECONDS


def _repeats(camera: _Camera, message: Message) -> bool:
    stream = message.node, type(message)
    if message.seq <= camera.seqs.get(stream, -1):
        return True
    camera.seqs[stream] = message.seq
    if len(camera.seqs) > _MOST_STREAMS:
        del camera.seqs[next(iter(camera.seqs))]
    return False
