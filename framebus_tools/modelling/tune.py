"""`framebus tune`: which batch size, streams and requests suit this model on this device."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from rich.bar import Bar
from rich.console import Console
from rich.progress import track
from rich.table import Table

from common.errors import UsageError
from decoder_node.settings import DecoderSettings
from framebus_tools.modelling.load_test import LoadTest
from framebus_tools.modelling.sampling import sample
from framebus_tools.settings import TuneSettings
from infer_node.memory.probe import known_pictures
from infer_node.models.loading import load_detector
from infer_node.settings import MAX_REQUESTS, NodeSettings

# isort: split
import openvino as ov

_NEAR_BEST = 0.97  # a fraction of the best rate. Of the rows that reach it, the lowest latency wins.
_BAR_WIDTH = 12


@dataclass(frozen=True)
class Row:
    batch_size: int
    streams: int
    requests: int
    rate: float
    latency_ms: float
    cores: float


def tune(node: NodeSettings, settings: TuneSettings) -> int:
    rows = list(_sweep(node, settings))
    best, console = choose(rows, settings.latency_ms), Console(highlight=False)
    console.print(_table(rows, best))
    if best is None:
        quickest = min(row.latency_ms for row in rows)
        print(f"\nNothing answers within {settings.latency_ms:g} ms: the quickest takes {quickest:.1f}.")
        return 1
    print(f"\nThe best within {settings.latency_ms:g} ms, with no decoding beside it:\n")
    print(f"  --device {node.device} -bs {best.batch_size} -ns {best.streams} -nr {best.requests}\n")
    print(f"or, in site.yaml:\n\n  device: {node.device}")
    print(f"  batch_size: {best.batch_size}\n  streams: {best.streams}\n  requests: {best.requests}")
    return 0


def choose(rows: list[Row], budget_ms: float) -> Row | None:
    in_budget = [row for row in rows if row.latency_ms <= budget_ms]
    fastest = max((row.rate for row in in_budget), default=0)
    return min(
        (row for row in in_budget if row.rate >= _NEAR_BEST * fastest), key=lambda row: row.latency_ms, default=None
    )


def _sweep(node: NodeSettings, settings: TuneSettings) -> Iterator[Row]:
    cores = node.threads or len(os.sched_getaffinity(0))
    if node.device.upper() == "CPU":
        defaults = [1, 2, 4], sorted({1, max(1, cores // 4), max(1, cores // 2), cores})
    else:
        defaults = [1, 4, 8, 16, 32], [1, 2, 4] if node.device.upper().startswith("GPU") else [1]
    sizes = _counts(settings.batch_sizes, "--batch-sizes") or defaults[0]
    streams = _counts(settings.stream_counts, "--stream-counts") or defaults[1]
    detector = load_detector(ov.Core(), node, max(sizes))
    pictures = known_pictures(detector.canvas)
    if settings.input:
        footage = sample(settings.input, DecoderSettings(max_frames=250), detector.canvas, 16)
        pictures = [picture for source in footage for picture in source] or pictures
    shapes = list(product([detector.fixed_batch] if detector.fixed_batch else sizes, streams))
    for size, count in track(shapes, "measuring", console=Console(stderr=True), transient=True):
        load_test = LoadTest(detector, replace(node, batch_size=size, streams=count), pictures)
        for requests in (count, min(MAX_REQUESTS, 2 * count)):
            measured = load_test.run(requests, settings.seconds)
            yield Row(size, count, requests, measured.rate, measured.latency_ms(95), measured.cores)


def _counts(text: str | None, name: str) -> list[int]:
    words = (text or "").replace(",", " ").split()
    if not all(word.isdecimal() and len(word) < 4 and 1 <= int(word) <= 256 for word in words):
        raise UsageError(f"{name} must be numbers from 1 to 256, with commas between them")
    return sorted(set(map(int, words)))


def _table(rows: list[Row], best: Row | None) -> Table:
    """Each figure has a bar, so the table is also the chart. Rows are sorted by latency."""
    measures = {"frames/s": ("rate", 0, "green"), "p95 ms": ("latency_ms", 1, "yellow"), "cores": ("cores", 1, "cyan")}
    table = Table("", "-bs", "-ns", "-nr", box=None, pad_edge=False, collapse_padding=True)
    for title in measures:
        table.add_column(title, justify="right")
        table.add_column(width=_BAR_WIDTH)
    for row in sorted(rows, key=lambda row: row.latency_ms):
        cells: list[str | Bar] = ["▶" * (row is best), *map(str, (row.batch_size, row.streams, row.requests))]
        for name, digits, colour in measures.values():
            value, most = getattr(row, name), max(getattr(other, name) for other in rows)
            cells += f"{value:.{digits}f}", Bar(most, 0, value, color=colour)
        table.add_row(*cells, style="bold" if row is best else None)
    return table
