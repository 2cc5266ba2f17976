"""Tells a healthy camera, whose next key frame is yet to come, from one whose data will never decode."""

import time
from typing import Any

import av

from decoder_node.sources.packets.nal_units import NalUnits

MAX_RECOVERY_SECONDS = 300.0
_MAX_FAILED_KEY_FRAMES = 2
_WELL_FORMED_SHARE = 0.8  # a third of random bytes pass for a slice header
_DECODER_DELAY = 8  # packets that any decoder may take before it gives a frame


class FrameDeadline:
    """Watches the packets since the last frame. Unless they look healthy, a frame must come within `timeout`.

    A wait after lost data has a limit too, since some cameras send a key frame only to a new connection.
    """

    def __init__(self, timeout: float, units: NalUnits | None, key_frames_only: bool) -> None:
        self._timeout, self._units, self._last_slice = timeout, units, b""
        self._key_frames_only, self._wait_means_loss = key_frames_only, False
        self.note_frame()

    def note_frame(self) -> None:
        self._since = time.monotonic()
        self._packets = self._key_frames = self._malformed = 0

    def note_packet(self, packet: "av.Packet[Any]", is_key_frame: bool) -> None:
        self._packets += 1
        self._key_frames += is_key_frame
        self._wait_means_loss |= is_key_frame and not self._key_frames_only
        if self._units and self._packets > 1:  # a camera that plays never gets this far
            head = self._units.first_slice(bytes(packet))
            self._malformed += head == self._last_slice or not self._units.is_well_formed(head)
            self._last_slice = head

    @property
    def key_frame_wait(self) -> float:
        """For how many seconds nothing but a key frame has been lacking."""
        return time.monotonic() - self._since if self._packets > _DECODER_DELAY and self._healthy else 0.0

    @property
    def failure(self) -> str | None:
        waited = time.monotonic() - self._since
        if waited <= self._timeout:
            return None
        if not self._healthy:
            return f"data comes, but no frame could be decoded for {self._timeout:g} s"
        if self._wait_means_loss and waited > MAX_RECOVERY_SECONDS:
            return f"data was lost, and no key frame came for {waited:.0f} s. Shorten the camera's key-frame interval"
        return None

    @property
    def _healthy(self) -> bool:
        well_formed = self._packets - self._malformed >= _WELL_FORMED_SHARE * self._packets
        return well_formed and self._key_frames <= _MAX_FAILED_KEY_FRAMES
