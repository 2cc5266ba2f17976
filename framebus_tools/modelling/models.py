"""`framebus models`: the catalogue, or what framebus makes of one model."""

import infer_node  # noqa: F401  (turns the telemetry off)

# isort: split
import openvino as ov
from rich.console import Console
from rich.table import Table

from infer_node.models.catalogue import ENTRIES
from infer_node.models.families.table import all_families
from infer_node.models.loading import load_detector
from infer_node.settings import ModelSettings


def list_catalogue() -> None:
    table = Table("name", "finds", "MB", "licence", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for name, entry in ENTRIES.items():
        megabytes = sum(file.size for file in entry.files) / 1e6
        table.add_row(name + " *" * (not entry.download_tested), entry.about, f"{megabytes:.0f}", entry.licence)
    Console(highlight=False).print(table)
    print(f"\n* Its download is untested.\nFamilies: {', '.join(all_families())}")


def describe(settings: ModelSettings) -> None:
    detector = load_detector(ov.Core(), settings, batch_size=2)
    facts = {
        "outputs": ", ".join(f"{name} {list(shape)}" for name, shape in detector.signature.outputs.items()),
        "NMS": "none needed" if detector.nms_iou is None else f"at IoU {detector.nms_iou:g}",
        "batch size": f"only {detector.fixed_batch}" if detector.fixed_batch else "any (checked)",
        "labels": ", ".join(f"{class_id} {label}" for class_id, label in detector.labels.items()) or "none",
    }
    if detector.signature.keypoints:
        facts["keypoints"] = str(detector.signature.keypoints[0])
    if detector.has_masks:
        facts["masks"] = "one for each object"
    print(detector, *(f"{name}: {fact}" for name, fact in facts.items()), sep="\n")
