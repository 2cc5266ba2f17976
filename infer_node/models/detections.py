"""The objects of one picture, from a model's outputs until they are published."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from common.geometry import Canvas, Rect
from common.polygons import Polygon, stands_in
from infer_node.models.family import Array
from infer_node.models.masks import LazyMasks, Masks


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """Best first. A box is (x1, y1, x2, y2): in fractions of the canvas at first, and in pixels after `to_source`.

    `keypoints` has (x, y, score) for each point of each object, in the boxes' unit. `masks` refer to the model's
    outputs until `with_masks`.
    """

    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    class_ids: NDArray[np.int64]
    keypoints: NDArray[np.float64] | None = None
    masks: LazyMasks | Masks | None = None

    @classmethod
    def from_rows(cls, rows: NDArray[np.float64]) -> "Detections":
        """From rows of (class, score, x1, y1, x2, y2)."""
        return cls(rows[:, 2:6], rows[:, 1], rows[:, 0].astype(np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Detections"]) -> "Detections":
        """One after the other, and so not best first. They are one model's, none is empty, and masks are final."""
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        joined: list[Any] = [None if column[0] is None else np.concatenate(column) for column in columns]
        return cls(*joined)

    def to_rows(self) -> NDArray[np.float64]:
        return np.column_stack([self.class_ids, self.scores, self.boxes])

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: slice | list[int] | NDArray[np.bool_]) -> "Detections":
        keypoints = None if self.keypoints is None else self.keypoints[which]
        masks = None if self.masks is None else self.masks[which]
        return Detections(self.boxes[which], self.scores[which], self.class_ids[which], keypoints, masks)

    def to_source(self, canvas: Canvas, rect: Rect, crop: Rect) -> "Detections":
        """Map to the source frame, whose part `crop` fills `rect` of the canvas.

        Boxes and keypoints are clipped, and rounded to a hundredth of a pixel. Boxes wholly outside are left out.
        """
        if not self:
            return self
        canvas_size, rect_at, rect_size, crop_at, crop_size = np.array(
            [
                (canvas.width, canvas.height),
                (rect.x, rect.y),
                (rect.width, rect.height),
                (crop.x, crop.y),
                (crop.width, crop.height),
            ],
            np.float64,
        )

        def place(points: Array) -> Array:
            fractions = np.minimum(np.maximum((points * canvas_size - rect_at) / rect_size, 0), 1)  # `clip` is slower
            placed: Array = np.floor((crop_at + fractions * crop_size) * 100 + 0.5) / 100
            return placed

        corners, keypoints, masks = place(self.boxes.reshape(-1, 2, 2)), self.keypoints, self.masks
        if keypoints is not None:
            keypoints = np.dstack([place(keypoints[..., :2]), keypoints[..., 2].round(3)])
        if isinstance(masks, LazyMasks):
            extent = crop_at + (masks.extent.reshape(2, 2) * canvas_size - rect_at) / rect_size * crop_size
            masks = replace(masks, extent=extent.ravel())
        mapped = Detections(corners.reshape(-1, 4), self.scores, self.class_ids, keypoints, masks)
        inside = corners[:, 0] < corners[:, 1]
        return mapped if inside.all() else mapped[inside[:, 0] & inside[:, 1]]

    def on_canvas(self, rect: Rect, crop: Rect) -> list[tuple[int, int, int, int]]:
        """The way back from `to_source`, to whole pixels."""
        fractions = (self.boxes.reshape(-1, 2, 2) - (crop.x, crop.y)) / (crop.width, crop.height)
        corners = fractions * (rect.width, rect.height) + (rect.x, rect.y)
        return [(x1, y1, x2, y2) for x1, y1, x2, y2 in corners.round().astype(int).reshape(-1, 4).tolist()]

    def outside(self, polygons: Sequence[Polygon], width: int, height: int) -> "Detections":
        """Those that stand in none of the polygons. The boxes are in the pixels of a frame of that size."""
        if not (polygons and self):
            return self
        return self[np.array([not stands_in(polygons, box, width, height) for box in self.boxes.tolist()])]

    def with_masks(self) -> "Detections":
        """Computes the masks, if there are any. Call it after `to_source`, and before the request runs again."""
        return replace(self, masks=self.masks.compute(self.boxes)) if isinstance(self.masks, LazyMasks) else self


NO_DETECTIONS = Detections.from_rows(np.empty((0, 6)))
