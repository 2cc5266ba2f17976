"""Which cameras the node has, and which models and filter each channel gets."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from msgspec.structs import asdict

from common.bus.protocol import Camera, Hello, Volunteer
from common.errors import ProtocolError
from common.sanitize import listed
from common.tiles import Tiling
from infer_node.bus.channels import Channels, TemporaryRefusal
from infer_node.bus.offers import Offers
from infer_node.notices import Outcome, Share
from infer_node.stage.loader import Loaded
from infer_node.stage.stage import Analysis

log = logging.getLogger(__name__)


class Assignment:
    """In a cluster, only the cameras of its `share` are handed out."""

    def __init__(self, channels: Channels, share: Share | None = None) -> None:
        self._channels, self.share, self.offers = channels, share, Offers(channels)
        self._site: Mapping[str, Camera] | None = None
        self._cameras: Mapping[str, Camera] | None = None
        self._analyses: Mapping[str, Analysis] = {}
        self._default: Analysis | None = None
        self._unassigned: dict[str, int] = {}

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
        self._channels.node.host_warning = share.warning
        self._apply({name for name, term in share.terms.items() if before.terms.get(name) != term})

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
        self.offers.set_cameras(cameras)

    def conclude(self, outcome: Outcome) -> None:
        """Unless its camera has been edited or removed since."""
        camera = (self._cameras or {}).get(outcome.channel)
        if outcome.revision == (camera.revision if camera else ""):
            self._channels.conclude(outcome, self._analyses.get(outcome.channel, self._default))

    def offer(self, request: Volunteer, now: float) -> Camera:
        """The camera that was asked for, or else a free one."""
        if request.channel:
            return self.require_current(request.channel, request.revision)
        if self._cameras is None or self._channels.launched:
            raise ProtocolError("the node has no cameras to hand out: start it with -c, or the decoder with -i")
        if (name := self.offers.take(now)) is None:
            raise TemporaryRefusal("every camera has a decoder")
        return self._cameras[name]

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
