"""A site, kept up to date as its file is edited. A bad edit changes nothing."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields

from common.bus.protocol import Camera
from common.errors import UsageError
from decoder_node.settings import DecoderSettings
from framebus_tools.site.reading import Site, read_shapes, read_site
from framebus_tools.site.sharding import Shard
from infer_node.models.labels import class_ids

log = logging.getLogger(__name__)

_CALLS_A_RETRY = 8


class Watcher:
    """One host's share of the cameras."""

    def __init__(self, site: Site, shard: str | None) -> None:
        self._site, self._shard, self._files = site, Shard.parse(shard), _Files()
        self._complaint, self._calls = "", 0

    def new_cameras(self, labels: Mapping[int, str] | None) -> Mapping[str, Camera] | None:
        """Call it a few times a second. The first call gives the cameras, and later ones do after an edit."""
        self._calls += 1
        # What was wrong may be a secret file that has since appeared, so a bad edit is read again now and then.
        due = self._files.have_changed(self._site.files) or (self._complaint and self._calls % _CALLS_A_RETRY == 0)
        if self._calls == 1:
            _check_classes(self._site, labels)
        elif not (due and self._reload(labels)):
            return None
        return {name: camera for name, camera in self._site.cameras.items() if self._shard.has(name)}

    def _reload(self, labels: Mapping[int, str] | None) -> bool:
        before, path = self._site, self._site.files[0]
        try:
            _check_classes(site := read_site(path), labels)
        except UsageError as error:
            if str(error) != self._complaint:
                log.error("the configuration stays as it was: %s", error)
            self._complaint = str(error)
            return False
        self._site, self._complaint = site, ""
        fixed = (site.options.keys() | before.options.keys()) - {item.name for item in fields(DecoderSettings)}
        if waiting := sorted(key for key in fixed if before.options.get(key) != site.options.get(key)):
            log.warning("%s: a change of %s takes effect at the next start", path, ", ".join(waiting))
        changed = [name for name in before.cameras | site.cameras if before.cameras.get(name) != site.cameras.get(name)]
        if changed:
            log.info("%s was edited, which affects %s", path, ", ".join(changed))
        return bool(changed)


class ShapeWatcher:
    """Each camera's zones and lines."""

    def __init__(self, path: str | None) -> None:
        self._path, self._files = path, _Files()
        self.shapes = read_shapes(path) if path else {}

    def refresh(self) -> None:
        if self._path and self._files.have_changed([self._path]):
            try:
                self.shapes = read_shapes(self._path)
            except UsageError as error:
                log.error("the zones and lines stay as they were: %s", error)


class _Files:
    """They count as changed at first too, which catches an edit that was made during start-up."""

    def __init__(self) -> None:
        self._seen: object = None
        self._reported: object = None

    def have_changed(self, paths: Iterable[str]) -> bool:
        """Only once they are the same in two calls: an editor may be half way through writing."""
        state = [_stamp(path) for path in paths]
        changed, self._seen = self._seen == state != self._reported, state
        if changed:
            self._reported = state
        return changed


def _check_classes(site: Site, labels: Mapping[int, str] | None) -> None:
    for name, camera in site.cameras.items():
        try:
            if labels is not None and "classes" in camera.own:
                class_ids(labels, camera.own["classes"])
        except UsageError as error:
            raise UsageError(f"{site.files[0]}: cameras.{name}.classes is wrong: {error}") from None


def _stamp(path: str) -> object:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns
