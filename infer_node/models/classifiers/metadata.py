"""What the exporters of classifiers state, beyond the metadata that detectors have too."""

from pathlib import Path
from typing import Any

import openvino as ov

from common.errors import UsageError
from infer_node.models.files.labels import labels_in
from infer_node.models.files.metadata import Metadata, read_beside, read_metadata, runtime_info

_FROM_0_TO_1 = {"colour": "RGB", "mean": (0, 0, 0), "scale": (255, 255, 255)}


def read_classifier_metadata(model: ov.Model, path: Path) -> Metadata:
    found, config = read_metadata(model, path), read_beside(path, "config.json")
    if found.task == "classify":  # Ultralytics
        found.convention = dict(_FROM_0_TO_1)
    try:
        _from_geti(runtime_info(model, "model_info"), found, path)
        _from_timm(config, found)
        _from_hugging_face(config, read_beside(path, "preprocessor_config.json"), found)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise UsageError(f"the metadata of {path} makes no sense: {error!r:.200}") from None
    return found


def _from_geti(info: dict[str, str], found: Metadata, path: Path) -> None:
    if info.get("hierarchical", "").lower() == "true":
        raise UsageError(
            f"{path} has hierarchical labels, which framebus does not read: train one model for each level"
        )
    found.multi_label = info.get("multilabel", "").lower() == "true"


def _from_timm(config: dict[str, Any], found: Metadata) -> None:
    if "pretrained_cfg" not in config:
        return
    trained = config["pretrained_cfg"]
    found.task = "classify" if config.get("num_classes") else ""
    found.labels = labels_in(config.get("label_names") or trained.get("label_names"))
    found.size = int(trained["input_size"][2]), int(trained["input_size"][1])
    found.convention["colour"] = "RGB"
    for ours, theirs in (("mean", "mean"), ("scale", "std")):
        found.convention[ours] = ([255 * value for value in trained[theirs]] * 3)[:3]  # a grey model has one value


def _from_hugging_face(config: dict[str, Any], processor: dict[str, Any], found: Metadata) -> None:
    found.multi_label |= config.get("problem_type") == "multi_label_classification"
    if not processor:
        return
    found.convention |= _FROM_0_TO_1
    if processor.get("do_normalize", True) and "image_mean" in processor:
        found.convention["mean"] = [255 * value for value in processor["image_mean"]]
        found.convention["scale"] = [255 * value for value in processor["image_std"]]
    if processor.get("do_flip_channel_order"):
        found.convention["colour"] = "BGR"
    size = (processor.get("do_center_crop") and processor.get("crop_size")) or processor.get("size")
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (int(size["width"]), int(size["height"]))
    found.size = (size, size) if isinstance(size, int) else size or found.size
