"""Reads only the rules of `site.yaml`: each camera's zones, lines and tracker options."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from common.errors import UsageError
from common.options import option_names, pick
from framebus.messages import CHANNEL_PATTERN
from framebus_tools.settings import HistorySettings, TrackerSettings
from framebus_tools.site import keys
from framebus_tools.site.document import Document
from framebus_tools.site.keys import convert, known_entries
from framebus_tools.site.shapes import Rules, rules_of


@dataclass(frozen=True)
class SiteRules:
    """`default` is for a channel that is no camera. `options` are the tracker's keys at the top."""

    cameras: dict[str, Rules] = field(default_factory=dict)
    default: Rules = field(default_factory=Rules)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def channels(self) -> list[str]:
        """The cameras that a node would take. Any other name is a mistake, and may be an address with a password."""
        return [name for name in self.cameras if re.match(CHANNEL_PATTERN, name)]

    def of(self, channel: str) -> Rules:
        return self.cameras.get(channel, self.default)

    def check_camera(self, camera: str | None, path: str | None) -> None:
        """Raises unless `--camera`, if it was given, names a camera of the site at `path`."""
        if not camera or camera in self.cameras:
            return
        if not path:
            raise UsageError("--camera names a camera of a site.yaml, so it needs -c")
        raise UsageError(f"{path} has no camera {camera}. It has: {', '.join(self.channels) or 'none':.200}")


def read_rules(path: str | None, given: Mapping[str, Any]) -> SiteRules:
    """Only what a tracker needs is read, so a service needs none of the passwords. `given` overrides the top."""
    if not path:
        return SiteRules(default=Rules(tracker=pick(TrackerSettings, given)))
    document, cameras = Document(path), {}
    top = known_entries(document.parse(), keys.TOP_KEYS)
    options = {key: convert(key, top[key]) for key in option_names(TrackerSettings, HistorySettings) if key in top}
    for name, value in (top["cameras"].entries() if "cameras" in top else {}).items():
        if value.is_empty:  # as in a file that is half written
            raise value.error("needs a source, or zones or lines", "a camera")
        entries = known_entries(value, keys.CAMERA_KEYS) if value.is_mapping else {}
        own = {key: convert(key, entries[key]) for key in keys.TRACKER_KEYS & entries.keys()}
        cameras[name] = replace(rules_of(entries), tracker=pick(TrackerSettings, {**options, **given, **own}))
    document.require_sound()
    return SiteRules(cameras, Rules(tracker=pick(TrackerSettings, {**options, **given})), options)
