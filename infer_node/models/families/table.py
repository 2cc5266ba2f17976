"""The table of families."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from types import ModuleType

from infer_node.models.families.boxes_labels import BoxesLabels
from infer_node.models.families.detr import Detr
from infer_node.models.families.rt_detr import RtDetr
from infer_node.models.families.ssd import Ssd
from infer_node.models.families.yolo.end_to_end import YoloEndToEnd
from infer_node.models.families.yolo.pose import YoloEndToEndPose, YoloV8Pose
from infer_node.models.families.yolo.segment import YoloEndToEndSegment, YoloV8Segment
from infer_node.models.families.yolo.v5 import YoloV5
from infer_node.models.families.yolo.v6 import YoloV6
from infer_node.models.families.yolo.v8 import YoloV8
from infer_node.models.families.yolo.yolox import YoloX
from infer_node.models.family import Family

ENTRY_POINT_GROUP = "framebus.families"
_OURS: list[type[Family]] = [
    *(Ssd, BoxesLabels, YoloX, YoloV5, YoloV6, YoloV8, YoloEndToEnd, Detr, RtDetr),
    *(YoloV8Pose, YoloEndToEndPose, YoloV8Segment, YoloEndToEndSegment),
]


def all_families() -> dict[str, Family]:
    """New instances, since a plug-in may remember things about its model."""
    families = {family.name: family for family in (cls() for cls in _OURS)}
    for name, cls in _plug_ins().items():
        try:
            family = cls()
            families[family.name] = family
        except Exception as error:
            logging.warning("cannot load the family %s: %r", name, error)
    return families


def is_plug_in(family: Family) -> bool:
    return type(family) not in _OURS


@cache
def _plug_ins() -> dict[str, type[Family]]:
    classes = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            with _without_our_common():
                classes[f"{entry.name} from {entry.value}"] = entry.load()
        except Exception as error:  # someone else's code must not take the other families down
            logging.warning("cannot load the family %s from %s: %r", entry.name, entry.value, error)
    return classes


@contextmanager
def _without_our_common() -> Iterator[None]:
    """So that a plug-in can import a package `common` of its user's."""

    def take_out() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "common"}

    ours = take_out()
    try:
        yield
    finally:
        take_out()
        sys.modules.update(ours)
