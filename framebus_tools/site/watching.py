"""A site, kept up to date as its file is edited."""

import hashlib
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import fields

from common.errors import UsageError
from common.protocol import Camera
from decoder_node.settings import DecoderSettings
from framebus_tools.site.reading import Site, read_shapes, read_site

log = logging.getLogger(__name__)

_CALLS_A_RETRY = 8


def owner(camera: str, shards: int) -> int:
    """Rendezvous hashing: when a shard is added, only the cameras that it wins move. Every release must agree on it."""
    return max(range(shards), key=lambda shard: hashlib.sha256(f"{shard}/{camera}".encode()).digest())


class Watcher:
    """One host's share of the cameras."""

    def __init__(self, site: Site, shard: str | None) -> None:
        match = re.fullmatch(r"(\d{1,3})/(\d{1,3})", shard or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError(f"--shard {shard} must be I/N, with I from 0 to N - 1")
        self._shard, self._shards = int(match[1]), int(match[2])
        self._site = site
        self._seen: list[object] | None = None  # so the first calls catch an edit that was made during start-up
        self._loaded: list[object] | None = None
        self._complaint, self._calls = "", 0

    def new_cameras(self) -> Mapping[str, Camera] | None:
        """Call it a few times a second. The first call gives the cameras, and later ones do after an edit."""
        self._calls += 1
        state = [_stamp(path) for path in self._site.files]
        settled, self._seen = state == self._seen, state  # an editor may be half way through writing
        # What was wrong may be a secret file that has since appeared, so a bad edit is read again now and then.
        due = state != self._loaded or (self._complaint and self._calls % _CALLS_A_RETRY == 0)
        if settled and due:
            self._loaded = state
            if not self._reload():
                return None
        elif self._calls > 1:
            return None
        return {name: camera for name, camera in self._site.cameras.items() if owner(name, self._shards) == self._shard}

    def _reload(self) -> bool:
        before, path = self._site, self._site.files[0]
        try:
            self._site = site = read_site(path)
        except UsageError as error:
            if str(error) != self._complaint:
                log.error("the configuration stays as it was: %s", error)
            self._complaint = str(error)
            return False
        self._complaint = ""
        fixed = (site.options.keys() | before.options.keys()) - {item.name for item in fields(DecoderSettings)}
        if waiting := sorted(key for key in fixed if before.options.get(key) != site.options.get(key)):
            log.warning("%s: a change of %s takes effect at the next start", path, ", ".join(waiting))
        changed = [name for name in before.cameras | site.cameras if before.cameras.get(name) != site.cameras.get(name)]
        if changed:
            log.info("%s was edited, which affects %s", path, ", ".join(changed))
        return bool(changed)


def _stamp(path: str) -> object:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


class ShapeWatcher:
    """Each camera's zones and lines, as the file has them now. A bad edit changes nothing."""

    def __init__(self, path: str | None) -> None:
        self._path, self._loaded = path, path and _stamp(path)
        self.shapes = read_shapes(path) if path else {}

    def refresh(self) -> None:
        if self._path and (stamp := _stamp(self._path)) != self._loaded:
            self._loaded = stamp
            try:
                self.shapes = read_shapes(self._path)
            except UsageError as error:
                log.error("the zones and lines stay as they were: %s", error)
