"""COCO's JSON: a list of results to score against a ground truth, or a data set of its own."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, count
from typing import Any, TextIO

from common.errors import UsageError
from framebus import Detection, Frame, Keypoint
from framebus_tools.analytics.drawing import JOINTS, SKELETON, VISIBLE
from framebus_tools.analytics.export.coco_ids import CocoIds, GroundTruth, Id, file_name, number_of
from framebus_tools.analytics.export.details import Details, frame_runs
from framebus_tools.analytics.export.sequences import Sequence, all_objects

log = logging.getLogger(__name__)

_Map = dict[str, Any]
_NO_POINT = Keypoint(0, 0, 0)


def write(sequences: list[Sequence], file: TextIO, annotations: str | None, dataset: bool) -> None:
    details = Details.union(each.details for each in sequences)
    if annotations:
        matching = _Matching(truth := GroundTruth(annotations), details)
        written = _write_list(matching.results(chain(*sequences)), file)
        matching.report_mismatches(truth, written)
    elif dataset:
        written = _write_dataset(sequences, details, file)
    elif all(number_of(next(iter(sequence))) is not None for sequence in sequences):
        written = _write_list(_Matching(CocoIds(), details).results(chain(*sequences)), file)
    else:
        log.info("these frames have no image ids, so this is a whole data set. To score them, give --annotations")
        written = _write_dataset(sequences, details, file)
    file.write("\n")
    if not written:
        log.warning("there is no object in the results, so pycocotools cannot score them")


class _Matching:
    """Gives results their ids, and keeps account of what has none."""

    def __init__(self, ids: CocoIds | GroundTruth, details: Details) -> None:
        self._image, self._category, self._details = ids.image, cache(ids.category), details
        self._images: dict[Id, str] = {}
        self._unknown_images: list[str] = []
        self._unknown_labels: Counter[str] = Counter()

    def results(self, frames: Iterable[Frame]) -> Iterator[_Map]:
        for frame in frames:
            name = file_name(frame)
            if (image_id := self._image(frame)) is None:
                self._unknown_images.append(name)
                continue
            if other := self._images.get(image_id):
                raise UsageError(f"{other} and {name} would both be image {image_id}: export them apart")
            self._images[image_id] = name
            for item in all_objects(frame):
                if (category_id := self._category(item.label)) is None:
                    self._unknown_labels[item.label] += 1
                else:
                    yield _result(item, image_id, category_id) | _details(item, frame, self._details)

    def report_mismatches(self, truth: GroundTruth, written: int) -> None:
        """Warns of, or refuses, each mismatch with the ground truth that would make the score too low."""
        path, images, labels = truth.path, self._unknown_images, ", ".join(self._unknown_labels)
        if not self._images:
            raise UsageError(f"{path} has none of these images: it has {truth.example}, and not {images[0]}")
        if labels and not written:
            raise UsageError(f"{path} has no category for any of these labels: {labels:.200}")
        if images:
            log.warning("images that are not in %s are left out: %d, such as %s", path, len(images), images[0])
        if labels:
            log.warning("%d objects have no category, and are left out: %.200s", self._unknown_labels.total(), labels)
        if lacking := truth.image_count - len(self._images):
            log.warning("%d of the images in %s were not analysed, and score as misses", lacking, path)
        if resized := truth.resized:
            log.warning("%d of the images have another size in %s, such as %s", len(resized), path, resized[0])


def _write_dataset(sequences: list[Sequence], details: Details, file: TextIO) -> int:
    """Returns the number of objects."""
    categories: dict[str, int] = {}
    file.write('{"info": {"description": "Detections from framebus"}, "licenses": [],\n"images": ')
    _write_list(_images(chain(*sequences)), file)
    file.write(',\n"annotations": ')
    written = _write_list(_annotations(chain(*sequences), details, categories), file)
    file.write(',\n"categories": ')
    _write_list((_category(number, name, details.keypoints[name]) for name, number in categories.items()), file)
    file.write("}")
    return written


def _images(frames: Iterable[Frame]) -> Iterator[_Map]:
    names: set[str] = set()
    for image_id, frame in enumerate(frames, 1):
        if (name := file_name(frame)) in names:
            raise UsageError(f"{name} is in the results twice: export them apart")
        names.add(name)
        yield {"id": image_id, "file_name": name, "width": frame.width, "height": frame.height}


def _category(number: int, name: str, points: int) -> _Map:
    category = {"id": number, "name": name}
    if points == len(JOINTS):
        return category | {"keypoints": JOINTS, "skeleton": [[one + 1, other + 1] for one, other in SKELETON]}
    return category | {"keypoints": list(map(str, range(points))), "skeleton": []} if points else category


def _annotations(frames: Iterable[Frame], details: Details, categories: dict[str, int]) -> Iterator[_Map]:
    """Adds to `categories`. An id is the class's plus 1 where that is free, so a model's are the same each time."""
    ids = count(1)
    for image_id, frame in enumerate(frames, 1):
        for item in all_objects(frame):
            if item.label not in categories:
                free = (number for number in count(max(item.class_id, 0) + 1) if number not in categories.values())
                categories[item.label] = next(free)
            result = _result(item, image_id, categories[item.label]) | _details(item, frame, details)
            yield {"id": next(ids), **_as_annotation(result, item)}


def _as_annotation(result: _Map, item: Detection) -> _Map:
    """A data set has a flag where a result has a point's score: 2 for a point in sight, and 0 for none."""
    x1, y1, x2, y2 = item.box
    area = sum(result["segmentation"]["counts"][1::2]) if item.mask else round((x2 - x1) * (y2 - y1), 2)
    if "keypoints" in result:
        points = zip(*(result["keypoints"][part::3] for part in range(3)), strict=True)
        flagged = [(x, y, 2) if score >= VISIBLE else _NO_POINT for x, y, score in points]
        result |= {"keypoints": [*chain(*flagged)], "num_keypoints": len(flagged) - flagged.count(_NO_POINT)}
    return result | {"area": area, "iscrowd": 0}


def _details(item: Detection, frame: Frame, details: Details) -> _Map:
    """What one object lacks is written empty. pycocotools would fail on it, or take its box for its mask."""
    keys: _Map = {}
    if wanted := details.keypoints[item.label]:
        points = item.keypoints or ()
        keys["keypoints"] = [*chain(*points), *_NO_POINT * (wanted - len(points))]
    if details.has_masks:
        keys["segmentation"] = {"size": [frame.height, frame.width], "counts": frame_runs(item.mask, frame)}
    if item.attributes:
        keys["attributes"] = {name: each.label for name, each in item.attributes.items()}
    return keys


def _result(item: Detection, image_id: Id, category_id: Id) -> _Map:
    x1, y1, x2, y2 = item.box
    box = [x1, y1, round(x2 - x1, 4), round(y2 - y1, 4)]
    track = {} if item.track_id is None else {"track_id": item.track_id}
    return {"image_id": image_id, "category_id": category_id, "bbox": box, "score": item.score, **track}


def _write_list(items: Iterable[Mapping[str, object]], file: TextIO) -> int:
    """Returns their number. It writes ASCII, since pycocotools reads in the system's encoding."""
    written = 0
    file.write("[")
    for written, item in enumerate(items, 1):
        file.write(f"{',' * (written > 1)}\n{json.dumps(item)}")
    file.write("\n]")
    return written
