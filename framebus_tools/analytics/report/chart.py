"""A report as an SVG chart: a panel of bars for each zone and line, hatched where it was not watched."""

import math
import textwrap
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import ArrayLike

from common.sanitize import printable
from framebus_tools.analytics.report.counting import PlaceCounts, Report
from framebus_tools.analytics.report.formats import heading
from framebus_tools.analytics.report.periods import Periods, Times

_WIDTH, _LEFT, _RIGHT = 960, 64, 936
_HEAD, _PANEL, _PLOT, _LINE = 76, 190, 110, 18  # heights
_BARS, _MISSED, _INK, _FAINT, _HATCH = ("#0b7285", "#f59f00"), "#c92a2a", "#212529", "#ced4da", "url(#hatch)"
_MAX_TICKS, _MAX_TITLE, _MAX_VALUES = 13, 60, 8

Tick = tuple[int, list[str]]
"""A period that has a label on the axis, and that label's lines."""


def as_svg(report: Report) -> str:
    """The report must be by hour or by day."""
    attribute = report.question.attribute
    panels = [panel for place in report.places for panel in _panels(place, attribute)] if report.periods else []
    notes = [line for warning in report.warnings for line in textwrap.wrap(warning, 130)]
    top = _HEAD + _LINE * len(notes)
    height = top + _PANEL * len(panels)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {_WIDTH} {height}")
    _set(svg, width=_WIDTH, height=height, font_family="sans-serif", font_size=12, fill=_INK)
    hatch = _add(svg, "pattern", id="hatch", width=6, height=6, patternUnits="userSpaceOnUse")
    _add(hatch, "rect", width=6, height=6, fill="#f1f3f5")
    _add(hatch, "path", d="M0 6L6 0", stroke="#adb5bd")
    _add(svg, "rect", width=_WIDTH, height=height, fill="white")
    _add(svg, "text", f"Counts by {report.question.by}", x=_LEFT, y=30, font_size=18, font_weight="bold")
    if panels:
        _add(svg, "text", heading(report), x=_LEFT, y=52)
        _legend(svg, 52, {"not watched": _HATCH, "frames missed": _MISSED})
    for index, note in enumerate(notes):
        _add(svg, "text", note, x=_LEFT, y=_HEAD + _LINE * index, fill=_MISSED)
    ticks = list(_ticks(report)) if panels else []
    for index, (title, place) in enumerate(panels):
        panel = _add(svg, "g", transform=f"translate(0 {top + _PANEL * index + 36})")
        _draw_panel(panel, title, report.periods, ticks, place)
    return tostring(svg, encoding="unicode") + "\n"


def _panels(each: PlaceCounts, attribute: str | None) -> Iterator[tuple[str, PlaceCounts]]:
    """With their titles. By an attribute, its commonest labels each have one, and the others share one."""
    title = f"{each.place.channel}: {each.place.kind} {each.place.name}"
    if not attribute:
        yield _cut(title, _MAX_TITLE), each
        return
    totals = Counter[str]()
    for one in each.labels:
        if one.value is not None:
            totals[one.value] += sum(int(counts.sum()) for counts in one.counts.values())
    commonest = [value for value, _ in totals.most_common(_MAX_VALUES)]
    groups: list[tuple[str, Container[str | None]]] = [(f"{attribute} {value}", [value]) for value in commonest]
    groups += [(f"any other {attribute}", totals.keys() - commonest), (f"no {attribute}", [None])]
    for name, values in groups:
        if labels := [one for one in each.labels if one.value in values]:
            yield f"{_cut(title, _MAX_TITLE // 2)}, {_cut(name, _MAX_TITLE // 2)}", replace(each, labels=labels)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _draw_panel(panel: Element, title: str, periods: Periods, ticks: list[Tick], each: PlaceCounts) -> None:
    """The plot's top is at y = 0. All labels are added up."""
    counts = each.pair()
    step = _step(max(int(series.max()) for series in counts.values()))
    scale = _PLOT / (2 * step)

    def x(moments: Times) -> Times:
        return _LEFT + (moments - periods.since) / (periods.until - periods.since) * (_RIGHT - _LEFT)

    _add(panel, "text", title, x=_LEFT, y=-14, font_size=14, font_weight="bold")
    _legend(panel, -14, {f"{what} {counts[what].sum():,}": fill for what, fill in zip(counts, _BARS, strict=True)})
    _boxes(panel, "unwatched", _HATCH, *map(x, each.watched.gaps(periods)), 0, _PLOT)
    for value in 0, step, 2 * step:
        y = _PLOT - value * scale
        _add(panel, "path", d=f"M{_LEFT} {y:g}H{_RIGHT}", stroke=_FAINT if value else _INK)
        _add(panel, "text", f"{value:,}", x=_LEFT - 8, y=y + 4, text_anchor="end")
    lefts, widths = x(periods.edges[:-1]), np.diff(x(periods.edges))
    bar = np.clip(0.42 * widths, 0.6, 60)
    for side, (what, series) in enumerate(counts.items()):
        starts = lefts + widths / 2 + (side - 1) * bar
        _boxes(panel, what, _BARS[side], starts, starts + bar, _PLOT - series * scale, _PLOT)
    _boxes(
        panel,
        "missed",
        _MISSED,
        lefts,
        lefts + np.maximum(widths, 2),
        _PLOT + 6 - 4 * (each.missed_frames > 0),
        _PLOT + 6,
    )
    for index, lines in ticks:
        _add(panel, "path", d=f"M{lefts[index]:.2f} {_PLOT}v8", stroke=_INK)
        for row, line in enumerate(lines):
            _add(panel, "text", line, x=f"{lefts[index]:.2f}", y=_PLOT + 21 + 14 * row, text_anchor="middle")


def _ticks(report: Report) -> Iterator[Tick]:
    """The second line is given only when it changes."""
    marks = list(enumerate(map(report.question.clock.local, report.periods.edges[:-1].tolist())))
    upper, lower = "%b %d", "%Y"
    if report.question.by == "hour":
        upper, lower = "%H:%M", "%Y-%m-%d"
        hours = next((hours for hours in (1, 2, 3, 6, 12) if len(marks) <= hours * _MAX_TICKS), 24)
        marks = [(index, moment) for index, moment in marks if moment.hour % hours == 0]
    before = None
    for index, moment in marks[:: math.ceil(len(marks) / _MAX_TICKS)]:
        second = moment.strftime(lower)
        yield index, [moment.strftime(upper), second][: 1 + (second != before)]
        before = second


def _step(highest: int) -> int:
    """A round number, twice which is at least `highest`."""
    power: int = 10 ** (len(str(highest // 2)) - 1)
    return max(1, math.ceil(highest / 2 / power)) * power


def _legend(parent: Element, y: float, fills: dict[str, str]) -> None:
    for index, (text, fill) in enumerate(fills.items()):
        left = _RIGHT - 120 * (len(fills) - index)
        _add(parent, "rect", x=left, y=y - 10, width=12, height=12, fill=fill)
        _add(parent, "text", text, x=left + 17, y=y)


def _boxes(parent: Element, name: str, fill: str, *sides: ArrayLike) -> None:
    """`sides` are the boxes' left, right, top and bottom. Those with no area are not drawn."""
    boxes = np.column_stack(np.broadcast_arrays(*sides))
    boxes = boxes[(boxes[:, 0] < boxes[:, 1]) & (boxes[:, 2] < boxes[:, 3])]
    path = "".join(f"M{left:g} {top:g}H{right:g}V{bottom:g}H{left:g}z" for left, right, top, bottom in boxes.tolist())
    _add(parent, "path", d=path, fill=fill).set("class", name)


def _add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    element = SubElement(parent, tag)
    element.text = printable(text)
    _set(element, **attributes)
    return element


def _set(element: Element, **attributes: object) -> None:
    element.attrib |= {name.replace("_", "-"): str(value) for name, value in attributes.items()}
