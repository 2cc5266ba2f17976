"""How long a camera may lag behind when its channel wakes. It reads no clock."""

_CATCH_UP_SECONDS = 10.0
_FRESH_SECONDS, _NEARLY_FRESH_SECONDS, _STALE_SECONDS = 0.1, 1.0, 5.0


class Backlog:
    """At first every late frame is analysed. After 10 s they may be dropped, and if still far behind they are shed.

    `age` is the time since the frame's packet arrived.
    """

    def __init__(self) -> None:
        self.shedding = False
        self._deadline = 0.0

    def wake(self, age: float, now: float) -> None:
        """Starts the time for catching up, unless the channel is far behind already. `age` is the waking packet's."""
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
