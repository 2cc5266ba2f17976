"""Lists a folder. Each entry below it is an image, a video, or left out for a reason that the log gives."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from decoder_node import watchdog
from decoder_node.sources.file_types import FileType, classify, suffix_of

log = logging.getLogger(__name__)

_SYSTEM_FOLDERS = ("@eaDir", "__MACOSX")
_PREVIEWS = {"lrf", "lrv", "thm"}  # what action cameras and drones keep beside each video
_NO_MEDIA = "it is no video or image"
_MAX_NAMED = 100  # of the files that are no media, since a data set may have one for each image


class Entry(NamedTuple):
    """`reason` says why an entry is neither an image nor a video."""

    path: str
    kind: FileType | Literal["unreadable"]
    reason: str = ""


def scan(folder: str) -> list[Entry]:
    """A folder's files come before its subfolders, and 2 comes before 10."""
    from natsort import natsort_keygen  # most decoders list no folder

    natural, prefix = natsort_keygen(), os.path.join(folder, "")

    def order(entry: Entry) -> list[object]:
        watchdog.progress.set()
        *parents, name = entry.path.removeprefix(prefix).split(os.sep)
        return [*((1, natural(parent), parent) for parent in parents), (0, natural(name), name)]

    return sorted(_walk(folder), key=order)


def images_in(root: str) -> list[str]:
    """The images below a folder, or else the one file."""
    return [entry.path for entry in scan(root) if entry.kind == "image"] if os.path.isdir(root) else [root]


def log_left_out(entries: Iterable[Entry]) -> None:
    counts: Counter[str] = Counter()
    for entry in entries:
        if entry.kind == "other":
            counts[entry.reason] += 1
            if entry.reason != _NO_MEDIA or counts[_NO_MEDIA] <= _MAX_NAMED:
                log.info("left out %s: %s", entry.path, entry.reason)
    if counts[_NO_MEDIA] > _MAX_NAMED:
        log.info("left out %d more files that are no video or image", counts[_NO_MEDIA] - _MAX_NAMED)


def _walk(root: str) -> Iterator[Entry]:
    """Links are followed last, so that a file which is there by its own name is listed by that name."""
    real_root = os.path.realpath(root)
    listed: dict[str, str] = {}  # the path by which each real path was reached
    waiting, links = deque([(root, real_root)]), deque[str]()
    while waiting or links:
        watchdog.progress.set()
        path, real = waiting.pop() if waiting else (links[0], os.path.realpath(links.popleft()))
        if real in listed:
            yield Entry(path, "other", f"it is the same as {listed[real]}")
        elif real_root.startswith(os.path.join(real, "")):
            yield Entry(path, "other", "it is a link to a folder that holds this one")
        elif not os.path.isdir(path):
            listed[real] = path
            yield _file(path)
        else:
            listed[real] = path
            try:
                children = _children(path)
            except OSError as error:
                yield Entry(path, "unreadable", error.strerror or "")
                continue
            for child in children:
                if reason := _why_not(child.name):
                    yield Entry(child.path, "other", reason)
                elif child.is_symlink():
                    links.append(child.path)
                else:
                    waiting.append((child.path, os.path.join(real, child.name)))


def _children(folder: str) -> list[os.DirEntry[str]]:
    children = []
    with os.scandir(folder) as entries:
        for entry in entries:
            watchdog.progress.set()
            children.append(entry)
    return sorted(children, key=lambda child: child.name)  # so that the same link wins on every run


def _why_not(name: str) -> str:
    if name.startswith("._"):  # macOS keeps one beside each file
        return _NO_MEDIA
    if name.startswith(".") or name in _SYSTEM_FOLDERS:
        return "it is hidden"
    return "it is a camera's preview of another file" if suffix_of(name) in _PREVIEWS else ""


def _file(path: str) -> Entry:
    """A file that cannot be opened is classified by its name, and fails later, when it is played."""
    if os.path.exists(path) and not os.path.isfile(path):
        return Entry(path, "other", "it is a pipe, a socket or a device")
    kind = classify(path)
    return Entry(path, kind, _NO_MEDIA if kind == "other" else "")
