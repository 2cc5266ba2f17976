"""Reads a model's metadata: from IR runtime info, ONNX metadata, and the files beside the model."""

import ast
import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import openvino as ov

from common.errors import UsageError
from infer_node.models.family import Convention
from infer_node.models.files.companions import labels_files, metadata_folder
from infer_node.models.files.labels import labels_in, read_data, read_labels

log = logging.getLogger(__name__)

_FITS = {
    "standard": {"fit": "stretch"},
    "fit_to_window": {"fit": "letterbox", "anchor": "top-left"},
    "fit_to_window_letterbox": {"fit": "letterbox", "anchor": "centre"},
}
_YES = ("yes", "true", "1")
_GETI_KEYS = {"otx_version", "getitune_version", "task_type", "label_ids", "label_info"}


@dataclass
class Metadata:
    """`convention` holds only the fields that were stated, and `size` is (width, height).

    The converter may have built scaling or a swap of red and blue into the graph. `intensity_mode` is set if the model
    wants its pixels scaled in a way that no mean and scale express.
    """

    model_type: str = ""
    family: str | None = None
    size: tuple[int, int] | None = None
    convention: dict[str, Any] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)
    nms_iou: float | None = None
    graph_scales: bool = False
    graph_swaps: bool = False
    intensity_mode: str = ""
    task: str = ""
    multi_label: bool = False
    keypoints: tuple[int, int] | None = None


def read_metadata(model: ov.Model, path: Path) -> Metadata:
    """Reads every kind of metadata, the most exact last, so that it overrides the others."""
    found = Metadata()
    try:
        onnx = runtime_info(model, "framework")
        _from_converter(runtime_info(model, "conversion_parameters"), found)
        in_onnx = {key.split()[-1]: text for key, text in onnx.items() if key.startswith("model_info ")}
        _from_model_api(in_onnx | runtime_info(model, "model_info"), found)
        _from_ultralytics({key: _literal(text) for key, text in onnx.items()}, found)
        if path.suffix == ".xml":
            _from_ultralytics(read_beside(path, "metadata.yaml"), found)
        _from_hugging_face(read_beside(path, "config.json"), read_beside(path, "preprocessor_config.json"), found)
        if saved := runtime_info(model, "framebus"):
            found.family, found.convention = saved["family"], json.loads(saved["convention"])
            found.labels, found.intensity_mode = labels_in(json.loads(saved["labels"])), ""
            found.keypoints = _keypoint_shape(json.loads(saved.get("keypoints", "null")))
    except (ValueError, TypeError, LookupError) as error:
        raise UsageError(f"the metadata of {path} makes no sense: {error!r:.200}") from None
    return found


def write_metadata(
    model: ov.Model,
    family: str,
    convention: Convention,
    labels: Mapping[int, str],
    keypoints: tuple[int, int] | None = None,
) -> None:
    """Stores the family, convention and labels in the model, so that it loads with no option or extra file."""
    facts = {"family": family, "convention": json.dumps(msgspec.to_builtins(convention)), "labels": json.dumps(labels)}
    if keypoints:
        facts["keypoints"] = json.dumps(keypoints)
    for key, text in facts.items():
        model.set_rt_info(text, ["framebus", key])


def labels_beside(path: Path) -> dict[int, str]:
    """From NAME.txt, or else from the folder's only file with a name such as labels.txt or coco.names."""
    if len(files := labels_files(path)) != 1:
        return {}
    try:
        labels = read_labels(files[0])
    except UsageError as error:  # it was only a guess that these are labels
        log.warning("took no labels from beside the model: %s", error)
        return {}
    log.info("labels: %s", files[0])
    return labels


def _from_converter(options: dict[str, str], found: Metadata) -> None:
    """Reads the options that Model Optimizer was run with."""
    numbers = re.findall(r"(?<![\w.])\d+\.?\d*", f"{options.get('scale', '')} {options.get('scale_values', '')}")
    found.graph_scales = any(float(number) > 1 for number in numbers)
    found.graph_swaps = options.get("reverse_input_channels", "").lower() in _YES


def _from_model_api(info: dict[str, str], found: Metadata) -> None:
    """Reads `model_info`, which Geti, OTX and Ultralytics write."""
    found.model_type = re.sub(r"^yolov?\d+$", "yolo", info.get("model_type", "").lower())
    names = info.get("labels", "").split()
    placeholder = bool(names) and names[0].endswith("_empty_lbl")  # Geti's mask models do not count it
    found.labels = labels_in(names[placeholder:])
    found.convention |= _FITS.get(info.get("resize_type", ""), {})
    if "pad_value" in info:
        found.convention["padding"] = int(info["pad_value"])
    if "orig_width" in info:
        found.size = int(info["orig_width"]), int(info["orig_height"])
    if info.get("nms_execute", "").lower() in _YES:
        found.nms_iou = float(info.get("iou_threshold", 0.5))
    embedded = info.get("embedded_processing", "").lower() in _YES  # the graph does its own preprocessing
    if colour := _colour_order(info, found.model_type, embedded):
        found.convention["colour"] = colour
    if embedded:
        found.convention |= {"mean": (0, 0, 0), "scale": (1, 1, 1)}
    else:
        _read_scaling(info, found)


def _colour_order(info: dict[str, str], model_type: str, embedded: bool) -> str | None:
    """`reverse_input_channels` is relative to what its writer feeds: RGB for Geti and OTX, and BGR for the others."""
    reverse = info.get("reverse_input_channels", "").lower()
    early_otx = model_type == "ssd" and not embedded and bool(reverse)
    geti = early_otx or bool(_GETI_KEYS & info.keys())
    fed, reversed_ = ("RGB", "BGR") if geti else ("BGR", "RGB")
    if embedded:
        return fed
    if reverse in _YES:
        return "RGB" if model_type == "yolo" else reversed_  # Geti may keep the flag that Ultralytics sets
    return fed if geti or reverse else None


def _read_scaling(info: dict[str, str], found: Metadata) -> None:
    """With `scale_to_unit`, the mean and the scale are for pixels of 0 to 1."""
    mode, unit = info.get("intensity_mode", "none"), 1.0
    if mode == "scale_to_unit":
        unit = float(info.get("intensity_max_value", 255)) if info.get("input_dtype", "u8") == "u8" else 255
        found.convention["scale"] = [unit] * 3
    elif mode != "none":
        found.intensity_mode = mode
    for name in ("mean", "scale"):
        if values := [unit * float(word) for word in info.get(f"{name}_values", "").replace(",", " ").split()]:
            found.convention[name] = values * 3 if len(values) == 1 else values


def _from_ultralytics(info: dict[str, Any], found: Metadata) -> None:
    if "names" not in info:
        return
    found.task = str(info.get("task", "detect"))
    found.keypoints = _keypoint_shape(info.get("kpt_shape")) if found.task == "pose" else None
    found.model_type, found.labels = "yolo", labels_in(info)
    if re.search("(?i)rt-?detr", f"{info.get('description')} {info.get('head')}"):
        found.model_type, found.convention = "rt_detr", {}  # its metadata wrongly states YOLO's letterbox
    if "imgsz" in info:
        found.size = int(info["imgsz"][1]), int(info["imgsz"][0])


def _keypoint_shape(stated: Any) -> tuple[int, int] | None:
    if stated is None:
        return None
    count, values = map(int, stated)
    if count < 1 or values not in (2, 3):
        raise ValueError(f"kpt_shape must be [keypoints, 2 or 3], and is {stated}")
    return count, values


def _from_hugging_face(config: dict[str, Any], processor: dict[str, Any], found: Metadata) -> None:
    if "id2label" not in config:
        return
    found.model_type, found.labels = str(config.get("model_type", "")), labels_in(config)
    if isinstance(size := processor.get("size"), dict) and "width" in size:
        found.size = int(size["width"]), int(size["height"])
    if processor.get("do_normalize") and "image_mean" in processor:
        found.convention["mean"] = [255 * value for value in processor["image_mean"]]
        found.convention["scale"] = [255 * value for value in processor["image_std"]]


def runtime_info(model: ov.Model, name: str) -> dict[str, str]:
    with suppress(RuntimeError, TypeError, AttributeError):
        return {key: _text(value) for key, value in model.get_rt_info(name).astype(dict).items()}
    return {}


def _text(value: object) -> str:
    return str(value.value if isinstance(value, ov.OVAny) else value)


def _literal(text: str) -> object:
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text


def read_beside(path: Path, name: str) -> dict[str, Any]:
    file = metadata_folder(path) / name
    data = read_data(file) if file.is_file() else None
    return data if isinstance(data, dict) else {}
