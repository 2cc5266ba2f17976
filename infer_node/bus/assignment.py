"""Hands the configured cameras to decoders, and says which model and filter each channel has."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from msgspec.structs import asdict

from common.bus.protocol import RETRY_FAILED_SECONDS, Camera, Hello, Volunteer
from common.errors import ProtocolError
from common.tiles import Tiling
from infer_node.bus.channels import Channels, TemporaryRefusal
from infer_node.notices import Outcome
from infer_node.stage.loader import Loaded
from infer_node.stage.stage import Analysis

log = logging.getLogger(__name__)

_JOINING_SECONDS = 0.5  # an offer holds, while its decoder joins
_NAMES_LOGGED = 20


class Assignment:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._cameras: Mapping[str, Camera] | None = None
        self._analyses: Mapping[str, Analysis] = {}
        self._default: Analysis | None = None
        self._offered: dict[str, float] = {}  # when each camera was last offered, the oldest first

    def update(self, loaded: Loaded) -> None:
        before, cameras = self._cameras or {}, loaded.configuration.cameras or {}
        affected = [
            name
            for name in {**before, **cameras}
            if (before.get(name), self._analyses.get(name)) != (cameras.get(name), loaded.analyses.get(name))
        ]
        if affected and self._cameras is not None:
            more = f" and {len(affected) - _NAMES_LOGGED} more" * (len(affected) > _NAMES_LOGGED)
            log.info("the site was edited, which affects %s%s", ", ".join(affected[:_NAMES_LOGGED]), more)
        self._cameras, self._analyses, self._default = loaded.configuration.cameras, loaded.analyses, loaded.default
        offered = {name: self._offered.get(name, float("-inf")) for name in cameras}
        self._offered = dict(sorted(offered.items(), key=lambda item: item[1]))
        for name in affected:
            if name not in cameras:
                self._channels.unconfigure(name)
            else:
                self._channels.configure(name, loaded.analyses[name], before.get(name) != cameras[name])

    def conclude(self, outcome: Outcome) -> None:
        """Unless its camera has been edited or removed since."""
        camera = (self._cameras or {}).get(outcome.channel)
        if outcome.revision == (camera.revision if camera else ""):
            self._channels.conclude(outcome, self._analyses.get(outcome.channel, self._default))

    def offer(self, request: Volunteer, now: float) -> Camera:
        """The camera that was asked for, or else the free one that was offered longest ago.

        So two decoders get different cameras, and one that keeps failing blocks no other.
        """
        if request.channel:
            return self.require_current(request.channel, request.revision)
        if self._cameras is None or self._channels.launched:
            raise ProtocolError("the node has no cameras to hand out: start it with -c, or the decoder with -i")
        for name, offered in self._offered.items():
            channel = self._channels[name]
            pause = RETRY_FAILED_SECONDS if channel.state == "failed" else _JOINING_SECONDS
            resting = channel.state == "ended" or now - offered < pause
            if not channel.connected and not resting:
                del self._offered[name]
                self._offered[name] = now
                return self._cameras[name]
        raise TemporaryRefusal("every camera has a decoder")

    def require_current(self, name: str, revision: str) -> Camera:
        camera = (self._cameras or {}).get(name)
        if camera is None or camera.revision != revision:
            raise TemporaryRefusal("the camera's configuration has changed")
        return camera

    def needs_views(self, hello: Hello) -> bool:
        """As far as the node can know: a decoder may also get tiles from its own flags."""
        camera = (self._cameras or {}).get(hello.channel) if hello.revision else None
        tiles = (camera.defaults | camera.own).get("tiles") if camera else None
        analysis = self._analyses.get(hello.channel, self._default)
        return bool((tiles and Tiling.parse(tiles)) or (analysis and analysis.secondary))

    def analysis_for(self, hello: Hello) -> Analysis:
        """A decoder that was handed its camera must have it as it is configured now."""
        if hello.revision:
            self.require_current(hello.channel, hello.revision)
        if (analysis := self._analyses.get(hello.channel, self._default)) is None:
            raise ProtocolError("only the site's cameras have a model: give the node one too, with -m or `model`")
        if not hello.cuts_views:
            analysis = replace(analysis, secondary=())
        if overrides := {key: value for key, value in asdict(hello.filter).items() if value is not None}:
            return Analysis.of(analysis.stage, replace(analysis.settings, **overrides))
        return analysis
