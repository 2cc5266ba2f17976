"""`framebus models`: the catalogue, or what framebus makes of one model."""

import infer_node  # noqa: F401  (turns the telemetry off)

# isort: split
import openvino as ov

from common.errors import UsageError
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.classifiers.heads import Classes, Text
from infer_node.models.classifiers.loading import load_classifier
from infer_node.models.detector import Detector
from infer_node.models.families.table import all_families
from infer_node.models.files.catalogue import ENTRIES
from infer_node.models.loading import WrongRole, load_detector
from infer_node.settings import ClassifierSettings, ModelSettings


def list_catalogue() -> None:
    for secondary, heading in ((False, "Detectors, for -m"), (True, "\nSecondary models, for --secondary")):
        print(heading)
        for name, entry in ENTRIES.items():
            if bool(entry.kind) == secondary:
                megabytes = sum(file.size for file in entry.files) / 1e6
                print(f"  {name}{' *' * (not entry.download_tested)}")
                print(f"      {entry.about}. {megabytes:.0f} MB, {entry.licence}")
    print(f"\n* Its download is untested.\nFamilies: {', '.join(all_families())}")


def describe(settings: ModelSettings) -> None:
    network = _load(settings)
    facts = _detector_facts(network) if isinstance(network, Detector) else _classifier_facts(network)
    facts["batch size"] = f"only {network.fixed_batch}" if network.fixed_batch else "any (checked)"
    print(network, *(f"{name}: {fact}" for name, fact in facts.items()), sep="\n")


def _load(settings: ModelSettings) -> Detector | Classifier:
    try:
        return load_detector(ov.Core(), settings, batch_size=2)
    except UsageError as error:
        if settings.family:
            raise
        as_detector = error
    try:
        return load_classifier(ov.Core(), ClassifierSettings(**vars(settings)), batch_size=2)
    except UsageError as error:
        if isinstance(as_detector, WrongRole):
            raise
        if isinstance(error, WrongRole) or str(error) == str(as_detector):
            raise as_detector from None
        raise UsageError(f"{as_detector}. As a secondary model: {error}") from None


def _detector_facts(detector: Detector) -> dict[str, str]:
    facts = {
        "outputs": ", ".join(f"{name} {list(shape)}" for name, shape in detector.signature.outputs.items()),
        "NMS": "none needed" if detector.nms_iou is None else f"at IoU {detector.nms_iou:g}",
        "labels": ", ".join(f"{class_id} {label}" for class_id, label in detector.labels.items()) or "none",
    }
    if detector.signature.keypoints:
        facts["keypoints"] = str(detector.signature.keypoints[0])
    if detector.has_masks:
        facts["masks"] = "one for each object"
    return facts


def _classifier_facts(classifier: Classifier) -> dict[str, str]:
    labelled = (head for head in classifier.heads if isinstance(head, Classes | Text))
    labels = {f"labels of {head.name}": ", ".join(filter(None, head.labels)) for head in labelled}
    return {"use": "a secondary model, for --secondary", **labels}
