"""How long a camera may lag behind when its channel wakes. It reads no clock."""

_CATCH_UP_SECONDS = 10.0
_FRESH_SECONDS, _NEARLY_FRESH_SECONDS, _STALE_SECONDS = 0.1, 1.0, 5.0


class Backlog:
    """First every late frame is analysed. Then they are dropped as any camera's are, and at last left undecoded.

    `age` is the time since the frame's packet arrived.
    """

    def __init__(self) -> None:
        self.shedding = False
        self._deadline = 0.0

    def wake(self, age: float, now: float) -> None:
        """`age` is that of the packet that woke it. A channel that is already behind gets no more time."""
        if age < _STALE_SECONDS and not self.shedding:
            self._deadline = now + _CATCH_UP_SECONDS

    def patience(self, age: float, now: float) -> float:
        """How long a frame may wait for the result of the one before, which it could displace in the node's queue."""
        seconds = max(0.0, self._deadline - now)
        if age < _FRESH_SECONDS:
            self._deadline = 0.0
        return seconds

    def note_key_frame(self, age: float, now: float) -> None:
        """Decides whether the frames up to the next one are shed."""
        self.shedding = now > self._deadline and age > (_NEARLY_FRESH_SECONDS if self.shedding else _STALE_SECONDS)
