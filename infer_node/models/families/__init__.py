"""The families of detectors: ours, a file each, and those that other packages offer."""

import logging
from importlib.metadata import entry_points

from infer_node.models.families.boxes_labels import BoxesLabels
from infer_node.models.families.detr import Detr
from infer_node.models.families.rt_detr import RtDetr
from infer_node.models.families.ssd import Ssd
from infer_node.models.families.yolo_end_to_end import YoloEndToEnd
from infer_node.models.families.yolov5 import YoloV5
from infer_node.models.families.yolov8 import YoloV8
from infer_node.models.families.yolox import YoloX
from infer_node.models.family import Family

ENTRY_POINT_GROUP = "framebus.families"


def all_families() -> dict[str, Family]:
    ours: list[Family] = [Ssd(), BoxesLabels(), YoloX(), YoloV5(), YoloV8(), YoloEndToEnd(), Detr(), RtDetr()]
    families = {family.name: family for family in ours}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            family = entry.load()()
            families[family.name] = family
        except Exception as error:  # someone else's code must not take the other families down
            logging.warning("cannot load the family %s from %s: %r", entry.name, entry.value, error)
    return families
