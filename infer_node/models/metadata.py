"""What a model says about itself: in IR runtime info, in ONNX metadata, and in the files beside it."""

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
    """Where two sources speak of one thing, the later is the more exact."""
    found = Metadata()
    try:
        _from_model_api(_section(model, "model_info"), found)
        _from_ultralytics({key: _literal(text) for key, text in _section(model, "framework").items()}, found, path)
        if path.suffix == ".xml":
            _from_ultralytics(_beside(path, "metadata.yaml"), found, path)
        _from_hugging_face(_beside(path, "config.json"), _beside(path, "preprocessor_config.json"), found)
        if ours := _section(model, "framebus"):
            found.family, found.convention = ours["family"], json.loads(ours["convention"])
            found.labels = labels_in(json.loads(ours["labels"]))
    except (ValueError, TypeError, LookupError) as error:
        raise UsageError(f"the metadata of {path} makes no sense: {error!r:.200}") from None
    return found


def write_metadata(model: ov.Model, family: str, convention: Convention, labels: Mapping[int, str]) -> None:
    """So that a model that we save needs no option, and no file beside it."""
    facts = {"family": family, "convention": json.dumps(msgspec.to_builtins(convention)), "labels": json.dumps(labels)}
    for key, text in facts.items():
        model.set_rt_info(text, ["framebus", key])


def labels_beside(path: Path) -> dict[int, str]:
    """From NAME.txt, or else from the folder's only file with a name such as labels.txt or coco.names."""
    files = [file for file in path.parent.glob("[!.]*") if file.suffix in (".txt", ".names", ".labels")]
    own = [file for file in files if file.stem == path.stem]
    files = own or [file for file in files if re.search("(?i)label|classes|names", file.name)]
    if len(files) != 1:
        return {}
    try:
        labels = read_labels(files[0])
    except UsageError as error:  # it was only a guess that these are labels
        log.warning("took no labels from beside the model: %s", error)
        return {}
    log.info("labels: %s", files[0])
    return labels


def _from_model_api(info: dict[str, str], found: Metadata) -> None:
    """Geti and Ultralytics write this. Its frames start out as BGR."""
    found.model_type = re.sub(r"^yolov?\d+$", "yolo", info.get("model_type", "").lower())
    found.labels = labels_in(info.get("labels", "").split())
    found.convention |= _FITS.get(info.get("resize_type", ""), {})
    if "pad_value" in info:
        found.convention["padding"] = int(info["pad_value"])
    if "orig_width" in info:
        found.size = int(info["orig_width"]), int(info["orig_height"])
    if info.get("embedded_processing", "").lower() in _YES:  # the rest is in the graph already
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
    if re.search("(?i)rt-?detr", str(info.get("description"))):  # its exporter states YOLO's letterbox all the same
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
    """Hugging Face keeps its exports one folder down."""
    folder = path.parent.parent if path.parent.name == "onnx" else path.parent
    data = read_data(folder / name) if (folder / name).is_file() else None
    return data if isinstance(data, dict) else {}
