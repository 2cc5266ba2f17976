"""A row for each object."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TextIO

from common.errors import UsageError
from framebus import Detection, Frame
from framebus_tools.analytics.export.details import Details, frame_runs
from framebus_tools.analytics.export.sequences import Sequence, all_objects
from framebus_tools.analytics.spreadsheet import as_text

ENCODING = "utf-8-sig"  # without the mark, Excel takes a file for the local code page
_OF_FRAME = ("channel", "file", "epoch", "frame", "pts", "time", "recorded", "width", "height")
_OF_OBJECT = ("label", "class_id", "score", "x1", "y1", "x2", "y2", "track_id")
_MAX_ATTRIBUTES = 4096


def write(sequences: list[Sequence], file: TextIO, empty_frames: bool) -> None:
    table, more = csv.writer(file), _DetailColumns(Details.union(each.details for each in sequences))
    table.writerow(header := (*_OF_FRAME, *_OF_OBJECT, *more.titles()))
    for frame in chain(*sequences):
        names = as_text(frame.channel), as_text(frame.file or ""), as_text(frame.epoch)
        where = *names, frame.frame, frame.pts, frame.time, frame.recorded, frame.width, frame.height
        objects = all_objects(frame)
        table.writerows(
            (*where, as_text(o.label), o.class_id, o.score, *o.box, o.track_id, *more.cells(o, frame)) for o in objects
        )
        if empty_frames and not objects:
            table.writerow(where + (None,) * (len(header) - len(where)))


class _DetailColumns:
    """Only for what the results have."""

    def __init__(self, details: Details) -> None:
        if len(details.attributes) > _MAX_ATTRIBUTES:
            raise UsageError(f"the results have more attributes than the limit of {_MAX_ATTRIBUTES}: export them apart")
        self._details, self._names = details, sorted(details.attributes)
        self._points = max(details.keypoints.values(), default=0)

    def titles(self) -> Iterable[str]:
        yield from (as_text(f"{name}_{part}") for name in self._names for part in ("label", "score"))
        yield from (f"keypoint_{index}_{part}" for index in range(self._points) for part in ("x", "y", "score"))
        yield from ("mask_area", "mask") * self._details.has_masks
        yield from ("embedding",) * self._details.has_embeddings

    def cells(self, item: Detection, frame: Frame) -> Iterator[object]:
        for name in self._names:
            yield from (as_text(each.label), each.score) if (each := item.attributes.get(name)) else (None, None)
        yield from chain(*(points := item.keypoints or ()))
        yield from (None, None, None) * (self._points - len(points))
        if mask := item.mask:
            yield sum(frame_runs(mask, frame)[1::2])
            yield _json({"box": mask.box, "size": mask.size, "counts": mask.counts})
        elif self._details.has_masks:
            yield from (None, None)
        if self._details.has_embeddings:
            yield item.embedding and _json(item.embedding)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
