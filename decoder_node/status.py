"""Tells the node whether the source is starting, online or offline, and what it waits for."""

import logging

from decoder_node.bus.link import Link

log = logging.getLogger(__name__)

_BRIEF_SECONDS, _RARE_KEY_FRAME_SECONDS = 2.0, 10.0  # a shorter wait is not worth a status
_WAITING_FOR_KEY_FRAME = "data comes; waiting for a key frame, or for an intra refresh to finish"
_WAITING_FOR_ANY_KEY_FRAME = (
    "data comes; waiting for a key frame. A camera with intra refresh sends none: then leave --key-frames-only off"
)


class SourceStatus:
    """`waiting` is true from the report of a wait for a key frame until the next report."""

    def __init__(self, name: str, link: Link, key_frames_only: bool) -> None:
        self._name, self._link, self._key_frames_only = name, link, key_frames_only
        self.online = self.waiting = self._logged_wait = False

    def report_online(self, reason: str, decoder: str, warning: str) -> None:
        self.online, self.waiting = True, False
        self._link.report("online", reason, decoder=decoder, warning=warning)

    def report_offline(self, reason: str) -> None:
        self.online = self.waiting = False
        self._link.report("offline", reason)

    def report_key_frame_wait(self, seconds: float) -> None:
        """Reports a wait once, when it has grown long. Only the first wait is logged."""
        only_keys = self._key_frames_only
        if self.waiting or seconds < (_RARE_KEY_FRAME_SECONDS if only_keys and self.online else _BRIEF_SECONDS):
            return
        self.waiting, reason = True, _WAITING_FOR_ANY_KEY_FRAME if only_keys else _WAITING_FOR_KEY_FRAME
        self._link.report("online" if self.online else "starting", reason)
        if not self._logged_wait:
            log.info("%s: %s", self._name, reason)
        self._logged_wait = True
