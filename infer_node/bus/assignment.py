"""Hands the configured cameras to decoders, and says which model and filter each channel has."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace

from msgspec.structs import asdict

from common.bus.protocol import RETRY_FAILED_SECONDS, Camera, Hello, Volunteer
from common.errors import ProtocolError
from common.sanitize import listed
from common.tiles import Tiling
from infer_node.bus.channels import Channels, TemporaryRefusal
from infer_node.notices import Outcome, Share
from infer_node.stage.loader import Loaded
from infer_node.stage.stage import Analysis

log = logging.getLogger(__name__)

_JOINING_SECONDS = 0.5  # an offer holds, while its decoder joins
_STARVED_SECONDS, _SPARE_SECONDS = 4.0, 1.0  # a spare decoder asks several times a second


class Assignment:
    """In a cluster, only the cameras of its `share` are handed out."""

    def __init__(self, channels: Channels, share: Share | None = None) -> None:
        self._channels, self.share = channels, share
        self._site: Mapping[str, Camera] | None = None
        self._cameras: Mapping[str, Camera] | None = None
        self._analyses: Mapping[str, Analysis] = {}
        self._default: Analysis | None = None
        self._offered: dict[str, float] = {}  # when each camera was last offered, the oldest first
        self._unassigned: dict[str, int] = {}
        self._waiting_since: dict[str, float] = {}  # for a decoder
        self._spare_at, self._limit = -math.inf, None if channels.launched else 0

    def update(self, loaded: Loaded) -> None:
        before, site = self._site or {}, loaded.configuration.cameras or {}
        affected = [
            name
            for name in {**before, **site}
            if (before.get(name), self._analyses.get(name)) != (site.get(name), loaded.analyses.get(name))
        ]
        if affected and self._site is not None:
            log.info("the site was edited, which affects %s", listed(affected, 20))
        self._site, self._analyses, self._default = loaded.configuration.cameras, loaded.analyses, loaded.default
        self._apply(set(affected))

    def take_share(self, share: Share) -> None:
        before, self.share = self.share or Share({}), share
        self._channels.host_warning = share.warning
        self._apply({name for name, term in share.terms.items() if before.terms.get(name) != term})

    def shortage(self, now: float) -> tuple[frozenset[str], int | None]:
        """The cameras that have long had no decoder, and how many do have one, unless there are spare decoders."""
        waiting = [name for name in self._offered if not self._channels.launched and self._is_free(name, now)]
        self._waiting_since = {name: self._waiting_since.get(name, now) for name in waiting}
        starved = frozenset(name for name, since in self._waiting_since.items() if now - since > _STARVED_SECONDS)
        if starved:
            self._limit = len(self._cameras or ()) - len(waiting)
        elif now - self._spare_at < _SPARE_SECONDS:
            self._limit = None
        return starved, self._limit

    def _is_free(self, name: str, now: float) -> bool:
        channel = self._channels[name]
        pause = RETRY_FAILED_SECONDS if channel.state == "failed" else _JOINING_SECONDS
        return not channel.connected and channel.state != "ended" and now - self._offered[name] >= pause

    def _apply(self, affected: set[str]) -> None:
        before, site, share = self._cameras or {}, self._site or {}, self.share
        cameras = {name: camera for name, camera in site.items() if not share or name in share.terms}
        unassigned = {name: term for name, term in (share.unassigned if share else {}).items() if name in site}
        for name in {**before, **self._unassigned}:
            if name not in site:
                self._channels.unconfigure(name)
            elif name not in cameras and (name in before or name not in unassigned):
                self._channels.dismiss(name)
        for name, camera in cameras.items():
            if name in affected or name not in before:
                term = share.terms[name] if share else None
                self._channels.configure(name, self._analyses[name], before.get(name) != camera, term)
        for name, term in unassigned.items():
            if self._unassigned.get(name) != term:
                self._channels.leave_unassigned(name, self._analyses[name], term)
        self._cameras, self._unassigned = None if self._site is None else cameras, unassigned
        offered = {name: self._offered.get(name, -math.inf) for name in cameras}
        self._offered = dict(sorted(offered.items(), key=lambda item: item[1]))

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
        for name in self._offered:
            if self._is_free(name, now):
                del self._offered[name]
                self._offered[name] = now
                return self._cameras[name]
        self._spare_at = now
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
