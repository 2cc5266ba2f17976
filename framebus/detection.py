"""One detected object, and what models say of it besides its box."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, NamedTuple, NoReturn

Box = tuple[float, float, float, float]

MAX_MASK_SIDE = 256
DETAILS = frozenset({"attributes", "embedding", "keypoints", "mask"})


class Attribute(NamedTuple):
    label: str
    score: float


class Keypoint(NamedTuple):
    """In the source frame's pixels."""

    x: float
    y: float
    score: float


class Attributes(dict[str, Attribute]):
    """An object's attributes by name. It is read-only, so that a `Detection` can be hashed."""

    def _refuse(self, *args: object, **keywords: object) -> NoReturn:
        raise TypeError("attributes cannot be changed: make a dict of them")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[object, ...]:
        return Attributes, (dict(self),)


NO_ATTRIBUTES = Attributes()


@dataclass(frozen=True, slots=True)
class Mask:
    """An object's shape: a grid of `size` (rows, columns) that is stretched onto `box`.

    Attributes:
        box: The detector's box. A tracker smooths the object's own, and leaves this one.
        counts: COCO's uncompressed RLE: the runs of cells outside and inside in turn, down each column.
    """

    box: Box
    size: tuple[int, int]
    counts: tuple[int, ...] = field(repr=False)

    def __post_init__(self) -> None:
        rows, columns = self.size
        if not (0 < rows <= MAX_MASK_SIDE and 0 < columns <= MAX_MASK_SIDE):
            raise ValueError(f"a mask's sides must be from 1 to {MAX_MASK_SIDE}")
        if sum(self.counts) != rows * columns or min(self.counts) < 0:
            raise ValueError("a mask's counts must add up to its size")

    def cells(self) -> bytes:
        """Row by row: 1 inside the object, and 0 outside."""
        by_column = b"".join((b"\0", b"\1")[index % 2] * run for index, run in enumerate(self.counts))
        return b"".join(by_column[row :: self.size[0]] for row in range(self.size[0]))


@dataclass(frozen=True, slots=True)
class Detection:
    """One object. `box` is (x1, y1, x2, y2) in the source frame's pixels. Only a tracker sets `track_id`.

    The last four come from secondary, pose and segmentation models. Any object may lack any of them.
    """

    box: Box
    score: float
    class_id: int
    label: str
    track_id: int | None = None
    attributes: Mapping[str, Attribute] = NO_ATTRIBUTES
    embedding: tuple[float, ...] | None = field(default=None, repr=False)
    keypoints: tuple[Keypoint, ...] | None = None
    mask: Mask | None = None


_UnfrozenDetection = make_dataclass(
    "_UnfrozenDetection", [(each.name, each.type) for each in fields(Detection)], slots=True
)


def plain_detection(box: Box, score: float, class_id: int, label: str, track_id: int | None) -> Detection:
    """Makes a `Detection` with no details, three times as fast as its constructor. Reading makes one for each object.

    A frozen dataclass sets each field with `object.__setattr__`. So this fills a class with the same slots that is not
    frozen, and then changes `__class__`, which Python allows between classes of one layout.
    """
    item: Detection = _UnfrozenDetection(box, score, class_id, label, track_id, NO_ATTRIBUTES, None, None, None)
    item.__class__ = Detection
    return item


def detection_from(raw: Mapping[str, Any]) -> Detection:
    """From an object of a `det/` message."""
    if DETAILS.isdisjoint(raw):
        return plain_detection(tuple(raw["box"]), raw["score"], raw["class_id"], raw["label"], raw.get("track_id"))
    embedding, keypoints, mask = raw.get("embedding"), raw.get("keypoints"), raw.get("mask")
    return Detection(
        tuple(raw["box"]),
        raw["score"],
        raw["class_id"],
        raw["label"],
        raw.get("track_id"),
        attributes_from(raw.get("attributes")),
        tuple(embedding) if embedding else None,
        tuple(map(Keypoint._make, keypoints)) if keypoints else None,
        Mask(tuple(raw.get("detected_box", raw["box"])), tuple(mask["size"]), tuple(mask["counts"])) if mask else None,
    )


def attributes_from(raw: Mapping[str, Any] | None) -> Attributes:
    if not raw:
        return NO_ATTRIBUTES
    return Attributes({name: Attribute(raw[name]["label"], raw[name]["score"]) for name in raw})
