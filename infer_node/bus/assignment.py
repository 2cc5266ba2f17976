"""The configured cameras, and which of them still needs a decoder."""

import logging
from collections.abc import Mapping

from common.bus.protocol import Camera, Hello
from common.errors import ProtocolError
from infer_node.bus.channels import Channels, TemporaryRefusal

log = logging.getLogger(__name__)

_RETRY_FAILED_SECONDS = 10.0


class Roster:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._cameras: dict[str, Camera] | None = None
        self._offered: dict[str, float] = {}

    def update(self, cameras: Mapping[str, Camera]) -> None:
        before, self._cameras = self._cameras or {}, dict(cameras)
        for name in before.keys() - cameras.keys():
            self._channels.unconfigure(name)
        for name, camera in cameras.items():
            if before.get(name) != camera:
                self._channels.configure(name)
        self._offered = {name: self._offered.get(name, float("-inf")) for name in cameras}

    def offer(self, now: float) -> Camera:
        """The one that was offered longest ago. So rivals get different ones, and a bad one blocks no other."""
        if self._cameras is None:
            raise ProtocolError("the node has no cameras to hand out: start it with -c, or the decoder with -i")
        for name, offered in sorted(self._offered.items(), key=lambda item: item[1]):
            channel = self._channels[name]
            resting = channel.state == "ended" or (channel.state == "failed" and now - offered < _RETRY_FAILED_SECONDS)
            if not channel.connected and not resting:
                self._offered[name] = now
                return self._cameras[name]
        raise TemporaryRefusal("every camera has a decoder")

    def check(self, hello: Hello) -> None:
        """A decoder that was handed its camera must have it as it is configured now."""
        camera = (self._cameras or {}).get(hello.channel)
        if hello.revision and (camera is None or camera.revision != hello.revision):
            raise TemporaryRefusal("the camera's configuration has changed")
