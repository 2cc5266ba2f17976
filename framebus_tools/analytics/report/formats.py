"""A report as rows, and those as a table, CSV or JSON."""

import csv
import io
import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
from rich.cells import cell_len

from common.sanitize import printable
from framebus_tools.analytics.report.counting import PAIRS, Report
from framebus_tools.analytics.report.periods import Times
from framebus_tools.analytics.spreadsheet import as_text

_TEXT = ("start", "channel", "name", "type", "direction", "label")
_FIGURES = ("count", "peak_inside", "median_dwell", "watched_seconds", "unwatched_seconds", "missed_frames")


def columns_of(report: Report) -> tuple[str, ...]:
    return (*_TEXT, *["attribute"] * bool(report.question.attribute), *_FIGURES)[report.question.by is None :]


def rows_of(report: Report, text: Callable[[str], str] = str) -> Iterator[tuple[Any, ...]]:
    """In order of time. Names and labels go through `text`."""
    periods, question = report.periods, report.question
    starts = [[question.clock.text(start) for start in periods.starts]] if question.by else []
    series = []
    for each in report.places:
        seconds = each.watched.seconds(periods)
        watching = _rounded(seconds), _rounded(np.maximum(np.diff(periods.edges) - seconds, 0))
        for one in each.labels:
            peaks = [None if math.isnan(peak) else int(peak) for peak in one.peak_inside.tolist()]
            figures = peaks, _rounded(one.median_dwell), *watching, each.missed_frames.tolist()
            for what, counts in one.counts.items():
                event = ("cross", what) if what in PAIRS["line"] else (what, None)
                key = text(each.place.channel), text(each.place.name), *event, one.label and text(one.label)
                group = [one.value and text(one.value)] * bool(question.attribute)
                series.append(zip(*starts, *map(repeat, (*key, *group)), counts.tolist(), *figures, strict=False))
    return chain.from_iterable(zip(*series, strict=True))


def as_json(report: Report) -> str:
    columns, encode = columns_of(report), msgspec.json.Encoder().encode
    lines = b",\n".join(encode(dict(zip(columns, row, strict=True))) for row in rows_of(report))
    return f"[\n{lines.decode()}\n]\n" if lines else "[]\n"


def as_csv(report: Report) -> str:
    csv.writer(text := io.StringIO()).writerows(chain([columns_of(report)], rows_of(report, as_text)))
    return text.getvalue()


def as_table(report: Report) -> str:
    """Columns with nothing in them are left out."""
    attribute = [printable(name)] if (name := report.question.attribute) else []
    lines = [_cells(row, 1 + len(attribute)) for row in rows_of(report, printable)]
    if not lines:
        return ""
    words = ["start"] * bool(report.question.by) + ["channel", "name", "event", "label", *attribute]
    titles = [*words, "count", "peak inside", "median dwell", "watched", "missed frames"]
    columns = [
        _aligned((title, *cells), left=index < len(words))
        for index, (title, cells) in enumerate(zip(titles, zip(*lines, strict=True), strict=True))
        if any(cells)
    ]
    body = "".join("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))
    return f"{heading(report)}\n\n{body}" if report.periods.since < report.periods.until else body


def heading(report: Report) -> str:
    clock, periods = report.question.clock, report.periods
    return f"From {clock.text(periods.since)} to {clock.text(math.ceil(periods.until))}"


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}


def _rounded(seconds: Times) -> list[float | None]:
    return [None if math.isnan(each) else each for each in seconds.round(3).tolist()]


def _cells(row: tuple[Any, ...], labels: int) -> tuple[str, ...]:
    """`labels` is how many it has: the object's, and perhaps an attribute's."""
    *words, count, peak, median, watched, unwatched, missed = row
    *names, kind, direction = words[:-labels]
    if not watched:
        watching = "not watched" if unwatched else ""
    else:
        watching = "all" if unwatched < 1 else f"{_duration(watched)} of {_duration(watched + unwatched)}"
    return (
        *names,
        direction or kind,
        *[label or "" for label in words[-labels:]],
        str(count) if count or watched else "-",
        "" if peak is None else str(peak),
        "" if median is None else f"{median:.1f} s",
        watching,
        str(missed or ""),
    )


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _aligned(cells: tuple[str, ...], left: bool) -> Iterator[str]:
    width = max(map(cell_len, set(cells)))

    @cache
    def padded(cell: str) -> str:
        padding = " " * (width - cell_len(cell))
        return cell + padding if left else padding + cell

    return map(padded, cells)
