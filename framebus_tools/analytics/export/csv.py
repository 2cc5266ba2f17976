"""A row for each object."""

import csv
from collections.abc import Iterable
from typing import TextIO

from framebus import Frame
from framebus_tools.analytics.export.sequences import all_objects
from framebus_tools.analytics.spreadsheet import as_text

ENCODING = "utf-8-sig"  # without the mark, Excel takes a file for the local code page
_OF_FRAME = ("channel", "file", "epoch", "frame", "pts", "time", "recorded", "width", "height")
_OF_OBJECT = ("label", "class_id", "score", "x1", "y1", "x2", "y2", "track_id")


def write(frames: Iterable[Frame], file: TextIO, empty_frames: bool) -> None:
    table = csv.writer(file)
    table.writerow(_OF_FRAME + _OF_OBJECT)
    for frame in frames:
        names = as_text(frame.channel), as_text(frame.file or ""), as_text(frame.epoch)
        where = *names, frame.frame, frame.pts, frame.time, frame.recorded, frame.width, frame.height
        objects = all_objects(frame)
        table.writerows((*where, as_text(o.label), o.class_id, o.score, *o.box, o.track_id) for o in objects)
        if empty_frames and not objects:
            table.writerow(where + (None,) * len(_OF_OBJECT))
