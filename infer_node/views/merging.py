"""Merges what a frame's tiles and its whole view show into one list, with each object once and whole.

A *piece* is one view's box. Two pieces are of one object if they agree in the part of the frame that both views show.
A *group* is the pieces of one object, and never has two from one view.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from common.geometry import Rect
from infer_node.models.boxes import OUTWARDS, area, clip, iou
from infer_node.models.detections import Detections
from infer_node.models.family import Array
from infer_node.models.masks import join_masks

_EDGE = 0.015  # of a tile's side: a box that ends this near to its edge may go on beyond it
_AGREE = 0.45  # the IoU of two pieces of one object, where both views show it
_IDENTICAL = 0.8  # the IoU at which two boxes are one object, whatever their classes
_WITHIN = 0.8  # the share of a fragment that lies in the object that it belongs to
_FILLS = 0.5  # the share of a tile beyond which an object is too large for the whole view to miss


def merge_tiles(
    whole: Detections, tiles: Sequence[tuple[Rect, Detections]], part: Rect, max_objects: int
) -> Detections:
    """All are in the source's pixels, with final masks. `part` is what the whole view shows. Best first."""
    views = [(rect, found) for rect, found in [(part, whole), *tiles] if found]
    if not any(found for _, found in tiles):
        return whole[:max_objects]
    pieces = _Pieces.of(views, part)
    first, second, overlaps = _links(pieces)
    groups, alike = _Groups(pieces), pieces.found.class_ids[first] == pieces.found.class_ids[second]
    groups.link(first[alike], second[alike])
    fragment = groups.fragments()[groups.ids]
    renamed = ~alike & (fragment[first] | fragment[second] | (overlaps >= _IDENTICAL))
    groups.link(first[renamed], second[renamed])
    objects = groups.objects()
    kept = np.flatnonzero(~groups.strays(objects.boxes) & ~groups.phantoms(part))
    return objects[kept[np.argsort(-objects.scores[kept], kind="stable")][:max_objects].tolist()]


@dataclass(frozen=True)
class _Pieces:
    """All views' boxes. For each: its view's number, bounds and margin, and which sides a tile's edge may have cut."""

    found: Detections
    view: Array
    bounds: Array
    margin: Array
    cut: Array

    @classmethod
    def of(cls, views: Sequence[tuple[Rect, Detections]], part: Rect) -> "_Pieces":
        found = Detections.concatenate([each for _, each in views])
        view = np.repeat(np.arange(len(views)), [len(each) for _, each in views])
        bounds = np.array([_corners(rect) for rect, _ in views], float)[view]
        margin = np.tile(_EDGE * (bounds[:, 2:] - bounds[:, :2]), 2)
        cut = (bounds != _corners(part)) & ((bounds - found.boxes) * OUTWARDS <= margin)
        return cls(found, view, bounds, margin, cut)


class _Groups:
    """`ids` has each piece's group. Those count from 0, and index what the methods return."""

    def __init__(self, pieces: _Pieces) -> None:
        self._pieces, self.ids = pieces, np.arange(len(pieces.found))
        self._views = [1 << view for view in pieces.view.tolist()]  # a bit for each view that has a piece in the group

    def link(self, first: Array, second: Array) -> None:
        """Unites the groups of each pair of pieces in turn, unless some view has seen them as two objects."""
        views, parents = self._views, list(range(len(self._views)))

        def root(group: int) -> int:
            while parents[group] != group:
                group = parents[group]
            return group

        for one, other in zip(map(root, self.ids[first].tolist()), map(root, self.ids[second].tolist()), strict=True):
            if not views[one] & views[other]:
                parents[other] = one
                views[one] |= views[other]
        roots, renumbered = np.unique(list(map(root, range(len(parents)))), return_inverse=True)
        self.ids, self._views = renumbered[self.ids], [views[group] for group in roots.tolist()]

    def fragments(self) -> Array:
        """Which groups end at a tile's edge, with no piece to show what lies beyond."""
        _, beyond, complete = self._extents()
        return self._any(np.asarray((self._pieces.cut & ~beyond).any(axis=1))) & ~self._any(complete)

    def objects(self) -> Detections:
        """Each group's best complete piece. If it has none, its pieces joined, with the class of the weightiest."""
        found, (hulls, _, complete) = self._pieces.found, self._extents()
        order = np.lexsort((-found.scores * np.where(complete, 1, area(found.boxes)), ~complete, self.ids))
        starts = np.searchsorted(self.ids[order], np.arange(len(hulls) + 1))
        best = order[starts[:-1]]
        objects, joined = found[best.tolist()], ~complete[best] & (np.diff(starts) > 1)
        objects.boxes[joined] = hulls[joined]
        if found.keypoints is not None or found.masks is not None:
            for group in np.flatnonzero(joined).tolist():
                self._join(order[starts[group] : starts[group + 1]], objects, group)
        return objects

    def strays(self, boxes: Array) -> Array:
        """Which groups are fragments inside a larger object, from which no view has told them apart.

        A model with no NMS may report one piece twice. That tells nothing apart, so a fragment is also a stray if it
        is all that its views show of the larger object.
        """
        areas, fragments = area(boxes), np.flatnonzero(self.fragments())
        inside = area(clip(boxes[fragments, None], boxes)) >= _WITHIN * areas[fragments, None]
        rows, larger = np.nonzero(inside & (areas > areas[fragments, None]))
        smaller = fragments[rows]
        shown = clip(boxes[larger], self._hulls(self._pieces.bounds)[smaller])
        twins = iou(boxes[smaller], shown) >= _IDENTICAL
        apart = [bool(self._views[one] & self._views[other]) for one, other in zip(smaller, larger, strict=True)]
        return np.bincount(smaller[twins | ~np.array(apart, bool)], minlength=len(boxes)) > 0

    def phantoms(self, part: Rect) -> Array:
        """Which groups fill a tile, and are not in the whole view. Some models take an empty tile for one object."""
        pieces = self._pieces
        fills = area(pieces.found.boxes) > _FILLS * area(pieces.bounds)
        return self._any(fills) & ~self._any((pieces.bounds == _corners(part)).all(axis=1))

    def _extents(self) -> tuple[Array, Array, Array]:
        """The box around each group. For each piece, the sides where that leaves its view, and if it has it all."""
        pieces, hulls = self._pieces, self._hulls(self._pieces.found.boxes)
        beyond = (hulls[self.ids] - pieces.bounds) * OUTWARDS > pieces.margin
        return hulls, beyond, ~(beyond | pieces.cut).any(axis=1)

    def _hulls(self, by_piece: Array) -> Array:
        outermost = np.full((4, len(self._views)), -np.inf)
        for side, values in zip(outermost, (by_piece * OUTWARDS).T, strict=True):
            np.maximum.at(side, self.ids, values)
        return np.asarray(outermost.T * OUTWARDS)

    def _any(self, by_piece: Array) -> Array:
        return np.bincount(self.ids[by_piece], minlength=len(self._views)) > 0

    def _join(self, members: Array, objects: Detections, group: int) -> None:
        """A keypoint is taken from the piece that is surest of it. One on a cut side was only clipped to there."""
        pieces, own = self._pieces, self._pieces.found[members.tolist()]
        if own.keypoints is not None and objects.keypoints is not None:
            gaps = (pieces.bounds[members, None] - np.tile(own.keypoints[..., :2], 2)) * OUTWARDS
            clipped = ((gaps <= pieces.margin[members, None]) & pieces.cut[members, None]).any(axis=2)
            surest = (own.keypoints[..., 2] - clipped).argmax(axis=0)
            objects.keypoints[group] = own.keypoints[surest, np.arange(len(surest))]
        if isinstance(own.masks, np.ndarray) and isinstance(objects.masks, np.ndarray):
            objects.masks[group] = join_masks(own.masks, own.boxes, objects.boxes[group])


def _links(pieces: _Pieces) -> tuple[Array, Array, Array]:
    """The pairs of pieces that may be of one object, the likeliest first, and the IoU of their whole boxes."""
    first, second = _overlapping(pieces.found.boxes)
    apart = pieces.view[first] != pieces.view[second]
    first, second = first[apart], second[apart]
    one, other = pieces.found.boxes[first], pieces.found.boxes[second]
    agreement, overlaps = iou(clip(one, pieces.bounds[second]), clip(other, pieces.bounds[first])), iou(one, other)
    cut_sides = (pieces.cut[first] | pieces.cut[second]).sum(axis=1)  # any two boxes agree on those
    likely = np.flatnonzero(agreement >= _AGREE)
    likely = likely[np.argsort((cut_sides / 100 - agreement)[likely], kind="stable")]
    return first[likely], second[likely], overlaps[likely]


def _overlapping(boxes: Array) -> tuple[Array, Array]:
    """Each pair that overlaps, once. Sorted by their left sides, a box needs comparing only with the next few."""
    order = np.argsort(boxes[:, 0])
    left, top, right, bottom = np.ascontiguousarray(boxes[order].T)
    following = np.arange(1, len(boxes) + 1)
    counts = (np.searchsorted(left, right) - following).clip(0)
    first = np.repeat(following - 1, counts)
    second = np.arange(len(first)) + np.repeat(following - (counts.cumsum() - counts), counts)
    overlap = (top[first] < bottom[second]) & (top[second] < bottom[first])
    return order[first[overlap]], order[second[overlap]]


def _corners(rect: Rect) -> tuple[int, int, int, int]:
    return rect.x, rect.y, rect.x + rect.width, rect.y + rect.height
