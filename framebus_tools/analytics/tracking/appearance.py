"""Tells a camera's objects apart by their embeddings, where they have any.

Models differ in how alike they find any two things. So a cosine is put on a scale that is learned as the frames come:
0 is usual for two objects of one frame, and 1 for one object and its own track.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from framebus import Detection
from framebus_tools.analytics.tracking.motion import Floats

_FIRST_OWN, _FIRST_OTHER = 0.75, 0.25  # cosines
_MEMORY = 500  # frames
_LEAST_CONTRAST = 0.05
_FORGETTING = 0.1  # the share of a new embedding in a track's


class MeanEmbedding:
    """The running mean of a track's embeddings, of length 1. An embedding that is only repeated counts once."""

    __slots__ = ("_count", "_latest", "vector")

    def __init__(self) -> None:
        self.vector: Floats | None = None
        self._latest: Sequence[float] | None = None
        self._count = 0

    @property
    def is_known(self) -> bool:
        return self.vector is not None

    def is_fresh(self, item: Detection) -> bool:
        return item.embedding is not None and item.embedding != self._latest

    def note(self, item: Detection) -> None:
        if item.embedding and self.is_fresh(item):
            new, self._latest, self._count = _unit(np.array(item.embedding)), item.embedding, self._count + 1
            if self.vector is None or len(self.vector) != len(new):
                self.vector, self._count = new, 1
            else:
                self.vector = _unit(self.vector + max(_FORGETTING, 1 / self._count) * (new - self.vector))


class _Mean:
    def __init__(self, guess: float) -> None:
        self.value, self._count = guess, 1

    def note(self, cosines: Floats) -> None:
        if (known := cosines[~np.isnan(cosines)]).size:
            self._count = min(self._count + 1, _MEMORY)
            self.value += (float(known.mean()) - self.value) / self._count


class Appearance:
    """`compare` a frame's objects, and then `learn` from how they were paired."""

    def __init__(self) -> None:
        self._own, self._other = _Mean(_FIRST_OWN), _Mean(_FIRST_OTHER)
        self._cosines: Floats = np.empty((0, 0))

    def compare(self, embeddings: Sequence[MeanEmbedding], objects: Sequence[Detection]) -> Floats:
        """How alike each track and each object are, on our scale. NaN where that is not known."""
        self._cosines = np.full((len(embeddings), len(objects)), np.nan)
        for length in {len(item.embedding) for item in objects if item.embedding}:  # a class may have its own model
            rows = {
                row: v
                for row, embedding in enumerate(embeddings)
                if (v := embedding.vector) is not None and len(v) == length
            }
            columns = {n: e for n, item in enumerate(objects) if (e := item.embedding) and len(e) == length}
            if rows:
                self._cosines[np.ix_([*rows], [*columns])] = _stacked(rows.values()) @ _stacked(columns.values()).T
        contrast = self._own.value - self._other.value
        return (self._cosines - self._other.value) / (contrast if contrast >= _LEAST_CONTRAST else np.nan)

    def learn(self, rows: list[int], columns: list[int], is_fresh: list[bool]) -> None:
        paired = self._cosines[np.ix_(rows, columns)]
        self._own.note(paired.diagonal()[is_fresh])
        self._other.note(paired[~np.eye(len(rows), dtype=bool)])


def _stacked(vectors: Iterable[Floats | Sequence[float]]) -> Floats:
    return _unit(np.array(list(vectors), np.float64))


def _unit(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)
