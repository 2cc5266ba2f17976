"""Which of a ground truth's images and categories a result belongs to."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path, PurePath, PureWindowsPath

import msgspec
from msgspec import Struct

from common.errors import UsageError
from framebus import Frame
from framebus_tools.analytics.export.sequences import is_image

Id = int | str

# From id 1, with the eleven that have no annotations.
_COCO = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
street sign, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, hat,
backpack, umbrella, shoe, eye glasses, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite,
baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, plate, wine glass, cup, fork, knife,
spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch,
potted plant, bed, mirror, dining table, window, desk, toilet, door, tv, laptop, mouse, remote, keyboard, cell phone,
microwave, oven, toaster, sink, refrigerator, blender, book, clock, vase, scissors, teddy bear, hair drier,
toothbrush, hair brush"""
_DARKNET = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}
_FILLERS = ("n/a", "background")  # a model's names for the ids that it does not use
_ADVICE = "give the ground truth with --annotations, or write a whole data set with --dataset"


class CocoIds:
    """COCO's own: an image's name is its number."""

    def __init__(self) -> None:
        self._categories = {_compact(name): number for number, name in enumerate(_COCO.split(","), 1)}

    def image(self, frame: Frame) -> Id:
        if (number := number_of(frame)) is None:
            raise UsageError(f"the name of {frame.file} is no number, so it has no image id: {_ADVICE}")
        return number

    def category(self, label: str) -> Id | None:
        if (name := _in_cocos_words(label)) not in self._categories and name not in _FILLERS:
            raise UsageError(f"COCO has no category {label!r}: {_ADVICE}")
        return self._categories.get(name)


class _Image(Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Struct):
    id: Id
    name: str


class _Annotation(Struct):
    category_id: Id


class _File(Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


class GroundTruth:
    """The ids of an annotations file, by file name and category name. None leaves an image or an object out."""

    def __init__(self, path: str) -> None:
        self.path, truth = path, _load(path)
        self.image_count, self.example = len(truth.images), truth.images[0].file_name if truth.images else "none"
        self.resized: list[str] = []
        self._images: dict[tuple[str, ...], list[_Image]] = defaultdict(list)
        for image in truth.images:
            self._images[_parts(image.file_name)].append(image)
        self._categories, self._used = truth.categories, {each.category_id for each in truth.annotations}

    def image(self, frame: Frame) -> Id | None:
        """The image whose `file_name` is the longest end of the frame's path."""
        parts = _parts(os.path.abspath(name := file_name(frame)))
        shortest = 1 if is_image(frame) else 2  # every video has a frame 000001.jpg
        ends = (parts[start:] for start in range(len(parts) - shortest + 1))
        if not (images := next(filter(None, map(self._images.get, ends)), None)):
            return None
        image, *others = images
        if others:
            raise UsageError(f"{self.path} has {len(images)} images called {image.file_name}")
        if image.width and image.height and (image.width, image.height) != (frame.width, frame.height):
            self.resized.append(name)
        return image.id

    def category(self, label: str) -> Id | None:
        """Some tools write a parent category under its child's name. Then the one that has annotations counts."""
        for spelling in (str, _compact, _in_cocos_words):
            if found := {each.id for each in self._categories if spelling(each.name) == spelling(label)}:
                if len(found := found & self._used or found) > 1:
                    raise UsageError(f"{self.path} has {len(found)} categories called {label!r}")
                return found.pop()
        return None


def file_name(frame: Frame) -> str:
    """An image's own. Frame 12 of gate.mp4 is gate/000012.jpg."""
    if frame.file and is_image(frame):
        return frame.file
    folder = os.path.splitext(frame.file)[0] if frame.file else f"{frame.channel}/{frame.epoch}"
    return f"{folder}/{frame.frame:06}.jpg"


def number_of(frame: Frame) -> int | None:
    """The id in an image's name, as in 000000397133.jpg and COCO_val2014_000000397133.jpg."""
    match = re.fullmatch(r"(?:COCO_\w+_)?([0-9]{1,18})", PurePath(file_name(frame)).stem)
    return int(match[1]) if match and is_image(frame) else None


def _load(path: str) -> _File:
    try:
        return msgspec.convert(json.loads(Path(path).read_bytes()), _File, strict=False)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} is no COCO annotations file: {error}") from None


def _parts(path: str) -> tuple[str, ...]:
    return PureWindowsPath(path).parts  # which takes both kinds of slash


def _compact(label: str) -> str:
    return re.sub(r"[\s_-]", "", label).casefold()


def _in_cocos_words(label: str) -> str:
    return _DARKNET.get(name := _compact(label), name)
