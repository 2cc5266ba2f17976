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
from infer_node.models.labels import labels_in, read_data, read_labels

log = logging.getLogger(__name__)

_FITS = {
    "standard": {"fit": "stretch"},
    "fit_to_window": {"fit": "letterbox", "anchor": "top-left"},
    "fit_to_window_letterbox": {"fit": "letterbox", "anchor": "centre"},
}
_YES = ("yes", "true", "1")


@dataclass
class Metadata:
    """`convention` holds only the fields that were stated, and `size` is (width, height)."""

    model_type: str = ""
    family: str | None = None
    size: tuple[int, int] | None = None
    convention: dict[str, Any] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)


def read_metadata(model: ov.Model, path: Path) -> Metadata:
    """Reads every kind of metadata, the most exact last, so that it overrides the others."""
    found = Metadata()
    try:
        _from_model_api(_section(model, "model_info"), found)
        _from_ultralytics({key: _literal(text) for key, text in _section(model, "framework").items()}, found, path)
        if path.suffix == ".xml":
            _from_ultralytics(_beside(path, "metadata.yaml"), found, path)
        _from_hugging_face(_beside(path, "config.json"), _beside(path, "preprocessor_config.json"), found)
        if saved := _section(model, "framebus"):
            found.family, found.convention = saved["family"], json.loads(saved["convention"])
            found.labels = labels_in(json.loads(saved["labels"]))
    except (ValueError, TypeError, LookupError) as error:
        raise UsageError(f"the metadata of {path} makes no sense: {error!r:.200}") from None
    return found


def write_metadata(model: ov.Model, family: str, convention: Convention, labels: Mapping[int, str]) -> None:
    """Stores the family, convention and labels in the model, so that it loads with no option or extra file."""
    facts = {"family": family, "convention": json.dumps(msgspec.to_builtins(convention)), "labels": json.dumps(labels)}
    for key, text in facts.items():
        model.set_rt_info(text, ["framebus", key])


def companion_files(path: Path) -> list[Path]:
    """The files that may be read along with a model: weights, metadata and labels."""
    weights = [path.with_suffix(suffix) for suffix in (".bin", ".onnx.data", ".onnx_data")]
    metadata = [_metadata_folder(path) / name for name in ("metadata.yaml", "config.json", "preprocessor_config.json")]
    return weights + metadata + _labels_files(path)


def labels_beside(path: Path) -> dict[int, str]:
    """From NAME.txt, or else from the folder's only file with a name such as labels.txt or coco.names."""
    if len(files := _labels_files(path)) != 1:
        return {}
    try:
        labels = read_labels(files[0])
    except UsageError as error:  # it was only a guess that these are labels
        log.warning("took no labels from beside the model: %s", error)
        return {}
    log.info("labels: %s", files[0])
    return labels


def _labels_files(path: Path) -> list[Path]:
    files = sorted(file for file in path.parent.glob("[!.]*") if file.suffix in (".txt", ".names", ".labels"))
    own = [file for file in files if file.stem == path.stem]
    return own or [file for file in files if re.search("(?i)label|classes|names", file.name)]


def _from_model_api(info: dict[str, str], found: Metadata) -> None:
    """Reads `model_info`, which Geti and Ultralytics write. It assumes BGR frames."""
    found.model_type = re.sub(r"^yolov?\d+$", "yolo", info.get("model_type", "").lower())
    found.labels = labels_in(info.get("labels", "").split())
    found.convention |= _FITS.get(info.get("resize_type", ""), {})
    if "pad_value" in info:
        found.convention["padding"] = int(info["pad_value"])
    if "orig_width" in info:
        found.size = int(info["orig_width"]), int(info["orig_height"])
    if info.get("embedded_processing", "").lower() in _YES:  # the graph does its own preprocessing
        found.convention |= {"colour": "BGR", "mean": (0, 0, 0), "scale": (1, 1, 1)}
        return
    if "reverse_input_channels" in info:
        found.convention["colour"] = "RGB" if info["reverse_input_channels"].lower() in _YES else "BGR"
    for name in ("mean", "scale"):
        if values := [float(word) for word in info.get(f"{name}_values", "").replace(",", " ").split()]:
            found.convention[name] = values * 3 if len(values) == 1 else values


def _from_ultralytics(info: dict[str, Any], found: Metadata, path: Path) -> None:
    if "names" not in info:
        return
    if info.get("task", "detect") != "detect":
        raise UsageError(f"{path} is a model for the task {info['task']!r:.40}, and framebus reads only detectors")
    found.model_type, found.labels = "yolo", labels_in(info)
    if re.search("(?i)rt-?detr", str(info.get("description"))):  # its metadata wrongly states YOLO's letterbox
        found.model_type, found.convention = "rt_detr", {}
    if "imgsz" in info:
        found.size = int(info["imgsz"][1]), int(info["imgsz"][0])


def _from_hugging_face(config: dict[str, Any], processor: dict[str, Any], found: Metadata) -> None:
    if "id2label" not in config:
        return
    found.model_type, found.labels = str(config.get("model_type", "")), labels_in(config)
    if isinstance(size := processor.get("size"), dict) and "width" in size:
        found.size = int(size["width"]), int(size["height"])
    if processor.get("do_normalize") and "image_mean" in processor:
        found.convention["mean"] = [255 * value for value in processor["image_mean"]]
        found.convention["scale"] = [255 * value for value in processor["image_std"]]


def _section(model: ov.Model, name: str) -> dict[str, str]:
    with suppress(RuntimeError, TypeError, AttributeError):
        return {key: _text(value) for key, value in model.get_rt_info(name).astype(dict).items()}
    return {}


def _text(value: object) -> str:
    return str(value.value if isinstance(value, ov.OVAny) else value)


def _literal(text: str) -> object:
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text


def _beside(path: Path, name: str) -> dict[str, Any]:
    file = _metadata_folder(path) / name
    data = read_data(file) if file.is_file() else None
    return data if isinstance(data, dict) else {}


def _metadata_folder(path: Path) -> Path:
    """The model's own, or the one above an `onnx` folder, where Hugging Face keeps its exports."""
    return path.parent.parent if path.parent.name == "onnx" else path.parent
